from typing import Any

import click
from facelm_cli import options

import facelm


@click.command("train-detector")
@options.training
@options.backgrounds
@options.output("The detector, such as detector.h5.")
def command(**arguments: Any) -> None:
    """Train a face detector.

    DATASETS are folders of photos with .pts or .asf files, or annotation files.
    """
    facelm.train_detector(**arguments)
