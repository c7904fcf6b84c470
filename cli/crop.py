from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("crop", "facelm crop photos/ --style arcface -o crops/")
@click.argument("results", nargs=-1, required=True, metavar="SOURCE...")
@click.option("-o", "--output", required=True, metavar="FOLDER", help="For the crops and their index.jsonl.")
@click.option(
    "--style", type=click.Choice(["arcface", "ffhq", "box"], case_sensitive=False), default="box", show_default=True
)
@click.option("--size", type=click.IntRange(8, 4096), metavar="PIXELS", help="[default: 112 for arcface, else 256]")
@click.option(
    "--margin", type=click.FloatRange(0, 5), default=0.25, show_default=True, help="For box: face sizes on each side."
)
@click.option(
    "-f", "--format", type=click.Choice(["png", "jpg"], case_sensitive=False), default="png", show_default=True
)
@options.finding()
@options.videos
@options.root
@options.scheme
def command(**arguments: Any) -> None:
    """Cut out each face, upright and aligned.

    SOURCE is photos, videos and folders, or a result or label file ("-" for stdin). Running it again does only what is
    missing.
    """
    options.exit_if(facelm.crop(**arguments))
