from typing import Any

import click
from facelm_cli import options

import facelm


@click.command("draw")
@click.argument("source")
@options.output("A folder; for one photo, one video or weights, also a file.", "PATH")
@click.option("--numbers", is_flag=True, help="Add each point's number.")
@click.option("--pose", is_flag=True, help="Add the head's axes.")
@click.option("--maps", is_flag=True, help="Draw the voting maps of each face, with --model.")
@options.model
@options.config
@click.option("--database", metavar="FILE", help="For weights: their database, whose faces go behind them.")
@options.root
@options.scheme
@options.label_frame
def command(**arguments: Any) -> None:
    """Draw landmarks, voting maps or weights.

    SOURCE is a result or label file ("-" for stdin) or a weights artifact.
    """
    options.exit_if(facelm.draw(**arguments))
