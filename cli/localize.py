import logging
import sys
from collections import Counter
from typing import Any

import click
from facelm_cli import options
from facelm_cli.terminal import show_table

import facelm

log = logging.getLogger("facelm")


@options.command("localize", "facelm localize photos/ -o faces.jsonl", "facelm localize interview.mp4 -o interview.csv")
@click.argument("inputs", nargs=-1)
@click.option(
    "-o", "--output", metavar="FILE", help="A .h5, .jsonl or .csv file. [default: a table, or JSON Lines into a pipe]"
)
@click.option("--resume", is_flag=True, help="Keep what the output holds, and do only what is new or changed.")
@options.overwrite
@options.finding()
@options.videos
@click.option("--tables", metavar="FILE", help="Gibbs sampling: sample from the output of build-tables.")
@click.option(
    "--loss",
    type=click.Choice(["l1", "l2", "map"], case_sensitive=False),
    help="Gibbs sampling's estimate. [default: l1]",
)
@click.option("--exact", is_flag=True, default=None, help="Gibbs sampling: use the exact sampler, which is slow.")
@click.option("--seed", type=click.IntRange(0), help="[default: 0]")
def command(inputs: tuple[str, ...], output: str | None, resume: bool, overwrite: bool, **run: Any) -> None:
    """Find the faces and landmarks in photos and videos.

    INPUTS are files, folders and TPS lists of photos; "-" reads names from stdin, by line or NUL-separated.
    """
    if not inputs and not run["tables"]:
        raise click.UsageError("name a photo or a folder, or - for a list on stdin")
    if resume and not output:
        raise click.UsageError("--resume needs -o")
    if output and output != "-":
        summary = facelm.localize_to(output, options.with_stdin(inputs), resume=resume, overwrite=overwrite, **run)
    else:
        from facelm.io.results.files import print_results

        counts: Counter[str] = Counter()
        show = show_table if sys.stdout.isatty() and not output else print_results
        show(facelm.Summary.counting(facelm.localize(options.with_stdin(inputs), **run), counts))
        summary = facelm.Summary(**counts)
    log.log(logging.WARNING if summary.error else logging.INFO, "%s", summary)
    options.exit_if(summary.error)
