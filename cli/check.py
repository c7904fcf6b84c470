import json
import logging
from dataclasses import asdict
from typing import Any

import click
from facelm_cli import options

import facelm
from facelm.runtime.messages import printable


@options.command("check", "facelm check labelled/")
@click.argument("datasets", nargs=-1, required=True)
@options.schemes
@options.label_frame
@options.root
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """List labels that are probably wrong, the likeliest first.

    DATASETS are folders of photos with their labels, or annotation files.
    """
    findings = facelm.check(**arguments)
    if as_json:
        click.echo(json.dumps(list(map(asdict, findings)), indent=2))
    for finding in () if as_json else findings:
        place = "" if finding.image in finding.source else f" ({finding.source})"
        click.echo(printable(f"{finding.image}: {finding.problem}: {finding.detail}{place}"))
    logging.getLogger("facelm").info("%d doubtful labels", len(findings))
