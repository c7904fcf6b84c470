"""Results as a pandas table."""

import os
from collections.abc import Iterable
from typing import Any

from facelm.core.errors import FacelmError
from facelm.core.records import Record, as_records
from facelm.io.files import PathLike
from facelm.io.results.columns import column_groups, rows_of
from facelm.io.sources import read_source


def to_dataframe(results: PathLike | Iterable[Record]) -> Any:
    """A `pandas.DataFrame` of a file or of records, with a CSV's columns: a row for each face, or image without one.

    Columns that no row has a value for are left out.
    """
    try:
        import pandas
    except ImportError:
        raise FacelmError("to_dataframe needs pandas: pip install pandas") from None
    records = list(read_source(results)[1] if isinstance(results, str | os.PathLike) else as_records(results))
    groups = column_groups(next((len(record.faces[0].points) for record in records if record.faces), 0))
    rows = [row for record in records for row in rows_of(record, groups)]
    table = pandas.DataFrame(rows, columns=[name for group in groups for name in group.names])
    return table.dropna(axis="columns", how="all") if rows else table
