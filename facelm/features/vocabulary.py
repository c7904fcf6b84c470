"""Visual words: dense SIFT, reduced by PCA and quantised by a k-means tree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facelm.core.geometry import Array
from facelm.features import sift
from facelm.features.probes import principal_axes
from facelm.features.sift import BINS, CELLS, LENGTH
from facelm.runtime import simd
from facelm.runtime.jit import inlined, kernel

DIMENSIONS = 32
_GROUP = 16  # Centroids are compared 16 at a time.
MOST_WORDS = 65_535


@dataclass(frozen=True)
class Vocabulary:
    stride: int
    span: int
    axes: Array  # (128, 32)
    branches: Array  # Children of a node, at each level.
    centroids: Array  # (groups, 32, 16), level after level.
    biases: Array  # (groups, 16): minus half of each centroid's squared length.

    def __len__(self) -> int:
        return int(self.branches.prod())

    @property
    def origin(self) -> complex:
        """The pixel at the centre of the first descriptor."""
        return (1 + (CELLS - 1) / 2 * self.span * self.stride) * (1 + 1j)

    def quantise(self, image: Array) -> Array:
        """The word (uint16) of every descriptor that fits in the image: (rows, columns)."""
        grid = sift.orientation_grid(image, self.stride, self.span)
        rows, columns = (max(0, nodes - (CELLS - 1) * self.span) for nodes in grid.shape[:2])
        words = np.empty((rows, columns), np.uint16)
        _quantise(grid, self.span, self.axes, self.branches, self.centroids, self.biases, words)
        return words


def sample_descriptors(image: Array, points: Array, stride: int, span: int) -> Array:
    return sift.describe_points(sift.orientation_grid(image, stride, span), (points - (1 + 1j)) / stride, span)


def train_vocabulary(descriptors: Array, stride: int, span: int, branches: Sequence[int], seed: int) -> Vocabulary:
    axes = np.ascontiguousarray(principal_axes(descriptors)[1], np.float32)
    clusters, centroids = [descriptors @ axes], []
    for count in branches:
        splits = [_split(points, count, seed) for points in clusters]
        centroids += [centres for centres, _ in splits]
        clusters = [child for _, children in splits for child in children]
    groups = np.concatenate(centroids).reshape(-1, _GROUP, DIMENSIONS).swapaxes(1, 2).copy()
    return Vocabulary(stride, span, axes, np.array(branches), groups, -0.5 * (groups**2).sum(1))


def _split(points: Array, count: int, seed: int) -> tuple[Array, list[Array]]:
    import faiss

    if len(points) <= count:
        centres = np.resize(points, (count, DIMENSIONS))
    else:
        kmeans = faiss.Kmeans(
            DIMENSIONS, count, niter=12, seed=seed, min_points_per_centroid=1, max_points_per_centroid=1000
        )
        kmeans.train(points)
        centres = kmeans.centroids
    nearest = (points @ centres.T - 0.5 * (centres**2).sum(1)).argmax(1)
    return centres, [points[nearest == child] for child in range(count)]


@inlined
def _project(descriptor: Array, axes: Array, projected: Array) -> None:
    # Several running sums, because each must wait for its own last addition.
    a = b = c = d = simd.zeros(DIMENSIONS)
    for index in range(0, LENGTH, 4):
        a += simd.load(axes, index * DIMENSIONS, DIMENSIONS) * descriptor[index]
        b += simd.load(axes, (index + 1) * DIMENSIONS, DIMENSIONS) * descriptor[index + 1]
        c += simd.load(axes, (index + 2) * DIMENSIONS, DIMENSIONS) * descriptor[index + 2]
        d += simd.load(axes, (index + 3) * DIMENSIONS, DIMENSIONS) * descriptor[index + 3]
    simd.store(projected, 0, a + b + (c + d))


@inlined
def _closeness(projected: Array, centroids: Array, biases: Array, group: int) -> simd.Vector:
    a, b, c, d = simd.load(biases, group * _GROUP, _GROUP), simd.zeros(_GROUP), simd.zeros(_GROUP), simd.zeros(_GROUP)
    for index in range(0, DIMENSIONS, 4):
        at = (group * DIMENSIONS + index) * _GROUP
        a += simd.load(centroids, at, _GROUP) * projected[index]
        b += simd.load(centroids, at + _GROUP, _GROUP) * projected[index + 1]
        c += simd.load(centroids, at + 2 * _GROUP, _GROUP) * projected[index + 2]
        d += simd.load(centroids, at + 3 * _GROUP, _GROUP) * projected[index + 3]
    return a + b + (c + d)


@kernel
def _quantise(
    grid: Array, span: int, axes: Array, branches: Array, centroids: Array, biases: Array, words: Array
) -> None:
    rows, columns = words.shape
    descriptor, projected = np.empty(LENGTH, np.float32), np.empty((columns, DIMENSIONS), np.float32)
    for row in range(rows):
        for column in range(columns):
            energy = simd.zeros(BINS)
            for cell in range(CELLS * CELLS):
                node = (row + cell // CELLS * span) * grid.shape[1] + column + cell % CELLS * span
                histogram = simd.load(grid, node * BINS, BINS)
                simd.store(descriptor, cell * BINS, histogram)
                energy += histogram
            sift.normalise(descriptor, 0, energy)
            _project(descriptor, axes, projected[column])
            words[row, column] = 0
        # A whole row descends one level at a time, so the processor can overlap neighbours' work.
        first_group, nodes = 0, 1
        for count in branches:
            for column in range(columns):
                first_child = words[row, column] * count
                best = np.float32(-np.inf)
                for child in range(first_child, first_child + count, _GROUP):
                    closeness = _closeness(projected[column], centroids, biases, first_group + child // _GROUP)
                    if simd.largest(closeness) > best:
                        best = simd.largest(closeness)
                        words[row, column] = child + simd.argmax(closeness)
            nodes *= count
            first_group += nodes // _GROUP
