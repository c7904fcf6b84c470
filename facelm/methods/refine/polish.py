"""The polisher: a cascade's last stages, trained on the errors of what comes before it, and a confidence to believe."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array, frame_of
from facelm.core.picture import Picture
from facelm.core.records import Estimate
from facelm.features.probes import describe
from facelm.methods.confidence import confidence_of
from facelm.methods.refine.cascade import Layout, Stage, descend, split_frames

LIKENESS_CELL, LIKENESS_STRIDE = 0.05, 3
_FEWEST_PIXELS = 40  # A smaller face has no detail that the stages could use.
_LEAST_MOVE = 0.002  # Face sizes; keeps logarithms finite.


@dataclass(frozen=True)
class Polisher:
    layout: Layout
    stages: tuple[Stage, ...]
    mirror_order: Array  # Empty if the scheme has no mirror map.
    templates: Array  # (P, K, 128) How each probe looks. Empty after a network, which itself tells what is a face.
    error_weights: Array  # From `Reading.evidence` to the logarithm of a point's error...
    point_offsets: Array  # ...plus this, (L,).
    confidence_weights: Array  # Logistic, for that logarithm and the chance of being covered; then an offset.
    gate: Array  # Logistic, for `Reading.likeness`; then an offset.
    error_modes: Array  # (K, 2 L) How the errors that are left vary together, in face units.
    tolerance: float  # In face sizes: how near its label a point is right.
    lean: float  # In face sizes: a shift to the right. Only polishers of format version 2 have one.

    @property
    def follows_network(self) -> bool:
        return not len(self.templates)


class Reading(NamedTuple):
    shape: Array
    evidence: Array  # (L, E) Each column grows with the error.
    covered: Array  # (L,) Chances.
    likeness: float  # How much it looks like what was trained on.


def polish(picture: Picture, earlier: Estimate, polisher: Polisher) -> Estimate:
    reading = read(picture, earlier, polisher)
    log_errors = reading.evidence @ polisher.error_weights + polisher.point_offsets
    odds = float(polisher.gate[0] * reading.likeness + polisher.gate[1])
    confidence = confidence_of(log_errors, reading.covered, polisher.confidence_weights, odds)
    face_odds = odds if earlier.face_odds is None else earlier.face_odds
    return earlier._replace(shape=reading.shape, confidence=confidence, errors=np.exp(log_errors), face_odds=face_odds)


def read(picture: Picture, earlier: Estimate, polisher: Polisher) -> Reading:
    axis, pair = frame_of(earlier.shape, polisher.layout.mean).axis, earlier.shape[None].repeat(2, axis=0)
    size = abs(axis)
    if size >= _FEWEST_PIXELS or not polisher.follows_network:
        pair = descend(picture, pair, polisher.stages, polisher.layout, polisher.mirror_order)
    shape = (pair[0] + pair[1]) / 2
    doubt = np.log(1.001 - earlier.confidence) / 3 if earlier.errors is None else np.log(earlier.errors)
    covered = np.zeros(len(shape)) if earlier.covered is None else earlier.covered
    moves, spreads = (np.log(abs(other - shape) / size + _LEAST_MOVE) for other in (earlier.shape, pair[0]))
    if polisher.follows_network:
        unlike, likeness = covered, earlier.face_odds or 0.0
    else:
        matches = np.einsum("pkd,pd->pk", polisher.templates, looks(picture, shape, polisher.layout)).max(1)
        landmarks = polisher.layout.landmarks
        unlike, likeness = (
            -np.interp(np.arange(len(shape)), landmarks, matches[: len(landmarks)]),
            float(matches.mean()),
        )
    own = np.array([doubt, moves, spreads, unlike]).T
    evidence = np.hstack([own, np.broadcast_to(own.sum(0) / len(own), own.shape)])
    return Reading(shape + polisher.lean * axis, evidence, covered, likeness)


def looks(picture: Picture, shape: Array, layout: Layout) -> Array:
    """(P, 128) descriptors, centred and of length 1, so that their products are correlations."""
    frame, points, _ = layout.place(shape[None])
    descriptors = describe([picture], split_frames(frame), points, LIKENESS_CELL, LIKENESS_STRIDE)[0]
    descriptors -= descriptors.mean(1, keepdims=True)
    return descriptors / (np.linalg.norm(descriptors, axis=1, keepdims=True) + 0.05)
