"""The landmark network: from an upright crop to points, their expected errors, and whether they are covered."""

import cmath
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, frame_of, sigmoid
from facelm.core.picture import Picture, centred_grid
from facelm.core.records import CONFIDENT_WITHIN, Estimate
from facelm.methods.confidence import confidence_of
from facelm.runtime.graphs import Graph

SIDE, FACE_PIXELS = 128, 92
# A face that lay farther off in its crop is looked at again: the shift in sizes, the log of its growth, the radians.
_WELL_PLACED = (0.13, 0.16, 0.25)
_MOST_LOOKS = 3
_NO_FACE_BELOW = 0.0  # Log odds at which another look would only wander until something resembles a face.
_BLANK_ODDS = -8.0
_ODDS_BOUNDS, _LARGE_FROM = (-5.5, 9.0), 48
_FAIR_CONFIDENCE = 0.6
_SIZES = (24, 400)  # Pixels. Size counts as evidence up to the second, in units of the first.


@dataclass(frozen=True)
class LandmarkNetwork:
    graph: Graph
    mean: Array  # (N,) Of the points that the graph gives.
    mapping: Array  # (L, N) Another scheme's points as weighted means of those; no rows if it is the same scheme.
    mirror_order: Array  # (N,), or empty if the points have no mirror map.
    confidence_weights: Array  # For `confidence_of`; empty until they are fitted.
    presence_weights: Array  # Logistic, for `presence_evidence`; then an offset.
    error_modes: Array  # (K, 2 N) How its errors vary together, in face units.

    @classmethod
    def uncalibrated(cls, graph: Graph, mean: Array, mirror_order: Array) -> LandmarkNetwork:
        as_detected = np.eye(7)[0]
        return cls(graph, mean, np.zeros((0, len(mean))), mirror_order, np.zeros(0), as_detected, np.zeros((1, 0)))


def stretched(pixels: Array) -> Array:
    """The networks see every exposure alike."""
    return cv2.normalize(pixels, None, 0, 255, cv2.NORM_MINMAX)


def cut(picture: Picture, frame: Frame) -> tuple[Array, Frame]:
    """What the network sees of a face, and the transform from those pixels to the photo."""
    grid = centred_grid(frame, FACE_PIXELS, SIDE)
    return stretched(picture.crop(grid, SIDE, SIDE)), grid


def localize(picture: Picture, frame: Frame, network: LandmarkNetwork) -> Estimate:
    """`frame` is roughly that of the network's own points."""
    for _ in range(_MOST_LOOKS):
        look, earlier = _look(picture, frame, network.graph), frame
        frame = frame_of(look.shape, network.mean)
        change = cmath.log(frame.axis / earlier.axis)
        is_centred = abs(earlier.to_face(frame.centre)) < _WELL_PLACED[0]
        is_well_placed = is_centred and abs(change.real) < _WELL_PLACED[1] and abs(change.imag) < _WELL_PLACED[2]
        if is_well_placed or look.face_odds < _NO_FACE_BELOW:
            break
    return _estimate(_mapped(look, network.mapping), network)


def with_mirrored_look(picture: Picture, frame: Frame, earlier: Estimate, network: LandmarkNetwork) -> Estimate:
    """In the mirror the network makes other mistakes, so the mean of both fits is better, and their gap a doubt."""
    assert earlier.errors is not None and earlier.covered is not None and earlier.face_odds is not None
    order = network.mirror_order
    shape, errors, covered, odds = _look(
        picture.mirrored(), Frame(-frame.centre.conjugate(), frame.axis.conjugate()), network.graph
    )
    other = _mapped(_Look(-shape[order].conj(), errors[order], covered[order], odds), network.mapping)
    errors = np.hypot((earlier.errors + other.errors) / 2, abs(earlier.shape - other.shape) / (2 * abs(frame.axis)))
    both = (
        (earlier.shape + other.shape) / 2,
        errors,
        (earlier.covered + other.covered) / 2,
        (earlier.face_odds + odds) / 2,
    )
    return _estimate(_Look(*both), network)


def presence_evidence(detected_odds: float, axis: complex, estimate: Estimate) -> list[float]:
    """What decides whether a detection is a face. Doubts about a large one, and its fit, have weights of their own."""
    own, is_large = min(max(estimate.face_odds or 0, _ODDS_BOUNDS[0]), _ODDS_BOUNDS[1]), abs(axis) > _LARGE_FROM
    fit = float(estimate.confidence.mean()) - _FAIR_CONFIDENCE
    return [detected_odds, own, min(own, 0) * is_large, fit * is_large, *size_and_tilt(axis), 1]


def size_and_tilt(axes: Any) -> tuple[Any, Any]:
    """Only a small face has an excuse for looking doubtful, and few faces are upside down."""
    return np.log(np.minimum(abs(axes), _SIZES[1]) / _SIZES[0]), 1 - axes.real / abs(axes)


class _Look(NamedTuple):
    shape: Array
    errors: Array
    covered: Array
    face_odds: float


def _look(picture: Picture, frame: Frame, graph: Graph) -> _Look:
    crop, grid = cut(picture, frame)
    (outputs,), (face_odds,) = graph(crop[None])
    if not crop.any():  # It has never seen a crop of one level, which stretching makes black.
        face_odds = _BLANK_ODDS
    x, y, log_errors, covered = outputs.astype(np.float64).T
    errors = CONFIDENT_WITHIN * np.exp(log_errors.clip(-4, 4))
    return _Look(grid.to_image(x + 1j * y), errors, sigmoid(covered), float(face_odds))


def _mapped(look: _Look, mapping: Array) -> _Look:
    if not len(mapping):
        return look
    shares = abs(mapping) / abs(mapping).sum(1, keepdims=True)
    return _Look(mapping @ look.shape, shares @ look.errors, shares @ look.covered, look.face_odds)


def _estimate(look: _Look, network: LandmarkNetwork) -> Estimate:
    if len(network.confidence_weights):
        confidence = confidence_of(np.log(look.errors), look.covered, network.confidence_weights, look.face_odds + 1)
    else:  # It is trained as if errors were distributed exponentially.
        confidence = -np.expm1(-CONFIDENT_WITHIN / look.errors)
    return Estimate(look.shape, confidence, None, look.errors, look.covered, look.face_odds)


def fit_mapping(own: Array, labels: Array, mean: Array) -> Array:
    """(L, N) weights that sum to 1, from the network's shapes (F, N) to their labels (F, L).

    Near points are preferred, since they move with the label in poses that these faces do not show.
    """
    frames = [frame_of(shape, mean) for shape in own]
    offsets = np.array(
        [frame.to_face(shape) - frame.to_face(label)[:, None] for frame, shape, label in zip(frames, own, labels)]
    )
    rows = []
    for own_offsets in offsets.swapaxes(0, 1):
        known = own_offsets[~np.isnan(own_offsets[:, 0])]
        if not len(known):
            known = np.ones((1, len(mean)))
        penalties = 0.3 * (abs(known) ** 2).mean(0) + 0.003 / len(known)
        weights = np.linalg.solve((known.conj().T @ known).real / len(known) + np.diag(penalties), np.ones(len(mean)))
        rows.append(weights / weights.sum())
    return np.array(rows)
