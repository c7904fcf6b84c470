"""Faces in CSV, one a row: results, and labels with only the columns image, x0, y0, x1, y1, ..."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import itemgetter
from typing import TextIO, cast, get_args

import msgspec
import numpy as np

from facelm.errors import FacelmError
from facelm.files import PathLike, open_text
from facelm.formats.table import Table, parse_numbers, quote, read_table, unquote
from facelm.geometry import to_complex
from facelm.records import Annotation, Face, Record, Status

_FACE_COLUMNS = ("score", "box_x0", "box_y0", "box_x1", "box_y1")
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def write_csv(file: TextIO, records: Iterable[Record], point_count: int) -> None:
    """An image without faces has one row. `check` tells a file that someone has edited from one that nobody has."""
    columns = [*_FACE_COLUMNS, *(f"{axis}_{index}" for index in range(point_count) for axis in "xy")]
    columns += [f"{name}_{index}" for name in ("confidence", "visible") for index in range(point_count)]
    file.write(",".join(["image", "status", "error", "width", "height", "run", "face", *columns, "rhat", "check\n"]))
    for record in records:
        start = f"{quote(record.image)},{record.status},{quote(record.error)},{record.width},{record.height}"
        rows = [f"{number},{_cells(face)}" for number, face in enumerate(record.faces)] or ["," * (len(columns) + 1)]
        for row in rows:
            row = f"{start},{quote(record.run)},{row}"
            file.write(f"{row},{_checksum(row)}\n")


def is_unedited(path: PathLike) -> bool:
    with open_text(path) as file:
        if not file.readline().endswith(",check\n"):
            return False
        row = ""
        for line in file:
            row += line
            if row.count('"') % 2 == 0:
                cells, _, check = row.rpartition(",")
                if check != f"{_checksum(cells)}\n":
                    return False
                row = ""
        return not row


def read_csv_records(path: PathLike) -> Iterator[Record]:
    with open_text(path) as file:
        table = read_table(file, path)
        held: Record | None = None
        for number, record in _row_records(table, path):
            if held and number and held.image == record.image:
                held = replace(held, faces=held.faces + record.faces)
                continue
            if held:
                yield held
            held = record
        if held:
            yield held


def read_csv_labels(path: PathLike) -> Iterator[Annotation]:
    """A point with empty cells is not labelled, and a row without points is an image without faces."""
    with open_text(path) as file:
        table = read_table(file, path)
        coordinates = itemgetter(*_point_columns(table, path))
        size_columns = [table.columns[name] for name in ("width", "height") if name in table.columns]
        for where, row in table.rows:
            shape = to_complex(parse_numbers(coordinates(row), where).reshape(-1, 2))
            size = np.nan_to_num(parse_numbers([row[column] for column in size_columns], where))
            if not np.isnan(shape).all():
                stated = (int(size[0]), int(size[1])) if len(size) == 2 else None
                yield Annotation(unquote(row[table.columns["image"]].rstrip()), shape, where, stated)


def _cells(face: Face) -> str:
    numbers = [face.score, *face.box, *face.points.ravel().tolist(), *face.confidence.tolist()]
    numbers += face.visible.view(np.uint8).tolist()
    return f"{msgspec.json.encode(numbers)[1:-1].decode()},{'' if face.rhat is None else face.rhat}"


def _checksum(row: str) -> int:
    return zlib.crc32(row.encode("utf-8", "surrogateescape"))


def _point_columns(table: Table, path: PathLike) -> list[int]:
    found = {}
    for name, column in table.columns.items():
        if match := re.fullmatch(r"([xy])(\d+)|[a-z]*?(\d+)([xy])", name):
            found[int(match[2] or match[3]), match[1] or match[4]] = column
    first = min(found, default=(0,))[0]
    wanted = [(index, axis) for index in range(first, max(found, default=(0,))[0] + 1) for axis in "xy"]
    for index, axis in (key for key in wanted if key not in found):
        raise FacelmError(f"{path}: no column {axis}_{index}")
    return [found[key] for key in wanted]


def _row_records(table: Table, path: PathLike) -> Iterator[tuple[bool, Record]]:
    """Each row as a record, and whether it holds a further face of the image before."""
    points = _point_columns(table, path)
    count = len(points) // 2
    try:
        texts = itemgetter(*(table.columns[name] for name in ("image", "status", "error", "run", "face", "rhat")))
        size = itemgetter(table.columns["width"], table.columns["height"])
        figures = [table.columns[name.replace("_", "")] for name in _FACE_COLUMNS]
        numbers = itemgetter(*figures, *points, *(table.columns[f"confidence{index}"] for index in range(count)))
        flags = itemgetter(*(table.columns[f"visible{index}"] for index in range(count)))
    except KeyError as error:
        raise FacelmError(f"{path}: not facelm results; no column {error}") from None
    for where, row in table.rows:
        image, status, message, run, number, rhat = texts(row)
        status = status.strip().lower()
        if status not in get_args(Status):
            raise FacelmError(f"{where}: status is {status[:40]!r}, not ok, no_face or error")
        faces: tuple[Face, ...] = ()
        if status == "ok":
            shown = flags(row)
            if not set(shown) <= {"0", "1"}:
                shown = tuple(_FLAGS.get(cell.strip().lower(), cell) for cell in shown)
            values = parse_numbers(numbers(row) + shown, where)
            if np.isnan(values).any():
                raise FacelmError(f"{where}: a face has an empty cell")
            score, *box = values[:5].tolist()
            xy, confidence, visible = values[5 : 5 + 2 * count], values[-2 * count : -count], values[-count:] > 0
            converged = float(parse_numbers([rhat], where)[0]) if rhat.strip() else None
            faces = (Face(tuple(box), score, xy.reshape(-1, 2), confidence, visible, converged),)
        width, height = (int(side) if side > 0 else 0 for side in parse_numbers(size(row), where).tolist())
        record = Record(unquote(image), cast(Status, status), width, height, faces, unquote(message), run.strip())
        yield number.strip() not in ("", "0"), record
