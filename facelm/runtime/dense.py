"""Small regression networks with 8-bit weights, as the refiner and the detector run them."""

from dataclasses import dataclass

import numpy as np

from facelm.core.geometry import Array
from facelm.runtime import simd
from facelm.runtime.jit import kernel

BLOCK = 32


@dataclass(frozen=True)
class Linear:
    """An affine map, stored as blocks of 32 output columns."""

    weights: Array  # (blocks, inputs, 32) int8
    scales: Array  # (blocks, 32): what one step of a column's weights is worth
    offsets: Array  # (blocks, 32)

    @classmethod
    def from_blocks(cls, weights: Array, offsets: Array) -> Linear:
        scales = np.maximum(abs(weights).max(1), 1e-20) / 127
        rounded = np.ascontiguousarray(np.round(weights / scales[:, None]), np.int8)
        return cls(rounded, np.ascontiguousarray(scales, np.float32), np.ascontiguousarray(offsets, np.float32))

    @classmethod
    def from_matrix(cls, weights: Array, offsets: Array) -> Linear:
        padding = -len(offsets) % BLOCK
        blocks = np.pad(weights, ((0, 0), (0, padding))).reshape(len(weights), -1, BLOCK).swapaxes(0, 1)
        return cls.from_blocks(blocks, np.pad(offsets, (0, padding)).reshape(-1, BLOCK))

    def __call__(self, inputs: Array) -> Array:
        """Map (N, D) inputs to (N, 32 × blocks). Inputs (N, blocks, D) give each block a row of its own."""
        outputs = np.empty((len(inputs), self.offsets.size), np.float32)
        rows = np.ascontiguousarray(inputs[:, None] if inputs.ndim == 2 else inputs, np.float32)
        _multiply(rows, self.weights, self.scales, self.offsets, outputs)
        return outputs


@dataclass(frozen=True)
class Network:
    """A linear regression plus a correction from rectified hidden layers."""

    direct: Linear
    layers: tuple[Linear, ...]
    outputs: int

    def __call__(self, inputs: Array) -> Array:
        hidden = inputs
        for layer in self.layers[:-1]:
            hidden = np.maximum(layer(hidden), 0)
        return (self.direct(inputs) + self.layers[-1](hidden))[:, : self.outputs]


@kernel
def _multiply(inputs: Array, weights: Array, scales: Array, offsets: Array, outputs: Array) -> None:
    blocks, length, _ = weights.shape
    for block in range(blocks):
        row = block if inputs.shape[1] > 1 else 0
        scale, offset = simd.load(scales, block * BLOCK, BLOCK), simd.load(offsets, block * BLOCK, BLOCK)
        # Two samples at a time share the cost of widening the weights.
        for first in range(0, len(inputs), 2):
            second = min(first + 1, len(inputs) - 1)
            one, other = inputs[first, row], inputs[second, row]
            one_sum, other_sum = simd.zeros(BLOCK), simd.zeros(BLOCK)
            for index in range(length):
                column_weights = simd.load(weights, (block * length + index) * BLOCK, BLOCK)
                one_sum += column_weights * one[index]
                other_sum += column_weights * other[index]
            simd.store(outputs, (first * blocks + block) * BLOCK, one_sum * scale + offset)
            simd.store(outputs, (second * blocks + block) * BLOCK, other_sum * scale + offset)
