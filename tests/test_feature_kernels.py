"""Descriptors, words and networks, each against its definition written naively."""

import numba
import numpy as np
import pytest
from scipy import ndimage

from facelm.core.geometry import Frame
from facelm.core.picture import Picture
from facelm.features import sift
from facelm.features.hog import EPSILON, DenseHog
from facelm.features.vocabulary import train_vocabulary
from facelm.runtime import simd
from facelm.runtime.dense import Linear
from facelm.training.augment import _invert_rows
from facelm.training.fitting import _adam_step, fit_logistic, fit_network

RNG = np.random.default_rng(0)
IMAGE = ndimage.gaussian_filter(RNG.uniform(0, 255, (50, 62)), 1).astype(np.uint8)


def directions(image):
    """Each inner pixel's gradient, as a sum of the two nearest of 8 unit vectors."""
    image = image.astype(float)
    gradient = image[1:-1, 2:] - image[1:-1, :-2] + 1j * (image[2:, 1:-1] - image[:-2, 1:-1])
    apart = abs(np.angle(gradient[..., None] * np.exp(-1j * np.pi / 4 * np.arange(8))))
    return abs(gradient)[..., None] * np.sin(np.pi / 4 - apart).clip(0) / np.sin(np.pi / 4)


def naive_descriptor(grid, x, y, span):
    places = [(y + (row - 1.5) * span, x + (column - 1.5) * span, way) for row, column, way in np.ndindex(4, 4, 8)]
    cells = ndimage.map_coordinates(grid, np.transpose(places), order=1)
    return np.sqrt(cells / (cells.sum() + 16 * sift.NOISE_FLOOR))


@pytest.mark.parametrize(("stride", "span"), [(1, 1), (2, 2), (3, 2), (4, 1)])
def test_orientation_grid(stride, span):
    reach = stride * span
    triangle = (reach - abs(np.arange(1 - reach, reach))) / reach**2
    pooled = ndimage.convolve(directions(IMAGE), np.outer(triangle, triangle)[..., None])
    grid = sift.orientation_grid(IMAGE, stride, span)
    assert np.allclose(grid[2:9, 2:9], pooled[::stride, ::stride][2:9, 2:9], atol=1e-3)


def test_descriptors_between_nodes():
    grid = sift.orientation_grid(IMAGE, 2, 2)
    assert np.allclose(
        sift.describe_points(grid, np.array([9.3 + 11.8j]), 2)[0], naive_descriptor(grid, 9.3, 11.8, 2), atol=1e-4
    )


def test_words_are_the_nearest_centroids_down_the_tree():
    grid = sift.orientation_grid(IMAGE, 2, 2)
    descriptors = np.float32([naive_descriptor(grid, x + 3, y + 3, 2) for y, x in np.ndindex(17, 23)])
    vocabulary = train_vocabulary(
        np.tile(descriptors, (4, 1)) + RNG.normal(0, 0.01, (1564, 128)).astype("f4"), 2, 2, (32, 16), 0
    )
    centroids, points = vocabulary.centroids.swapaxes(1, 2).reshape(-1, 32), descriptors @ vocabulary.axes
    top = np.linalg.norm(points[:, None] - centroids[:32], axis=2).argmin(1)
    leaf = np.linalg.norm(points[:, None] - centroids[32:].reshape(32, 16, 32)[top], axis=2).argmin(1)
    assert (vocabulary.quantise(IMAGE)[:17, :23].ravel() == 16 * top + leaf).mean() > 0.99


def test_hog_of_a_grey_photo():
    hog = DenseHog.of(Picture.of(np.dstack([IMAGE] * 3)), Frame(0j, 1 + 0j), 62, 50, 5)
    (features,) = hog.describe(np.array([30]), np.array([24]))
    cells = directions(IMAGE)[13:33, 19:39].reshape(4, 5, 4, 5, 8).mean((1, 3)).ravel()
    assert np.allclose(features[:128], cells / np.sqrt(cells @ cells + EPSILON**2), atol=1e-4)
    assert not features[128:].any()


@pytest.mark.parametrize("samples", [1, 4, 5])
def test_eight_bit_products(samples):
    weights, offsets, inputs = RNG.normal(size=(70, 40)), RNG.normal(size=40), RNG.normal(size=(samples, 70))
    assert np.allclose(Linear.from_matrix(weights, offsets)(inputs)[:, :40], inputs @ weights + offsets, atol=0.25)


def test_vector_exp_and_log():
    @numba.njit
    def both(values, out):
        simd.store(out, 0, simd.exp(simd.load(values, 0, 16)))
        simd.store(out, 16, simd.log(simd.load(out, 0, 16)))

    values, out = np.linspace(-55, 40, 16, dtype=np.float32), np.empty(32, np.float32)
    both(values, out)
    assert np.allclose(out[:16], np.exp(values), rtol=1e-4, atol=0)
    assert np.allclose(out[16:], values, atol=2e-4)


def test_adam_step():
    values, gradient = RNG.normal(size=(2, 9)).astype(np.float32)
    moments = RNG.uniform(size=(2, 9)).astype(np.float32)
    mean, square = 0.9 * moments[0] + 0.1 * gradient, 0.99 * moments[1] + 0.01 * gradient**2
    expected = values * (1 - 0.1 * 0.5) - 0.1 * (mean / (1 - 0.9**3)) / np.sqrt(square / (1 - 0.99**3))
    _adam_step(values, gradient, moments, 3, 0.1, 0.5)
    assert np.allclose(values, expected, atol=1e-5)


def test_a_network_learns_what_no_line_can():
    inputs = np.tile(RNG.normal(size=(4000, 2)), 8).astype(np.float32)
    targets = abs(inputs[:, :1]) - abs(inputs[:, 1:2])
    network = fit_network(inputs, 1, lambda predicted, batch: predicted - targets[batch], (40,), 30, RNG)
    assert abs(network(inputs) - targets).mean() < 0.2 * abs(targets).mean()


def test_logistic_weights_are_recovered():
    evidence = RNG.normal(size=(20_000, 1))
    outcomes = RNG.random(20_000) < 1 / (1 + np.exp(1 - 2 * evidence[:, 0]))
    assert np.allclose(fit_logistic(evidence, outcomes), [2, -1], atol=0.1)


@pytest.mark.parametrize("direction", [1, -1])
def test_turning_inverts_each_row(direction):
    columns = np.arange(40.0)
    shifts, maps = np.tile(3 * np.sin(columns / 7), (40, 1)).astype(np.float32), np.empty((2, 40, 40), np.float32)
    _invert_rows(shifts, direction, maps)
    assert np.allclose(maps[0, 5, 5:33], np.interp(columns, columns + shifts[0], columns)[5:33], atol=1e-3)
