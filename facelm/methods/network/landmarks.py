"""The landmark network: from an upright crop to points, their expected errors, and whether they are covered."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, frame_of
from facelm.core.picture import Picture, centred_grid
from facelm.core.records import CONFIDENT_WITHIN, Estimate
from facelm.runtime.dense import sigmoid
from facelm.runtime.graphs import Graph

SIDE, FACE_PIXELS = 128, 92
# A face that lay farther off in its crop is looked at again: the shift in sizes, the log of its growth, the radians.
_WELL_PLACED = np.array([0.13, 0.16, 0.25])
_MOST_LOOKS = 3
_NO_FACE_BELOW = -4.0  # Log odds at which another look would not help.


@dataclass(frozen=True)
class LandmarkNetwork:
    graph: Graph
    mean: Array  # (N,) Of the points that the graph gives.
    mapping: Array  # (L, N) Another scheme's points as weighted means of those; no rows if it is the same scheme.


def stretched(pixels: Array) -> Array:
    """The networks see every exposure alike."""
    return cv2.normalize(pixels, None, 0, 255, cv2.NORM_MINMAX)


def cut(picture: Picture, frame: Frame) -> tuple[Array, Frame]:
    """What the network sees of a face, and the transform from those pixels to the photo."""
    grid = centred_grid(frame, FACE_PIXELS, SIDE)
    return stretched(picture.crop(grid, SIDE, SIDE)), grid


def localize(picture: Picture, frame: Frame, network: LandmarkNetwork) -> Estimate:
    """`frame` is roughly that of the network's own points. The confidence is not calibrated."""
    for _ in range(_MOST_LOOKS):
        crop, grid = cut(picture, frame)
        (outputs,), (face_odds,) = network.graph(crop)
        if not crop.any():  # It has never seen a crop of one level, which stretching makes black.
            face_odds = 2 * _NO_FACE_BELOW
        x, y, log_errors, covered = outputs.astype(np.float64).T
        shape, earlier = grid.to_image(x + 1j * y), frame
        frame = frame_of(shape, network.mean)
        change = frame.axis / earlier.axis
        moved = abs(earlier.to_face(frame.centre)), abs(math.log(abs(change))), abs(np.angle(change))
        if (moved < _WELL_PLACED).all() or face_odds < _NO_FACE_BELOW:
            break
    errors, covered = CONFIDENT_WITHIN * np.exp(log_errors.clip(-4, 4)), sigmoid(covered)
    if len(network.mapping):
        shares = abs(network.mapping) / abs(network.mapping).sum(1, keepdims=True)
        shape, errors, covered = network.mapping @ shape, shares @ errors, shares @ covered
    # It is trained as if errors were distributed exponentially.
    return Estimate(shape, -np.expm1(-CONFIDENT_WITHIN / errors), None, errors, covered, float(face_odds))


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
        penalties = 0.02 * (abs(known) ** 2).mean(0) + 0.01 / len(known)
        weights = np.linalg.solve((known.conj().T @ known).real / len(known) + np.diag(penalties), np.ones(len(mean)))
        rows.append(weights / weights.sum())
    return np.array(rows)
