"""The eye network: from a close crop of each eye to its pupil, and whether it is shut or cannot be seen."""

from dataclasses import dataclass

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, sigmoid
from facelm.core.picture import Picture, centred_grid
from facelm.core.records import Eyes
from facelm.methods.network.landmarks import stretched
from facelm.runtime.graphs import Graph

SIDE, FACE_PIXELS = 48, 150
UNIT = 0.04  # Face sizes for each unit of a pupil's offset.
_LIDS_MEET = (0.35, 0.8)  # The chances of being shut between which the lids are brought together.
_UPPER_LID_SHARE = 0.8  # Of the way.


@dataclass(frozen=True)
class EyeNetwork:
    graph: Graph  # Takes right eyes. Gives the pupil's offset, and the logits of being shut and of being hidden.
    closed_weights: Array  # Logistic, for `closed_evidence`; then an offset.
    hidden_weights: Array  # A slope for the logit, and an offset.


def read_eyes(picture: Picture, centres: Array, axis: complex, network: EyeNetwork) -> Eyes:
    """`centres` (2,) lie midway between each eye's corners, the right eye first. `axis` is the face's."""
    grids = (centred_grid(Frame(centre, axis), FACE_PIXELS, SIDE) for centre in centres.tolist())
    right, left = (stretched(picture.crop(grid, SIDE, SIDE)) for grid in grids)
    outputs = network.graph(np.array([right, cv2.flip(left, 1)]))[0].astype(np.float64)
    offsets = outputs[:, 0] * (1, -1) + 1j * outputs[:, 1]
    closed = sigmoid(closed_evidence(outputs) @ network.closed_weights[:-1] + network.closed_weights[-1])
    is_hidden = outputs[:, 3] * network.hidden_weights[0] + network.hidden_weights[1] > 0
    return Eyes(centres + axis * UNIT * offsets, closed, is_hidden)


def closed_evidence(outputs: Array) -> Array:
    """From the outputs for a face's eyes (1 or 2, 4): each one's logit, and the other's verdict if it can be seen.

    Eyes mostly shut together. The verdict is bounded, so it settles a doubt but cannot undo a wink.
    """
    verdicts = np.tanh(outputs[:, 2] / 2) * sigmoid(-outputs[:, 3])
    return np.stack([outputs[:, 2], verdicts.sum() - verdicts], axis=-1)


def with_lids_shut(shape: Array, eyelids: tuple[tuple[int, ...], ...], eyes: Eyes) -> Array:
    """Labelled faces hardly ever have shut eyes, so a fit leaves their lids apart."""
    for (_, _, *lids), chance, is_hidden in zip(eyelids, eyes.closed.tolist(), eyes.hidden.tolist()):
        if chance > _LIDS_MEET[0] and not is_hidden:
            shape, upper, lower = shape.copy(), lids[::2], lids[1::2]
            closing = np.interp(chance, _LIDS_MEET, (0, 1)) * (shape[lower] - shape[upper])
            shape[upper] += _UPPER_LID_SHARE * closing
            shape[lower] -= (1 - _UPPER_LID_SHARE) * closing
    return shape
