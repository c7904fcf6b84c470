"""Result records as JSON Lines.

File names need not be UTF-8. Their stray bytes travel as the escapes \\udc80 to \\udcff, which the json module
handles and the faster msgspec does not.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.records import MEASURES, Box, Face, Origin, Record, Status
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike
from facelm.io.outputs import Seal
from facelm.io.results.schemes import SchemeNotes

Orientation = Annotated[int, msgspec.Meta(ge=1, le=8)]
SEAL = Seal(b"}\n", b',"check":"', b'"}\n')


class _Face(msgspec.Struct, omit_defaults=True, gc=False):
    box: Box
    score: float
    points: list[tuple[float | None, float | None]]
    confidence: list[float]
    visible: list[bool]
    rhat: float | None = None
    covered: list[bool] | None = None
    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    size: float | None = None
    sharpness: float | None = None
    eye_openness: tuple[float, float] | None = None
    mouth_openness: float | None = None
    track: int | None = None
    origin: Origin | None = None  # A model.
    notes: dict[str, str] | None = None


class _Record(msgspec.Struct, omit_defaults=True, gc=False):
    image: str
    status: Status
    width: int | None = None
    height: int | None = None
    orientation: Orientation = 1
    frame: int | None = None
    time: float | None = None
    faces: list[_Face] | None = None
    error: str = ""
    run: str = ""
    content: str = ""
    reviewed: bool = False
    scheme: str = ""
    scheme_definition: Scheme | None = None


_DECODER = msgspec.json.Decoder(_Record, strict=False)
_PLAIN_FIELDS = attrgetter(*MEASURES, "track")


def encode_record(record: Record, schemes: SchemeNotes | None = None) -> bytes:
    """Without the file's `schemes`, the record does not say which it is in."""
    name, definition = schemes.note(record.scheme) if schemes else ("", None)
    fields = _Record(
        _escaped(record.image),
        record.status,
        record.width,
        record.height,
        record.orientation,
        record.frame,
        record.time,
        list(map(_fields, record.faces)),
        _escaped(record.error) if record.error else "",
        record.run,
        record.content,
        record.reviewed,
        name,
        definition,
    )
    return msgspec.json.encode(fields) + b"\n"


def decode_record(line: bytes, schemes: SchemeNotes | None = None) -> Record:
    """Raises ValueError for anything else than a record."""
    try:
        is_odd = b"\\udc" in line
        fields = msgspec.convert(json.loads(line), _Record, strict=False) if is_odd else _DECODER.decode(line)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise ValueError(error) from None
    return Record(
        fields.image,
        fields.status,
        fields.width or 0,
        fields.height or 0,
        tuple(map(_face, fields.faces or ())),
        fields.error,
        fields.run,
        fields.content,
        fields.frame,
        fields.time,
        fields.orientation,
        fields.reviewed,
        schemes.resolve(fields.scheme, fields.scheme_definition) if schemes else None,
    )


def encode_records(records: Iterable[Record]) -> Iterator[bytes]:
    schemes = SchemeNotes()
    return (encode_record(record, schemes) for record in records)


def read_jsonl(lines: Iterable[bytes], path: PathLike) -> Iterator[Record]:
    schemes = SchemeNotes()
    for number, line in enumerate(lines, 1):
        try:
            if not line.isspace():
                yield decode_record(line.removeprefix(b"\xef\xbb\xbf"), schemes)
        except ValueError as error:
            cause = "not UTF-8 text" if b"\0" in line else error
            raise FacelmError(f"{path}: line {number} is not one result record: {cause}") from None


def _escaped(text: str) -> Any:
    return msgspec.Raw(json.dumps(text).encode())


def _fields(face: Face) -> _Face:
    arrays = face.points.tolist(), face.confidence.tolist(), face.visible.tolist()
    covered = None if face.covered is None else face.covered.tolist()
    origin = None if face.origin == "model" else face.origin
    return _Face(face.box, face.score, *arrays, face.rhat, covered, *_PLAIN_FIELDS(face), origin, face.notes)  # type: ignore[call-arg]


def _face(face: _Face) -> Face:
    count = len(face.points)
    if not 0 < count == len(face.confidence) == len(face.visible) == len(face.covered or face.visible):
        raise ValueError("points, confidence, visible and covered differ in length")
    points = np.fromiter(chain.from_iterable(face.points), np.float64, 2 * count).reshape(count, 2)
    confidence, visible = np.fromiter(face.confidence, np.float64, count), np.frombuffer(bytearray(face.visible), bool)
    covered = np.frombuffer(bytearray(face.covered), bool) if face.covered else None
    fitted = face.box, face.score, points, confidence, visible, face.rhat, covered
    return Face(*fitted, *_PLAIN_FIELDS(face), face.origin or "model", face.notes)  # type: ignore[call-arg]
