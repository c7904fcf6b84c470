"""Dense HOG on each YUV channel (section 4.1): a block of 4 × 4 cells of 8 directions at any pixel."""

from typing import NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture
from facelm.features.sift import BINS, CELLS, orientation_grid
from facelm.features.sift import LENGTH as BLOCK_LENGTH
from facelm.runtime import simd
from facelm.runtime.jit import kernel

LENGTH = 3 * BLOCK_LENGTH
EPSILON = 3.0  # In grey levels; keeps L2 normalisation from amplifying the noise of flat regions.


class DenseHog(NamedTuple):
    """Cell histograms around each pixel of a working image, and of a margin around it."""

    cells: Array  # (3, rows, columns, 8)
    cell_pixels: int
    width: int
    height: int

    @classmethod
    def of(cls, picture: Picture, grid: Frame, width: int, height: int, cell_pixels: int) -> DenseHog:
        margin = 2 * cell_pixels + 1
        pixels = picture.crop(grid.then(Frame(-margin * (1 + 1j), 1)), width + 2 * margin + 1, height + 2 * margin + 1)
        cells = np.empty((3, height + 2 * margin, width + 2 * margin, BINS), np.float32)
        for channel, pooled in zip(cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV)), cells):
            cv2.blur(orientation_grid(channel, 1, 1), (cell_pixels, cell_pixels), pooled)
        return cls(cells, cell_pixels, width, height)

    def describe(self, x: Array, y: Array) -> Array:
        """(N, 384) features at whole pixels of the working image."""
        features = np.empty((len(x), LENGTH), np.float32)
        _gather_blocks(self.cells, self.cell_pixels, x, y, features)
        return features


@kernel
def _gather_blocks(cells: Array, cell_pixels: int, xs: Array, ys: Array, features: Array) -> None:
    channels, rows, columns, _ = cells.shape
    for point in range(len(xs)):
        for channel in range(channels):
            start, energy = point * LENGTH + channel * BLOCK_LENGTH, simd.zeros(BINS)
            first = (channel * rows + ys[point] + cell_pixels // 2) * columns + xs[point] + cell_pixels // 2
            for cell in range(CELLS * CELLS):
                histogram = simd.load(
                    cells, (first + (cell // CELLS * columns + cell % CELLS) * cell_pixels) * BINS, BINS
                )
                simd.store(features, start + cell * BINS, histogram)
                energy += histogram * histogram
            scale = 1 / np.sqrt(simd.total(energy) + EPSILON**2)
            for at in range(start, start + BLOCK_LENGTH, BINS):
                simd.store(features, at, simd.load(features, at, BINS) * scale)
