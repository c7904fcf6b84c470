"""Records from whatever a command is given: results, or labels in any format."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, procrustes_mean, to_xy
from facelm.core.records import Annotation, Face, LabelFrame, Record, plain_face, shape_of, with_faces
from facelm.core.schemes import Scheme
from facelm.io import artifacts
from facelm.io.datasets import in_shown_frames, load_datasets, recognise
from facelm.io.files import PathLike, as_path
from facelm.io.labels.reading import is_results
from facelm.io.moved import near_results
from facelm.io.results.files import read_results, result_format
from facelm.io.toml import SchemeLike, builtin_schemes, completed, load_scheme

_SCHEME_SAMPLE = 50


def read_source(
    path: PathLike,
    scheme: SchemeLike | None = None,
    root: PathLike | None = None,
    label_frame: LabelFrame | None = None,
    *,
    with_mean: bool = False,
) -> tuple[Scheme, Iterator[Record]]:
    """The scheme that is named, or stored in the file, or that the first faces fit; and the records.

    `with_mean` gives a scheme that has no mean shape that of the first faces.
    """
    if not is_results(as_path(path)):
        found, records = _labels(path, scheme, root, label_frame)
        scheme = found
    else:
        records = read_results(path, root) if root or path == "-" else _near(read_results(path), path)
    given, first, shapes = load_scheme(scheme) if scheme else None, list[Record](), list[Array]()
    for record in records:
        first.append(record)
        shapes += map(shape_of, record.faces)
        known = given or record.scheme
        if (known and (known.mean or not with_mean)) or len(shapes) >= _SCHEME_SAMPLE:
            break
    if given:
        found = given
    elif first and first[-1].scheme:
        found = first[-1].scheme
    elif result_format(path) == "h5":
        found = completed(artifacts.read_header(path).scheme)
    else:
        found = recognise(shapes) if shapes else builtin_schemes()["ibug68"]
    if with_mean and not found.mean and shapes and len(shapes[0]) == len(found) and not np.isnan(shapes).all(0).any():
        found = replace(found, mean=tuple(map(tuple, to_xy(procrustes_mean(np.array(shapes))).tolist())))

    def checked(record: Record) -> Record:
        if record.faces and len(record.faces[0].points) != len(found):
            count = len(record.faces[0].points)
            raise FacelmError(f"{path}: {count} points a face, but the scheme {found.name} has {len(found)}")
        return record if record.scheme is found else replace(record, scheme=found)

    return found, chain(list(map(checked, first)), map(checked, records))


def _near(records: Iterator[Record], path: PathLike) -> Iterator[Record]:
    name, found = None, ""
    for record in records:
        if record.image != name:
            name, found = record.image, near_results(record, path)
        yield record if found == name else replace(record, image=found)


def _labels(
    path: PathLike, scheme: SchemeLike | None, root: PathLike | None, label_frame: LabelFrame | None
) -> tuple[Scheme, Iterator[Record]]:
    dataset = load_datasets([path], [scheme] if scheme else [], label_frame=label_frame, root=root, convert=False)
    dataset, infos = in_shown_frames(dataset, label_frame)
    labels: dict[tuple[str, int | None], list[Annotation]] = {
        (each.image, each.video_frame): [] for each in dataset.photos
    }
    for label in dataset.annotations:
        labels[label.image, label.video_frame].append(label)

    def record(photo: Annotation) -> Record:
        own, info = labels[photo.image, photo.video_frame], infos.get(photo.image)
        width, height, orientation = info[:3] if info else (*((own[0] if own else photo).size or (0, 0)), 1)
        empty = Record(
            os.path.normpath(photo.image), "no_face", width, height, frame=photo.video_frame, time=_time_of(photo),
            orientation=orientation, scheme=dataset.scheme, notes=None if len(photo.shape) else photo.notes,
        )  # fmt: skip
        return with_faces(empty, map(face_of, own))

    is_video = any(photo.video_frame is not None for photo in dataset.photos)
    photos = sorted(dataset.photos, key=lambda photo: photo.video_frame or 0) if is_video else dataset.photos
    return dataset.scheme, map(record, photos)


def _time_of(photo: Annotation) -> float | None:
    if photo.video_frame is None or not os.path.isfile(photo.image):
        return None
    from facelm.io.video.container import index_of

    return index_of(photo.image).time_of(photo.video_frame)


def face_of(label: Annotation) -> Face:
    return replace(
        plain_face(label.shape.round(5)),
        covered=label.covered,
        origin=label.origin,
        notes=label.notes,
        track=label.track,
    )
