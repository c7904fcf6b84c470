from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("train-detector", "facelm train-detector labelled/ -o detector.h5")
@options.training
@options.backgrounds
@click.option("--network", is_flag=True, help="A network, not visual-word votes; needs PyTorch.")
@options.network_data
@options.output("The detector, such as detector.h5.")
def command(**arguments: Any) -> None:
    """Train a face detector.

    DATASETS are folders of photos with their labels, or annotation files.
    """
    facelm.train_detector(**arguments)
