"""Dense SIFT: gradients are pooled once into a grid, from which every descriptor gathers its 4 × 4 cells."""

import numpy as np

from facelm.core.geometry import Array
from facelm.runtime import simd
from facelm.runtime.jit import inlined, kernel

BINS = 8
CELLS = 4
LENGTH = CELLS * CELLS * BINS
# Mean gradient, in grey levels over two pixels, below which a descriptor fades instead of amplifying noise.
NOISE_FLOOR = 0.7

# A gradient is split between its two nearest directions by the parallelogram rule. Its share of a direction is
# the smaller of its distances from that direction's two neighbours, which needs no arctangent.
_ANGLES = np.arange(BINS) * 2 * np.pi / BINS
_NORMALS = (
    np.sqrt(2) * np.array([trig(_ANGLES + side * np.pi / 4) for side in (1, -1) for trig in (np.cos, np.sin)])
).astype(np.float32)


def orientation_grid(image: Array, stride: int, span: int) -> Array:
    """Mean gradient in 8 directions around every `stride`-th pixel of a uint8 image: (rows, columns, 8).

    Node (i, j) lies at pixel (1 + j * stride, 1 + i * stride). The pooling window is a triangle that reaches
    `span` (1 or 2) nodes to each side, so cells that are `span` nodes apart share their pixels as SIFT's do.
    """
    rows, columns = ((side - 2) // stride + 1 for side in image.shape)
    grid = np.zeros((max(rows, 1), max(columns, 1), BINS), np.float32)
    _pool_gradients(image, stride, _NORMALS, grid)
    if span == 2:
        _widen(grid, np.empty_like(grid))
    return grid


def describe_points(grid: Array, points: Array, span: int) -> Array:
    """Square-root normalised descriptors (P, 128) centred on complex points, which are in units of nodes."""
    descriptors = np.empty((len(points), LENGTH), np.float32)
    _describe_points(grid, points, span, descriptors)
    return descriptors


@kernel
def _pool_gradients(image: Array, stride: int, normals: Array, grid: Array) -> None:
    rows, columns, _ = grid.shape
    ax, ay = simd.load(normals, 0, BINS), simd.load(normals, BINS, BINS)
    bx, by = simd.load(normals, 2 * BINS, BINS), simd.load(normals, 3 * BINS, BINS)
    width = (columns - 1) * stride
    dx, dy = np.empty(width, np.float32), np.empty(width, np.float32)
    unit = np.float32(1 / stride)
    for y in range((rows - 1) * stride):
        above, left, right, below = image[y, 1:], image[y + 1], image[y + 1, 2:], image[y + 2, 1:]
        for x in range(width):
            dx[x] = np.float32(right[x]) - np.float32(left[x])
            dy[x] = np.float32(below[x]) - np.float32(above[x])
        lower = np.float32(y % stride) * unit**3
        upper = unit * unit - lower
        node = y // stride * columns * BINS
        carried = simd.zeros(BINS)
        for column in range(columns):
            whole, kept = simd.zeros(BINS), simd.zeros(BINS)
            for x in range(np.uint64(column * stride), np.uint64(min(column * stride + stride, width))):
                whole += simd.maximum(simd.minimum(ax * dx[x] + ay * dy[x], bx * dx[x] + by * dy[x]), 0.0)
                kept += whole * unit
            pooled, carried = carried + kept, whole - kept
            simd.store(grid, node, simd.load(grid, node, BINS) + pooled * upper)
            simd.store(grid, node + columns * BINS, simd.load(grid, node + columns * BINS, BINS) + pooled * lower)
            node += BINS


@kernel
def _widen(grid: Array, scratch: Array) -> None:
    _smooth(grid, BINS, scratch)
    _smooth(scratch, grid.shape[1] * BINS, grid)


@inlined
def _smooth(source: Array, step: int, target: Array) -> None:
    """Filter by (1, 2, 1) / 4 along the flat array. Only nodes on the grid's edge get a wrong neighbour."""
    for at in range(0, source.size, BINS):
        before = simd.load(source, at - step if at >= step else at, BINS)
        after = simd.load(source, at + step if at + step < source.size else at, BINS)
        simd.store(target, at, (before + after) * 0.25 + simd.load(source, at, BINS) * 0.5)


@inlined
def normalise(descriptors: Array, start: int, energy: simd.Vector) -> None:
    """RootSIFT, in place: divide a descriptor by its sum, which `energy` holds by direction, and take roots."""
    scale = np.float32(1) / (simd.total(energy) + np.float32(CELLS * CELLS * NOISE_FLOOR))
    for at in range(start, start + LENGTH, BINS):
        simd.store(descriptors, at, simd.sqrt(simd.absolute(simd.load(descriptors, at, BINS)) * scale))


@kernel
def _describe_points(grid: Array, points: Array, span: int, descriptors: Array) -> None:
    rows, columns, _ = grid.shape
    for point in range(len(points)):
        energy = simd.zeros(BINS)
        for cell in range(CELLS * CELLS):
            x = min(max(0.0, points[point].real + (cell % CELLS - 1.5) * span), columns - 1.001)
            y = min(max(0.0, points[point].imag + (cell // CELLS - 1.5) * span), rows - 1.001)
            at, right, down = (int(y) * columns + int(x)) * BINS, x - int(x), y - int(y)
            top = simd.load(grid, at, BINS) * (1 - right) + simd.load(grid, at + BINS, BINS) * right
            at += columns * BINS
            bottom = simd.load(grid, at, BINS) * (1 - right) + simd.load(grid, at + BINS, BINS) * right
            histogram = top * (1 - down) + bottom * down
            simd.store(descriptors, point * LENGTH + cell * BINS, histogram)
            energy += histogram
        normalise(descriptors, point * LENGTH, energy)
