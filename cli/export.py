from typing import Any

import click
from facelm_cli import options

import facelm


@click.command("export")
@click.argument("results")
@options.output("A folder for pts; else a file, or - for stdout.", "PATH")
@click.option(
    "-f",
    "--format",
    type=click.Choice(["pts", "dlib", "coco", "cvat", "tps", "csv", "jsonl", "h5"], case_sensitive=False),
    help="[default: by extension; .xml is dlib and .json is coco]",
)
@options.root
@options.scheme
@options.label_frame
def command(**arguments: Any) -> None:
    """Write results or labels as .pts, dlib, COCO, CVAT, TPS or CSV.

    RESULTS is a result or label file, a labelled folder, or "-" for stdin.
    """
    facelm.export(**arguments)
