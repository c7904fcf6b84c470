from typing import Any

import click
from facelm_cli import options

import facelm


@click.command("train-polisher")
@options.training
@options.backgrounds
@click.option("--model", multiple=True, required=True, metavar="PATH", help="The stages that it follows; may repeat.")
@options.method
@options.output("The polisher, such as polisher.h5.")
def command(**arguments: Any) -> None:
    """Train the last stages, and the confidence, on a model's errors.

    DATASETS are folders of photos with .pts or .asf files, or annotation files.
    """
    facelm.train_polisher(**arguments)
