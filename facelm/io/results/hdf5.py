"""Result records in HDF5: one row for each image in /images, and one for each face in /faces."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from facelm.core.geometry import Array
from facelm.core.records import Face, Record
from facelm.io import artifacts
from facelm.io.files import PathLike
from facelm.io.toml import completed

_BATCH = 256
_POINTS = -1  # In a shape: the scheme's number of points.


class _Column(NamedTuple):
    dtype: Any
    shape: tuple[int, ...] = ()
    always: bool = True  # If not, the dataset exists only if some row has a value.
    default: Any = None  # What a row has that lacks one.
    load: Callable[[Any], Any] | None = None
    store: Callable[[Any], Any] | None = None

    @property
    def blank(self) -> Any:
        """How the default is stored."""
        return {"f": np.nan, "i": -1, "b": False, "O": b""}[np.dtype(self.dtype).kind]


def _text(always: bool = True, default: str = "") -> _Column:
    def load(stored: bytes) -> str:
        return stored.decode(errors="surrogateescape")

    return _Column(h5py.string_dtype(), (), always, default, load, lambda text: text.encode(errors="surrogateescape"))


# In the order of the fields of `Record` and of `Face`.
_IMAGES = {
    "image": _text(),
    "status": _text(),
    "width": _Column("i4"),
    "height": _Column("i4"),
    "face_count": _Column("i4"),
    "error": _text(),
    "run": _text(),
    "content": _text(always=False),
    "frame": _Column("i8", always=False),
    "time": _Column("f8", always=False),
    "orientation": _Column("i1", always=False, default=1),
    "reviewed": _Column("?", always=False, default=False),
}
_FACES = {
    "box": _Column("f8", (4,), load=tuple),
    "score": _Column("f8"),
    "points": _Column("f8", (_POINTS, 2)),
    "confidence": _Column("f8", (_POINTS,)),
    "visible": _Column("?", (_POINTS,)),
    "rhat": _Column("f8"),
    "covered": _Column("?", (_POINTS,), always=False),
    **dict.fromkeys(("yaw", "pitch", "roll", "size", "sharpness"), _Column("f8", always=False)),
    "eye_openness": _Column("f8", (2,), always=False, load=tuple),
    "mouth_openness": _Column("f8", always=False),
    "track": _Column("i8", always=False),
    "origin": _text(always=False, default="model"),
    "notes": _Column(h5py.string_dtype(), always=False, load=json.loads, store=json.dumps),
}


class _Table:
    def __init__(self, group: h5py.Group, columns: dict[str, _Column], points: int) -> None:
        self._group, self._columns, self._points, self._rows = group, columns, points, 0
        self._datasets = {name: self._create(name) for name, column in columns.items() if column.always}

    def append(self, items: Sequence[Any]) -> None:
        for name, column in self._columns.items():
            values = [len(item.faces) if name == "face_count" else getattr(item, name) for item in items]
            has = [
                value is not None and not (column.default is not None and value == column.default) for value in values
            ]
            if any(has) and name not in self._datasets:
                self._datasets[name] = self._create(name)
            if items and (dataset := self._datasets.get(name)) is not None:
                block = np.full((len(items), *dataset.shape[1:]), column.blank, dataset.dtype)
                if given := [value for value, present in zip(values, has) if present]:
                    block[has] = list(map(column.store, given)) if column.store else given
                dataset.resize(self._rows + len(items), axis=0)
                dataset[self._rows :] = block
        self._rows += len(items)

    def _create(self, name: str) -> h5py.Dataset:
        column = self._columns[name]
        shape = tuple(self._points if axis == _POINTS else axis for axis in column.shape)
        # Without a chunk cache, memory does not grow with the file.
        options = {"maxshape": (None, *shape), "chunks": (_BATCH // 4 if shape else _BATCH, *shape), "rdcc_nbytes": 1}
        fill = None if column.store else column.blank
        return self._group.create_dataset(name, (self._rows, *shape), column.dtype, fillvalue=fill, **options)


def write_hdf5(path: Path, records: Iterable[Record], header: artifacts.Header) -> None:
    records = iter(records)
    with artifacts.writing(path, header) as file:
        images = _Table(file.create_group("images"), _IMAGES, len(header.scheme))
        faces = _Table(file.create_group("faces"), _FACES, len(header.scheme))
        while batch := list(islice(records, _BATCH)):
            images.append(batch)
            faces.append([face for record in batch for face in record.faces])


def read_hdf5(path: PathLike) -> Iterator[Record]:
    with artifacts.opening(path, "results") as (header, file):
        images, all_faces, first_face, scheme = dict(file["images"]), dict(file["faces"]), 0, completed(header.scheme)
        for start in range(0, len(images["image"]), _BATCH):
            rows = list(zip(*_read(images, _IMAGES, slice(start, start + _BATCH))))
            count = sum(row[4] for row in rows)
            faces = map(Face, *_read(all_faces, _FACES, slice(first_face, first_face + count)))
            first_face += count
            for image, status, width, height, own, *others in rows:
                yield Record(image, status, width, height, tuple(islice(faces, own)), *others, scheme)  # type: ignore[call-arg]


def _read(datasets: dict[str, h5py.Dataset], columns: dict[str, _Column], rows: slice) -> Iterator[Iterable[Any]]:
    for name, column in columns.items():
        if name not in datasets and not column.always:
            yield repeat(column.default)
        elif _POINTS in column.shape:
            yield datasets[name][rows]
        else:
            yield _values(datasets[name][rows], column)


def _values(block: Array, column: _Column) -> list[Any]:
    is_blank = np.isnan(block) if block.dtype.kind == "f" else block == column.blank
    return [
        column.default if blank else column.load(value) if column.load else value
        for value, blank in zip(block.tolist(), (is_blank[:, 0] if column.shape else is_blank).tolist())
    ]
