"""What the model does for the person who corrects: it follows the points that they have moved, and measures again."""

from dataclasses import replace

import numpy as np

from facelm.core.geometry import Array, bounding_box, fit_similarity, frame_of
from facelm.core.head import Head
from facelm.core.picture import Picture
from facelm.core.records import Face, is_finished, shape_of
from facelm.core.schemes import MIN_POINTS, Scheme, mean_shape
from facelm.faces.measures import Measurer
from facelm.methods.refine.pins import agree_with_pins
from facelm.pipeline.chain import Chain

_FAR_OFF = 0.12  # Face sizes. Pins this far from a fit show that it was not on the face.
_PLAINLY_NEARER = 0.6


def corrected(face: Face, picture: Picture, scheme: Scheme, chain: Chain | None) -> Face:
    """A person's points, with the box and the measures that follow from them."""
    shape = shape_of(face)
    known, box = ~np.isnan(shape), tuple(bounding_box(shape).round(2).tolist())
    bare = Face(box, 1.0, face.points.round(2), face.confidence, face.visible, covered=face.covered)
    face = replace(bare, origin=face.origin, notes=face.notes, pinned=face.pinned, confirmed=face.confirmed)
    if not (scheme.mean and is_finished(face) and known.sum() >= MIN_POINTS):
        return face
    shape, eyes = Head.of(scheme).complete(shape), None
    for fitter in chain.fitters if chain else ():
        eyes = eyes or fitter.read_eyes(picture, shape)
    measure = chain.measurer if chain else Measurer(scheme, None)
    frame = frame_of(shape, mean_shape(scheme))
    return replace(face, **measure(picture, shape, frame, face.visible & known, face.covered, eyes))


def refit(picture: Picture, shape: Array, pins: Array, chain: Chain | None) -> Array:
    """From the shape as it was before the last move, and the pins, NaN where a point is free. Both are (L,).

    If no pin has moved, the free points are fitted anew.
    """
    if chain is None or np.isnan(shape).any() or np.isnan(pins).all():
        return agree_with_pins(shape, pins)

    def misfit(candidate: Array) -> float:
        return float(np.nanmax(abs(candidate - pins)))

    starts, size = [shape], abs(frame_of(shape, chain.mean).axis)
    if misfit(shape) > _FAR_OFF * size:
        starts.append(agree_with_pins(shape, pins))
        if (~np.isnan(pins)).sum() > 1 and np.nanstd(pins) > 1:
            starts.append(fit_similarity(chain.mean, pins).to_image(chain.mean))
    estimates = [own for start in starts if (own := chain.follow(picture, frame_of(start, chain.mean), start))]
    if not estimates:
        return agree_with_pins(shape, pins, chain.mean, chain.error_modes)
    best = min(estimates, key=lambda estimate: misfit(estimate.shape))
    is_nearer = misfit(best.shape) < _PLAINLY_NEARER * misfit(shape)
    if not misfit(shape) or (is_nearer and abs(best.shape - shape).mean() > _FAR_OFF * size):
        shape = best.shape
    fresh = best if is_nearer else estimates[0]
    # Where the model would now put a point elsewhere, that point is in doubt too.
    errors = None if fresh.errors is None else np.hypot(fresh.errors * size, abs(fresh.shape - shape))
    return agree_with_pins(shape, pins, chain.mean, chain.error_modes, errors)
