"""Moving a shape to agree with points that a person has placed.

A fit's errors are far from independent: a jaw slides as a whole. Taking them for a Gaussian, the errors at the pinned
points say what those at the others probably are.
"""

import numpy as np

from facelm.core.geometry import Array, face_size, frame_of

_REACHES, _REACH_WEIGHTS = (0.08, 0.25, 0.8), (1.0, 1.0, 0.7)  # Of the errors that any scheme has, in face sizes.
_SMOOTH_SHARE = 0.12  # What those count for beside errors that have been measured.
_OWN_SHARE = 0.06  # Of a point's error, which says nothing about the others.
_MOST_SURPRISE = 3.0  # In expected errors.


def agree_with_pins(
    shape: Array, pins: Array, mean: Array | None = None, modes: Array | None = None, errors: Array | None = None
) -> Array:
    """`shape` and `pins` are (L,) in pixels; a pin is NaN where the point is free.

    `modes` (K, 2 L) are the ways in which a model's errors vary, in the frame of its `mean` shape. With each point's
    expected `errors` (L,), in pixels, a point that is surely right stays, however far a pin has moved.
    """
    known = ~np.isnan(shape)
    pinned = ~np.isnan(pins) & known
    if not pinned.any() or known.sum() < 2:
        return np.where(np.isnan(pins), shape, pins)
    distances = np.nan_to_num(abs(shape[:, None] - shape), nan=1e9) / max(face_size(shape), 1)
    smooth = sum(weight * np.exp(-0.5 * (distances / reach) ** 2) for reach, weight in zip(_REACHES, _REACH_WEIGHTS))
    rows, turn = pinned.repeat(2), 1 + 0j
    covariance = np.kron(np.asarray(smooth)[:, pinned], np.eye(2)) / sum(_REACH_WEIGHTS)
    variances = np.ones(len(shape))
    if mean is not None and modes is not None and known.all():
        turn = frame_of(shape, mean).axis
        covariance = _SMOOTH_SHARE * covariance + modes.T @ modes[:, rows] / (modes**2).sum(0).mean()
        variances = _SMOOTH_SHARE + (modes**2).sum(0).reshape(-1, 2).mean(1) / (modes**2).sum(0).mean()
    among_pins = covariance[rows]
    among_pins = among_pins + _OWN_SHARE * np.diag(among_pins.diagonal())
    moves = (pins - shape)[pinned]
    scales = np.ones(len(shape)) if errors is None else errors / np.sqrt(variances)
    if errors is not None:  # A pin that has moved far shows that its own point's error was large.
        scales[pinned] = np.maximum(errors[pinned], abs(moves) / _MOST_SURPRISE) / np.sqrt(variances[pinned])
    shifts = covariance @ np.linalg.solve(among_pins, (moves / (turn * scales[pinned])).view(float))
    return np.where(np.isnan(pins), shape + turn * scales * shifts.view(complex), pins)
