"""Fitting networks by AdamW, and logistic calibration."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from facelm.core.geometry import Array, sigmoid
from facelm.runtime.dense import Linear, Network
from facelm.runtime.jit import kernel
from facelm.runtime.messages import progress

# The gradient of a loss with respect to a batch's outputs, given those outputs and the samples' indices.
LossGradient = Callable[[Array, Array], Array]
BATCH = 256
LEARNING_RATE = 1.5e-3
WEIGHT_DECAY = 0.3
DROPOUT = 0.15
_FEWEST_STEPS = 300


def fit_network(
    inputs: Array, outputs: int, loss: LossGradient, hidden: Sequence[int], epochs: int, rng: np.random.Generator
) -> Network:
    """Inputs (N, D) should be centred and of about unit size, as should the outputs that the loss asks for."""
    count, length = inputs.shape
    sizes = [*pairwise((length, *hidden, outputs)), (length, outputs)]  # The last is the direct, linear part.
    weights = [
        rng.normal(0, rows**-0.5 if index < len(hidden) else 0, (rows, columns))
        for index, (rows, columns) in enumerate(sizes)
    ]
    weights = [matrix.astype(np.float32) for matrix in weights]
    offsets = [np.zeros((1, columns), np.float32) for _, columns in sizes]
    moments = [np.zeros((2, *values.shape), np.float32) for values in weights + offsets]
    masks = ((rng.random((8 * BATCH, length)) > DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    steps = max(_FEWEST_STEPS, epochs * count // BATCH)
    order = np.concatenate([rng.permutation(count) for _ in range(steps * BATCH // count + 1)])
    for step in progress(range(steps), "fitting"):
        batch, first_mask = order[step * BATCH : (step + 1) * BATCH], rng.integers(7 * BATCH)
        activations = [inputs[batch] * masks[first_mask : first_mask + BATCH]]
        for layer in range(len(hidden)):
            activations.append(np.maximum(activations[-1] @ weights[layer] + offsets[layer], 0))
        predicted = activations[-1] @ weights[-2] + offsets[-2] + activations[0] @ weights[-1] + offsets[-1]
        errors = [loss(predicted, batch).astype(np.float32)] * 2
        for layer in range(len(hidden), 0, -1):
            errors.insert(0, errors[0] @ weights[layer].T * (activations[layer] > 0))
        gradients = [source.T @ error for source, error in zip([*activations, activations[0]], errors)]
        gradients += [error.sum(0, keepdims=True) for error in errors]
        rate = LEARNING_RATE * min((step + 1) / 50, 1 - step / steps)
        for index, (values, gradient, moment) in enumerate(zip(weights + offsets, gradients, moments)):
            decay = WEIGHT_DECAY if index < len(weights) else 0.0
            _adam_step(values.ravel(), gradient.ravel(), moment.reshape(2, -1), step + 1, rate, decay)
    # Each layer's outputs are padded to whole blocks, so the next layer's inputs are too.
    layers: list[Linear] = []
    for matrix, offset in zip(weights[:-1], offsets):
        padding = layers[-1].offsets.size - len(matrix) if layers else 0
        layers.append(Linear.from_matrix(np.pad(matrix, ((0, padding), (0, 0))), offset[0]))
    return Network(Linear.from_matrix(weights[-1], offsets[-1][0]), tuple(layers), outputs)


def fit_logistic(evidence: Array, outcomes: Array) -> Array:
    """Weights for (N, D) evidence, then an offset, by Newton's method. A weak prior keeps them finite."""
    design = np.c_[evidence, np.ones(len(evidence))]
    weights = np.zeros(design.shape[1])
    for _ in range(25):
        chance = sigmoid(design @ weights)
        curvature = (design.T * (chance * (1 - chance))) @ design + 0.1 * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, design.T @ (chance - outcomes) + 0.1 * weights)
    return weights


@kernel
def _adam_step(values: Array, gradient: Array, moments: Array, step: int, rate: float, decay: float) -> None:
    fast, slow, tiny = np.float32(0.1), np.float32(0.01), np.float32(1e-12)
    size = np.float32(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    shrink = np.float32(1 - rate * decay)
    means, squares = moments[0], moments[1]
    for index in range(len(values)):
        # `tiny` keeps the moments of dead units out of the slow subnormal range.
        means[index] += fast * (gradient[index] + tiny - means[index])
        squares[index] += slow * (gradient[index] * gradient[index] + tiny - squares[index])
        values[index] = values[index] * shrink - size * means[index] / np.sqrt(squares[index])
