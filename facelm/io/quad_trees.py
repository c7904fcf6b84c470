"""The `tables` artifact: for each photo, its regions and their quad-tree sums."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Frame, logit, sigmoid
from facelm.core.records import Region
from facelm.io import artifacts
from facelm.io.files import PathLike, file_fingerprint
from facelm.io.matching import match_names
from facelm.io.outputs import replacing
from facelm.methods.gibbs.tables import Tables

_CHUNK_NODES = 4096


class Entry(NamedTuple):
    image: str
    content: str  # A fingerprint of the photo's file.
    width: int
    height: int


Photos = Iterable[tuple[Entry, Iterable[Region]]]


def write_tables(output: PathLike, header: artifacts.Header, photos: Photos) -> None:
    with replacing(output) as partial:
        _write(partial, header, photos)
        artifacts.SEAL.put_on(partial)


def _write(path: Path, header: artifacts.Header, photos: Photos) -> None:
    with artifacts.writing(path, header) as file:
        stored = file.create_group("photos")
        for number, (entry, regions) in enumerate(photos):
            group = stored.create_group(str(number))
            group.attrs.update(entry._replace(image="")._asdict() | {"image": np.void(os.fsencode(entry.image))})
            for index, region in enumerate(regions):
                tables = region.tables
                # One class's neighbouring nodes are alike, so they compress better side by side.
                chunks = (tables.codes.shape[1], min(len(tables.codes), _CHUNK_NODES))
                codes = group.create_dataset(str(index), data=tables.codes.T, chunks=chunks, compression=1)
                codes.attrs.update(width=tables.width, height=tables.height, grid=tables.grid)
                codes.attrs.update(frame=region.frame or (), box=region.box or (), chance=sigmoid(region.odds))


class StoredTables:
    def __init__(self, path: PathLike) -> None:
        self._path = path
        with artifacts.opening(path, "tables") as (self.header, file):
            stored = [dict(file["photos"][str(number)].attrs) for number in range(len(file["photos"]))]
        self.entries = [
            Entry(os.fsdecode(bytes(each["image"])), each["content"], int(each["width"]), int(each["height"]))
            for each in stored
        ]
        self._by_name = {entry.image: number for number, entry in enumerate(self.entries)}
        self._by_content: dict[str, list[str]] = {}
        for entry in self.entries:
            self._by_content.setdefault(entry.content, []).append(entry.image)

    def find(self, image: str, location: str) -> int:
        """A photo that is there is found by its content. One that is not needs its stored name."""
        if image in self._by_name and not os.path.exists(location):
            return self._by_name[image]
        copies = self._by_content.get(file_fingerprint(location))
        if not copies:
            raise FacelmError(f"{self._path} holds no tables of this photo; they were built from other images")
        return self._by_name[match_names([image], copies).names.get(image, copies[0])]

    def regions(self, photo: int) -> Sequence[Region]:
        with artifacts.opening(self._path) as (_, file):
            group = file["photos"][str(photo)]
            stored = [dict(group[str(index)].attrs) for index in range(len(group))]
        return [
            Region(
                Frame(*each["frame"].tolist()) if len(each["frame"]) else None,
                tuple(each["box"].tolist()) or None,
                math.inf if each["chance"] == 1 else float(logit(each["chance"])),
                tables=self._tables(photo, number),
            )
            for number, each in enumerate(stored)
        ]

    def _tables(self, photo: int, region: int) -> Tables:
        with artifacts.opening(self._path) as (_, file):
            codes = file["photos"][str(photo)][str(region)]
            width, height, grid = (codes.attrs[name].tolist() for name in ("width", "height", "grid"))
            return Tables(np.ascontiguousarray(codes[()].T), width, height, Frame(*grid))
