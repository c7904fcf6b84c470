"""Scoring result records against a labelled dataset."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from facelm.datasets import Dataset, LabelFrame, in_shown_frame, upright_shape
from facelm.errors import FacelmError
from facelm.evaluation.metrics import (
    Normaliser,
    area_under_curve,
    assign_faces,
    is_same_face,
    mean_distances,
    normalising_lengths,
)
from facelm.files import absolute
from facelm.geometry import Array, bounding_box, box_frame
from facelm.images import read_header
from facelm.matching import match_names
from facelm.progress import printable
from facelm.records import Box, Record

log = logging.getLogger(__name__)
FAILURE_THRESHOLD = 8.0
_CHUNK = 2048


@dataclass(frozen=True)
class Score:
    """Errors are in percent of the normaliser, one for each labelled face, and infinite if it was missed."""

    name: str
    normaliser: Normaliser
    subset: str
    threshold: float
    errors: Array
    shapes: Array  # (N, L) The result for each labelled face; NaN if missed.
    photos: int  # Labelled photos that have a record.
    extra_faces: int  # Results on those photos that are no labelled face, nor a known other one.

    def summary(self) -> dict[str, Any]:
        """The mean and median are over the faces found. Misses count against the failure rate and the AUC."""
        found = self.errors[np.isfinite(self.errors)]
        return {
            "name": self.name,
            "faces": len(self.errors),
            "missed": len(self.errors) - len(found),
            "mean": round(float(found.mean()), 4) if len(found) else None,
            "median": round(float(np.median(found)), 4) if len(found) else None,
            "failure_rate": round(float((self.errors > self.threshold).mean()), 4),
            "auc": round(area_under_curve(self.errors, self.threshold), 4),
            "photos": self.photos,
            "extra_faces": self.extra_faces,
        }


@dataclass(frozen=True)
class Metric:
    normaliser: Normaliser | None = None  # Unset: the outer eye corners if all faces have them, else the face size.
    subset: str = "all"
    threshold: float = FAILURE_THRESHOLD


def score_records(
    name: str,
    records: Iterable[Record],
    truth: Dataset,
    metric: Metric = Metric(),  # noqa: B008
    *,
    label_frame: LabelFrame | None = None,
    other_faces: Mapping[str, Sequence[Box]] | None = None,
) -> Score:
    labels, points = truth.shapes, _subset(truth, metric.subset)
    normaliser, lengths = _normaliser(truth, labels, metric.normaliser)
    sizes, spans, found = _gather(name, records, labels.shape[1])
    photo_of = _photos_of_labels(name, sizes, truth)
    ranges = [spans[photo] if photo else range(0) for photo in photo_of]
    assigned = _assign(found, labels, ranges)
    shapes = found[assigned]
    errors = np.where(assigned < 0, np.inf, 100 * mean_distances(shapes[:, points], labels[:, points]) / lengths)
    for face in np.flatnonzero(np.isnan(labels[:, points]).all(1)):
        raise FacelmError(f"{truth.annotations[face].source}: labels no point of the subset {metric.subset}")
    _check_failures(name, truth, [sizes.get(photo) for photo in photo_of], errors > FAILURE_THRESHOLD, label_frame)
    photos, taken = set(photo_of) - {""}, set(assigned.tolist())
    extra = [(photo, face) for photo in photos for face in spans[photo] if face not in taken]
    if other_faces:
        extra = _not_among(extra, found, match_names(photos, other_faces).names, other_faces)
    return Score(name, normaliser, metric.subset, metric.threshold, errors, shapes, len(photos), len(extra))


def _subset(truth: Dataset, name: str) -> list[int] | slice:
    if name != "all" and name not in truth.scheme.subsets:
        raise FacelmError(
            f"{truth.scheme.name} has no subset {name!r}; it has {', '.join(['all', *truth.scheme.subsets])}"
        )
    return slice(None) if name == "all" else list(truth.scheme.subsets[name])


def _normaliser(truth: Dataset, labels: Array, wanted: Normaliser | None) -> tuple[Normaliser, Array]:
    lengths = normalising_lengths(labels, truth.scheme, wanted or "eye-corners")
    if (lengths > 0).all():
        return wanted or "eye-corners", lengths
    if wanted:
        source = truth.annotations[int((lengths > 0).argmin())].source
        raise FacelmError(f"{source}: has no {wanted} in the scheme {truth.scheme.name}; normalise by face-size")
    return _normaliser(truth, labels, "face-size")


def _gather(
    name: str, records: Iterable[Record], count: int
) -> tuple[dict[str, tuple[int, int]], dict[str, range], Array]:
    """Each photo's size and its rows of the shapes, which are all that scoring keeps. Row -1 is NaN, for a miss."""
    sizes, spans, coordinates, rows = {}, {}, bytearray(), 0
    for record in records:
        photo = absolute(record.image)
        sizes[photo], spans[photo] = (record.width, record.height), range(rows, rows := rows + len(record.faces))
        for face in record.faces:
            if len(face.points) != count:
                raise FacelmError(f"{name}: {len(face.points)} points a face, but the truth has {count}")
            coordinates += face.points.tobytes()
    coordinates += np.full(count, np.nan, complex).tobytes()
    return sizes, spans, np.frombuffer(coordinates, complex).reshape(-1, count)


def _photos_of_labels(name: str, photos: Iterable[str], truth: Dataset) -> list[str]:
    """For each labelled face, its photo among the records, or ""."""
    labelled = [absolute(face.image) for face in truth.annotations]
    names, ambiguous = match_names(photos, labelled)
    for photo, why in ambiguous.items():
        raise FacelmError(f"{name}: the truth of {photo} is {why}")
    if not names:
        raise FacelmError(
            f"{name}: none of its photos is among those of the truth, such as {truth.annotations[0].image}"
        )
    photo_of = {label: photo for photo, label in names.items()}
    if absent := len(set(labelled)) - len(photo_of):
        log.warning("%s: %d labelled photos have no record; their faces count as missed", name, absent)
    return [photo_of.get(label, "") for label in labelled]


def _assign(found: Array, labels: Array, ranges: list[range]) -> Array:
    pairs = np.array([(label, face) for label, faces in enumerate(ranges) for face in faces], int).reshape(-1, 2)
    distances = np.full(len(pairs), np.inf)
    for start in range(0, len(pairs), _CHUNK):
        label, face = pairs[start : start + _CHUNK].T
        same = np.flatnonzero(is_same_face(found[face], labels[label]))
        distances[start + same] = mean_distances(found[face[same]], labels[label[same]])
    return assign_faces(pairs[np.isfinite(distances)], distances[np.isfinite(distances)], len(labels))


def _check_failures(
    name: str, truth: Dataset, sizes: list[tuple[int, int] | None], failed: Array, label_frame: LabelFrame | None
) -> None:
    """Labels of another photo, or in another frame, fit badly. So only the failures' photos need opening."""
    matched = [face for face, size in enumerate(sizes) if size and size[0]]
    suspects = [face for face in matched if failed[face]]
    resized, upright = [], upright_shape(truth) if suspects else None
    for face in suspects:
        label = truth.annotations[face]
        if os.path.isfile(label.image):  # noqa: PTH113
            header = read_header(label.image)
            if header[:2] != sizes[face]:
                resized.append(label.image)
            elif not label_frame:
                in_shown_frame(label, header, upright, None)
    if len(resized) > len(matched) / 2:
        raise FacelmError(
            f"{name}: the results and the truth belong to different photos; {resized[0]} has another size"
        )
    if resized:
        log.warning("%s: %d photos, such as %s, have another size in the truth", name, len(resized), resized[0])
    elif len(matched) >= 5 and len(suspects) > 0.9 * len(matched):
        log.warning("%s: hardly a face fits its labels; do results and truth belong to different photos?", name)


def _not_among(
    extra: list[tuple[str, int]], found: Array, names: Mapping[str, str], others: Mapping[str, Sequence[Box]]
) -> list[tuple[str, int]]:
    centres = box_frame(bounding_box(found[[face for _, face in extra]])).centre.tolist()
    return [
        (photo, face)
        for (photo, face), centre in zip(extra, centres)
        if not any(
            x0 <= centre.real <= x1 and y0 <= centre.imag <= y1
            for x0, y0, x1, y1 in others.get(names.get(photo, ""), ())
        )
    ]


def format_scores(scores: Sequence[Score]) -> str:
    first = scores[0]
    rows = [["results", "faces", "missed", "mean", "median", "failures", "AUC", "extra faces"]]
    for each in (score.summary() for score in scores):
        errors = ["-" if each[key] is None else f"{each[key]:.2f}" for key in ("mean", "median")]
        rates = [f"{each['failure_rate']:.1%}", f"{each['auc']:.3f}"]
        rows.append(
            [
                printable(each["name"]),
                str(each["faces"]),
                str(each["missed"]),
                *errors,
                *rates,
                str(each["extra_faces"]),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    title = (
        f"Errors in % of {first.normaliser}; subset: {first.subset}; a failure is over {first.threshold:g}% or missed."
    )
    return "\n".join([title, *lines])
