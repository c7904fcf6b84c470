import json
from collections.abc import Iterator
from typing import Any

import click
from facelm_cli import options

import facelm
from facelm.runtime.messages import printable


@options.command("info", "facelm info my-model/")
@click.argument("paths", nargs=-1)
@options.as_json
def command(paths: tuple[str, ...], as_json: bool) -> None:
    """Say what artifacts hold; by default, the bundled model."""
    described = [artifact for path in paths or (None,) for artifact in facelm.info(path)]
    if as_json:
        click.echo(json.dumps(described, indent=2))
    else:
        click.echo("\n\n".join("\n".join(map(printable, _lines(artifact))) for artifact in described))


def _lines(artifact: dict[str, Any]) -> Iterator[str]:
    yield artifact.pop("file")
    settings = artifact.pop("settings", {})
    for name, value in [*artifact.items(), *settings.items()]:
        if isinstance(value, dict):
            yield f"  [{name}] " + ", ".join(f"{key} = {json.dumps(item)}" for key, item in value.items())
        else:
            yield from (
                f"  {name.replace('_', ' ')}: {item}" for item in (value if isinstance(value, list) else [value])
            )
