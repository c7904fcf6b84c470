"""IMM's `.asf` files, whose coordinates are fractions of the image's width and height."""

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, to_complex
from facelm.io.files import read_text
from facelm.io.spreadsheet import parse_numbers


def read_asf(path: str, width: int, height: int) -> Array:
    lines = (line.partition("#")[0].split() for line in read_text(path).splitlines())
    rows = [row for row in lines if row]
    if not rows or len(rows[0]) != 1 or not rows[0][0].isdecimal():
        raise FacelmError(f"{path}: not an .asf file; the first line after the comments should be the point count")
    count = int(rows[0][0])
    points = [row for row in rows[1:] if len(row) >= 7 and row[0].isdecimal()]
    if len(points) != count:
        raise FacelmError(f"{path}: declares {count} points, but {len(points)} rows of 7 or more columns follow")
    x, y, index = parse_numbers([cell for row in points for cell in row[2:5]], path).reshape(-1, 3).T
    return to_complex(list(zip(x * width, y * height)))[index.argsort(kind="stable")]
