"""300-W's `.pts` files: one face a file, 1-based."""

import re

import msgspec

from facelm.errors import FacelmError
from facelm.files import read_text
from facelm.formats.table import parse_numbers
from facelm.geometry import Array, to_complex

_COUNT = re.compile(r"n_points\s*[:=]?\s*(\d+)", re.IGNORECASE)


def read_pts(path: str) -> Array:
    """A point written as `nan nan` is not labelled."""
    head, opened, rest = read_text(path).partition("{")
    body, closed, tail = rest.partition("}")
    declared = _COUNT.search(head)
    if not (declared and opened and closed):
        raise FacelmError(f"{path}: not a whole .pts file; expected 'n_points: N', then the points between {{ and }}")
    if "{" in tail:
        raise FacelmError(f"{path}: holds more than one face; give each face its own file")
    cells, count = body.split(), int(declared[1])
    if len(cells) != 2 * count or "," in body or ";" in body or "#" in body:
        cells = _cells_by_line(path, body, first_line=len((head + "{").splitlines()))
    if len(cells) != 2 * count:
        line = len(head[: declared.end()].splitlines())
        raise FacelmError(f"{path}: line {line} declares {count} points, but {len(cells) // 2} follow")
    return to_complex(parse_numbers(cells, path).reshape(-1, 2) - 1)


def format_pts(points: Array) -> str:
    # JSON's encoder prints numbers several times as fast as Python does.
    rows = msgspec.json.encode((points + 1).round(2).tolist())[2:-2].decode().replace("],[", "\n").replace(",", " ")
    return f"version: 1\nn_points: {len(points)}\n{{\n{rows}\n}}\n"


def _cells_by_line(path: str, body: str, first_line: int) -> list[str]:
    cells = []
    for number, line in enumerate(body.splitlines(), first_line):
        pair = re.sub(r";|,\s", " ", line.partition("#")[0] + " ").split()
        pair = pair[0].split(",") if len(pair) == 1 else pair
        if len(pair) not in (0, 2):
            raise FacelmError(f"{path}: line {number} should hold x and y, not {line.strip()[:40]!r}")
        cells += pair
    return cells
