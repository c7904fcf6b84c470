"""Writing records in a label format, which names photos and cannot tell one from another of its name."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import lru_cache

from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike
from facelm.io.labels.coco import write_coco
from facelm.io.labels.cvat import relative_path, write_cvat
from facelm.io.labels.folders import export_labelme, export_yolo
from facelm.io.labels.imglab import write_imglab
from facelm.io.labels.sidecars import write_sidecars
from facelm.io.labels.tps import write_tps
from facelm.io.originals import PhotoGone, check_original
from facelm.io.outputs import writing_text
from facelm.io.photos import read_info

log = logging.getLogger(__name__)
FOLDER_FORMATS = ("pts", "yolo", "labelme")


def export_labels(records: Iterable[Record], scheme: Scheme, kind: str, output: PathLike, overwrite: bool) -> None:
    checked, start = _of_their_photos(records), os.path.dirname(os.path.abspath(output))
    if kind == "pts":
        write_sidecars(_oriented(_without_failures(checked)), output, overwrite)
    elif kind in FOLDER_FORMATS:
        (export_yolo if kind == "yolo" else export_labelme)(_without_failures(checked), output, scheme, overwrite)
    else:
        with nullcontext(sys.stdout) if output == "-" else writing_text(output) as file:
            if kind == "cvat":
                write_cvat(file, checked, start)
            elif kind == "coco":
                write_coco(file, _relative(_without_failures(checked), start), scheme)
            else:
                write = write_imglab if kind == "dlib" else write_tps
                write(file, _relative(_oriented(_without_failures(checked)), start))


def _of_their_photos(records: Iterable[Record]) -> Iterator[Record]:
    """With absolute paths. A photo that has been replaced ends the export, and those that are gone are told of."""
    gone, first = 0, ""
    for record in records:
        if record.frame is not None:
            raise FacelmError(
                f"{record.image}: this format is for photos; export a video's frames to CSV, or crop them"
            )
        try:
            is_bare_shape = record.height and not record.width
            if record.status != "error" and not is_bare_shape:
                check_original(record.image, record.content)
        except PhotoGone:
            gone, first = gone + 1, first or record.image
        yield replace(record, image=os.path.abspath(record.image))
    if gone:
        log.warning("%d photos are missing, such as %s; if they have moved, name their folder with --root", gone, first)


def _without_failures(records: Iterable[Record]) -> Iterator[Record]:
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
