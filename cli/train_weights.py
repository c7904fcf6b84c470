from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("train-weights", "facelm train-weights db.h5 -o weights.h5")
@click.argument("database")
@options.config
@options.output("The weights, such as weights.h5.")
def command(**arguments: Any) -> None:
    """Voting, step 2: learn the vote weights from a database."""
    facelm.train_weights(**arguments)
