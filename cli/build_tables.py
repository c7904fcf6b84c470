from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("build-tables", "facelm build-tables photos/ --model svm.h5 -o tables.h5")
@click.argument("inputs", nargs=-1, required=True)
@options.model
@options.regions()
@options.config
@options.output("The tables, such as tables.h5.")
def command(**arguments: Any) -> None:
    """Gibbs sampling: store quad-tree sums for localize --tables."""
    options.exit_if(facelm.build_tables(options.with_stdin(arguments.pop("inputs")), **arguments))
