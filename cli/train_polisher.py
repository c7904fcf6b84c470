from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("train-polisher", "facelm train-polisher labelled/ --model m/ -o polisher.h5")
@options.training
@options.backgrounds
@click.option("--model", multiple=True, required=True, metavar="PATH", help="The stages that it follows; may repeat.")
@options.method
@options.output("The polisher, such as polisher.h5.")
def command(**arguments: Any) -> None:
    """Train the last stages, and the confidence, on a model's errors.

    DATASETS are folders of photos with their labels, or annotation files.
    """
    facelm.train_polisher(**arguments)
