"""Result records in CSV, one row for each face."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any, TextIO, cast, get_args

import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.core.records import Face, Record, Status
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike, open_text
from facelm.io.labels.csv_points import point_columns
from facelm.io.marks import mark, origin_of
from facelm.io.outputs import Seal
from facelm.io.results.schemes import SchemeNotes
from facelm.io.spreadsheet import Sheet, quote, read_sheet, unquote

SEAL = Seal(b",\n", b',"', b'"\n')
_FIRST_FIGURES = ("score", "box_x0", "box_y0", "box_x1", "box_y1")
_LATER_FIGURES = (
    "rhat", "yaw", "pitch", "roll", "size", "sharpness", "eye_openness_right", "eye_openness_left", "mouth_openness",
    "track",
)  # fmt: skip
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def face_columns(point_count: int) -> list[str]:
    def each(*names: str) -> list[str]:
        return [f"{name}_{index}" for index in range(point_count) for name in names]

    return [*_FIRST_FIGURES, *each("x", "y"), *each("confidence"), *each("visible"), *_LATER_FIGURES, *each("covered")]


def face_figures(face: Face) -> list[Any]:
    """Under `face_columns`; None where the face has none."""
    figures = [face.score, *face.box, *face.points.ravel().tolist(), *face.confidence.tolist()]
    figures += [*face.visible.view(np.uint8).tolist(), face.rhat, face.yaw, face.pitch, face.roll, face.size]
    figures += [face.sharpness, *(face.eye_openness or (None, None)), face.mouth_openness, face.track]
    return figures + ([None] * len(face.points) if face.covered is None else face.covered.view(np.uint8).tolist())


def write_csv(file: TextIO, records: Iterable[Record], point_count: int) -> None:
    """An image without faces has one row."""
    columns, schemes = [*face_columns(point_count), "origin", "notes"], SchemeNotes()
    ending = "frame,time,orientation,reviewed,content,scheme,scheme_definition,check\n"
    file.write(",".join(["image", "status", "error", "width", "height", "run", "face", *columns, ending]))
    for record in records:
        start = f"{quote(record.image)},{record.status},{quote(record.error)},{record.width},{record.height}"
        moment = "," if record.frame is None else f"{record.frame},{'' if record.time is None else record.time}"
        for row in [f"{number},{_cells(face)}" for number, face in enumerate(record.faces)] or ["," * len(columns)]:
            name, definition = schemes.note(record.scheme)
            scheme = f"{quote(name)},{quote(msgspec.json.encode(definition).decode()) if definition else ''}"
            file.write(
                f"{start},{quote(record.run)},{row},{moment},{record.orientation},{int(record.reviewed)},{quote(record.content)},{scheme},\n"
            )


def holds_results(path: PathLike) -> bool:
    """As against labels, which need only a name and points."""
    with open_text(path) as file:
        return {"status", "score", "run"} <= read_sheet(file, path).columns.keys()


def read_csv_records(path: PathLike) -> Iterator[Record]:
    with open_text(path) as file:
        sheet = read_sheet(file, path)
        rows = _RowReader(sheet, path)
        held: Record | None = None
        for where, row in sheet.rows:
            is_further, record = rows.read(row, where)
            if held and is_further and (held.image, held.frame) == (record.image, record.frame):
                held = replace(held, faces=held.faces + record.faces)
                continue
            if held:
                yield held
            held = record
        if held:
            yield held


def _cells(face: Face) -> str:
    figures = msgspec.json.encode(face_figures(face))[1:-1].decode().replace("null", "")
    return f"{figures},{mark(face.origin, face.points)},{quote(json.dumps(face.notes)) if face.notes else ''}"


class _RowReader:
    """Columns that a file lacks are read from an empty cell at the end of each row."""

    def __init__(self, sheet: Sheet, path: PathLike) -> None:
        self._numbers, self._schemes, points = sheet.numbers, SchemeNotes(), point_columns(sheet, path)
        self._count, self._marked = len(points) // 2, "origin" in sheet.columns

        def columns(*names: str, needed: bool = True) -> list[int]:
            missing = [name for name in names if name.replace("_", "") not in sheet.columns]
            if missing and needed:
                raise FacelmError(f"{path}: not facelm results; no column {missing[0]}")
            return [sheet.columns.get(name.replace("_", ""), -1) for name in names]

        def each(name: str, needed: bool = True) -> list[int]:
            return columns(*(f"{name}_{index}" for index in range(self._count)), needed=needed)

        later = columns("content", "scheme", "scheme_definition", "origin", "notes", needed=False)
        self._texts = itemgetter(*columns("image", "status", "error", "run", "face"), *later)
        self._sizes = itemgetter(
            *columns("width", "height"), *columns("frame", "time", "orientation", "reviewed", needed=False)
        )
        self._figures = itemgetter(*columns(*_FIRST_FIGURES), *each("confidence"), *points)
        self._later = itemgetter(*columns(*_LATER_FIGURES, needed=False))
        self._visible, self._covered = itemgetter(*each("visible")), itemgetter(*each("covered", needed=False))

    def read(self, row: list[str], where: str) -> tuple[bool, Record]:
        """Whether the row holds a further face of the image before, and the row as a record."""
        row.append("")
        image, status, message, run, number, content, name, definition, origin, notes = self._texts(row)
        status = status.strip().lower()
        if status not in get_args(Status):
            raise FacelmError(f"{where}: status is {status[:40]!r}, not ok, no_face or error")
        try:
            defined = msgspec.json.decode(definition, type=Scheme) if definition.strip() else None
            notes = msgspec.json.decode(notes, type=dict[str, str]) if notes.strip() else None
        except (msgspec.DecodeError, RecursionError) as error:
            raise FacelmError(f"{where}: the scheme_definition or the notes are damaged: {error}") from None
        faces = (self._face(row, where, origin.strip().lower(), notes),) if status == "ok" else ()
        width, height, frame, time, orientation, reviewed = self._optional(self._sizes(row), where)
        record = Record(
            unquote(image),
            cast(Status, status),
            int(max(width or 0, 0)),
            int(max(height or 0, 0)),
            faces,
            unquote(message),
            run.strip(),
            content.strip(),
            None if frame is None else int(frame),
            time,
            int(orientation) if orientation and orientation in range(1, 9) else 1,
            bool(reviewed),
            self._schemes.resolve(unquote(name.strip()), defined),
        )
        return number.strip() not in ("", "0"), record

    def _face(self, row: list[str], where: str, origin: str, notes: dict[str, str] | None) -> Face:
        values = self._numbers(self._figures(row), where)
        (score, *box), confidence = values[:5].tolist(), values[5 : 5 + self._count]
        points, visible = values[5 + self._count :].reshape(-1, 2), self._flags(self._visible(row), where)
        if visible is None or np.isnan(values[: 5 + self._count]).any():
            raise FacelmError(f"{where}: a face has an empty cell")
        rhat, yaw, pitch, roll, size, sharpness, right, left, mouth, track = self._optional(self._later(row), where)
        return Face(
            tuple(box), score, points, confidence, visible, rhat, self._flags(self._covered(row), where),
            yaw, pitch, roll, size, sharpness, None if right is None or left is None else (right, left), mouth,
            None if track is None else int(track), origin_of(origin, points) if self._marked else "model", notes,
        )  # fmt: skip

    def _optional(self, cells: tuple[str, ...], where: str) -> list[float | None]:
        values = self._numbers([cell or "nan" for cell in cells], where).tolist()
        return [None if math.isnan(value) else value for value in values]

    def _flags(self, cells: tuple[str, ...], where: str) -> Array | None:
        joined = "".join(cells)
        if len(joined) == len(cells) and not joined.strip("01"):
            return np.frombuffer(joined.encode(), np.uint8) == ord("1")
        if not joined.strip():
            return None
        return self._numbers([_FLAGS.get(cell.strip().lower(), cell) for cell in cells], where) > 0
