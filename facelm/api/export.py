"""`export`."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Literal, get_args

from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame
from facelm.io.exporting import FOLDER_FORMATS, export_labels
from facelm.io.files import PathLike, as_path
from facelm.io.outputs import writing_text
from facelm.io.replacement import annotations, check_output
from facelm.io.results.csv_rows import write_csv
from facelm.io.results.files import RESULT_FORMATS, plain_header, write_results
from facelm.io.sources import read_source
from facelm.io.toml import SchemeLike

ExportFormat = Literal["pts", "dlib", "coco", "cvat", "tps", "yolo", "labelme", "csv", "jsonl", "h5"]
_BY_SUFFIX = RESULT_FORMATS | {".xml": "dlib", ".json": "coco", ".tps": "tps", "": "pts"}


def export(
    results: PathLike,
    output: PathLike,
    *,
    format: ExportFormat | None = None,
    columns: str | Sequence[str] = (),
    root: PathLike | None = None,
    scheme: SchemeLike | None = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Write results or labels in another format: to a folder for `pts`, `yolo` and `labelme`, else to a file or "-".

    columns: For CSV: only these columns or fields, in this order.
    """
    kind = format or _BY_SUFFIX.get("" if Path(as_path(output)).is_dir() else Path(output).suffix.lower(), "")
    if kind not in get_args(ExportFormat) or (output == "-" and kind in (*FOLDER_FORMATS, "h5", "jsonl")):
        raise FacelmError(
            f"{output}: name a folder, or a .xml, .json, .tps, .csv, .jsonl or .h5 file, or pass --format"
        )
    if columns and kind != "csv":
        raise FacelmError(f"{output}: --columns is for CSV")
    if kind not in FOLDER_FORMATS and output != "-":
        check_output(output, [as_path(results)], overwrite, annotations)
    found, records = read_source(results, scheme, root, label_frame)
    if kind == "csv":
        with nullcontext(sys.stdout) if output == "-" else writing_text(output) as file:
            write_csv(
                file,
                records,
                len(found),
                list(filter(None, columns.split(","))) if isinstance(columns, str) else columns,
            )
    elif kind in ("h5", "jsonl"):
        write_results(output, records, plain_header(found), kind)
    else:
        export_labels(records, found, kind, output, overwrite)
