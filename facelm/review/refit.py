"""What the model does for the person who corrects: it fits a drawn box, and follows the points that they have moved."""

import numpy as np

from facelm.core.geometry import Array, fit_similarity, frame_of
from facelm.core.picture import Picture
from facelm.methods.refine.pins import agree_with_pins
from facelm.pipeline.chain import Chain

_FAR_OFF = 0.12  # Face sizes. Pins this far from a fit show that it was not on the face.
_PLAINLY_NEARER = 0.6


def refit(picture: Picture, shape: Array, pins: Array, chain: Chain | None) -> Array:
    """From the shape as it was before any point was moved, and the pins, NaN where a point is free. Both are (L,)."""
    if chain is None:
        return agree_with_pins(shape, pins)

    def misfit(candidate: Array) -> float:
        return float(np.nanmean(abs(candidate - pins)))

    is_whole, pinned = not np.isnan(shape).any(), int((~np.isnan(pins)).sum())
    if is_whole and pinned and misfit(shape) > _FAR_OFF * abs(frame_of(shape, chain.mean).axis):
        starts = [agree_with_pins(shape, pins)]
        if pinned > 1 and np.nanstd(pins) > 1:
            starts.append(fit_similarity(chain.mean, pins).to_image(chain.mean))
        estimates = (chain.follow(picture, frame_of(start, chain.mean), start) for start in starts)
        best = min((estimate.shape for estimate in estimates if estimate), key=misfit, default=shape)
        shape = best if misfit(best) < _PLAINLY_NEARER * misfit(shape) else shape
    return agree_with_pins(shape, pins, chain.mean, chain.error_modes)
