from typing import Any

import click
from facelm_cli import options

import facelm


@click.command("train-svm")
@options.training
@options.output("The model, such as svm.h5.")
def command(**arguments: Any) -> None:
    """Gibbs sampling: train the classifiers and shape models.

    DATASETS are folders of photos with .pts or .asf files, or annotation files.
    """
    facelm.train_svm(**arguments)
