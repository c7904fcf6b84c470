"""Landmark errors, and pairing found faces with labelled ones by position."""

from typing import Literal

import numpy as np

from facelm.core.geometry import Array, bounding_box, box_frame, face_size
from facelm.core.schemes import Scheme

Normaliser = Literal["eye-corners", "pupils", "face-size"]
# A result is a labelled face if its centre is within so many face sizes, and its size within this factor.
FOUND_WITHIN, FOUND_RATIO = 0.3, 1.57


def normalising_lengths(truth: Array, scheme: Scheme, normaliser: Normaliser) -> Array:
    """For shapes (N, L). NaN where the scheme or the face lacks the points."""
    if normaliser == "face-size":
        return face_size(truth)
    groups = scheme.pupils if normaliser == "pupils" else [(corner,) for corner in scheme.eye_corners]
    if not groups:
        return np.full(len(truth), np.nan)
    return abs(truth[:, groups[0]].mean(1) - truth[:, groups[1]].mean(1))


def mean_distances(shapes: Array, truth: Array) -> Array:
    """Over the points that the truth labels."""
    distances = abs(shapes - truth)
    return np.nansum(distances, axis=1) / np.maximum((~np.isnan(distances)).sum(1), 1)


def is_same_face(shapes: Array, truth: Array) -> Array:
    """Both boxes are taken around the points that the truth labels."""
    found, labelled = box_frame(bounding_box(shapes + 0 * truth)), box_frame(bounding_box(truth))
    ratio = found.axis / labelled.axis
    return (abs(labelled.to_face(found.centre)) <= FOUND_WITHIN) & (ratio >= 1 / FOUND_RATIO) & (ratio <= FOUND_RATIO)


def assign_faces(pairs: Array, distances: Array, count: int) -> Array:
    """From possible (label, result) pairs, nearest first and each used once: every label's result, or -1."""
    assigned, taken = [-1] * count, set()
    for label, result in pairs[distances.argsort(kind="stable")].tolist():
        if assigned[label] < 0 and result not in taken:
            assigned[label] = result
            taken.add(result)
    return np.array(assigned)


def area_under_curve(errors: Array, threshold: float) -> float:
    """The mean height of the cumulative error curve from 0 to the threshold. A missed face has infinite error."""
    return float((1 - errors / threshold).clip(0).mean())


def rank_correlation(one: Array, other: Array) -> float | None:
    """Spearman's, with ties sharing their rank. None if either does not vary."""

    def ranks(values: Array) -> Array:
        ordered = np.sort(values)
        return ordered.searchsorted(values) + ordered.searchsorted(values, "right")

    if len(one) < 3 or not (np.ptp(one) and np.ptp(other)):
        return None
    return round(float(np.corrcoef(ranks(one), ranks(other))[0, 1]), 3)
