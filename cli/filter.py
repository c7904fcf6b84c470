from typing import Any

import click
from facelm_cli import options

import facelm


def _limit(name: str, metavar: str, description: str) -> options.Decorator:
    return click.option(f"--{name}", type=click.FloatRange(0), metavar=metavar, help=description)


@options.command("filter", "facelm filter faces.jsonl --max-yaw 30 -o frontal.jsonl")
@click.argument("results")
@click.option("-o", "--output", default="-", metavar="FILE", help="A .h5, .jsonl or .csv file. [default: stdout]")
@options.overwrite
@_limit("min-score", "SCORE", "From 0 to 1.")
@_limit("max-score", "SCORE", "Keep the doubtful faces instead.")
@_limit("min-size", "PIXELS", "Of the face, from brows to chin.")
@_limit("max-size", "PIXELS", "Likewise.")
@_limit("max-yaw", "DEGREES", "Turned to either side.")
@_limit("max-pitch", "DEGREES", "Up or down.")
@_limit("max-roll", "DEGREES", "Tilted either way.")
@_limit("min-sharpness", "FIGURE", "Sharp faces have over 0.1.")
@click.option("--track", type=click.IntRange(0), multiple=True, metavar="N", help="Only this track; may repeat.")
@click.option(
    "--without-track", type=click.IntRange(0), multiple=True, metavar="N", help="All but this track; may repeat."
)
@click.option("--worst", type=click.IntRange(1), metavar="N", help="Only the N lowest scores, and only their records.")
@click.option("--drop-empty", is_flag=True, help="Leave out the records that have no face left.")
def command(**arguments: Any) -> None:
    """Keep the faces within limits of score, size, pose and sharpness.

    RESULTS is a result file, or "-" for stdin.
    """
    facelm.filter(**arguments)
