"""`export`."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame, Record
from facelm.io.files import PathLike
from facelm.io.labels.coco import write_coco
from facelm.io.labels.cvat import relative_path, write_cvat
from facelm.io.labels.imglab import write_imglab
from facelm.io.labels.sidecars import write_sidecars
from facelm.io.labels.tps import write_tps
from facelm.io.outputs import check_output, writing_text
from facelm.io.photos import read_info
from facelm.io.results.csv_rows import write_csv
from facelm.io.results.files import RESULT_FORMATS, plain_header, write_results
from facelm.io.sources import read_source
from facelm.io.toml import SchemeLike

log = logging.getLogger(__name__)
ExportFormat = Literal["pts", "dlib", "coco", "cvat", "tps", "csv", "jsonl", "h5"]
_BY_SUFFIX = RESULT_FORMATS | {".xml": "dlib", ".json": "coco", ".tps": "tps", "": "pts"}


def export(
    results: PathLike,
    output: PathLike,
    *,
    format: ExportFormat | None = None,
    root: PathLike | None = None,
    scheme: SchemeLike | None = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Write results or labels in another format: to a folder for `pts`, else to a file, or to stdout for "-"."""
    kind = format or _BY_SUFFIX.get("" if Path(output).is_dir() else Path(output).suffix.lower())
    if kind not in get_args(ExportFormat) or (output == "-" and kind in ("pts", "h5", "jsonl")):
        raise FacelmError(
            f"{output}: name a folder, or a .xml, .json, .tps, .csv, .jsonl or .h5 file, or pass --format"
        )
    if kind != "pts" and output != "-":
        check_output(output, [results])
        if os.path.lexists(output) and not overwrite:
            raise FacelmError(
                f"{output}: exists, and may hold someone's annotations; choose another output or pass --overwrite"
            )
    found, records = read_source(results, scheme, root, label_frame)
    start = os.path.dirname(os.path.abspath(output))
    if kind == "pts":
        write_sidecars(_oriented(_read(_absolute(records))), output, overwrite)
        return
    if kind in ("h5", "jsonl"):
        write_results(output, records, plain_header(found), kind)
        return
    with nullcontext(sys.stdout) if output == "-" else writing_text(output) as file:
        if kind == "csv":
            write_csv(file, records, len(found))
        elif kind == "cvat":
            write_cvat(file, _absolute(records), start)
        elif kind == "coco":
            write_coco(file, _relative(_read(_absolute(records)), start), found)
        else:
            (write_imglab if kind == "dlib" else write_tps)(
                file, _relative(_oriented(_read(_absolute(records))), start)
            )


def _absolute(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if record.frame is not None:
            raise FacelmError(
                f"{record.image}: this format is for photos; export a video's frames to CSV, or crop them"
            )
        yield replace(record, image=os.path.abspath(record.image))


def _read(records: Iterable[Record]) -> Iterator[Record]:
    failed = 0
    for record in records:
        if record.status == "error":
            failed += 1
        else:
            yield record
    if failed:
        log.info("left out %d images that had failed", failed)


def _oriented(records: Iterable[Record]) -> Iterator[Record]:
    """Results that do not identify their photo's file do not know its EXIF orientation either."""
    for record in records:
        if not record.content and record.orientation == 1:
            with suppress(FacelmError):
                record = replace(record, orientation=read_info(record.image).orientation)
        yield record


def _relative(records: Iterable[Record], start: str) -> Iterator[Record]:
    """With paths from the output's folder, where other tools start looking."""
    way_to = lru_cache(1024)(lambda folder: (relative_path(folder, start) + "/").removeprefix("./"))
    for record in records:
        folder, name = os.path.split(record.image)
        yield replace(record, image=way_to(folder) + name)
