"""How a label file says who placed a face's points. A model's mark holds a checksum, so moving a point voids it."""

import re
import string
import zlib

import numpy as np

from facelm.core.geometry import Array
from facelm.core.records import Origin

_MARK = re.compile(r"model\W+labell?ed\W+([0-9a-f]{8})")
_BY_PEOPLE: tuple[Origin, ...] = ("accepted", "corrected", "labelled")
_DIGITS = np.frombuffer((string.ascii_letters + string.digits + "_.").encode(), np.uint8)
_VALUES = np.zeros(256, int)
_VALUES[_DIGITS] = np.arange(len(_DIGITS))
_STEP = 0.02  # Pixels. A digit tells a coordinate to this, given a value that is within half a pixel of it.


def mark(origin: Origin, points: Array) -> str:
    """For points as the file holds them, (L, 2)."""
    return f"model-labelled {_checksum(100 * points)}" if origin == "model" else "" if origin == "labelled" else origin


def origin_of(text: str, points: Array, unmarked: Origin = "labelled") -> Origin:
    text = text.strip().lower()
    if found := _MARK.search(text):
        return "model" if found[1] == _checksum(100 * points) else "corrected"
    return "model" if text.startswith("model") else next((each for each in _BY_PEOPLE if each == text), unmarked)


def rounding_proof_mark(points: Array) -> str:
    """For spreadsheets, which save numbers as they show them: a last digit of each coordinate, and a checksum."""
    steps = np.rint(np.nan_to_num(points).ravel() / _STEP)
    return f"p{_checksum(steps)}{_DIGITS[steps.astype(int) % len(_DIGITS)].tobytes().decode()}"


def is_only_rounded(proof: str, points: Array) -> bool:
    """Whether each coordinate is the one that `rounding_proof_mark` had, to as many decimals as it still has."""
    values, digits = np.nan_to_num(points).ravel(), _VALUES[np.frombuffer(proof[9:].encode(), np.uint8)]
    if len(digits) != len(values):
        return False
    steps = digits + len(_DIGITS) * np.rint((values / _STEP - digits) / len(_DIGITS))
    slack = np.select([values == values.round(), values == values.round(1)], [0.5, 0.05], 0.005) + 0.6 * _STEP
    return _checksum(steps) == proof[1:9] and bool((abs(values - steps * _STEP) <= slack).all())


def _checksum(values: Array) -> str:
    return f"{zlib.crc32(np.rint(np.fmax(values, -1e9)).astype('<i4').tobytes()):08x}"
