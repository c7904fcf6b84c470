from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("review", "facelm review faces.jsonl -o corrected.jsonl")
@click.argument("source")
@options.output("The corrected faces: a .jsonl, .csv or .h5 file.")
@options.model
@click.option("--no-model", is_flag=True, help="Place every point yourself.")
@click.option(
    "--points", type=click.IntRange(3, 1000), help="For photos without labels: how many, unless --scheme says."
)
@options.scheme
@options.root
@options.label_frame
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any that is free]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(no_model: bool, no_browser: bool, **arguments: Any) -> None:
    """Correct or place points on a local page.

    Ctrl-C ends it, and running it again continues. SOURCE is a result or label file, a photo, or a folder of photos.
    """
    facelm.serve_review(**arguments, use_model=not no_model, browser=not no_browser, announce=click.echo)
