"""Result records as JSON Lines.

File names need not be UTF-8. Their stray bytes travel as the escapes \\udc80 to \\udcff, which the json module
handles and the faster msgspec does not.
"""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO, Literal

import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.fields import EYES, POINTS, XY, Field, fields_of, is_required
from facelm.core.records import Face, Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike
from facelm.io.nesting import check_nesting
from facelm.io.outputs import Seal
from facelm.io.results.schemes import SchemeNotes

SEAL = Seal(b"}\n", b',"check":"', b'"}\n')
_TYPES: dict[str, Any] = {"number": float, "whole": int, "flag": bool, "text": str, "notes": dict[str, str]}
_FACE_FIELDS, _RECORD_FIELDS = fields_of(Face), fields_of(Record)
_PER_POINT = [(number, each) for number, each in enumerate(_FACE_FIELDS) if each.per_point]


def _hint(field: Field) -> Any:
    hint: Any = Literal[field.choices] if field.choices else _TYPES[field.kind]
    for axis in reversed(field.axes):
        is_gap = field.gaps and axis == (EYES if EYES in field.axes else XY)
        entry = hint | None if is_gap else hint
        hint = list[entry] if axis == POINTS else tuple[(entry,) * (2 if axis == EYES else len(axis))]  # type: ignore[misc, valid-type]
    return hint


def _structure(name: str, fields: Iterable[Field], *others: Any, known_only: bool) -> Any:
    own = [(each.name, _hint(each)) if is_required(each) else (each.name, _hint(each) | None, None) for each in fields]
    return msgspec.defstruct(name, [*own, *others], kw_only=True, gc=False, forbid_unknown_fields=known_only)


def _decoder(*, known_only: bool) -> msgspec.json.Decoder[Any]:
    face = _structure("Face", _FACE_FIELDS, known_only=known_only)
    others = ("faces", list[face] | None, None), ("scheme", str, ""), ("scheme_definition", msgspec.Raw, msgspec.Raw())  # type: ignore[valid-type]
    return msgspec.json.Decoder(_structure("Record", _RECORD_FIELDS, *others, known_only=known_only), strict=False)


# Only a field that facelm does not know can be nested too deeply, so other lines are spared that check.
_KNOWN_ONLY, _ANY = _decoder(known_only=True), _decoder(known_only=False)


class _Place(msgspec.Struct, gc=False):
    image: str
    frame: int | None = None
    scheme: str = ""
    scheme_definition: msgspec.Raw = msgspec.Raw()


def encode_record(record: Record, schemes: SchemeNotes | None = None) -> bytes:
    """Without the file's `schemes`, the record does not say which it is in."""
    values = _values(record, _RECORD_FIELDS, None)
    for name in ("image", "error"):
        if not values.get(name, "").isascii():
            values[name] = msgspec.Raw(json.dumps(values[name]).encode())
    values["faces"] = [_values(face, _FACE_FIELDS, record.scheme) for face in record.faces]
    if schemes and record.scheme:
        values["scheme"] = record.scheme.name
        if definition := schemes.definition(record.scheme):
            values["scheme_definition"] = msgspec.Raw(definition)
    return msgspec.json.encode(values) + b"\n"


def decode_record(line: bytes, schemes: SchemeNotes | None = None) -> Record:
    """Raises ValueError for anything else than a record."""
    try:
        stored = _KNOWN_ONLY.decode(line)
    except msgspec.DecodeError, RecursionError:
        stored = _decoded_with_care(line)
    values = {each.name: value for each in _RECORD_FIELDS if (value := getattr(stored, each.name)) is not None}
    scheme = schemes.resolve(stored.scheme, bytes(stored.scheme_definition)) if schemes else None
    return Record(**values, faces=tuple(map(_face, stored.faces or ())), scheme=scheme)


def encode_records(records: Iterable[Record]) -> Iterator[bytes]:
    schemes = SchemeNotes()
    return (encode_record(record, schemes) for record in records)


def read_jsonl(file: BinaryIO, path: PathLike, schemes: SchemeNotes) -> Iterator[Record]:
    return _each_line(file, path, lambda line: decode_record(line, schemes))


def jsonl_places(file: BinaryIO, path: PathLike, schemes: SchemeNotes) -> Iterator[tuple[str, int | None]]:
    """Each record's image and frame, which is much quicker than the whole. `schemes` learns their definitions."""
    decoder = msgspec.json.Decoder(_Place, strict=False)

    def place(line: bytes) -> tuple[str, int | None]:
        try:
            found = decoder.decode(line)
        except msgspec.DecodeError, RecursionError:
            found = _decoded_with_care(line)
        schemes.resolve(found.scheme, bytes(found.scheme_definition))
        return found.image, found.frame

    return _each_line(file, path, place)


def _each_line[Item](file: BinaryIO, path: PathLike, decode: Callable[[bytes], Item]) -> Iterator[Item]:
    lines = io.TextIOWrapper(file, "latin-1")  # For any line ending; this encoding keeps every byte.
    try:
        for number, text in enumerate(lines, 1):
            line = text.encode("latin-1").removeprefix(b"\xef\xbb\xbf")
            try:
                if line.strip():
                    yield decode(line)
            except (ValueError, msgspec.DecodeError) as error:
                cause = "not UTF-8 text" if b"\0" in line else error
                raise FacelmError(f"{path}: line {number} is not one result record: {cause}") from None
    finally:
        if not lines.closed:
            lines.detach()


def _decoded_with_care(line: bytes) -> Any:
    check_nesting(line)
    try:
        if b"\\udc" not in line:
            return _ANY.decode(line)
        loaded = json.loads(line)
        odd = {name: loaded[name] for name in ("image", "error") if isinstance(loaded.get(name), str)}
        return msgspec.structs.replace(_ANY.decode(json.dumps(loaded | dict.fromkeys(odd, ""))), **odd)
    except (msgspec.DecodeError, AttributeError) as error:
        raise ValueError(error) from None


def _values(item: Face | Record, fields: tuple[Field, ...], scheme: Scheme | None) -> dict[str, Any]:
    values = {}
    for field in fields:
        value = getattr(item, field.name)
        if isinstance(value, np.ndarray):
            values[field.name] = value.tolist()
        elif field.always or value != field.default:
            values[field.name] = value
        elif field.needs and isinstance(item, Face) and item.size is not None and getattr(scheme, field.needs, None):
            values[field.name] = None
    return values


def _face(stored: Any) -> Face:
    values, count = list(msgspec.structs.astuple(stored)), len(stored.points)
    for number, field in _PER_POINT:
        if (entries := values[number]) is None:
            continue
        if not 0 < count == len(entries):
            raise ValueError(f"points and {field.name} differ in length")
        if field.kind == "flag":
            values[number] = np.frombuffer(bytearray(entries), bool)
        elif XY in field.axes:
            values[number] = np.fromiter(chain.from_iterable(entries), np.float64, 2 * count).reshape(count, 2)
        else:
            values[number] = np.fromiter(entries, np.float64, count)
    return Face(*(field.default if value is None else value for field, value in zip(_FACE_FIELDS, values)))
