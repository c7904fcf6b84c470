"""Scoring result records against a labelled dataset."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, bounding_box, box_frame, to_xy
from facelm.core.records import Annotation, Box, LabelFrame, Record
from facelm.evaluation.metrics import (
    Normaliser,
    area_under_curve,
    assign_faces,
    is_same_face,
    mean_distances,
    normalising_lengths,
    rank_correlation,
)
from facelm.evaluation.spool import ShapeSpool
from facelm.io.datasets import Dataset, upright_shape
from facelm.io.files import file_fingerprint
from facelm.io.labels.frames import in_shown_frame
from facelm.io.matching import match_names
from facelm.io.originals import check_original
from facelm.io.photos import read_info

log = logging.getLogger(__name__)
FAILURE_THRESHOLD = 8.0
_CHUNK = 512


@dataclass(frozen=True)
class Score:
    """Errors are in percent of the normaliser, one for each labelled face, and infinite if it was missed."""

    name: str
    normaliser: Normaliser
    subset: str
    threshold: float
    errors: Array
    points: Array  # (N, L, 2) The result for each labelled face; NaN if missed.
    point_errors: dict[str, float | None]  # For each landmark, by name: the mean over the faces found.
    scores: Array  # (N,) Those results' scores.
    best_errors: Array  # For each photo with one label: the error of its best-scored result, wherever that is.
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
            "rank_correlation": rank_correlation(-self.scores[np.isfinite(self.errors)], found),
            "landmarks": self.point_errors,
        }


@dataclass(frozen=True)
class Metric:
    normaliser: Normaliser | None = None  # Unset: the outer eye corners if all faces have them, else the face size.
    subset: str = "all"
    threshold: float = FAILURE_THRESHOLD


class _Photo(NamedTuple):
    size: tuple[int, int]
    content: str
    rows: range  # Of its faces, among all.


class _Gathered(NamedTuple):
    """All that scoring keeps of the results. The last row is NaN, for a miss."""

    photos: dict[str, _Photo]
    shapes: ShapeSpool
    scores: list[float]


def score_records(
    name: str,
    records: Iterable[Record],
    truth: Dataset,
    metric: Metric = Metric(),  # noqa: B008
    *,
    label_frame: LabelFrame | None = None,
    other_faces: Mapping[str, Sequence[Box]] | None = None,
) -> Score:
    with tempfile.TemporaryFile() as file:
        gathered = _gather(name, records, ShapeSpool(file, len(truth.scheme)))
        return _score_photos(name, gathered, truth, metric, label_frame, other_faces)


def _score_photos(
    name: str,
    gathered: _Gathered,
    truth: Dataset,
    metric: Metric,
    label_frame: LabelFrame | None,
    other_faces: Mapping[str, Sequence[Box]] | None,
) -> Score:
    photo_of = _photos_of_labels(name, gathered.photos, truth.annotations)
    score, assigned = _score(name, gathered, photo_of, truth, metric)
    moved = _check_failures(name, truth, gathered, photo_of, score.errors > FAILURE_THRESHOLD, label_frame)
    if moved is not truth:
        score, assigned = _score(name, gathered, photo_of, moved, metric)
    photos, taken = set(photo_of) - {""}, set(assigned.tolist())
    extra = [(photo, face) for photo in photos for face in gathered.photos[photo].rows if face not in taken]
    set_aside: dict[str, list[Box]] = {}
    for face in truth.set_aside:
        set_aside.setdefault(os.path.abspath(face.image), []).append(tuple(bounding_box(face.shape).tolist()))
    for others in filter(None, (other_faces, set_aside)):
        extra = _not_among(extra, gathered.shapes, match_names(photos, others).names, others)
    return replace(score, photos=len(photos), extra_faces=len(extra))


def _score(name: str, gathered: _Gathered, photo_of: list[str], truth: Dataset, metric: Metric) -> tuple[Score, Array]:
    """Also returns each label's row among the results, or -1."""
    points, chunks = _subset(truth, metric.subset), _chunks(np.arange(len(truth.annotations)))
    normaliser, lengths = _normaliser(truth, metric.normaliser)
    ranges = [gathered.photos[photo].rows if photo else range(0) for photo in photo_of]
    assigned = _assign(gathered.shapes, truth, ranges)
    errors, totals, counts = np.empty(len(assigned)), np.zeros(len(truth.scheme)), np.zeros(len(truth.scheme), int)
    with tempfile.TemporaryFile() as file:
        matched = ShapeSpool(file, len(truth.scheme))
        for some in chunks:
            found, labels = gathered.shapes[assigned[some]], truth.some_shapes(some)
            if len(unlabelled := some[np.isnan(labels[:, points]).all(1)]):
                source = truth.annotations[unlabelled[0]].source
                raise FacelmError(f"{source}: labels no point of the subset {metric.subset}")
            # A face is missed if the result lacks a point that the truth has.
            is_missed = (np.isnan(found) & ~np.isnan(labels))[:, points].any(1)
            distances = np.where(is_missed[:, None], np.nan, 100 * abs(found - labels) / lengths[some, None])
            errors[some] = np.where(is_missed, np.inf, mean_distances(distances[:, points], np.zeros(1)))
            matched.append(to_xy(found))
            totals += np.nansum(distances, axis=0)
            counts += (~np.isnan(distances)).sum(0)
        shapes = matched.mapped()
    if partial := int((np.isinf(errors) & (assigned >= 0)).sum()):
        log.warning("%s: %d faces lack points that the truth has, and count as missed", name, partial)
    means = (totals / counts.clip(1)).round(4).tolist()
    point_errors = {point: mean if count else None for point, mean, count in zip(truth.scheme.points, means, counts)}
    labels_on, best_errors = Counter(photo_of), list[float]()
    alone = [number for number, photo in enumerate(photo_of) if labels_on[photo] == 1 and ranges[number]]
    for some in _chunks(np.array(alone, int)):
        best = gathered.shapes[[max(ranges[number], key=gathered.scores.__getitem__) for number in some]]
        best_errors += (
            100 * mean_distances(best[:, points], truth.some_shapes(some)[:, points]) / lengths[some]
        ).tolist()
    figures = errors, shapes, point_errors, np.array(gathered.scores)[assigned], np.array(best_errors)
    return Score(name, normaliser, metric.subset, metric.threshold, *figures, 0, 0), assigned


def _chunks(rows: Array) -> list[Array]:
    return [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]


def _subset(truth: Dataset, name: str) -> list[int] | slice:
    if name != "all" and name not in truth.scheme.subsets:
        raise FacelmError(
            f"{truth.scheme.name} has no subset {name!r}; it has {', '.join(['all', *truth.scheme.subsets])}"
        )
    return slice(None) if name == "all" else list(truth.scheme.subsets[name])


def _normaliser(truth: Dataset, wanted: Normaliser | None) -> tuple[Normaliser, Array]:
    shapes = map(truth.some_shapes, _chunks(np.arange(len(truth.annotations))))
    lengths = np.concatenate([normalising_lengths(some, truth.scheme, wanted or "eye-corners") for some in shapes])
    if (lengths > 0).all():
        return wanted or "eye-corners", lengths
    if wanted:
        source = truth.annotations[int((lengths > 0).argmin())].source
        raise FacelmError(f"{source}: has no {wanted} in the scheme {truth.scheme.name}; normalise by face-size")
    return _normaliser(truth, "face-size")


def _gather(name: str, records: Iterable[Record], shapes: ShapeSpool) -> _Gathered:
    photos, scores, count = {}, list[float](), shapes.points
    for record in records:
        if record.frame is not None:
            raise FacelmError(f"{name}: holds frames of {record.image}; only photos can be scored")
        rows = range(len(scores), len(scores) + len(record.faces))
        photos[os.path.abspath(record.image)] = _Photo((record.width, record.height), record.content, rows)
        for face in record.faces:
            if len(face.points) != count:
                raise FacelmError(f"{name}: {len(face.points)} points a face, but the truth has {count}")
            shapes.append(face.points)
            scores.append(face.score)
    shapes.append(np.full((count, 2), np.nan))
    return _Gathered(photos, shapes, [*scores, np.nan])


def _photos_of_labels(name: str, photos: Iterable[str], labels: Sequence[Annotation]) -> list[str]:
    """For each labelled face, its photo among the records, or ""."""
    labelled = [os.path.abspath(face.image) for face in labels]
    matches = match_names(photos, labelled, {path: face.name for path, face in zip(labelled, labels)})
    if matches.ambiguous:
        raise FacelmError("{}: the truth of {} is {}".format(name, *matches.ambiguous.popitem()))
    if not matches.names:
        raise FacelmError(f"{name}: none of its photos is among those of the truth, such as {labels[0].image}")
    photo_of = {label: photo for photo, label in matches.names.items()}
    if absent := len(set(labelled)) - len(photo_of):
        log.warning("%s: %d labelled photos have no record; their faces count as missed", name, absent)
    return [photo_of.get(label, "") for label in labelled]


def _assign(found: ShapeSpool, truth: Dataset, ranges: list[range]) -> Array:
    pairs = np.fromiter(((label, face) for label, faces in enumerate(ranges) for face in faces), np.dtype((int, 2)))
    distances = np.full(len(pairs), np.inf)
    for some in _chunks(np.arange(len(pairs))):
        label, face = pairs[some].T
        shapes, labels = found[face], truth.some_shapes(label)
        same = np.flatnonzero(is_same_face(shapes, labels))
        distances[some[same]] = mean_distances(shapes[same], labels[same])
    return assign_faces(pairs[np.isfinite(distances)], distances[np.isfinite(distances)], len(ranges))


def _check_failures(
    name: str, truth: Dataset, gathered: _Gathered, photo_of: list[str], failed: Array, label_frame: LabelFrame | None
) -> Dataset:
    """Labels of another photo, or in another frame, fit badly. So only the failures' photos need opening.

    Returns the truth, with labels of stored pixels moved to the photo as shown.
    """
    matched = [face for face, photo in enumerate(photo_of) if photo and gathered.photos[photo].size[0]]
    suspects = [face for face in matched if failed[face] and os.path.isfile(truth.annotations[face].image)]
    labels, strangers, upright = list(truth.annotations), [], upright_shape(truth) if suspects else None
    for face in suspects:
        label, photo = labels[face], gathered.photos[photo_of[face]]
        info = read_info(label.image)
        if info[:2] == photo.size and label.frame != "shown":
            labels[face] = in_shown_frame(label, info, upright, label_frame)
        if os.path.abspath(label.image) == photo_of[face]:
            check_original(label.image, photo.content)
        is_namesake = os.path.abspath(label.image) != photo_of[face] and labels[face].shape is label.shape
        if info[:2] != photo.size or (is_namesake and photo.content not in ("", file_fingerprint(label.image))):
            strangers.append(label.image)
    if len(strangers) > len(matched) / 2:
        raise FacelmError(f"{name}: the results and the truth belong to different photos, such as {strangers[0]}")
    if strangers:
        log.warning("%s: %d photos, such as %s, are other ones in the truth", name, len(strangers), strangers[0])
    if any(labels[face].shape is not truth.annotations[face].shape for face in suspects):
        return replace(truth, annotations=labels)
    if not strangers and len(matched) >= 5 and failed[matched].mean() > 0.9:
        log.warning("%s: hardly a face fits its labels; do results and truth belong to different photos?", name)
    return truth


def _not_among(
    extra: list[tuple[str, int]], found: ShapeSpool, names: Mapping[str, str], others: Mapping[str, Sequence[Box]]
) -> list[tuple[str, int]]:
    rows = np.array([face for _, face in extra], int)
    centres = [centre for some in _chunks(rows) for centre in box_frame(bounding_box(found[some])).centre.tolist()]
    return [
        (photo, face)
        for (photo, face), centre in zip(extra, centres)
        if not any(
            x0 <= centre.real <= x1 and y0 <= centre.imag <= y1
            for x0, y0, x1, y1 in others.get(names.get(photo, ""), ())
        )
    ]
