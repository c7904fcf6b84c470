"""Exports that are a folder with a file for each photo: where each goes, and what that may replace."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike, places_in_folder, split_suffix
from facelm.io.labels.cvat import relative_path
from facelm.io.labels.labelme import format_labelme
from facelm.io.labels.yolo import DESCRIPTION, write_yolo
from facelm.io.outputs import write_small_file
from facelm.io.replacement import annotations, check_output
from facelm.io.spool import Spool


def export_labelme(records: Iterable[Record], folder: PathLike, scheme: Scheme, overwrite: bool) -> None:
    """Records have absolute paths, here and below."""
    with _placed(records, folder) as (places, again):
        targets = [f"{split_suffix(place)[0]}.json" for place in places]
        for target in targets:
            check_output(target, (), overwrite, annotations)
        Path(folder).mkdir(parents=True, exist_ok=True)
        for record, target in zip(again, targets):
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            way = f"{relative_path(os.path.dirname(record.image), os.path.dirname(target))}/".removeprefix("./")
            write_small_file(
                target, format_labelme(replace(record, image=way + os.path.basename(record.image)), scheme)
            )


def export_yolo(records: Iterable[Record], folder: PathLike, scheme: Scheme, overwrite: bool) -> None:
    split = os.path.abspath(os.path.join(folder, "images", "train"))
    check_output(Path(folder, DESCRIPTION), (), overwrite, annotations)
    with _placed(_with_sizes(records), split) as (places, again):
        names = [os.path.relpath(place, split).replace(os.sep, "/") for place in places]
        for name in names:
            check_output(Path(folder, "labels/train", f"{split_suffix(name)[0]}.txt"), (), overwrite, annotations)
            check_output(Path(split, name), (), overwrite, lambda _: "may be another photo")
        write_yolo(folder, zip(again, names), scheme)


def _with_sizes(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if not record.width:
            raise FacelmError(f"{record.image}: the photo is missing, and YOLO needs its size (see --root)")
        yield record


@contextmanager
def _placed(records: Iterable[Record], folder: PathLike) -> Iterator[tuple[list[str], Iterator[Record]]]:
    """Each photo's place in the folder, with a stem of its own; and the records again."""
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise FacelmError(f"{folder}: this format is a folder, and this is a file")
    photos: list[str] = []

    def noted(record: Record) -> Record:
        photos.append(record.image)
        return replace(record, scheme=None)

    with Spool[Record]() as spool:
        stretch = spool.add(map(noted, records))
        places = places_in_folder(photos, folder) if photos else []
        stems = Counter(split_suffix(place)[0].lower() for place in places)
        distinct = [place + split_suffix(place)[1] * (stems[split_suffix(place)[0].lower()] > 1) for place in places]
        yield distinct, spool.read(stretch)
