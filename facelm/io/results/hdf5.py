"""Result records in HDF5: one row for each image in /images, and one for each face in /faces."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice, repeat
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from facelm.core.fields import Field, fields_of
from facelm.core.geometry import Array
from facelm.core.records import Face, Record, with_unseen_eyes
from facelm.io import artifacts
from facelm.io.files import PathLike
from facelm.io.toml import completed

_BATCH = 256
_TYPES = {"number": "f8", "whole": "i8", "flag": "?", "text": h5py.string_dtype(), "notes": h5py.string_dtype()}
_BLANKS = {"number": np.nan, "whole": -1, "flag": False, "text": b"", "notes": b""}  # How a default is stored.
_ALWAYS_STORED = ("error", "run", "rhat")  # Others exist only if some row has a value.
_FACE_COUNT = Field("whole", (), "", True, False, (), "", False, "", "face_count")


class _Table:
    def __init__(self, group: h5py.Group, fields: Sequence[Field], points: int) -> None:
        self._group, self._fields, self._points, self._rows = group, fields, points, 0
        self._datasets = {
            each.name: self._create(each) for each in fields if each.always or each.name in _ALWAYS_STORED
        }

    def append(self, items: Sequence[Any]) -> None:
        for field in self._fields:
            values = [len(item.faces) if field is _FACE_COUNT else getattr(item, field.name) for item in items]
            has = [field.always or isinstance(value, np.ndarray) or value != field.default for value in values]
            if any(has) and field.name not in self._datasets:
                self._datasets[field.name] = self._create(field)
            if items and (dataset := self._datasets.get(field.name)) is not None:
                block = np.full((len(items), *dataset.shape[1:]), _BLANKS[field.kind], dataset.dtype)
                if given := [_stored(value, field) for value, present in zip(values, has) if present]:
                    block[has] = np.array(given, dataset.dtype).reshape(-1, *dataset.shape[1:])
                dataset.resize(self._rows + len(items), axis=0)
                dataset[self._rows :] = block
        self._rows += len(items)

    def _create(self, field: Field) -> h5py.Dataset:
        shape = field.shape(self._points)
        # Without a chunk cache, memory does not grow with the file.
        options = {"maxshape": (None, *shape), "chunks": (_BATCH // 4 if shape else _BATCH, *shape), "rdcc_nbytes": 1}
        fill = None if field.kind in ("text", "notes") else _BLANKS[field.kind]
        return self._group.create_dataset(
            field.name, (self._rows, *shape), _TYPES[field.kind], fillvalue=fill, **options
        )


def write_hdf5(path: Path, records: Iterable[Record], header: artifacts.Header) -> None:
    with artifacts.writing(path, header) as file:
        images = _Table(file.create_group("images"), (*fields_of(Record), _FACE_COUNT), len(header.scheme))
        faces = _Table(file.create_group("faces"), fields_of(Face), len(header.scheme))
        for batch in batched(records, _BATCH):
            images.append(batch)
            faces.append([face for record in batch for face in record.faces])


def read_hdf5(path: PathLike) -> Iterator[Record]:
    with artifacts.opening(path, "results") as (header, file):
        images, all_faces, first_face, scheme = dict(file["images"]), dict(file["faces"]), 0, completed(header.scheme)
        for start in range(0, len(images["image"]), _BATCH):
            rows = slice(start, start + _BATCH)
            counts = images["face_count"][rows].tolist()
            own = _rows(all_faces, fields_of(Face), slice(first_face, first_face := first_face + sum(counts)))
            faces = (Face(**with_unseen_eyes(values, scheme)) for values in own)
            for values, count in zip(_rows(images, fields_of(Record), rows), counts):
                yield Record(**values, faces=tuple(islice(faces, count)), scheme=scheme)


def hdf5_places(path: PathLike) -> Iterator[tuple[str, int | None]]:
    """Each record's image and frame."""
    fields = [each for each in fields_of(Record) if each.name in ("image", "frame")]
    with artifacts.opening(path, "results") as (_, file):
        images = dict(file["images"])
        for start in range(0, len(images["image"]), 16 * _BATCH):
            rows = _rows(images, fields, slice(start, start + 16 * _BATCH))
            yield from ((row["image"], row["frame"]) for row in rows)


def _stored(value: Any, field: Field) -> Any:
    if field.kind in ("text", "notes"):
        return (value if field.kind == "text" else json.dumps(value)).encode(errors="surrogateescape")
    return value if field.per_point else field.flat(value)


def _rows(datasets: dict[str, h5py.Dataset], fields: Sequence[Field], rows: slice) -> Iterator[dict[str, Any]]:
    columns = [
        _loaded(datasets[each.name][rows], each) if each.always or each.name in datasets else repeat(each.default)
        for each in fields
    ]
    names = [each.name for each in fields]
    return (dict(zip(names, values)) for values in zip(*columns))


def _loaded(block: Array, field: Field) -> Iterable[Any]:
    if field.per_point:
        return (row if row.any() or not field.listed else None for row in block)
    if field.kind == "number":
        rows = block.reshape(len(block), math.prod(block.shape[1:])).tolist()
        return [field.folded([None if value != value else value for value in row]) for row in rows]
    values = block.tolist()
    if field.kind in ("text", "notes"):
        texts = (value.decode(errors="surrogateescape") for value in values)
        if field.kind == "notes":
            return [json.loads(text) if text else None for text in texts]
        return [text if text or field.always else field.default for text in texts]
    return [field.default if value == _BLANKS[field.kind] else value for value in values]
