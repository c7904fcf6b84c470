from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("train-network", "facelm train-network labelled/ -o network.h5")
@options.training
@options.backgrounds
@options.network_data
@options.covered
@click.option("--detector", metavar="FILE", help="A network detector, whose mistakes teach what is no face.")
@options.output("The network, such as network.h5.")
def command(**arguments: Any) -> None:
    """Train the landmark network; needs PyTorch.

    DATASETS are folders of photos with their labels, or annotation files.
    """
    facelm.train_network(**arguments)
