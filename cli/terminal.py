"""What `localize` shows a person, in place of the records that it gives a pipe."""

import shlex
import sys
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING

import click

from facelm.runtime.messages import printable

if TYPE_CHECKING:
    from facelm.core.records import Record

_MOST_ROWS = 30
_FIGURES = ("score", "size", "yaw", "pitch", "roll")


def show_table(records: Iterable[Record]) -> None:
    click.echo(" ".join(f"{title:>6}" for title in ("faces", *_FIGURES)) + "  file (the figures are its best face's)")
    files = 0
    for files, (image, own) in enumerate(groupby(records, lambda record: record.image), 1):
        row = _row(image, own)
        if files <= _MOST_ROWS:
            click.echo(row)
    if files > _MOST_ROWS:
        click.echo(f"...and {files - _MOST_ROWS} more files")
    words = list(sys.argv[1:])
    words.insert(words.index("localize") + 1, "--output=faces.jsonl")
    click.echo(printable(f"Nothing was saved. To keep the points: {shlex.join(['facelm', *words])}"))


def _row(image: str, records: Iterable[Record]) -> str:
    best, tracks, frames, count = None, set[int | None](), 0, "-"
    for record in records:
        best = max(filter(None, (best, *record.faces)), key=lambda face: face.score, default=None)
        tracks.update(face.track for face in record.faces)
        frames += record.frame is not None
        if record.status != "error":
            count = str(len(tracks) if frames else len(record.faces))
    figures = [getattr(best, name, None) for name in _FIGURES]
    cells = ["-" if value is None else f"{value:.{2 * (name == 'score')}f}" for name, value in zip(_FIGURES, figures)]
    return (
        " ".join(f"{cell:>6}" for cell in (count, *cells))
        + f"  {printable(image)}"
        + f" ({frames} frames)" * bool(frames)
    )
