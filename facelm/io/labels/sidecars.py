"""Folders in which each photo has label files of its own.

`a.pts` or `a.jpg.pts` labels `a.jpg`, and `a.jpg.2.pts` is its second face.
"""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from facelm.core.errors import FacelmError
from facelm.core.geometry import to_xy
from facelm.core.records import Annotation, Record, shape_of
from facelm.io.files import PathLike, check_regular, file_fingerprint, is_photo, places_in_folder, split_suffix
from facelm.io.labels.asf import read_asf
from facelm.io.labels.listing import LISTING, read_listing
from facelm.io.labels.pts import format_pts, read_pts
from facelm.io.marks import mark, origin_of
from facelm.io.outputs import write_small_file
from facelm.io.photos import PhotoInfo, read_info
from facelm.io.replacement import annotations, refusal
from facelm.io.spool import Spool, Stretch

SIDECAR_SUFFIXES = (".pts", ".asf")


def read_sidecars(prefix: str, names: Sequence[str], wanted: Sequence[str]) -> Iterator[Annotation]:
    """The faces of the `wanted` files among a folder's `names`."""
    photos, listed = _photos_by_stem(names), read_listing(prefix) if LISTING in names else {}
    for name in wanted:
        if split_suffix(name)[1] not in SIDECAR_SUFFIXES:
            continue
        stem, path = _labelled_stem(name), prefix + name
        photo, *others = photos.get(stem, [stem])
        if others:
            raise FacelmError(f"{path}: could label {photo} or {others[0]}; name it {photo}{split_suffix(name)[1]}")
        if not os.path.isfile(path):
            check_regular(path)
        if split_suffix(name)[1] == ".asf":
            if not os.path.isfile(prefix + photo):
                raise FacelmError(f"{path}: its photo is missing; put it beside this file, with the same name")
            yield Annotation(prefix + photo, read_asf(path, *read_info(prefix + photo)[:2]), path, name=photo)
        elif name in listed:
            shape = read_pts(path)
            origin = origin_of(listed[name], to_xy(shape))
            yield Annotation(prefix + photo, shape, path, name=photo, frame="stored", origin=origin)
        else:
            yield Annotation(prefix + photo, read_pts(path), path, name=photo, frame="probably stored")


def write_sidecars(records: Iterable[Record], folder: PathLike, overwrite: bool) -> None:
    """Records have absolute paths. Every label file of these photos is replaced, or none is."""
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise FacelmError(f"{folder}: .pts files go into a folder, and this is a file")
    with Spool[tuple[bytes, str]]() as spool:
        texts: dict[str, Stretch] = {record.image: spool.add(_texts(record)) for record in records}
        placed = sorted(
            (*os.path.split(place), photo) for photo, place in zip(texts, places_in_folder(list(texts), folder))
        )
        plans = [
            _Plan(parent, [entry[1:] for entry in own], overwrite)
            for parent, own in groupby(placed, lambda entry: entry[0])
        ]

        Path(folder).absolute().parent.mkdir(parents=True, exist_ok=True)
        for plan in plans:
            plan.write((name, list(spool.read(texts[photo]))) for name, photo in plan.photos)
    Path(folder).mkdir(exist_ok=True)


class _Plan:
    """What goes into one folder. Making it refuses what would harm the files there."""

    def __init__(self, folder: str, photos: list[tuple[str, str]], overwrite: bool) -> None:
        """`photos` has each one's name here, and its path."""
        self.photos, self._prefix = photos, os.path.join(folder, "")
        there, ours = os.listdir(folder) if os.path.isdir(folder) else [], dict(photos)
        by_stem = _photos_by_stem([*there, *ours])
        self._stems = Counter(split_suffix(name)[0].lower() for name in {*ours, *filter(is_photo, there)})
        self._stems.update(name.lower() for name in ours if split_suffix(name)[1])
        for name in filter(ours.__contains__, there):
            other = self._prefix + name
            if other != ours[name] and not (
                os.path.isfile(ours[name]) and file_fingerprint(other) == file_fingerprint(ours[name])
            ):
                raise FacelmError(
                    f"{other}: not the photo {ours[name]}, whose points would seem to be its; choose another folder"
                )
        labels = (name for name in there if split_suffix(name)[1] == ".pts")
        self._earlier = {
            name
            for name in labels
            if all(photo in ours for photo in by_stem.get(_labelled_stem(name), [_labelled_stem(name)]))
        }
        if self._earlier and not overwrite:
            raise refusal(path := self._prefix + min(self._earlier), annotations(Path(path)))

    def write(self, faces: Iterable[tuple[str, list[tuple[bytes, str]]]]) -> None:
        listed = {name: text for name, text in read_listing(self._prefix).items() if name not in self._earlier}
        written: set[str] = set()

        def files() -> Iterator[tuple[str, bytes]]:
            for photo, own in faces:
                stem = split_suffix(photo)[0]
                first = f"{photo if self._stems[stem.lower()] > 1 else stem}.pts"
                for number, (text, origin) in enumerate(own, 1):
                    name = f"{photo}.{number}.pts" if number > 1 else first
                    listed[name] = origin
                    written.add(name)
                    yield name, text
            yield LISTING, json.dumps(listed).encode()

        if os.path.isdir(self._prefix):
            for name, text in files():
                write_small_file(self._prefix + name, text)
        else:
            _fill_new_folder(self._prefix.rstrip(os.sep), files())
        for name in self._earlier - written:
            os.unlink(self._prefix + name)


def _fill_new_folder(folder: str, files: Iterable[tuple[str, bytes]]) -> None:
    """One rename for all the files, where each would otherwise need its own."""
    partial = os.path.join(os.path.dirname(folder), f".{os.path.basename(folder)}.{os.getpid()}.partial", "")
    os.makedirs(partial)
    try:
        for name, content in files:
            with open(partial + name, "wb") as file:
                file.write(content)
        os.rename(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _texts(record: Record) -> Iterator[tuple[bytes, str]]:
    photo = PhotoInfo(record.width, record.height, record.orientation)
    for face in record.faces:
        points = (face.points if record.orientation == 1 else to_xy(photo.to_stored(shape_of(face)))).round(2)
        yield format_pts(points).encode(), mark(face.origin, points)


def _photos_by_stem(names: Iterable[str]) -> dict[str, list[str]]:
    photos: dict[str, list[str]] = {}
    for name in filter(is_photo, dict.fromkeys(names)):
        photos.setdefault(split_suffix(name)[0], []).append(name)
    return photos


def _labelled_stem(name: str) -> str:
    """The photo's name, with or without its extension."""
    stem = split_suffix(name)[0]
    unnumbered, number = split_suffix(stem)
    return unnumbered if number[1:].isdecimal() and is_photo(unnumbered) else stem
