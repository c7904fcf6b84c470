"""Result records in CSV."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.fields import Field, is_required
from facelm.core.geometry import Array
from facelm.core.records import Face, Origin, Record, with_unseen_eyes
from facelm.io.files import PathLike, open_text
from facelm.io.labels.csv_points import point_columns
from facelm.io.marks import is_only_rounded, mark, origin_of, rounding_proof_mark
from facelm.io.nesting import check_nesting
from facelm.io.outputs import Seal
from facelm.io.results.columns import FACE_NUMBER, chosen_columns, column_groups, rows_of
from facelm.io.results.schemes import SchemeNotes
from facelm.io.spreadsheet import Sheet, quote, read_sheet, unquote

SEAL = Seal(b",\n", b',"', b'"\n')
_ENDING = ("scheme", "scheme_definition", "points_check", "check")
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_EMPTY = msgspec.Raw()


def write_csv(file: TextIO, records: Iterable[Record], point_count: int, columns: Sequence[str] = ()) -> None:
    """With `columns` it is a table for people, which cannot be read back."""
    groups, schemes = column_groups(point_count), SchemeNotes()
    names = [*(name for group in groups for name in group.names), *_ENDING]
    chosen, origin = chosen_columns(columns, groups), names.index("origin")
    texts = [
        names.index(group.names[0]) for group in groups if group.field.kind in ("text", "notes") or group.field.listed
    ]
    file.write(",".join([names[place] for place in chosen] or names) + "\n")
    for record in records:
        scheme = record.scheme
        scheme_cells = [_text(scheme.name), _text(schemes.definition(scheme).decode())] if scheme else [None, None]
        for row, face in zip(rows_of(record, groups), record.faces or (None,)):
            proof = None
            if face and face.origin == "model" and not chosen:
                row[origin], proof = mark("model", face.points), _text(rounding_proof_mark(face.points))
            for place in texts:
                row[place] = _text(row[place])
            row = [row[place] for place in chosen] or [*row, *scheme_cells, proof, None]
            # JSON's encoder prints numbers several times as fast as Python does.
            line = msgspec.json.encode([_EMPTY if cell is None else cell for cell in row])
            file.write(line[1:-1].decode(errors="surrogateescape") + "\n")


def holds_results(path: PathLike) -> bool:
    """As against labels, which need only a name and points."""
    with open_text(path) as file:
        return {"status", "score", "run"} <= read_sheet(file, path).columns.keys()


def read_csv_rows(path: PathLike, schemes: SchemeNotes) -> Iterator[tuple[int, Record]]:
    """Each row as a record of its own, with its face's number."""
    with open_text(path) as file:
        sheet = read_sheet(file, path)
        reader = _RowReader(sheet, path, schemes)
        yield from (reader.read(row, where) for where, row in sheet.rows)


def csv_places(path: PathLike, schemes: SchemeNotes) -> Iterator[tuple[str, int | None]]:
    """Each row's image and frame. `schemes` learns their definitions."""
    with open_text(path) as file:
        sheet = read_sheet(file, path)
        reader = _RowReader(sheet, path, schemes)
        yield from (reader.place(row, where) for where, row in sheet.rows)


def _text(value: str | dict[str, str] | None) -> msgspec.Raw | None:
    if not value:
        return None
    text = value if isinstance(value, str) else json.dumps(value)
    is_word = text.isascii() and text.replace("_", "").isalpha()
    return msgspec.Raw((text if is_word else quote(text)).encode(errors="surrogateescape"))


class _RowReader:
    """Columns that a file lacks are read from an empty cell at the end of each row."""

    def __init__(self, sheet: Sheet, path: PathLike, schemes: SchemeNotes) -> None:
        self._numbers, self._schemes, points = sheet.numbers, schemes, point_columns(sheet, path)
        self._count = len(points) // 2

        def place(name: str, needed: bool = False) -> int:
            if needed and name.replace("_", "") not in sheet.columns:
                raise FacelmError(f"{path}: not facelm results; no column {name}")
            return sheet.columns.get(name.replace("_", ""), -1)

        self._of_record: list[tuple[Field, list[int]]] = []
        self._of_face: list[tuple[Field, list[int]]] = []
        for field, of_face, names in column_groups(self._count):
            places = points if field.name == "points" else [place(name, is_required(field)) for name in names]
            (self._of_face if of_face and field is not FACE_NUMBER else self._of_record).append((field, places))
        self._image, self._frame, self._scheme, self._definition, self._proof = map(
            place, ("image", "frame", *_ENDING[:3])
        )

    def place(self, row: list[str], where: str) -> tuple[str, int | None]:
        row.append("")
        self._resolve(row, where)
        frame = row[self._frame]
        number = float(frame) if frame.isdecimal() else self._numbers([frame], where)[0] if frame else np.nan
        return unquote(row[self._image]), None if number != number else int(number)

    def read(self, row: list[str], where: str) -> tuple[int, Record]:
        row.append("")
        values, scheme = self._values(self._of_record, row, where), self._resolve(row, where)
        number, faces = values.pop("face"), ()
        if values["status"] == "ok":
            own = self._values(self._of_face, row, where)
            own["origin"] = _origin(own["origin"], own["points"], row[self._proof].strip(), bool(values["run"]))
            faces = (Face(**with_unseen_eyes(own, scheme)),)  # type: ignore[assignment]
        return number or 0, Record(**values, faces=faces, scheme=scheme)

    def _resolve(self, row: list[str], where: str) -> Any:
        try:
            return self._schemes.resolve(unquote(row[self._scheme].strip()), row[self._definition].strip().encode())
        except (ValueError, msgspec.DecodeError) as error:
            raise FacelmError(f"{where}: the scheme_definition is damaged: {error}") from None

    def _values(self, fields: list[tuple[Field, list[int]]], row: list[str], where: str) -> dict[str, Any]:
        numeric = [(field, places) for field, places in fields if field.kind in ("number", "whole")]
        numbers = self._numbers([row[place] or "nan" for _, places in numeric for place in places], where)
        values, end = {}, 0
        for field, places in numeric:
            own, end = numbers[end : end + len(places)], end + len(places)
            if is_required(field) and not field.gaps and np.isnan(own).any():
                raise FacelmError(f"{where}: a face has an empty cell in its {field.name}")
            if field.per_point:
                values[field.name] = own.reshape(self._count, -1) if len(field.axes) > 1 else own
            else:
                value = field.folded([None if each != each else each for each in own.tolist()])
                values[field.name] = field.default if field.choices and value not in field.choices else value
        for field, places in fields:
            if field.kind == "flag":
                values[field.name] = self._flags(field, [row[place] for place in places], where)
            elif field.name not in values:
                values[field.name] = _read_text(field, row[places[0]], where)
        return values

    def _flags(self, field: Field, cells: list[str], where: str) -> Any:
        joined = "".join(cells)
        if not joined.strip():
            if is_required(field):
                raise FacelmError(f"{where}: a face has an empty cell in its {field.name}")
            return field.default
        if field.listed:
            return np.isin(np.arange(self._count), [int(number) for number in re.findall(r"(?<![.\d])\d+", joined)])
        if len(joined) == len(cells) and not joined.strip("01"):
            flags = np.frombuffer(joined.encode(), np.uint8) == ord("1")
        else:
            flags = self._numbers([_FLAGS.get(cell.strip().lower(), cell) for cell in cells], where) > 0
        return flags if field.per_point else bool(flags[0])


def _read_text(field: Field, cell: str, where: str) -> Any:
    if field.kind == "notes":
        try:
            check_nesting(text := cell.strip().encode())
            return msgspec.json.decode(text, type=dict[str, str]) if text else None
        except (ValueError, msgspec.DecodeError) as error:
            raise FacelmError(f"{where}: the notes are damaged: {error}") from None
    if field.name != "status":
        return unquote(cell) if field.name in ("image", "error") else cell.strip()
    if cell.strip().lower() not in field.choices:
        raise FacelmError(f"{where}: status is {cell.strip()[:40]!r}, not ok, no_face or error")
    return cell.strip().lower()


def _origin(text: str, points: Array, proof: str, has_run: bool) -> Origin:
    """A face is a person's only if the cell says so, or if its points have plainly been moved."""
    origin = origin_of(text, points, "model" if has_run or proof else "labelled")
    is_marked = "model" in text.lower()
    if not ((is_marked and origin == "corrected") or (not is_marked and origin == "model")):
        return origin
    if proof:
        return "model" if is_only_rounded(proof, points) else "corrected"
    # Without the proof, points that were rounded cannot be told from points that were moved as well.
    return "model" if np.array_equal(points, points.round(1), equal_nan=True) else origin
