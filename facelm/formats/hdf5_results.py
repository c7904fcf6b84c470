"""Result records in HDF5: one row for each image in /images, and one for each face in /faces."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import h5py
import numpy as np

from facelm import artifacts
from facelm.files import PathLike
from facelm.records import Face, Record

_BATCH = 256
_TEXTS, _NUMBERS = ("image", "status", "error", "run"), ("width", "height", "face_count")
_FACE_FIELDS = ("box", "score", "points", "confidence", "visible", "rhat")


def write_hdf5(output: PathLike, records: Iterable[Record], header: artifacts.Header) -> None:
    count, records = len(header.scheme), iter(records)
    face_layouts = zip(
        _FACE_FIELDS, [(4,), (), (count, 2), (count,), (count,), ()], ["f8", "f8", "f8", "f8", "?", "f8"]
    )
    with artifacts.creating(output, header) as file:

        def column(name: str, shape: tuple[int, ...], dtype: Any) -> h5py.Dataset:
            # Without a chunk cache, memory does not grow with the file.
            options = {"maxshape": (None, *shape), "chunks": (_BATCH // 4, *shape), "rdcc_nbytes": 1}
            return file.create_dataset(name, (0, *shape), dtype, **options)

        images = {name: column(f"images/{name}", (), h5py.string_dtype()) for name in _TEXTS}
        images |= {name: column(f"images/{name}", (), "i4") for name in _NUMBERS}
        faces = {name: column(f"faces/{name}", shape, dtype) for name, shape, dtype in face_layouts}
        while batch := list(islice(records, _BATCH)):
            for name in _TEXTS:
                _append(images[name], [os.fsencode(getattr(record, name)) for record in batch])
            for name, values in zip(_NUMBERS, zip(*((each.width, each.height, len(each.faces)) for each in batch))):
                _append(images[name], values)
            for name, dataset in faces.items():
                _append(dataset, [getattr(face, name) for record in batch for face in record.faces])


def read_hdf5(path: PathLike) -> Iterator[Record]:
    with artifacts.opening(path, "results") as (_, file):
        images, columns = dict(file["images"]), [file["faces"][name] for name in _FACE_FIELDS]
        first_face = 0
        for start in range(0, len(images["image"]), _BATCH):
            texts: list[Any] = [map(os.fsdecode, images[name][start : start + _BATCH]) for name in _TEXTS]
            widths, heights, counts = (images[name][start : start + _BATCH].tolist() for name in _NUMBERS)
            boxes, scores, *arrays, rhats = (column[first_face : first_face + sum(counts)] for column in columns)
            rhats = [None if math.isnan(rhat) else rhat for rhat in rhats.tolist()]
            faces = map(Face, map(tuple, boxes.tolist()), scores.tolist(), arrays[0], arrays[1], arrays[2], rhats)
            first_face += sum(counts)
            for image, status, error, run, width, height, count in zip(*texts, widths, heights, counts):
                yield Record(image, status, width, height, tuple(islice(faces, count)), error, run)


def _append(dataset: h5py.Dataset, values: Any) -> None:
    if len(values):
        dataset.resize(len(dataset) + len(values), axis=0)
        dataset[-len(values) :] = np.array(values, dataset.dtype)
