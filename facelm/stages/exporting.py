"""`export`."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, TextIO

from facelm.artifacts import Header
from facelm.errors import FacelmError
from facelm.files import (
    PathLike,
    absolute,
    check_output,
    places_in_folder,
    split_suffix,
    write_small_file,
    writing_text,
)
from facelm.formats.coco import write_coco
from facelm.formats.csv_faces import write_csv
from facelm.formats.pts import format_pts
from facelm.formats.results import RESULT_FORMATS, read_with_scheme, write_results
from facelm.formats.xml import write_cvat, write_imglab
from facelm.records import Record

log = logging.getLogger(__name__)
ExportFormat = Literal["pts", "dlib", "coco", "cvat", "csv", "jsonl", "h5"]
_BY_SUFFIX = RESULT_FORMATS | {".xml": "dlib", ".json": "coco", "": "pts"}


def export(
    results: PathLike,
    output: PathLike,
    *,
    format: ExportFormat | None = None,
    root: PathLike | None = None,
    scheme: PathLike | None = None,
    overwrite: bool = False,
) -> None:
    """Write results in another tool's format: to a folder for `pts`, else to a file, or to stdout for "-"."""
    kind = format or _BY_SUFFIX.get("" if Path(output).is_dir() else Path(output).suffix.lower())
    if not kind or (output == "-" and kind in ("pts", "h5", "jsonl")):
        raise FacelmError(f"{output}: name a folder, or a .xml, .json, .csv, .jsonl or .h5 file, or pass --format")
    if kind != "pts" and output != "-":
        check_output(output, [results])
        _refuse_existing([str(output)], overwrite)
    found, records = read_with_scheme(results, scheme, root)
    if kind == "pts":
        _write_pts(records, output, overwrite)
    elif kind in ("h5", "jsonl"):
        write_results(output, records, Header("results", found, {}, ""), kind)
    else:
        with _text_output(output) as file:
            if kind == "csv":
                write_csv(file, records, len(found))
            elif kind == "coco":
                write_coco(file, _readable(records, output), found)
            else:
                (write_imglab if kind == "dlib" else write_cvat)(file, _readable(records, output), len(found))


def _text_output(output: PathLike) -> AbstractContextManager[TextIO]:
    return nullcontext(sys.stdout) if output == "-" else writing_text(output)


def _refuse_existing(paths: Iterable[str], overwrite: bool) -> None:
    for path in () if overwrite else filter(os.path.lexists, paths):
        raise FacelmError(
            f"{path}: exists, and may hold someone's annotations; choose another output or pass --overwrite"
        )


def _readable(records: Iterable[Record], output: PathLike) -> Iterator[Record]:
    """Those that did not fail, with paths from the output's folder, where other tools start looking."""
    start, failed = Path(output).absolute().parent.resolve(), 0
    relative = lru_cache(1024)(lambda folder: os.path.relpath(os.path.realpath(folder), start) + "/")
    for record in records:
        folder, slash, name = record.image.rpartition("/")
        if record.status == "error":
            failed += 1
        else:
            yield replace(record, image=relative(folder + slash or ".").removeprefix("./") + name)
    if failed:
        log.info("left out %d images that had failed", failed)


def _write_pts(records: Iterable[Record], folder: PathLike, overwrite: bool) -> None:
    if Path(folder).exists() and not Path(folder).is_dir():
        raise FacelmError(f"{folder}: .pts files go into a folder, and this is a file")
    texts = {absolute(record.image): [format_pts(face.points) for face in record.faces] for record in records}
    files = dict(_pts_files(places_in_folder(list(texts), folder), texts.values()))
    _refuse_existing(files if Path(folder).exists() else (), overwrite)
    for parent in {path.rpartition("/")[0] for path in files} | {str(folder)}:
        Path(parent).mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        write_small_file(path, text.encode())


def _pts_files(photos: Sequence[str], faces: Iterable[list[str]]) -> Iterator[tuple[str, str]]:
    """`a.pts`, then `a.jpg.2.pts` for a second face. Beside an `a.png`, the first is `a.jpg.pts`."""
    stems = Counter(split_suffix(photo)[0].lower() for photo in photos)
    stems.update(photo.lower() for photo in photos if split_suffix(photo)[1])
    for photo, texts in zip(photos, faces):
        stem = split_suffix(photo)[0]
        for number, text in enumerate(texts, 1):
            yield f"{photo}.{number}.pts" if number > 1 else f"{photo if stems[stem.lower()] > 1 else stem}.pts", text
