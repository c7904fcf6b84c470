"""One self-contained HTML page for reviewing a run. Its size does not grow with the run's."""

import base64
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from itertools import count

import numpy as np

from facelm.datasets import Dataset
from facelm.drawing import thumbnail
from facelm.errors import FacelmError
from facelm.evaluation.scoring import Score, format_scores
from facelm.formats.pictures import encode_picture
from facelm.geometry import Array
from facelm.images import open_picture
from facelm.progress import parallel, printable
from facelm.records import Face, Record
from facelm.schemes import Scheme

MARK = '<meta name="generator" content="facelm">'
_LISTED, _WORST = 1000, 48
_HEAD = f"""<!doctype html>
<html lang="en"><meta charset="utf-8">{MARK}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body {{ font: 15px/1.4 system-ui, sans-serif; margin: 2em auto; max-width: 76em; padding: 0 1em; color: #222 }}
h1, li {{ overflow-wrap: anywhere }} td, th {{ padding: .1em 2em .1em 0; text-align: left }}
pre {{ overflow-x: auto }} img {{ max-width: 100% }} ul {{ max-height: 20em; overflow-y: auto }}
.faces {{ display: grid; grid-template-columns: repeat(auto-fill, 176px); gap: 14px }}
figure {{ margin: 0; font-size: 12px; overflow-wrap: anywhere }}
figure img, .absent {{ display: block; width: 176px; height: 176px; background: #ddd }}
</style>
"""


def report_page(
    title: str, records: Iterable[Record], scheme: Scheme, faces: int, scored: tuple[Score, Dataset] | None
) -> Iterator[str]:
    counts: Counter[str] = Counter()
    listed: dict[str, list[str]] = {"error": [], "no_face": []}

    def each_face() -> Iterator[tuple[float, int, str, Face]]:
        numbers = count()
        for record in records:
            counts[record.status] += 1
            counts["faces"] += len(record.faces)
            if record.status in listed and counts[record.status] <= _LISTED:
                named = record.image in record.error or not record.error
                listed[record.status].append(
                    (record.error or record.image) if named else f"{record.image}: {record.error}"
                )
            yield from ((face.score, next(numbers), record.image, face) for face in record.faces)

    doubtful = heapq.nsmallest(faces, each_face())
    yield f"{_HEAD}<title>{_text(title)}</title><h1>{_text(title)}</h1>\n<table>"
    totals = {"Images": counts["ok"] + counts["no_face"] + counts["error"], "With faces": counts["ok"]}
    totals |= {"Without a face": counts["no_face"], "Failed": counts["error"], "Faces": counts["faces"]}
    yield from (f"<tr><th>{name}<td>{value:,}" for name, value in totals.items())
    yield "</table>\n"
    for status, heading in (("error", "Failed files"), ("no_face", "Images without a face")):
        if listed[status]:
            yield f"<h2>{heading}{f' (the first {_LISTED:,})' if counts[status] > _LISTED else ''}</h2><ul>"
            yield "".join(f"<li>{_text(line)}" for line in listed[status]) + "</ul>\n"
    if scored:
        yield from _accuracy(*scored)
    yield f"<h2>Faces, least confident first ({len(doubtful):,} of {counts['faces']:,})</h2>"
    yield "<p>Points run from green (sure) to red (in doubt). Rings are points on the far side of the head.</p>"
    yield _gallery([(image, f"score {score:.2f}", face, None) for score, _, image, face in doubtful], scheme)


def _accuracy(score: Score, truth: Dataset) -> Iterator[str]:
    from facelm.evaluation.plots import curves_figure, render

    yield f"<h2>Accuracy</h2><pre>{escape(format_scores([score]))}</pre>"
    yield _image(render(curves_figure([score])), "png", "cumulative error curve")
    yield "<h2>Worst faces</h2><p>The labels are blue.</p>"
    tiles = []
    for number in np.argsort(-score.errors, kind="stable")[:_WORST]:
        label, error = truth.annotations[number], score.errors[number]
        face = Face.of_shape(score.shapes[number]) if np.isfinite(error) else None
        tiles.append((label.image, f"error {error:.1f}%" if face else "missed", face, label.shape))
    yield _gallery(tiles, truth.scheme)


def _gallery(tiles: list[tuple[str, str, Face | None, Array | None]], scheme: Scheme) -> str:
    def figure(tile: tuple[str, str, Face | None, Array | None]) -> str:
        image, caption, face, labels = tile
        try:
            pixels = thumbnail(open_picture(image, colour=True), face, labels, scheme)
            shown = _image(encode_picture(pixels, "face.jpg"), "jpeg", caption)
        except FacelmError:
            shown = '<div class="absent">The photo cannot be read; see --root.</div>'
        return f"<figure>{shown}<figcaption><b>{caption}</b><br>{_text(image)}</figcaption></figure>\n"

    return f'<div class="faces">{"".join(parallel(figure, tiles, "drawing"))}</div>\n'


def _image(data: bytes, kind: str, description: str) -> str:
    return f'<img alt="{description}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _text(text: str) -> str:
    return escape(printable(text))
