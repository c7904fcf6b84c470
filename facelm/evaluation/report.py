"""One self-contained HTML page about a run. Its size does not grow with the run's."""

import base64
import heapq
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

import jinja2
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, to_complex
from facelm.core.picture import Picture
from facelm.core.records import Face, Record, Summary, plain_face
from facelm.core.schemes import Scheme
from facelm.evaluation.drawing import thumbnail
from facelm.evaluation.scoring import Score
from facelm.evaluation.text import format_scores
from facelm.io.datasets import Dataset
from facelm.io.originals import Originals
from facelm.io.pictures import encode_picture
from facelm.runtime.messages import printable
from facelm.runtime.threads import parallel

log = logging.getLogger(__name__)
_LISTED, _WORST = 1000, 48


class _Subject(NamedTuple):
    record: Record
    caption: str
    face: Face | None
    labels: Array | None = None


def report_page(
    title: str, records: Iterable[Record], scheme: Scheme, faces: int, scored: tuple[Score, Dataset] | None
) -> tuple[str, int]:
    """Also returns how many photos could not be shown."""
    counts: Counter[str] = Counter()
    listed: dict[str, list[str]] = {"error": [], "no_face": []}

    def each_face() -> Iterator[tuple[float, int, Record, Face]]:
        numbers = count()
        for record in Summary.counting(records, counts):
            if record.status in listed and counts[record.status] <= _LISTED:
                is_named = record.image in record.error
                listed[record.status].append(
                    record.error if is_named else ": ".join(filter(None, [_name(record), record.error]))
                )
            yield from ((face.score, next(numbers), record, face) for face in record.faces)

    doubtful = [
        _Subject(record, f"score {score:.2f}", face) for score, _, record, face in heapq.nsmallest(faces, each_face())
    ]
    summary = Summary(**counts)
    pages = jinja2.Environment(loader=jinja2.PackageLoader("facelm", "data/templates"), autoescape=True)
    pages.filters |= {
        "printable": printable,
        "thousands": "{:,}".format,
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    unread: dict[str, str] = {}
    page = pages.get_template("report.html").render(
        title=title,
        totals={
            "Images": summary.images,
            "With faces": summary.ok,
            "Without a face": summary.no_face,
            "Failed": summary.error,
            "Faces": summary.faces,
        },
        lists=[
            ("Failed files", listed["error"], summary.error),
            ("Images without a face", listed["no_face"], summary.no_face),
        ],
        accuracy=scored and _accuracy(*scored, unread),
        doubtful=_tiles(doubtful, scheme, unread),
    )
    for cause in unread.values():
        log.error("%s", cause)
    return page, len(unread)


def _name(record: Record) -> str:
    return record.image if record.frame is None else f"{record.image}, frame {record.frame}"


def _accuracy(score: Score, truth: Dataset, unread: dict[str, str]) -> dict[str, Any]:
    from facelm.evaluation.plots import curves_figure, render

    worst = []
    for number in np.argsort(-score.errors, kind="stable")[:_WORST]:
        label, error = truth.annotations[number], score.errors[number]
        face = plain_face(to_complex(score.points[number])) if np.isfinite(error) else None
        worst.append(
            _Subject(Record(label.image, "ok"), f"error {error:.1f}%" if face else "missed", face, label.shape)
        )
    return {
        "table": format_scores([score]),
        "curve": render(curves_figure([score])),
        "worst": _tiles(worst, truth.scheme, unread),
    }


def _tiles(subjects: list[_Subject], scheme: Scheme, unread: dict[str, str]) -> list[dict[str, Any]]:
    def tile(work: tuple[int, Callable[[], Picture]]) -> tuple[int, dict[str, Any]]:
        number, opener = work
        record, caption, face, labels = subjects[number]
        try:
            jpeg = encode_picture(thumbnail(opener(), face, labels, scheme), "face.jpg")
        except FacelmError as error:
            jpeg, unread[record.image] = None, str(error)
        return number, {"jpeg": jpeg, "cause": unread.get(record.image), "caption": caption, "name": _name(record)}

    # A video is read once, from its start.
    order = sorted(
        range(len(subjects)), key=lambda number: (subjects[number].record.image, subjects[number].record.frame or 0)
    )
    pictures = Originals()
    drawn = dict(parallel(tile, ((number, pictures.opener(subjects[number].record)) for number in order), "drawing"))
    return [drawn[number] for number in range(len(subjects))]
