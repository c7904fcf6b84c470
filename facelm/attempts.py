"""Most faces fit at the first attempt. The others are worth trying again from other rotations."""

from collections.abc import Callable, Sequence

import numpy as np

from facelm.geometry import Array, Frame, face_frame, rotation
from facelm.records import Estimate

# How far a fit usually lies from its box: the shift in face sizes, the logarithm of its growth, and its roll.
_USUAL = np.array([0.4, 0.7, np.pi / 2])


def best_attempt(
    attempt: Callable[[Frame], Estimate], frames: Sequence[Frame], retries: Sequence[float], mean: Array, enough: float
) -> Estimate:
    """The fit whose mean confidence, discounted for straying from its frame, is highest or is `enough`."""
    fits: list[tuple[float, Estimate]] = []
    for degrees in (0, *retries):
        for frame in frames:
            estimate = attempt(frame.then(Frame(0, rotation(degrees))))
            fits.append((estimate.confidence.mean() * _plausibility(estimate.shape, frame, mean), estimate))
        quality, best = max(fits, key=lambda fit: fit[0])
        if quality >= enough:
            break
    return best


def _plausibility(shape: Array, frame: Frame, mean: Array) -> float:
    (centre,), (axis,) = face_frame(frame.to_face(shape), mean)
    departures = np.array([abs(centre), np.log(abs(axis)), np.angle(axis)]) / _USUAL
    return float(np.exp(-0.5 * departures @ departures))
