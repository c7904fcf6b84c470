import json
from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("evaluate", "facelm evaluate faces.jsonl --truth labelled/", cls=options.WithTruth)
@click.argument("results", nargs=-1, required=True)
@click.option("--truth", multiple=True, required=True, metavar="DATASET...", help="The labelled datasets.")
@click.option(
    "--normaliser",
    "--normalizer",
    type=click.Choice(["eye-corners", "pupils", "face-size"]),
    help="What errors are a percentage of. [default: eye-corners if the faces have them, else face-size]",
)
@click.option("--subset", metavar="NAME", help="One of the scheme's subsets, such as 49. [default: all]")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1000, min_open=True),
    metavar="PERCENT",
    help="For failures and the AUC. [default: 8]",
)
@click.option("--other-faces", metavar="FILE", help="Boxes of unlabelled faces, which do not count as extra.")
@click.option("--plot", metavar="FILE", help="Draw the cumulative error curves as .png, .svg or .pdf.")
@options.overwrite
@options.schemes
@options.label_frame
@click.option("--landmarks", is_flag=True, help="Also print the error of each landmark. JSON always has it.")
@options.as_json
def command(as_json: bool, landmarks: bool, **arguments: Any) -> None:
    """Score results against labelled faces.

    RESULTS are result files; "-" is stdin.
    """
    from facelm.evaluation.text import format_landmarks, format_scores

    scores = facelm.evaluate(**{name: value for name, value in arguments.items() if value is not None})
    if as_json:
        metric = {name: getattr(scores[0], name) for name in ("normaliser", "subset", "threshold")}
        click.echo(json.dumps({**metric, "results": [score.summary() for score in scores]}, indent=2))
    else:
        click.echo(format_scores(scores) + (f"\n\n{format_landmarks(scores)}" if landmarks else ""))
