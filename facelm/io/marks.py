"""How a label file says that a face is model-labelled. The mark holds a checksum, so moving a point voids it."""

import re
import zlib

import numpy as np

from facelm.core.geometry import Array
from facelm.core.records import Origin

_MARK = re.compile(r"model-labelled ([0-9a-f]{8})")


def mark(origin: Origin, points: Array) -> str:
    """For points as the file holds them, (L, 2)."""
    return f"model-labelled {_checksum(points)}" if origin == "model" else "" if origin == "labelled" else origin


def origin_of(text: str, points: Array) -> Origin:
    if found := _MARK.search(text):
        return "model" if found[1] == _checksum(points) else "corrected"
    return "accepted" if text == "accepted" else "corrected" if text == "corrected" else "labelled"


def _checksum(points: Array) -> str:
    return f"{zlib.crc32(np.rint(np.fmax(points, -1e7) * 100).astype('<i4').tobytes()):08x}"
