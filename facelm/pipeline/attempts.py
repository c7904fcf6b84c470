"""Most faces fit at the first attempt. The others are worth trying again from other rotations."""

from collections.abc import Callable, Sequence

import numpy as np

from facelm.core.geometry import Array, Frame, frame_of, rotation
from facelm.core.records import Estimate

# How far a fit usually lies from its box: the shift in face sizes, and the logarithm of its growth.
_USUAL_SHIFT, _USUAL_GROWTH = 0.4, 0.7
# A network gives both these log odds of a face, and this confidence, only where it has the roll right.
_PLAINLY_UPRIGHT, _LEAST_UPRIGHT_CONFIDENCE = 4.0, 0.5


def best_attempt(
    attempt: Callable[[Frame], Estimate],
    frames: Sequence[Frame],
    retries: Sequence[float],
    mean: Array,
    enough: float,
    usual_roll: float,
) -> Estimate:
    """The fit whose mean confidence, discounted for straying from its frame, is highest or is `enough`.

    A network can be confident of a face at the wrong roll, so there only its odds of a face end the search early.
    """
    quality, best = -1.0, None
    for degrees in (0, *retries):
        fits = [attempt(frame.then(Frame(0, rotation(degrees)))) for frame in frames]
        if len(fits) == 1 and (not retries or _is_upright(fits[0])):
            return fits[0]
        qualities = [
            fit.confidence.mean() * _plausibility(fit.shape, frame, mean, usual_roll)
            for fit, frame in zip(fits, frames)
        ]
        own, own_quality = max(zip(fits, qualities), key=lambda pair: _rank(*pair))
        if _is_upright(own):
            return own
        # Where a network sees no face at another roll either, the detector's roll is the better guess.
        is_better = own_quality > quality and (own.face_odds or 0) >= 0
        if quality < enough and (best is None or is_better):
            quality, best = own_quality, own
        if quality >= enough and own.face_odds is None:
            break
    assert best
    return best


def _rank(estimate: Estimate, quality: float) -> tuple[bool, float]:
    """A network's confidence can be near 1 from a frame of the wrong size too, but its expected errors differ."""
    if _is_upright(estimate) and estimate.errors is not None:
        return True, quality / float(estimate.errors.mean())
    return _is_upright(estimate), quality


def _is_upright(estimate: Estimate) -> bool:
    is_plain = (estimate.face_odds or 0) > _PLAINLY_UPRIGHT
    return is_plain and float(estimate.confidence.mean()) > _LEAST_UPRIGHT_CONFIDENCE


def _plausibility(shape: Array, frame: Frame, mean: Array, usual_roll: float) -> float:
    centre, axis = frame_of(frame.to_face(shape), mean)
    departures = np.array(
        [abs(centre) / _USUAL_SHIFT, np.log(abs(axis)) / _USUAL_GROWTH, np.angle(axis, deg=True) / usual_roll]
    )
    return float(np.exp(-0.5 * departures @ departures))
