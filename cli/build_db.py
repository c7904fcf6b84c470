from typing import Any

import click
from facelm_cli import options

import facelm


@click.command("build-db")
@options.training
@options.output("The database, such as db.h5.")
def command(**arguments: Any) -> None:
    """Voting, step 1: align exemplars and find their visual words.

    DATASETS are folders of photos with .pts or .asf files, or annotation files.
    """
    facelm.build_db(**arguments)
