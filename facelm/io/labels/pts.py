"""300-W's `.pts` files: one face a file, 1-based."""

import re

import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import MISSING, Array, to_complex
from facelm.io.files import read_text
from facelm.io.spreadsheet import parse_numbers

_COUNT = re.compile(r"n_points\s*[:=]?\s*(\d+)", re.IGNORECASE)


def read_pts(path: str) -> Array:
    """A point written as `nan nan` or `-1 -1` is not labelled."""
    head, opened, rest = read_text(path).partition("{")
    body, closed, tail = rest.partition("}")
    declared = _COUNT.search(head)
    if not (declared and opened and closed):
        raise FacelmError(f"{path}: not a whole .pts file; expected 'n_points: N', then the points between {{ and }}")
    if "{" in tail:
        raise FacelmError(f"{path}: holds more than one face; give each face its own file")
    cells, count = body.split(), int(declared[1])
    if len(cells) != 2 * count or "," in body or ";" in body or "#" in body:
        lines = enumerate(body.splitlines(), len((head + "{").splitlines()))
        cells = [cell for number, line in lines for cell in coordinate_cells(line, f"{path}: line {number}")]
    if len(cells) != 2 * count:
        line = len(head[: declared.end()].splitlines())
        raise FacelmError(f"{path}: line {line} declares {count} points, but {len(cells) // 2} follow")
    shape = to_complex(parse_numbers(cells, path).reshape(-1, 2))
    return np.where(shape == -1 - 1j, MISSING, shape - (1 + 1j))


def format_pts(points: Array) -> str:
    # JSON's encoder prints numbers several times as fast as Python does.
    rows = msgspec.json.encode((points + 1).round(2).tolist())[2:-2].decode().replace("],[", "\n").replace(",", " ")
    rows = rows.replace("null", "nan")
    return f"version: 1\nn_points: {len(points)}\n{{\n{rows}\n}}\n"


def coordinate_cells(line: str, where: str) -> list[str]:
    """A line's x and y, or nothing if it is empty or a comment."""
    pair = re.sub(r";|,\s", " ", line.partition("#")[0] + " ").split()
    pair = pair[0].split(",") if len(pair) == 1 else pair
    if len(pair) not in (0, 2):
        raise FacelmError(f"{where} should hold x and y, not {line.strip()[:40]!r}")
    return pair
