from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("timeline", "facelm timeline interview.csv -o timeline/")
@click.argument("results")
@options.output("For tracks.csv, blinks.csv and a plot of each video.", "FOLDER")
def command(**arguments: Any) -> None:
    """List who is in a video when, and each blink, and plot pose, eyes and mouth.

    RESULTS is a result file, "-" for stdin, or a video.
    """
    facelm.timeline(**arguments)
