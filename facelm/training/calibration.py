"""What is measured on a fitter's errors."""

import numpy as np

from facelm.core.geometry import Array, face_frame

_ERROR_MODES = 100


def error_modes(truth: Array, found: Array, labelled: Array, mean: Array) -> Array:
    """(K, 2 L) How errors vary together, in the faces that have every label. Each counts alike, however large."""
    is_whole = labelled.all(1)
    residuals = np.ascontiguousarray(((truth - found) / face_frame(truth, mean).axis)[is_whole | ~is_whole.any()]).view(
        float
    )
    _, spreads, axes = np.linalg.svd(residuals / np.linalg.norm(residuals, axis=1, keepdims=True), full_matrices=False)
    return (spreads[:, None] * axes)[:_ERROR_MODES]
