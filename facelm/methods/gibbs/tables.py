"""Unary potentials, and their sums over every node of a quad-tree (sections 3 and 4.1).

Differences of one summed-area table cancel, because cubed probabilities span many orders of magnitude. So each
node holds its own sum, as a byte: −10 × log (mean of p^(3α) over the node's square)^(1/3).
"""

from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture
from facelm.features.hog import DenseHog
from facelm.methods.gibbs.model import LANES, GibbsModel
from facelm.runtime import simd
from facelm.runtime.jit import kernel
from facelm.runtime.threads import parallel

FACTORS = 3  # |F_v| in Eq. 4: the unary, the Gaussian, and all rules as one.
CODE_UNIT = 0.1
FLOOR_CODE = 140  # No pixel is ruled out: a covered landmark still has to go somewhere.
_TILE_PIXELS = 1024


class Tables(NamedTuple):
    codes: Array  # (nodes, columns) uint8: pixels row by row, then each coarser level.
    width: int
    height: int
    grid: Frame  # From the working image to the photo.
    factors: int = FACTORS

    @property
    def levels(self) -> Array:
        return tree_levels(self.width, self.height)

    def level(self, number: int) -> Array:
        """(rows, columns, classes)"""
        first, width, height = self.levels[number]
        return self.codes[first : first + width * height].reshape(height, width, -1)


def tree_levels(width: int, height: int) -> Array:
    """Each level's first node, width and height, from the pixels up to the root's children."""
    levels = [(0, width, height)]
    while max(width, height) > 2:
        first, width, height = levels[-1][0] + width * height, (width + 1) // 2, (height + 1) // 2
        levels.append((first, width, height))
    return np.array(levels)


def build_tables(
    picture: Picture, grid: Frame, width: int, height: int, model: GibbsModel, *, step: int = 1, threads: int = 1
) -> Tables:
    """For every `step`-th pixel of the working image that `grid` lays over the photo."""
    hog = DenseHog.of(picture, grid, width, height, model.cell_pixels)
    width, height = -(-width // step), -(-height // step)
    levels = tree_levels(width, height)
    codes = np.empty((levels[-1, 0] + levels[-1, 1:].prod(), len(model.biases)), np.uint8)

    def unaries(start: int) -> None:
        y, x = np.divmod(np.arange(start, min(start + _TILE_PIXELS, width * height)), width)
        scores = hog.describe(x * step, y * step) @ model.weights
        _encode_softmax(scores, model.biases, model.columns_a_pose, model.unary_weight, codes[start : start + len(x)])

    list(parallel(unaries, range(0, width * height, _TILE_PIXELS), threads=threads))
    sum_quadrants(codes, levels, FACTORS)
    return Tables(codes, width, height, grid.then(Frame(0, step)))


@kernel
def _encode_softmax(scores: Array, biases: Array, group: int, weight: float, codes: Array) -> None:
    columns = len(biases)
    for start in range(0, scores.size, group):
        first, top, total = start % columns, simd.zeros(LANES) - 1e30, simd.zeros(LANES)
        for lane in range(0, group, LANES):
            logits = simd.load(scores, start + lane, LANES) + simd.load(biases, first + lane, LANES)
            simd.store(scores, start + lane, logits)
            top = simd.maximum(top, logits)
        highest = simd.largest(top)
        for at in range(start, start + group, LANES):
            total += simd.exp(simd.load(scores, at, LANES) - highest)
        normaliser = simd.log(simd.zeros(LANES) + simd.total(total)) + highest
        for at in range(start, start + group, LANES):
            code = (normaliser - simd.load(scores, at, LANES)) * (weight / CODE_UNIT) + 0.5
            simd.store(codes, at, simd.minimum(simd.maximum(code, 0.0), FLOOR_CODE))


@kernel
def sum_quadrants(codes: Array, levels: Array, factors: int) -> None:
    """Fill each level from the one below it."""
    columns = codes.shape[1]
    for level in range(1, len(levels)):
        below, width, height = levels[level - 1, 0], levels[level - 1, 1], levels[level - 1, 2]
        for node in range(levels[level, 1] * levels[level, 2]):
            top, left = node // levels[level, 1] * 2, node % levels[level, 1] * 2
            for lane in range(0, columns, LANES):
                total = simd.zeros(LANES)
                for y in range(top, min(top + 2, height)):
                    for x in range(left, min(left + 2, width)):
                        child = simd.load(codes, (below + y * width + x) * columns + lane, LANES)
                        total += simd.exp(child * (-factors * CODE_UNIT))
                code = simd.log(total * 0.25) * (-1 / (factors * CODE_UNIT)) + 0.5
                simd.store(
                    codes, (levels[level, 0] + node) * columns + lane, simd.minimum(simd.maximum(code, 0.0), 255)
                )
