from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("export", "facelm export faces.jsonl --format yolo -o yolo/")
@click.argument("results")
@options.output("A folder for pts, yolo and labelme; else a file, or - for stdout.", "PATH")
@click.option(
    "-f",
    "--format",
    type=click.Choice(
        ["pts", "dlib", "coco", "cvat", "tps", "yolo", "labelme", "csv", "jsonl", "h5"], case_sensitive=False
    ),
    help="[default: by extension; .xml is dlib and .json is coco]",
)
@click.option("--columns", default="", metavar="A,B", help="For CSV: only these columns or fields.")
@options.root
@options.scheme
@options.label_frame
def command(**arguments: Any) -> None:
    """Convert results or labels for another tool.

    RESULTS is a result or label file, a labelled folder, or "-" for stdin.
    """
    facelm.export(**arguments)
