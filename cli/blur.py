from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("blur", "facelm blur photos/ -o hidden/")
@click.argument("source", nargs=-1, required=True)
@options.output("A folder; for one photo or video, also a file.", "PATH")
@click.option(
    "--mask", type=click.Choice(["blur", "blocks", "solid"], case_sensitive=False), default="blur", show_default=True
)
@click.option("--colour", "--color", metavar="NAME|#RRGGBB", help="For a solid mask. [default: black]")
@options.finding("[default: 12]")
@options.root
@options.scheme
def command(**arguments: Any) -> None:
    """Write copies of photos and videos with every face hidden.

    SOURCE is photos, videos and folders, in which even small and doubtful faces count. Or it is a result file, of
    which exactly the listed faces are hidden.
    """
    options.exit_if(facelm.blur(**arguments))
