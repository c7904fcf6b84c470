"""The one exception that facelm raises for bad input."""

import math
from numbers import Integral, Real


class FacelmError(Exception):
    """A problem that the user can fix. The message is one line: the file, the cause and what to do."""


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FacelmError(f"{name} must be a whole number from {least}, not {value!r}")
    return int(value)


def finite_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise FacelmError(f"{name} must be a finite number, not {value!r}")
    return float(value)
