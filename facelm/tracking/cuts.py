"""Telling a cut from a movement, by the thumbnails of two frames."""

import numpy as np

from facelm.core.geometry import Array, product

THUMBNAIL = (48, 27)
_BLACK = 20  # Bars are no brighter than this.
_CUT_LEVELS, _CUT_CORRELATION = 6, 0.6
_MOST_SHIFT = 0.1  # Of the picture, between two frames of a pan.


def difference(earlier: Array, later: Array) -> Array:
    return abs(earlier.astype(np.int16) - later)


def is_cut(earlier: Array, later: Array, change: Array) -> bool:
    """Whether most of the picture has changed in a way that no shift of the camera or of the exposure explains."""
    is_lit = np.maximum(earlier, later) > _BLACK
    if 2 * np.count_nonzero(change >= _CUT_LEVELS) <= np.count_nonzero(is_lit) or not is_lit.any():
        return False
    rows, columns = (np.flatnonzero(is_lit.any(axis)) for axis in (1, 0))
    # The cells at the edge of a bar would correlate in any two frames.
    within = slice(rows[0] + 1, rows[-1]), slice(columns[0] + 1, columns[-1])
    earlier, later = earlier[within].astype(float), later[within].astype(float)
    if min(earlier.shape) < 4 or min(earlier.std(), later.std()) < 1:
        return True
    down, across = (int(_MOST_SHIFT * side) for side in later.shape)
    middle = later[down : len(later) - down, across : later.shape[1] - across]
    shifted = np.lib.stride_tricks.sliding_window_view(earlier, middle.shape).reshape(-1, middle.size)
    shifted, centred = shifted - shifted.mean(1, keepdims=True), middle.ravel() - middle.mean()
    correlations = product(shifted, centred) / (np.linalg.norm(shifted, axis=1) * np.linalg.norm(centred) + 1e-6)
    return bool(correlations.max() < _CUT_CORRELATION)
