"""Reading the labelled faces of a folder or a file, and finding their photos."""

import logging
import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import MISSING, Array
from facelm.core.records import NO_POINTS, Annotation, LabelFrame, is_finished, shape_of
from facelm.core.schemes import MIN_POINTS, Scheme
from facelm.io.files import PathLike, split_suffix, walk
from facelm.io.labels.coco import read_coco
from facelm.io.labels.csv_points import read_csv_points
from facelm.io.labels.cvat import read_cvat
from facelm.io.labels.direction import runs_up, y_down
from facelm.io.labels.imglab import read_imglab
from facelm.io.labels.json_text import read_json
from facelm.io.labels.label_studio import read_label_studio
from facelm.io.labels.labelme import is_labelme, read_labelme
from facelm.io.labels.locating import Locator
from facelm.io.labels.sidecars import SIDECAR_SUFFIXES, read_sidecars
from facelm.io.labels.tps import read_tps
from facelm.io.labels.xml_text import elements
from facelm.io.labels.yolo import YAML_SUFFIXES, description_in, read_yolo
from facelm.io.results.csv_rows import holds_results
from facelm.io.results.files import read_results, result_format

_COMPACT_FROM = 5000
log = logging.getLogger(__name__)


class Part(NamedTuple):
    """One dataset."""

    path: PathLike
    faces: list[Annotation]
    photos: list[Annotation]  # One for each photo that it names, labelled or not.
    scheme: Scheme | None  # If the file says, as is the next.
    mirror: tuple[tuple[int, int], ...] = ()


def _read_xml(path: PathLike) -> Iterable[Annotation]:
    first = next((element for element in elements(path) if element.tag in ("image", "track")), None)
    return read_imglab(path) if first is not None and "file" in first.attrib else read_cvat(path)


def _read_json(path: PathLike) -> Iterable[Annotation]:
    if isinstance(document := read_json(path), list):
        return read_label_studio(document, path)
    return (read_labelme if isinstance(document, dict) and "shapes" in document else read_coco)(document, path)


_READERS: dict[str, Callable[[PathLike], Iterable[Annotation]]] = {
    ".xml": _read_xml,
    ".json": _read_json,
    ".tps": read_tps,
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_csv_points),
}
LABEL_SUFFIXES = (*_READERS, *SIDECAR_SUFFIXES, *YAML_SUFFIXES)


def holds_labels(folder: PathLike) -> bool:
    """Whether a folder is a dataset, and not just photos."""
    files = (prefix + name for prefix, names in walk(os.fspath(folder)) for name in names)
    return bool(description_in(folder)) or any(
        split_suffix(path)[1] in SIDECAR_SUFFIXES or is_labelme(path) for path in files
    )


def listed_photos(path: PathLike) -> dict[str, dict[str, str] | None]:
    """The photos of a TPS file, with what it says of each."""
    photos: dict[str, dict[str, str] | None] = {}
    for entry in _located(Path(path), None):
        photos.setdefault(os.path.normpath(entry.image), entry.notes)
    return photos


def is_results(path: PathLike) -> bool:
    """As against labels. A stream, or a file of no known kind, is taken for JSON Lines."""
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        return not os.path.isfile(path) or holds_results(path)
    return not (os.path.isdir(path) or suffix in LABEL_SUFFIXES)


def read_parts(
    datasets: Sequence[PathLike],
    schemes: Sequence[Scheme],
    frame: LabelFrame | None,
    root: PathLike | None,
    *,
    compact: bool = False,
) -> list[Part]:
    """The `.pts`, `.asf` or LabelMe files that are named from one folder, as by a wildcard, are one dataset.

    `compact` holds most shapes of a large dataset in single precision, which is enough to measure them.
    """
    parts = []

    def add(path: PathLike, entries: Iterable[Annotation], stated: list[Scheme], mirror: Any = ()) -> None:
        held = [
            each._replace(shape=each.shape.astype(np.complex64)) if compact and number >= _COMPACT_FROM else each
            for number, each in enumerate(entries)
        ]
        parts.append(_part(path, held, next(iter(stated), None), schemes, frame)._replace(mirror=mirror))

    for (folder, suffix), group in groupby(datasets, lambda path: (Path(path).parent, Path(path).suffix.lower())):
        paths = [os.fspath(path) for path in group]
        if suffix in SIDECAR_SUFFIXES and all(map(os.path.isfile, paths)):
            faces = read_sidecars(*next(walk(str(folder))), [Path(path).name for path in paths])
            add(paths[0] if len(paths) == 1 else folder, faces, [])
        elif len(paths) > 1 and all(map(is_labelme, paths)):
            add(folder, (face for path in paths for face in _located(Path(path), root)), [])
        else:
            for path in paths:
                if not os.path.exists(path):
                    raise FacelmError(f"{path}: no such file or folder")
                described = description_in(path) if os.path.isdir(path) else path * (suffix in YAML_SUFFIXES)
                stated: list[Scheme] = []
                entries, mirror = read_yolo(described) if described else (_read(Path(path), root, stated), ())
                add(path, entries, stated, mirror)
    return parts


def _read(path: Path, root: PathLike | None, stated: list[Scheme]) -> Iterator[Annotation]:
    """`stated` gets the scheme of results."""
    if path.is_dir():
        for prefix, names in walk(os.fspath(path)):
            yield from read_sidecars(prefix, names, names)
            for name in (name for name in names if is_labelme(prefix + name)):
                yield from _located(Path(prefix + name), root)
    elif not (path.suffix.lower() in _READERS or result_format(path)):
        raise FacelmError(
            f"{path}: not a dataset; give a folder of .pts, .asf, LabelMe or YOLO files, "
            "an .xml, .json, .csv or .tps file, or results"
        )
    elif is_results(path):
        yield from _located(path, root, _reviewed(path, stated))
    else:
        yield from _located(path, root)


def _located(path: Path, root: PathLike | None, results: Iterable[Annotation] | None = None) -> Iterator[Annotation]:
    """A photo that cannot be found keeps its likeliest path: scoring does not need it, and training says so."""
    locator = Locator(path, root, results is not None)
    for face in _READERS[path.suffix.lower()](path) if results is None else results:
        yield face._replace(image=locator.find(face), name=face.name or face.image)


def _reviewed(path: Path, stated: list[Scheme]) -> Iterator[Annotation]:
    for record in read_results(path):
        stated += [record.scheme] if record.scheme and not stated else []
        if record.frame is not None:
            raise FacelmError(f"{path}: holds frames of {record.image}; a dataset needs photos")
        size = record.width, record.height
        photo = Annotation(
            record.image, NO_POINTS, f"{path}: {record.image}", size, frame="shown", content=record.content
        )
        faces = [
            face for face in record.faces if is_finished(face) and (~np.isnan(face.points[:, 0])).sum() >= MIN_POINTS
        ]
        if record.status != "error" and not faces:
            yield photo
        for face in faces:
            covered = face.covered if face.covered is None or face.covered.any() else _none_covered(len(face.covered))
            yield photo._replace(shape=shape_of(face), origin=face.origin, covered=covered, notes=face.notes)


@cache
def _none_covered(count: int) -> Array:
    """Most faces can share this one."""
    return np.zeros(count, bool)


def _part(
    path: PathLike,
    entries: list[Annotation],
    stated: Scheme | None,
    schemes: Sequence[Scheme],
    frame: LabelFrame | None,
) -> Part:
    photos = {(entry.image, entry.video_frame): entry for entry in entries}
    photos |= {(entry.image, entry.video_frame): entry for entry in entries if not len(entry.shape)}
    faces = _of_one_kind(path, [entry for entry in entries if len(entry.shape)], schemes)
    is_list = os.fspath(path).lower().endswith(".tps") and bool(photos)  # As tpsUtil makes them.
    if not (faces or stated or is_list):
        hint = "no .pts, .asf, LabelMe or YOLO files; name the file that holds the labels, or find the faces with: "
        hint += shlex.join(["facelm", "localize", "-o", "faces.jsonl", "--", os.fspath(path)])
        raise FacelmError(f"{path}: {hint if os.path.isdir(path) else 'no landmarks'}")
    if not stated:
        for face in faces:
            face.shape[face.shape == -1 - 1j] = MISSING
    if faces and faces[0].frame == "probably y-up":
        is_up = frame == "y-up" if frame else runs_up(faces)
        faces = y_down(faces) if is_up else [face._replace(frame=None) for face in faces]
    elif faces and "y-up" in (frame, faces[0].frame):
        faces = y_down(faces)
    return Part(path, faces, list(photos.values()), stated)


def _of_one_kind(path: PathLike, faces: list[Annotation], schemes: Sequence[Scheme]) -> list[Annotation]:
    """A file may also label other things. Those with the scheme's points are wanted, or those called faces."""
    counts: dict[str, int] = {}
    for face in faces:
        counts[face.kind] = max(counts.get(face.kind, 0), len(face.shape))
    if len(set(counts.values())) <= 1 and not any("face" in kind.lower() for kind in counts):
        return faces
    choices = (
        [kind for kind, count in counts.items() if count in map(len, schemes) and "face" in kind.lower()],
        [kind for kind, count in counts.items() if count in map(len, schemes)],
        [kind for kind, count in counts.items() if count >= MIN_POINTS and "face" in kind.lower()],
        [kind for kind, count in counts.items() if count >= MIN_POINTS],
    )
    kinds = next(filter(None, choices), list(counts))
    if len({counts[kind] for kind in kinds}) > 1:
        listed = ", ".join(f"'{kind}' ({counts[kind]} points)" for kind in kinds)
        raise FacelmError(f"{path}: labels several kinds of object, {listed}; say which with --scheme, or group them")
    if others := Counter(face.kind for face in faces if face.kind not in kinds):
        log.info("%s: passed over %s", path, ", ".join(f"{count} × '{kind}'" for kind, count in others.items()))
    return [face for face in faces if face.kind in kinds]
