"""Face boxes: 300-W's `.mat` files, which are 1-based, or CSV with the columns image, x0, y0, x1, y1."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.core.records import Box
from facelm.io.files import PathLike, open_text
from facelm.io.spreadsheet import read_sheet, unquote

_CORNERS = ("x0", "y0", "x1", "y1")


def read_boxes(path: PathLike) -> dict[str, list[Box]]:
    """Each name's boxes. A row that is repeated counts once."""
    if not os.path.exists(path):
        raise FacelmError(f"{path}: no such file")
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


def _csv_rows(
    path: PathLike, optional: tuple[str, ...] = (), *, boxless: bool = False
) -> Iterator[tuple[str, str, Array]]:
    with open_text(path) as file:
        sheet = read_sheet(file, path)
        names = [f"box{corner}" for corner in _CORNERS] if "boxx0" in sheet.columns else _CORNERS
        if not set(names) <= sheet.columns.keys() or ("x2" in sheet.columns and names is _CORNERS):
            raise FacelmError(f"{path}: expected the columns image, x0, y0, x1, y1")
        for where, row in sheet.rows:
            cells = [row[sheet.columns[name]] for name in names]
            if boxless or any(map(str.strip, cells)):
                cells += [row[sheet.columns[name]] if name in sheet.columns else "" for name in optional]
                yield where, unquote(row[sheet.columns["image"]].strip()), sheet.numbers(cells, where)


class SceneBoxes(NamedTuple):
    """Every face of a photo."""

    corners: Array  # (N, 4)
    clear: Array  # (N,) Not `invalid`, and without WIDER's heavy `occlusion` of 2.
    rolls: Array  # (N,) Degrees, or NaN.
    held_out: bool


def read_scene_boxes(path: PathLike) -> dict[str, SceneBoxes]:
    """By name. A row without a box names a photo that has no face."""
    rows: dict[str, list[Array]] = {}
    for _, name, values in _csv_rows(path, ("invalid", "occlusion", "roll", "heldout"), boxless=True):
        rows.setdefault(name, []).append(values)
    if not rows:
        raise FacelmError(f"{path}: holds no boxes")
    return {name: _scene_boxes(np.array(own)) for name, own in rows.items()}


def _scene_boxes(rows: Array) -> SceneBoxes:
    boxed = rows[(rows[:, 2] > rows[:, 0]) & (rows[:, 3] > rows[:, 1])]
    invalid, occlusion, rolls, _ = boxed[:, 4:].T
    return SceneBoxes(boxed[:, :4], ~((invalid > 0) | (occlusion >= 2)), rolls, bool((rows[:, -1] > 0).any()))


def read_posed_boxes(path: PathLike) -> list[tuple[str, Array]]:
    """Each row's name, and its box followed by yaw, pitch and roll."""
    rows = list(_csv_rows(path, ("yaw", "pitch", "roll")))
    if lacking := next((where for where, _, values in rows if np.isnan(values).any()), None):
        raise FacelmError(f"{lacking}: expected a box, and the columns yaw, pitch and roll")
    return [(name, values) for _, name, values in rows]


def photo_of_row(name: str, path: PathLike) -> str:
    """Beside the CSV file, or in the folder after which it is named: train/ for train.csv or train_faces.csv."""
    folder, stem = Path(path).parent, Path(path).stem
    places = (folder / name, folder / stem / name, folder / stem.partition("_")[0] / name)
    return str(next(filter(os.path.isfile, places), places[0]))
