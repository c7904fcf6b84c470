from typing import Any

import click
from facelm_cli import options

import facelm


@click.command("train-refiner")
@options.training
@options.backgrounds
@options.output("The refiner, such as refiner.h5.")
def command(**arguments: Any) -> None:
    """Train the cascaded regression that follows either method.

    DATASETS are folders of photos with .pts or .asf files, or annotation files.
    """
    facelm.train_refiner(**arguments)
