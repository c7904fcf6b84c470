"""Results as a pandas table."""

import os
from collections.abc import Iterable
from typing import Any

from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.io.files import PathLike
from facelm.io.results.csv_rows import face_columns, face_figures
from facelm.io.sources import read_source

_RECORD_COLUMNS = ["image", "status", "error", "width", "height", "frame", "time"]


def to_dataframe(results: PathLike | Iterable[Record]) -> Any:
    """A `pandas.DataFrame` of a file or of records, with a CSV's columns: a row for each face, or image without one.

    Columns that no row has a value for are left out.
    """
    try:
        import pandas
    except ImportError:
        raise FacelmError("to_dataframe needs pandas: pip install pandas") from None
    rows, point_count = list[list[Any]](), 0
    for record in read_source(results)[1] if isinstance(results, str | os.PathLike) else results:
        start = [getattr(record, name) for name in _RECORD_COLUMNS]
        rows += [[*start, number, face.origin, *face_figures(face)] for number, face in enumerate(record.faces)] or [
            start
        ]
        point_count = len(record.faces[0].points) if record.faces else point_count
    columns = [*_RECORD_COLUMNS, "face", "origin", *face_columns(point_count)]
    table = pandas.DataFrame([row + [None] * (len(columns) - len(row)) for row in rows], columns=columns)
    return table.dropna(axis="columns", how="all") if rows else table
