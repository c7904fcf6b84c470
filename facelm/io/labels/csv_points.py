"""Labels in CSV: the columns image, x0, y0, x1, y1, ..., or ml-morph's id, X1, Y1, ..."""

import re
from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import to_complex
from facelm.core.records import NO_POINTS, Annotation
from facelm.io.files import PathLike, open_text
from facelm.io.spreadsheet import Sheet, read_sheet, unquote


def read_csv_points(path: PathLike) -> Iterator[Annotation]:
    """A point with empty cells is not labelled, and a row without points is an image without faces."""
    with open_text(path) as file:
        sheet = read_sheet(file, path)
        coordinates = itemgetter(*point_columns(sheet, path))
        size_columns = [sheet.columns[name] for name in ("width", "height") if name in sheet.columns]
        for where, row in sheet.rows:
            shape = to_complex(sheet.numbers(coordinates(row), where).reshape(-1, 2))
            size = np.nan_to_num(sheet.numbers([row[column] for column in size_columns], where))
            yield Annotation(
                unquote(row[sheet.columns["image"]].rstrip()),
                NO_POINTS if np.isnan(shape).all() else shape,
                where,
                (int(size[0]), int(size[1])) if len(size) == 2 else None,
                frame="probably y-up" if sheet.by_id else None,
            )


def read_covered(path: PathLike) -> dict[str, list[int]]:
    """For each image of a CSV file, the numbers in its column `covered_points`."""
    with open_text(path) as file:
        sheet = read_sheet(file, path, telling="^coveredpoints$")
        image, points = sheet.columns["image"], sheet.columns["coveredpoints"]
        return {row[image].strip(): list(map(int, re.findall(r"\d+", row[points]))) for _, row in sheet.rows}


def point_columns(sheet: Sheet, path: PathLike) -> list[int]:
    found = {}
    for name, column in sheet.columns.items():
        if match := re.fullmatch(r"([xy])(\d{1,4})|[a-z]*?(\d{1,4})([xy])", name):
            found[int(match[2] or match[3]), match[1] or match[4]] = column
    first, last = min(found, default=(0,))[0], max(found, default=(0,))[0]
    wanted = [(index, axis) for index in range(first, last + 1) for axis in "xy"]
    if missing := [f"{axis}_{index}" for index, axis in wanted if (index, axis) not in found]:
        raise FacelmError(f"{path}: no column {missing[0]}")
    return [found[key] for key in wanted]
