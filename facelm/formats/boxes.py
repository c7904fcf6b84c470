"""Face boxes: 300-W's `.mat` files, which are 1-based, or CSV with the columns image, x0, y0, x1, y1."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from facelm.errors import FacelmError
from facelm.files import PathLike, open_text
from facelm.formats.table import parse_numbers, read_table, unquote
from facelm.geometry import Array
from facelm.records import Box

_CORNERS = ("x0", "y0", "x1", "y1")


def read_boxes(path: PathLike) -> dict[str, list[Box]]:
    """Each name's boxes. A row that is repeated counts once."""
    boxes: dict[str, list[Box]] = {}
    for where, name, corners in _mat_rows(path) if Path(path).suffix.lower() == ".mat" else _csv_rows(path):
        x0, y0, x1, y1 = corners.round(2).tolist()
        if not (name and x0 + 1 <= x1 and y0 + 1 <= y1):
            raise FacelmError(f"{where}: expected an image and two corners in pixels, with x0 < x1 and y0 < y1")
        if (x0, y0, x1, y1) not in (own := boxes.setdefault(posixpath.normpath(name), [])):
            own.append((x0, y0, x1, y1))
    if not boxes:
        raise FacelmError(f"{path}: holds no boxes")
    return boxes


def _mat_rows(path: PathLike) -> Iterator[tuple[str, str, Array]]:
    import scipy.io

    with Path(path).open("rb") as file:
        try:
            cells = scipy.io.loadmat(file)["bounding_boxes"].ravel()
            rows = [(str(cell["imgName"].item()[0]), cell["bb_detector"].item().reshape(4) - 1.0) for cell in cells]
        except Exception:  # SciPy reports a damaged file with many kinds of error.
            raise FacelmError(f"{path}: not a 300-W box file (bounding_boxes, with imgName and bb_detector)") from None
    return ((f"{path}: {name}", name, corners) for name, corners in rows)


def _csv_rows(path: PathLike) -> Iterator[tuple[str, str, Array]]:
    with open_text(path) as file:
        table = read_table(file, path)
        names = [f"box{corner}" for corner in _CORNERS] if "boxx0" in table.columns else _CORNERS
        if not set(names) <= table.columns.keys() or ("x2" in table.columns and names is _CORNERS):
            raise FacelmError(f"{path}: expected the columns image, x0, y0, x1, y1")
        for where, row in table.rows:
            cells = [row[table.columns[name]] for name in names]
            if any(map(str.strip, cells)):
                yield where, unquote(row[table.columns["image"]].strip()), parse_numbers(cells, where)
