from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("train", "facelm train labelled/ -o my-model/")
@options.training
@options.backgrounds
@click.option("--own-detector", is_flag=True, help="Borrow nothing from the bundled model, nor its licence limit.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0.1, 50),
    metavar="PERCENT",
    help="Of an object's size: how near its label a point counts as right, for the confidence. [default: 5]",
)
@click.option("--network", is_flag=True, help="Train both networks; needs PyTorch.")
@options.network_data
@options.covered
@options.output("The folder for the model.", "FOLDER")
def command(**arguments: Any) -> None:
    """Train a complete model for your own landmark scheme.

    DATASETS are folders of photos with their labels, or annotation files.
    """
    from facelm.evaluation.text import format_training

    click.echo(format_training(facelm.train(**arguments)))
