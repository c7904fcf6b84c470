"""Reading the labelled faces of a folder or a file, and finding their photos."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import MISSING
from facelm.core.records import NO_POINTS, Annotation, LabelFrame, shape_of
from facelm.core.schemes import MIN_POINTS, Scheme
from facelm.io.files import PathLike, walk
from facelm.io.labels.coco import read_coco
from facelm.io.labels.csv_points import read_csv_points
from facelm.io.labels.cvat import read_cvat
from facelm.io.labels.direction import runs_up, y_down
from facelm.io.labels.imglab import read_imglab
from facelm.io.labels.locating import Locator
from facelm.io.labels.sidecars import SIDECAR_SUFFIXES, read_sidecars
from facelm.io.labels.tps import read_tps
from facelm.io.labels.xml_text import elements
from facelm.io.results.csv_rows import holds_results
from facelm.io.results.files import read_results, result_format

log = logging.getLogger(__name__)


class Part(NamedTuple):
    """One dataset."""

    path: PathLike
    faces: list[Annotation]
    photos: list[Annotation]  # One for each photo that it names, labelled or not.
    scheme: Scheme | None  # If the file says.


def _read_xml(path: PathLike) -> Iterable[Annotation]:
    first = next((element for element in elements(path) if element.tag == "image"), None)
    return read_imglab(path) if first is not None and "file" in first.attrib else read_cvat(path)


_READERS: dict[str, Callable[[PathLike], Iterable[Annotation]]] = {
    ".xml": _read_xml,
    ".json": read_coco,
    ".tps": read_tps,
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_csv_points),
}


def is_results(path: PathLike) -> bool:
    """As against labels. A stream, or a file of no known kind, is taken for JSON Lines."""
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        return not os.path.isfile(path) or holds_results(path)
    return not (os.path.isdir(path) or suffix in (*_READERS, *SIDECAR_SUFFIXES))


def read_parts(
    datasets: Sequence[PathLike], schemes: Sequence[Scheme], frame: LabelFrame | None, root: PathLike | None
) -> list[Part]:
    """The `.pts` or `.asf` files that are named from one folder, as by a wildcard, are one dataset."""
    parts = []
    for (folder, suffix), group in groupby(datasets, lambda path: (Path(path).parent, Path(path).suffix.lower())):
        paths = list(group)
        if suffix in SIDECAR_SUFFIXES and all(Path(path).is_file() for path in paths):
            faces = read_sidecars(*next(walk(str(folder))), [Path(path).name for path in paths])
            parts.append(_part(paths[0] if len(paths) == 1 else folder, list(faces), None, schemes, frame))
        else:
            parts += [_part(path, *_read(path, root), schemes, frame) for path in paths]
    return parts


def _read(dataset: PathLike, root: PathLike | None) -> tuple[list[Annotation], Scheme | None]:
    """A photo that cannot be found keeps its likeliest path: scoring does not need it, and training says so."""
    path, suffix = Path(dataset), Path(dataset).suffix.lower()
    if not os.path.exists(path):
        raise FacelmError(f"{dataset}: no such file or folder")
    if path.is_dir():
        return [
            face for prefix, names in walk(os.fspath(dataset)) for face in read_sidecars(prefix, names, names)
        ], None
    if suffix not in _READERS and not result_format(path):
        raise FacelmError(
            f"{dataset}: not a dataset; give a folder of .pts or .asf files, "
            "an .xml, .json, .csv or .tps file, or results"
        )
    locator, scheme = Locator(path, root, is_results(path)), None
    if is_results(path):
        faces, scheme = _reviewed(path)
    else:
        faces = list(_READERS[suffix](path))
    return [face._replace(image=locator.find(face), name=face.name or face.image) for face in faces], scheme


def _reviewed(path: Path) -> tuple[list[Annotation], Scheme | None]:
    faces, scheme = [], None
    for record in read_results(path):
        scheme = scheme or record.scheme
        if record.frame is not None:
            raise FacelmError(f"{path}: holds frames of {record.image}; a dataset needs photos")
        photo = Annotation(
            record.image, NO_POINTS, f"{path}: {record.image}", (record.width, record.height), frame="shown"
        )
        faces += [photo] * (record.status != "error")
        faces += [
            photo._replace(shape=shape_of(face), origin=face.origin, covered=face.covered, notes=face.notes)
            for face in record.faces
            if (~np.isnan(face.points[:, 0])).sum() >= MIN_POINTS  # Its points may still be being placed.
        ]
    return faces, scheme


def _part(
    path: PathLike,
    entries: list[Annotation],
    stated: Scheme | None,
    schemes: Sequence[Scheme],
    frame: LabelFrame | None,
) -> Part:
    photos = list({entry.image: entry for entry in entries}.values())
    faces = _of_one_kind(path, [entry for entry in entries if len(entry.shape)], schemes)
    if not faces and not stated:
        hint = "no .pts or .asf files; if one file holds the labels, name that file"
        raise FacelmError(f"{path}: {hint if os.path.isdir(path) else 'no landmarks'}")
    if not stated:
        for face in faces:
            face.shape[face.shape == -1 - 1j] = MISSING
    if faces and faces[0].frame == "probably y-up":
        is_up = frame == "y-up" if frame else runs_up(faces)
        faces = [y_down(face) if is_up else face._replace(frame=None) for face in faces]
    elif faces and "y-up" in (frame, faces[0].frame):
        faces = list(map(y_down, faces))
    return Part(path, faces, photos, stated)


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
