"""Datasets: labelled faces in one scheme, and in the frame in which a viewer shows their photos."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import MISSING, Array, face_size, inside, procrustes_mean, to_xy
from facelm.core.head import Head
from facelm.core.records import Annotation, LabelFrame
from facelm.core.schemes import MAX_POINTS, MIN_POINTS, Scheme, mean_shape
from facelm.io.files import PathLike
from facelm.io.labels.frames import in_shown_frame
from facelm.io.labels.names import in_one_order, plain_name
from facelm.io.labels.reading import Part, read_parts
from facelm.io.originals import check_original
from facelm.io.photos import PhotoInfo, read_info
from facelm.io.toml import Schemes, builtin_schemes, load_schemes

log = logging.getLogger(__name__)
# In face sizes: how far any point may lie from a scheme's mean on average, and what one face may add by chance.
_SCHEME_TOLERANCE, _FACE_TOLERANCE = 0.09, 0.16
_RECOGNITION_SAMPLE, _MEAN_SAMPLE = 200, 5000
_CHUNK = 2048
_LEAST_INSIDE = 1 / 3  # Of a face's points; a photo's edge may cut off the others.


@dataclass(frozen=True)
class Dataset:
    scheme: Scheme
    annotations: list[Annotation]
    sources: tuple[str, ...]  # Each part's name, size and scheme.
    photos: Sequence[Annotation] = ()  # One for each photo that the files name, labelled or not.
    set_aside: Sequence[Annotation] = ()  # Faces that are known, but are no truth.

    @cached_property
    def shapes(self) -> Array:
        return np.array([face.shape for face in self.annotations]).reshape(-1, len(self.scheme))

    def some_shapes(self, numbers: Array) -> Array:
        """Unlike `shapes`, this keeps no copy of them all."""
        return np.array([self.annotations[number].shape for number in numbers.tolist()], complex).reshape(
            -1, len(self.scheme)
        )


def load_datasets(
    paths: Sequence[PathLike],
    schemes: Schemes = (),
    *,
    label_frame: LabelFrame | None = None,
    root: PathLike | None = None,
    convert: bool = True,
    point_count: int = 0,
    known: Scheme | None = None,
    compact: bool = False,
) -> Dataset:
    """Read datasets and bring them into one scheme through their schemes' declared places.

    A lone scheme stays as it is unless `convert`, or if it has the `point_count` that is wanted. Points that have the
    names of a `known` scheme take its order.
    """
    if not paths:
        raise FacelmError("no dataset given")
    given = load_schemes(schemes)
    named = [*given, *filter(None, [known]), *builtin_schemes().values()]
    parts: list[Part] = []
    found: list[Scheme] = []
    for part in read_parts(paths, named, label_frame, root, compact=compact):
        parts.append(_checked(part._replace(faces=in_one_order(part.faces, [*named, *found]))))
        found.append(_scheme_of(parts[-1], given, [*named, *found]))
    by_name = builtin_schemes() | {scheme.name: scheme for scheme in given + found}
    first = found[0]
    if point_count:
        is_wanted = len(first) == point_count
    else:  # Points that mark either side of a face are no scheme to train on.
        is_wanted = not (convert and first.places and first.places.either_side)
    is_alone = all(scheme.has_points_of(first) for scheme in found)
    target = first if is_alone and is_wanted else _destination(first, by_name)
    for part, scheme in zip(parts, found):
        if not (scheme.has_points_of(target) or _destination(scheme, by_name).has_points_of(target)):
            raise FacelmError(
                f"{part.path}: its {len(scheme)} points ({scheme.name}) have no declared places among the "
                f"{len(target)} of {paths[0]} ({target.name}); give --scheme a file with "
                "their names, or with a [places] table"
            )
    own = [face for part, scheme in zip(parts, found) if scheme.has_points_of(target) for face in part.faces]
    target = with_mean(target, own) if not target.mean and own and convert else target
    annotations = [
        face._replace(part=number) if number else face
        for number, (part, scheme) in enumerate(zip(parts, found))
        for face in _into(part.faces, scheme, target)
    ]
    names = ("/".join(Path(part.path).absolute().parts[-2:]).encode(errors="replace").decode() for part in parts)
    sources = (f"{name}: {len(part.faces)} faces, {scheme.name}" for name, part, scheme in zip(names, parts, found))
    return Dataset(target, annotations, tuple(sources), [photo for part in parts for photo in part.photos])


def with_mean(scheme: Scheme, annotations: Sequence[Annotation]) -> Scheme:
    shapes = np.array([face.shape for face in annotations[:: 1 + len(annotations) // _MEAN_SAMPLE]], complex)
    if len(unlabelled := np.flatnonzero(np.isnan(shapes).all(0))):
        raise FacelmError(f"{annotations[0].source}: no face of this dataset labels point {unlabelled[0]}")
    return replace(scheme, mean=tuple(map(tuple, to_xy(procrustes_mean(shapes)).round(4).tolist())))


def recognise(shapes: Sequence[Array] | Array, *, lenient: bool = False) -> Scheme:
    """The built-in scheme that has the shapes' point count and fits their mean, unless `lenient`; or an unknown one."""
    sample = shapes[:: 1 + len(shapes) // _RECOGNITION_SAMPLE]
    fitting = (
        scheme
        for scheme in builtin_schemes().values()
        if len(scheme) == len(sample[0]) and (lenient or _fits(sample, scheme))
    )
    return next(fitting, Scheme.unknown(len(shapes[0])))


def in_shown_frames(dataset: Dataset, frame: LabelFrame | None) -> tuple[Dataset, dict[str, PhotoInfo]]:
    """Also returns the header of each photo that is there. The labels of the others stay as they are."""
    images = dict.fromkeys(face.image for face in (*dataset.annotations, *dataset.photos) if face.video_frame is None)
    infos = {image: read_info(image) for image in images if os.path.isfile(image)}
    any_turned = any(info.orientation != 1 for info in infos.values())
    upright = upright_shape(dataset) if any_turned else None
    annotations = [
        in_shown_frame(face, infos[face.image], upright, frame) if face.image in infos else face
        for face in dataset.annotations
    ]
    is_stale = any_turned and dataset.scheme.mean and dataset.scheme.name not in builtin_schemes()
    scheme = with_mean(dataset.scheme, annotations) if is_stale and not dataset.scheme.depth else dataset.scheme
    return replace(dataset, annotations=annotations, scheme=scheme), infos


def check_photos(dataset: Dataset, frame: LabelFrame | None) -> Dataset:
    """Make sure that each photo holds its labels, and move those into the shown frame. Missing ones are left out."""
    if moving := next((face for face in dataset.annotations if face.video_frame is not None), None):
        raise FacelmError(f"{moving.source}: labels a video; export it from CVAT with its images")
    dataset, infos = in_shown_frames(dataset, frame)
    missing = {face.image: face.source for face in dataset.annotations if face.image not in infos}
    causes = [f"{source}: its photo {image} is missing" for image, source in missing.items()]
    dataset = replace(dataset, annotations=[face for face in dataset.annotations if face.image in infos])
    if causes and not dataset.annotations:
        raise FacelmError(f"{causes[0]}; if the photos have moved, name their folder with --root")
    for cause in causes:
        log.warning("%s; left out", cause)
    for face in dataset.annotations:
        check_original(face.image, face.content)
        width, height = infos[face.image][:2]
        if inside(face.shape, width, height).sum() < _LEAST_INSIDE * (~np.isnan(face.shape)).sum():
            raise FacelmError(f"{face.source}: the points lie outside the {width}×{height} photo")
    return dataset


def upright_shape(dataset: Dataset) -> Array | None:
    """What an upright face looks like: a built-in scheme's mean, or that of the faces on photos that are not turned."""
    if dataset.scheme.name in builtin_schemes() and dataset.scheme.mean:
        return mean_shape(dataset.scheme)
    sample = [face for face in dataset.annotations[:_RECOGNITION_SAMPLE] if os.path.isfile(face.image)]
    plain = [face.shape for face in sample if read_info(face.image).orientation == 1]
    return procrustes_mean(np.array(plain)) if plain else None


def _checked(part: Part) -> Part:
    if not (faces := part.faces):
        return part
    usual = Counter(len(face.shape) for face in faces).most_common(1)[0][0]
    if odd := next((face for face in faces if len(face.shape) != usual), None):
        raise FacelmError(f"{odd.source}: {len(odd.shape)} points, where the dataset's other faces have {usual}")
    if not MIN_POINTS <= usual <= MAX_POINTS:
        raise FacelmError(f"{faces[0].source}: {usual} points; a scheme needs {MIN_POINTS} to {MAX_POINTS}")
    for some in batched(faces, _CHUNK):
        shapes = np.array([face.shape for face in some])
        if len(halves := np.argwhere(np.isnan(shapes.real) != np.isnan(shapes.imag))):
            raise FacelmError(f"{some[halves[0, 0]].source}: point {halves[0, 1]} has only one of x and y")
        # Shapes without photos may be in any unit.
        sizes, least = face_size(shapes), np.array([0 if has_no_photo(face) else 2 for face in some])
        is_usable = (sizes > least) & (sizes < 1e6) & ((~np.isnan(shapes)).sum(1) >= MIN_POINTS)
        if not is_usable.all():
            source = some[is_usable.argmin()].source
            raise FacelmError(f"{source}: needs {MIN_POINTS} or more points, in pixels, that span a face")
    return part


def has_no_photo(face: Annotation) -> bool:
    """Such shapes have a height, by which their y is turned, and no width."""
    return face.size is not None and face.size[0] == 0 < face.size[1]


def _scheme_of(part: Part, given: list[Scheme], named: list[Scheme]) -> Scheme:
    if part.scheme and not (given and part.faces):
        return part.scheme
    if not part.faces:  # A list of photos.
        return given[0] if given else Scheme.unknown(MIN_POINTS)
    count, names = len(part.faces[0].shape), part.faces[0].names
    plain = list(map(plain_name, names)) if not all(map(str.isdecimal, names)) else []
    if plain and (same := next((each for each in named if plain == list(map(plain_name, each.points))), None)):
        return next((each for each in given if each.name == same.name), same)
    if scheme := next((scheme for scheme in given if len(scheme) == count), None):
        strangers = [name for name in names if plain_name(name) not in map(plain_name, scheme.points)]
        if plain and 0 < len(strangers) < count:
            raise FacelmError(f"{part.path}: the scheme {scheme.name} has no point '{strangers[0]}'")
        return scheme
    scheme = recognise([face.shape for face in part.faces])
    if scheme.name in builtin_schemes():
        return scheme
    if given:
        raise FacelmError(f"{part.path}: {count} points, but the scheme {given[0].name} has {len(given[0])}")
    if not part.mirror:
        log.info(
            "%s: unknown scheme of %d points: no mirroring, and errors by face size (see --scheme)", part.path, count
        )
    return replace(scheme, points=names if plain else scheme.points, mirror=part.mirror)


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
    if scheme.has_points_of(target):
        return faces
    if not target.mean:
        raise FacelmError(f"{faces[0].source}: add a dataset in the scheme {target.name}, or give that scheme a mean")
    head = Head.of(target)
    return [face._replace(shape=_placed(face.shape, scheme, target, head), covered=None) for face in faces]


def _placed(shape: Array, scheme: Scheme, target: Scheme, head: Head) -> Array:
    if scheme.places is None:
        return shape
    places = np.array(scheme.places.points)
    placed = np.full(len(target), MISSING)
    placed[places[places >= 0]] = shape[places >= 0]
    if not scheme.places.either_side:
        return placed

    def misfit(candidate: Array) -> float:
        view, _, residual = head.fit(candidate)
        # A full profile fits as well seen through the back of the head, where its labels would be hidden.
        return np.nanmean(abs(residual)) + head.hidden[view, ~np.isnan(candidate)].mean()

    return min(placed, placed[target.mirror_order], key=misfit)


def _fits(shapes: Sequence[Array] | Array, scheme: Scheme) -> bool:
    target = _destination(scheme, builtin_schemes())
    head = Head.of(target)
    residuals = np.array([head.fit(_placed(shape, scheme, target, head))[2] for shape in shapes])
    counts = (~np.isnan(residuals)).sum(0).clip(1)
    return bool((abs(np.nansum(residuals, axis=0) / counts) < _SCHEME_TOLERANCE + _FACE_TOLERANCE / counts**0.5).all())
