from typing import Any

import click
from facelm_cli import options

import facelm


@click.command("train")
@options.training
@options.backgrounds
@click.option("--own-detector", is_flag=True, help="Never borrow the bundled detector, nor its licence limit.")
@options.output("The folder for the model.", "FOLDER")
def command(**arguments: Any) -> None:
    """Train a complete model for your own landmark scheme.

    DATASETS are folders of photos with .pts or .asf files, or annotation files.
    """
    from facelm.evaluation.scoring import format_scores

    click.echo(format_scores([facelm.train(**arguments)]))
