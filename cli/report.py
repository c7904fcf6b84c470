from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("report", "facelm report faces.jsonl -o report.html", cls=options.WithTruth)
@click.argument("results")
@options.output("The page, such as report.html.")
@click.option("--truth", multiple=True, metavar="DATASET...", help="Labels, for error curves and the worst faces.")
@click.option("--faces", type=click.IntRange(1), default=200, show_default=True, help="How many thumbnails.")
@options.root
@options.scheme
@options.label_frame
def command(**arguments: Any) -> None:
    """Write one HTML page about results.

    RESULTS is a result file, or "-" for stdin.
    """
    options.exit_if(facelm.report(**arguments))
