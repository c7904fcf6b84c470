"""The appearance model (section 4.1): a multi-class linear SVM with calibrated outputs.

The objective is liblinear's default, one class against the rest with a squared hinge. All classes are solved
together by matrix products, which is what makes 40 folds affordable.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from facelm.core.geometry import Array
from facelm.runtime.jit import kernel
from facelm.runtime.threads import parallel, single_threaded_blas

_ACTIVE_SHARE = 0.03  # Roughly how many samples are within a class's margin; it only sets the preconditioner.
_CHUNK = 2048
_CALIBRATION_SAMPLES = 12_000


def fit_svm(features: Array, labels: Array, classes: int, cost: float, iterations: int = 60) -> Array:
    """Minimise ½‖w‖² + C Σ max(0, 1 − y w·x)² for each class. Returns (D + 1, classes); the last row is the bias."""
    design = np.c_[features, np.ones(len(features), np.float32)]
    variances, axes = np.linalg.eigh((design.T @ design).astype(np.float64))
    whitening = axes / np.sqrt(1 + 2 * cost * _ACTIVE_SHARE * variances.clip(0))

    def objective(whitened: Array) -> tuple[float, Array]:
        weights = whitening @ whitened
        rounded = weights.astype(np.float32)

        def hinge(start: int) -> tuple[float, Array]:
            chunk = design[start : start + _CHUNK]
            slack = chunk @ rounded
            return _squared_hinge(slack, labels[start : start + _CHUNK]), chunk.T @ slack

        losses, gradients = zip(*parallel(hinge, range(0, len(design), _CHUNK)))
        gradient = weights + 2 * cost * np.sum(gradients, axis=0, dtype=np.float64)
        return (weights**2).sum() / 2 + cost * sum(losses), whitening.T @ gradient

    all_negative = -np.outer(np.linalg.inv(whitening)[:, -1], np.ones(classes))
    return whitening @ _minimise(objective, all_negative, iterations)


def calibrate(weights: Array, features: Array, labels: Array) -> Array:
    """Rescale each class's output so that their softmax gives class probabilities."""
    some = np.random.default_rng(0).permutation(len(labels))[:_CALIBRATION_SAMPLES]
    scores, own = features[some] @ weights[:-1] + weights[-1] + 1, (np.arange(len(some)), labels[some])
    prior = np.array([[4.0], [0.0]])

    def objective(slopes_and_offsets: Array) -> tuple[float, Array]:
        logits = scores * slopes_and_offsets[0] + slopes_and_offsets[1]
        chances = np.exp(logits - logits.max(1, keepdims=True))
        chances /= chances.sum(1, keepdims=True)
        loss, departure = -np.log(chances[own] + 1e-30).sum(), slopes_and_offsets - prior
        chances[own] -= 1
        return loss + (departure**2).sum() / 2, np.stack([(chances * scores).sum(0), chances.sum(0)]) + departure

    slopes, offsets = _minimise(objective, prior.repeat(weights.shape[1], axis=1), 25)
    return np.vstack([weights[:-1] * slopes, (weights[-1] + 1) * slopes + offsets])


def _minimise(objective: Callable[[Array], tuple[float, Array]], start: Array, iterations: int) -> Array:
    def flat(values: Array) -> tuple[float, Array]:
        loss, gradient = objective(values.reshape(start.shape))
        return loss, gradient.ravel()

    with single_threaded_blas():
        result = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": iterations})
    return result.x.reshape(start.shape)


@kernel
def _squared_hinge(scores: Array, labels: Array) -> float:
    """The loss. Scores become half its gradient."""
    loss = 0.0
    for sample in range(len(scores)):
        row, squares = scores[sample], np.float32(0)
        own = min(row[labels[sample]] - np.float32(1), np.float32(0))
        row[labels[sample]] = -1
        for other in range(len(row)):
            row[other] = max(row[other] + np.float32(1), np.float32(0))
            squares += row[other] * row[other]
        row[labels[sample]] = own
        loss += squares + own * own
    return loss
