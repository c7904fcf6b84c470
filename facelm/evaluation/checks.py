"""Finding labels that are probably wrong, by how far each shape is from what the others allow."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from facelm.core.geometry import Array, face_size, fit_similarity, inside, procrustes_mean
from facelm.core.records import Annotation
from facelm.core.schemes import Scheme
from facelm.io.files import file_fingerprint

Problem = Literal["swapped", "mirrored", "outside", "duplicate", "outlier"]
_ORDER: tuple[Problem, ...] = ("swapped", "mirrored", "duplicate", "outlier", "outside")
_FEWEST_FACES, _MOST_FACES = 5, 2000
_MOST_MODES, _TRUSTED_SHARE, _DISTRUSTED = 24, 0.85, 25
# In units of the usual squared distance: from where a shape is examined, and where it is an outlier.
_SUSPECT, _OUTLIER = 2.0, 12.0
_MENDED = 0.4  # What a change must leave of that distance, to be taken for its cause.
_LEAST_NOISE = 0.003  # Face sizes.
_SAME_FACE = 0.05
_CHUNK = 512


@dataclass(frozen=True)
class Finding:
    image: str
    source: str  # The file, and the place in it, that labels the face.
    face: int  # Its number among all the faces that were checked.
    problem: Problem
    points: tuple[int, ...]
    severity: float  # How many times as far from the usual shape as most faces are.
    detail: str


class _Variation:
    """Probabilistic PCA of the shapes, without those that fit it worst."""

    def __init__(self, shapes: Array) -> None:
        self._mean = _typical(shapes)
        self._axes, self._shrinkage = np.zeros((0, 2 * shapes.shape[1])), np.zeros(0)
        for _ in range(4):
            # The first round has no modes, so that mistakes cannot become one.
            distances = self.distances(shapes)
            usual = np.quantile(distances, _TRUSTED_SHARE) * (1 + bool(len(self._axes)))
            trusted = distances <= min(usual, _DISTRUSTED * np.median(distances))
            self._mean = procrustes_mean(shapes[trusted]) if not np.isnan(shapes[trusted]).all(0).any() else self._mean
            _, spreads, axes = np.linalg.svd(
                self._departures(shapes[trusted]) / trusted.sum() ** 0.5, full_matrices=False
            )
            modes = min(_MOST_MODES, trusted.sum() // 8, max(0, shapes.shape[1] - 3))
            noise = max((spreads[modes:] ** 2).sum() / (axes.shape[1] - modes), _LEAST_NOISE**2)
            self._axes, self._shrinkage = axes[:modes], 1 - np.sqrt(noise / np.maximum(spreads[:modes] ** 2, noise))
        self.usual = max(float(np.median(self.distances(shapes))), shapes.shape[1] * _LEAST_NOISE**2)

    def residuals(self, shapes: Array) -> Array:
        departures = self._departures(shapes)
        whitened = departures - (departures @ self._axes.T * self._shrinkage) @ self._axes
        return np.where(np.isnan(shapes), 0, abs(whitened.view(complex)))

    def distances(self, shapes: Array) -> Array:
        return (self.residuals(shapes) ** 2).sum(1)

    def _departures(self, shapes: Array) -> Array:
        fit = fit_similarity(self._mean, shapes)
        # The scale of least squares collapses for a shape that resembles the mean little.
        axis = np.maximum(abs(fit.axis), 0.5 * face_size(shapes)[:, None]) * np.exp(1j * np.angle(fit.axis))
        return np.ascontiguousarray(np.nan_to_num((shapes - fit.centre) / axis - self._mean)).view(float)


def _typical(shapes: Array) -> Array:
    """The shape that is nearest to the others, of size 1. A single mirrored one can ruin their mean."""
    whole = shapes[~np.isnan(shapes).any(1)][:60]
    if not len(whole):
        return procrustes_mean(shapes)
    centred = whole - whole.mean(1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    typical = centred[np.median(abs(centred @ centred.conj().T), axis=1).argmax()]
    return typical / face_size(typical)


def find_problems(faces: Sequence[Annotation], scheme: Scheme, sizes: dict[str, tuple[int, int]]) -> list[Finding]:
    """The likeliest mistakes first. `sizes` has the width and height of each photo that is known."""
    findings = [*_of_shape(faces, scheme), *_outside(faces, scheme, sizes), *_duplicates(faces)]
    return sorted(findings, key=lambda finding: (_ORDER.index(finding.problem), -finding.severity))


def _finding(
    faces: Sequence[Annotation], face: int, problem: Problem, points: Sequence[int], severity: float, detail: str
) -> Finding:
    return Finding(
        faces[face].image, faces[face].source, face, problem, tuple(map(int, points)), round(float(severity), 1), detail
    )


def _named(scheme: Scheme, points: Sequence[int]) -> str:
    names = [
        str(point) if scheme.points[point] == str(point) else f"{point} ({scheme.points[point]})" for point in points
    ]
    return " and ".join(names) if len(names) <= 2 else f"{names[0]}, {names[1]} and {len(names) - 2} more"


def _of_shape(faces: Sequence[Annotation], scheme: Scheme) -> Iterator[Finding]:
    if not faces:
        return
    sample = np.array([face.shape for face in faces[:: 1 + len(faces) // _MOST_FACES]], complex)
    if len(faces) < _FEWEST_FACES or np.isnan(sample).all(0).any():
        return
    # A face that lacks points, as a profile does, is compared with its like if there are enough.
    models: dict[bool, _Variation] = {}
    for is_whole in (True, False):
        own = sample[np.isnan(sample).any(1) != is_whole]
        models[is_whole] = _Variation(own if len(own) >= 200 and not np.isnan(own).all(0).any() else sample)
    for start in range(0, len(faces), _CHUNK):
        shapes = np.array([face.shape for face in faces[start : start + _CHUNK]], complex)
        for is_whole, model in models.items():
            own = np.flatnonzero(np.isnan(shapes).any(1) != is_whole)
            distances = model.distances(shapes[own]) / model.usual
            for number, distance in zip(own[distances > _SUSPECT].tolist(), distances[distances > _SUSPECT].tolist()):
                if explained := _explanation(shapes[number], distance, model, scheme):
                    yield _finding(faces, start + number, explained[0], explained[1], distance**0.5, explained[2])


def _explanation(
    shape: Array, distance: float, model: _Variation, scheme: Scheme
) -> tuple[Problem, list[int], str] | None:
    farthest = np.argsort(-model.residuals(shape[None])[0])[:5]
    pairs = [(one, other) for index, one in enumerate(farthest) for other in farthest[:index]]
    changed = np.tile(shape, (len(pairs) + 1, 1))
    for row, (one, other) in zip(changed, pairs):
        row[[one, other]] = row[[other, one]]
    changed[-1] = shape.conj()
    distances = model.distances(changed) / model.usual
    if distances[best := int(distances.argmin())] < min(_MENDED * distance, max(_OUTLIER, distance / 30)):
        if best == len(pairs):
            return "mirrored", [], "the points are in mirrored order, or this is a mirror image of the others"
        return "swapped", sorted(pairs[best]), f"points {_named(scheme, sorted(pairs[best]))} seem to be swapped"
    if distance > _OUTLIER:
        return (
            "outlier",
            [farthest[0]],
            f"an unusual shape, most of all at point {_named(scheme, farthest[:1].tolist())}",
        )
    return None


def _outside(faces: Sequence[Annotation], scheme: Scheme, sizes: dict[str, tuple[int, int]]) -> Iterator[Finding]:
    for start in range(0, len(faces), _CHUNK):
        some = faces[start : start + _CHUNK]
        shapes = np.array([face.shape for face in some])
        widths, heights = np.array([sizes.get(face.image, (0, 0)) for face in some]).T[..., None]
        is_out = ~(inside(shapes, widths, heights) | np.isnan(shapes)) & (widths > 0)
        for number in np.flatnonzero(is_out.any(1)).tolist():
            points = np.flatnonzero(is_out[number]).tolist()
            detail = f"outside the {widths[number, 0]}×{heights[number, 0]} photo: point {_named(scheme, points)}"
            yield _finding(faces, start + number, "outside", points, len(points), detail)


def _duplicates(faces: Sequence[Annotation]) -> Iterator[Finding]:
    """The same points on two photos, or one face labelled twice, on a photo or on copies of it."""
    first_with: dict[int, int] = {}
    by_length: dict[int | str, list[int]] = defaultdict(list)
    for number, face in enumerate(faces):
        if (first := first_with.setdefault(hash(face.shape.tobytes()), number)) != number:
            yield _finding(faces, number, "duplicate", [], 1, f"the same points as {faces[first].source}")
        else:
            by_length[os.path.getsize(face.image) if os.path.isfile(face.image) else face.image].append(number)
    for numbers in (numbers for numbers in by_length.values() if len(numbers) > 1):
        shapes = np.array([faces[number].shape for number in numbers])
        centres, sizes = np.nanmean(shapes, axis=1), face_size(shapes)
        for later in range(1, len(numbers)):
            for near in np.flatnonzero(abs(centres[:later] - centres[later]) < _SAME_FACE * sizes[later]).tolist():
                one, other = faces[numbers[near]], faces[numbers[later]]
                is_alike = np.fmax.reduce(abs(one.shape - other.shape)) < 3 * _SAME_FACE * sizes[later]
                if is_alike and (
                    one.image == other.image or file_fingerprint(one.image) == file_fingerprint(other.image)
                ):
                    yield _finding(faces, numbers[later], "duplicate", [], 1, f"the same face as {one.source}")
                    break
