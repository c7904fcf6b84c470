from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("draw", "facelm draw photo.jpg -o drawn.jpg", "facelm draw faces.jsonl --numbers -o drawn/")
@click.argument("source", nargs=-1, required=True)
@options.output("A folder; for one photo, one video or weights, also a file.", "PATH")
@click.option("--numbers", is_flag=True, help="Add each point's number.")
@click.option("--pose", is_flag=True, help="Add the head's axes.")
@click.option("--maps", is_flag=True, help="Draw the voting maps of each face, with --model.")
@options.finding()
@options.videos
@click.option("--database", metavar="FILE", help="For weights: their database, whose faces go behind them.")
@options.root
@options.scheme
@options.label_frame
def command(**arguments: Any) -> None:
    """Draw the landmarks on photos and videos.

    SOURCE is photos, videos and folders; or a result or label file ("-" for stdin); or a weights artifact.
    """
    options.exit_if(facelm.draw(**arguments))
