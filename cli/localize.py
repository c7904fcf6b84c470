import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click
from facelm_cli import options

import facelm

log = logging.getLogger("facelm")


@click.command("localize")
@click.argument("inputs", nargs=-1)
@click.option("-o", "--output", metavar="FILE", help="A .h5, .jsonl or .csv file. [default: JSON Lines on stdout]")
@click.option("--resume", is_flag=True, help="Do only the photos that the output or its journal lacks.")
@options.overwrite
@options.model
@click.option("--method", type=click.Choice(["voting", "gibbs"]), help="Which to use, if the model has both.")
@options.regions
@click.option("--max-faces", type=click.IntRange(1), help="Keep only the best so many faces of each photo.")
@click.option("-j", "--jobs", type=click.IntRange(1), help="Worker processes. [default: the cores available]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--tables", metavar="FILE", help="Gibbs sampling: sample from the output of build-tables.")
@click.option(
    "--loss",
    type=click.Choice(["l1", "l2", "map"], case_sensitive=False),
    help="Gibbs sampling's estimate. [default: l1]",
)
@click.option("--exact", is_flag=True, default=None, help="Gibbs sampling: use the exact sampler, which is slow.")
@click.option("--seed", type=click.IntRange(0), help="[default: 0]")
@options.config
def command(inputs: tuple[str, ...], output: str | None, resume: bool, overwrite: bool, **run: Any) -> None:
    """Find the faces and landmarks in photos.

    INPUTS are files and folders; "-" reads names from stdin, by line or NUL-separated.
    """
    if not inputs and not run["tables"]:
        raise click.UsageError("name a photo or a folder, or - for a list on stdin")
    if resume and not output:
        raise click.UsageError("--resume needs -o")
    run["config"] = facelm.load_config(
        run["config"],
        seed=run.pop("seed"),
        detection={name: run.pop(name) for name in ("min_face", "max_faces")},
        sampling={name: run.pop(name) for name in ("loss", "exact")},
    )
    if output and output != "-":
        summary = facelm.localize_to(output, options.with_stdin(inputs), resume=resume, overwrite=overwrite, **run)
    else:
        summary = facelm.Summary.of(_printed(facelm.localize(options.with_stdin(inputs), **run)))
    log.log(logging.WARNING if summary.error else logging.INFO, "%s", summary)
    options.exit_if(summary.error)


def _printed(records: Iterable["facelm.Record"]) -> Iterator["facelm.Record"]:
    from facelm.formats.jsonl import encode_record

    for record in records:
        sys.stdout.buffer.write(encode_record(record))
        sys.stdout.buffer.flush()
        yield record
