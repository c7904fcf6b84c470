"""Every place that may be a face, for hiding. Unlike a result, it need not be fitted."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from facelm.core.geometry import Array, Frame, frame_of, sigmoid
from facelm.core.picture import Picture
from facelm.core.records import Face, Region, plain_face
from facelm.pipeline.chain import Chain

_CHANCE_A_SHARE = 4  # So an outline of an eighth of the photo's side has to be more likely than not.
_FITTED_FROM_PIXELS = 24
_FARTHEST_SLIDE, _SAME_PLACE = 0.3, 0.15  # Face sizes.


def outlines(chain: Chain, picture: Picture) -> Iterator[Face]:
    """A false one spoils the more of the picture the larger it is, so a large one has to be likelier."""
    side, least = math.sqrt(picture.width * picture.height), chain.config.detection.min_chance
    fitted: list[complex] = []  # The centres of the faces that have their own outline.
    for region in chain.regions(picture):
        if sigmoid(region.odds) < least:
            continue
        frame = chain.frames(region)[0]
        shape, chance, is_own = _looked_at(chain, picture, region, frame, fitted)
        if chance >= max(least, min(_CHANCE_A_SHARE * (abs(frame.axis) / side), 0.5)):
            # Halved, a score is under a half, so the place is hidden but counts as doubtful.
            yield replace(plain_face(shape), score=chance if is_own else chance / 2)


def _looked_at(
    chain: Chain, picture: Picture, region: Region, frame: Frame, fitted: list[complex]
) -> tuple[Array, float, bool]:
    """Its points, the chance of a face, and whether that is its own: a fit may slide onto a neighbour."""
    unfitted = frame.to_image(chain.mean)
    estimate = chain.best_approach(picture, region) if abs(frame.axis) >= _FITTED_FROM_PIXELS else None
    if estimate is None:
        return unfitted, float(sigmoid(region.odds)), True
    chance = chain.presence(region, estimate, 1.0)
    centre, axis = frame_of(estimate.shape, chain.mean)
    is_taken = (abs(np.array(fitted) - centre) < _SAME_PLACE * abs(axis)).any()
    if is_own := abs(frame.to_face(centre)) < _FARTHEST_SLIDE and not is_taken:
        fitted.append(centre)
    else:  # The neighbour's fit cannot speak for this place.
        chance = min(chance, float(sigmoid(region.odds)))
    return estimate.shape if is_own and chance > 0.5 else unfitted, chance, is_own
