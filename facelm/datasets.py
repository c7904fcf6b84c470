"""Datasets: labelled faces in one scheme, and in the frame in which a viewer shows their photos."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from facelm.errors import FacelmError
from facelm.files import PathLike
from facelm.formats.labels import read_parts
from facelm.formats.toml import builtin_schemes, load_scheme
from facelm.geometry import Array, face_size, fit_similarity, procrustes_mean, to_xy
from facelm.images import Header, read_header
from facelm.pose import Head
from facelm.records import Annotation
from facelm.schemes import MAX_POINTS, MIN_POINTS, Scheme

log = logging.getLogger(__name__)
LabelFrame = Literal["shown", "stored"]
# In face sizes: how far any point may lie from a scheme's mean on average, and what one face may add by chance.
_SCHEME_TOLERANCE, _FACE_TOLERANCE = 0.09, 0.16
_RECOGNITION_SAMPLE = 200
_UPRIGHT_DEGREES = 50


@dataclass(frozen=True)
class Dataset:
    scheme: Scheme
    annotations: list[Annotation]
    sources: tuple[str, ...]  # Each part's name, size and scheme.

    @property
    def shapes(self) -> Array:
        return np.array([face.shape for face in self.annotations])


def load_datasets(paths: Sequence[PathLike], schemes: Sequence[PathLike] = (), *, keep: int = 0) -> Dataset:
    """Read datasets and bring them into one scheme through their schemes' declared places.

    A lone scheme of `keep` points stays as it is, even if it declares places.
    """
    if not paths:
        raise FacelmError("no dataset given")
    given = [load_scheme(name) for name in schemes]
    parts = [(path, _checked(faces)) for path, faces in read_parts(paths)]
    found = [_scheme_of(path, faces, given) for path, faces in parts]
    known = builtin_schemes() | {scheme.name: scheme for scheme in given + found}
    alone = len({scheme.name for scheme in found}) == 1
    first = found[0]
    stays = alone and (len(first) == keep or not (keep or (first.places and first.places.either_side)))
    target = first if stays else _destination(first, known)
    for (path, _), scheme in zip(parts, found):
        if scheme.name != target.name and _destination(scheme, known).name != target.name:
            raise FacelmError(
                f"{path}: its {len(scheme)} points ({scheme.name}) have no declared places among the {len(target)} of "
                f"{paths[0]} ({target.name}); give --scheme a file with a [places] table"
            )
    own = [face for (_, faces), scheme in zip(parts, found) if scheme.name == target.name for face in faces]
    target = with_mean(target, own) if not target.mean and own else target
    annotations = [face for (_, faces), scheme in zip(parts, found) for face in _into(faces, scheme, target)]
    names = ("/".join(Path(path).absolute().parts[-2:]).encode(errors="replace").decode() for path, _ in parts)
    sources = (f"{name}: {len(faces)} faces, {scheme.name}" for name, (_, faces), scheme in zip(names, parts, found))
    return Dataset(target, annotations, tuple(sources))


def with_mean(scheme: Scheme, annotations: Sequence[Annotation]) -> Scheme:
    shapes = np.array([face.shape for face in annotations[:: 1 + len(annotations) // 5000]])
    for point in np.flatnonzero(np.isnan(shapes).all(0)):
        raise FacelmError(f"{annotations[0].source}: no face of this dataset labels point {point}")
    return replace(scheme, mean=tuple(map(tuple, to_xy(procrustes_mean(shapes)).round(4).tolist())))


def recognise(shapes: Sequence[Array] | Array) -> Scheme:
    """The built-in scheme that has the shapes' point count and fits their mean, or an unknown one."""
    sample = shapes[:: 1 + len(shapes) // _RECOGNITION_SAMPLE]
    fitting = (scheme for scheme in builtin_schemes().values() if _fits(sample, scheme))
    return next(fitting, Scheme.unknown(len(shapes[0])))


def in_shown_frame(face: Annotation, header: Header, upright: Array | None, frame: LabelFrame | None) -> Annotation:
    """Many tools ignore EXIF, so labels on a turned photo need to be declared or seen to be in the shown frame."""
    shown_size, turned = (header.width, header.height), header.orientation != 1
    if face.size and all(face.size) and face.size not in (shown_size, shown_size[::-1] if turned else None):
        raise FacelmError(f"{face.source}: labelled at {face.size}, but {face.image} is {shown_size} pixels")
    if turned and frame == "stored":
        return face._replace(shape=header.to_shown(face.shape))
    if not turned or frame == "shown":
        return face
    if face.size and all(face.size) and header.orientation > 4 and header.width != header.height:
        plainly_shown = face.size == shown_size and (upright is None or _is_upright(face.shape, upright))
    else:
        # A mirror image leaves a face upright, so the labels cannot tell.
        plainly_shown = upright is not None and header.orientation != 2 and _is_upright(face.shape, upright)
    if not plainly_shown:
        raise FacelmError(
            f"{face.source}: {face.image} has EXIF orientation {header.orientation}, and these labels may ignore it; "
            "pass --label-frame stored if they were made on the unrotated pixels, or --label-frame shown if not"
        )
    return face


def check_photos(dataset: Dataset, frame: LabelFrame | None) -> Dataset:
    """Make sure that each photo exists and holds its labels, and move those into the shown frame."""
    for face in dataset.annotations:
        if not Path(face.image).is_file():
            raise FacelmError(f"{face.source}: its photo {face.image} is missing")
    headers = [read_header(face.image) for face in dataset.annotations]
    upright = upright_shape(dataset, headers)
    annotations = [in_shown_frame(face, header, upright, frame) for face, header in zip(dataset.annotations, headers)]
    for face, header in zip(annotations, headers):
        centre = np.nanmean(face.shape)
        if not (0 <= centre.real < header.width and 0 <= centre.imag < header.height):
            raise FacelmError(f"{face.source}: the points lie outside the {header.width}×{header.height} photo")
    moved = frame == "stored" and dataset.scheme.name not in builtin_schemes()
    return replace(
        dataset, annotations=annotations, scheme=with_mean(dataset.scheme, annotations) if moved else dataset.scheme
    )


def upright_shape(dataset: Dataset, headers: Sequence[Header] | None = None) -> Array | None:
    """What an upright face looks like: a built-in scheme's mean, or that of the faces on photos that are not turned."""
    if dataset.scheme.name in builtin_schemes() and dataset.scheme.mean:
        return dataset.scheme.mean_shape
    sample = dataset.annotations[:_RECOGNITION_SAMPLE]
    if headers is None:
        sample = [face for face in sample if Path(face.image).is_file()]
        headers = [read_header(face.image) for face in sample]
    plain = [face.shape for face, header in zip(sample, headers) if header.orientation == 1]
    return procrustes_mean(np.array(plain)) if plain else None


def _is_upright(shape: Array, upright: Array) -> bool:
    return bool(abs(np.angle(fit_similarity(upright, shape).axis[0], deg=True)) < _UPRIGHT_DEGREES)


def _checked(faces: list[Annotation]) -> list[Annotation]:
    usual = Counter(len(face.shape) for face in faces).most_common(1)[0][0]
    for face in (face for face in faces if len(face.shape) != usual):
        raise FacelmError(f"{face.source}: {len(face.shape)} points, where the dataset's other faces have {usual}")
    if not MIN_POINTS <= usual <= MAX_POINTS:
        raise FacelmError(f"{faces[0].source}: {usual} points; a scheme needs {MIN_POINTS} to {MAX_POINTS}")
    shapes = np.array([face.shape for face in faces])
    for index, point in np.argwhere(np.isnan(shapes.real) != np.isnan(shapes.imag)):
        raise FacelmError(f"{faces[index].source}: point {point} has only one of x and y")
    sizes = face_size(shapes)
    for index in np.flatnonzero(~((sizes > 2) & (sizes < 1e6)) | ((~np.isnan(shapes)).sum(1) < MIN_POINTS)):
        raise FacelmError(f"{faces[index].source}: needs {MIN_POINTS} or more points, in pixels, that span a face")
    return faces


def _scheme_of(path: PathLike, faces: list[Annotation], given: list[Scheme]) -> Scheme:
    shapes = [face.shape for face in faces]
    for scheme in (scheme for scheme in given if len(scheme) == len(shapes[0])):
        return scheme
    scheme = recognise(shapes)
    if scheme.name not in builtin_schemes():
        if given:
            raise FacelmError(f"{path}: {len(scheme)} points, but the scheme {given[0].name} has {len(given[0])}")
        log.info(
            "%s: unknown scheme of %d points: no mirroring, and errors by face size (see --scheme)", path, len(scheme)
        )
    return scheme


def _destination(scheme: Scheme, known: dict[str, Scheme]) -> Scheme:
    if scheme.places is None:
        return scheme
    if scheme.places.scheme not in known:
        raise FacelmError(f"{scheme.name}: its places are in the scheme {scheme.places.scheme}; give that --scheme too")
    target = known[scheme.places.scheme]
    if not all(-1 <= place < len(target) for place in scheme.places.points):
        raise FacelmError(f"{scheme.name}: a place is outside the {len(target)} points of {target.name}")
    return target


def _into(faces: list[Annotation], scheme: Scheme, target: Scheme) -> list[Annotation]:
    if scheme.name == target.name:
        return faces
    if not target.mean:
        raise FacelmError(f"{faces[0].source}: add a dataset in the scheme {target.name}, or give that scheme a mean")
    head = Head.of(target)
    return [face._replace(shape=_placed(face.shape, scheme, target, head)) for face in faces]


def _placed(shape: Array, scheme: Scheme, target: Scheme, head: Head) -> Array:
    if scheme.places is None:
        return shape
    places = np.array(scheme.places.points)
    placed = np.full(len(target), complex(np.nan, np.nan))
    placed[places[places >= 0]] = shape[places >= 0]
    if not scheme.places.either_side:
        return placed

    def misfit(candidate: Array) -> float:
        view, _, residual = head.fit(candidate)
        # A full profile fits as well seen through the back of the head, where its labels would be hidden.
        return np.nanmean(abs(residual)) + head.hidden[view, ~np.isnan(candidate)].mean()

    return min(placed, placed[target.mirror_order], key=misfit)


def _fits(shapes: Sequence[Array] | Array, scheme: Scheme) -> bool:
    if len(scheme) != len(shapes[0]):
        return False
    target = _destination(scheme, builtin_schemes())
    head = Head.of(target)
    residuals = np.array([head.fit(_placed(shape, scheme, target, head))[2] for shape in shapes])
    counts = (~np.isnan(residuals)).sum(0).clip(1)
    return bool((abs(np.nansum(residuals, axis=0) / counts) < _SCHEME_TOLERANCE + _FACE_TOLERANCE / counts**0.5).all())
