"""Result records as JSON Lines.

File names need not be UTF-8. Their stray bytes travel as the escapes \\udc80 to \\udcff, which the json module
handles and the faster msgspec does not.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from facelm.errors import FacelmError
from facelm.files import PathLike
from facelm.records import Box, Face, Record, Status


class _Face(msgspec.Struct, omit_defaults=True, gc=False):
    box: Box
    score: float
    points: list[tuple[float, float]]
    confidence: list[float]
    visible: list[bool]
    rhat: float | None = None


class _Record(msgspec.Struct, omit_defaults=True, gc=False):
    image: str
    status: Status
    width: int | None = None
    height: int | None = None
    faces: list[_Face] | None = None
    error: str = ""
    run: str = ""


_DECODER = msgspec.json.Decoder(_Record, strict=False)


def encode_record(record: Record) -> bytes:
    faces = [
        _Face(face.box, face.score, face.points.tolist(), face.confidence.tolist(), face.visible.tolist(), face.rhat)
        for face in record.faces
    ]
    error = _escaped(record.error) if record.error else ""
    fields = _Record(_escaped(record.image), record.status, record.width, record.height, faces, error, record.run)
    return msgspec.json.encode(fields) + b"\n"


def decode_record(line: bytes) -> Record:
    """Raises ValueError, or msgspec's DecodeError, for anything else than a record."""
    fields = msgspec.convert(json.loads(line), _Record, strict=False) if b"\\udc" in line else _DECODER.decode(line)
    faces = tuple(map(_face, fields.faces or ()))
    return Record(fields.image, fields.status, fields.width or 0, fields.height or 0, faces, fields.error, fields.run)


def read_jsonl(lines: Iterable[bytes], path: PathLike) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        try:
            if not line.isspace():
                yield decode_record(line.removeprefix(b"\xef\xbb\xbf"))
        except (msgspec.DecodeError, ValueError) as error:
            cause = "not UTF-8 text" if b"\0" in line else error
            raise FacelmError(f"{path}: line {number} is not one result record: {cause}") from None


def _escaped(text: str) -> Any:
    return msgspec.Raw(json.dumps(text).encode())


def _face(face: _Face) -> Face:
    count = len(face.points)
    if not 0 < count == len(face.confidence) == len(face.visible):
        raise ValueError("points, confidence and visible differ in length")
    points = np.fromiter(chain.from_iterable(face.points), np.float64, 2 * count).reshape(count, 2)
    confidence, visible = np.fromiter(face.confidence, np.float64, count), np.frombuffer(bytearray(face.visible), bool)
    return Face(face.box, face.score, points, confidence, visible, face.rhat)
