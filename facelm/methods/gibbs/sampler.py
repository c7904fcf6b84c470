"""One Gibbs chain (section 3): each landmark in turn is drawn by descending the quad-tree, or exactly."""

from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array
from facelm.core.settings import SamplingSettings
from facelm.methods.gibbs.factors import QUADRATURE, local_gaussian, quadrant_masses, rule_steps, step_sum
from facelm.methods.gibbs.model import LANES, ShapeModel
from facelm.methods.gibbs.tables import CODE_UNIT, Tables
from facelm.runtime import simd
from facelm.runtime.jit import inlined, kernel

_FAR = 1e6
_NO_PLANES = np.zeros((0, 0, 0), np.uint8)


class Chain(NamedTuple):
    shapes: Array  # (sweeps, L) in pixels of the working image.
    log_posteriors: Array  # (sweeps,) Eq. 1


class Posterior:
    """The factor graph of one pose on one image."""

    def __init__(self, tables: Tables, first_column: int, shape: ShapeModel, settings: SamplingSettings) -> None:
        self._unary = tables.codes, tables.levels, first_column
        self._shape = shape.basis_counts, shape.bases, shape.gaussians, shape.rules
        self._weights = settings.gaussian_weight, settings.rule_weight * np.log(settings.rule_penalty)
        self._count, self._size, self._planes = len(shape.mean), (tables.width, tables.height), _NO_PLANES
        self._power = 1 if settings.exact else tables.factors
        if settings.exact:  # It reads one landmark's pixels in a row, so it gets them side by side.
            planes = tables.level(0)[..., first_column : first_column + self._count].transpose(2, 0, 1)
            self._planes = np.ascontiguousarray(np.pad(planes, ((0, 0), (0, 0), (0, -tables.width % LANES))))

    def random_start(self, rng: np.random.Generator) -> Array:
        return (rng.random((self._count, 2)) * self._size - 0.5) @ [1, 1j]

    def sample(self, start: Array, sweeps: int, rng: np.random.Generator) -> Chain:
        points = np.stack([start.real, start.imag]).astype(np.float32) + np.float32(0.5)
        chances = rng.random((sweeps, self._count, len(self._unary[1]) + 4), np.float32)
        samples, log_posteriors = np.empty((sweeps, 2, self._count), np.float32), np.empty(sweeps)
        order, room = points.argsort(1), self._count + 1 + -(self._count + 1) % LANES
        edges, heights = np.full((2, room + 1), _FAR, np.float32), np.zeros((2, room), np.float32)
        edges[:, 0] = 0
        scratch = np.empty((3, max(*self._size, 32) + LANES), np.float32)
        state = points, order, edges, heights, scratch
        _sweep(
            *self._unary, self._planes, self._power, *self._shape, *self._weights, QUADRATURE, chances, *state, samples
        )
        _log_posterior(*self._unary, *self._shape, *self._weights, samples, log_posteriors)
        return Chain(samples[:, 0].astype(np.float64) + 1j * samples[:, 1] - (0.5 + 0.5j), log_posteriors)


@kernel
def _sweep(
    codes: Array, levels: Array, first_column: int, planes: Array, power: int,
    counts: Array, bases: Array, gaussians: Array, rules: Array, gaussian_weight: float, log_penalty: float,
    quadrature: Array, chances: Array, points: Array, order: Array, edges: Array, heights: Array, scratch: Array,
    samples: Array,
) -> None:  # fmt: skip
    """Eq. 2. In Eq. 4 each factor is raised to α × `power`, the number of factors."""
    for sweep in range(len(samples)):
        for landmark in range(len(counts)):
            x, y, xx, xy, yy = local_gaussian(points, bases[landmark], gaussians[landmark], counts[landmark])
            sharpness = np.sqrt(gaussian_weight * power)
            gaussian = x, y, sharpness / np.sqrt(xx), sharpness / np.sqrt(yy), xy / np.sqrt(xx * yy)
            for axis in range(2):
                rule_steps(
                    points[axis], order[axis], rules[landmark, axis], log_penalty * power, edges[axis], heights[axis]
                )
            chance = chances[sweep, landmark]
            if len(planes):
                column, row = _draw_exactly(planes[landmark], levels[0, 1], gaussian, edges, heights, chance, scratch)
            else:
                own = first_column + landmark
                column, row = _descend(
                    codes, levels, own, power, gaussian, edges, heights, quadrature, chance, scratch[0]
                )
            points[0, landmark], points[1, landmark] = column + 0.999 * chance[-1], row + 0.999 * chance[-2]
            samples[sweep, 0, landmark], samples[sweep, 1, landmark] = points[0, landmark], points[1, landmark]


@inlined
def _descend(
    codes: Array, levels: Array, own: int, power: int, gaussian: tuple[float, ...], edges: Array, heights: Array,
    quadrature: Array, chance: Array, weights: Array,
) -> tuple[int, int]:  # fmt: skip
    """Choose a quadrant by Eq. 4 at each level, down to a pixel."""
    mean_x, mean_y, per_x, per_y, rho = gaussian
    column = row = 0
    for level in range(len(levels) - 1, -1, -1):
        column, row, first, width, height = 2 * column, 2 * row, levels[level, 0], levels[level, 1], levels[level, 2]
        x0, x1, x2 = column << level, min(column + 1 << level, levels[0, 1]), min(column + 2 << level, levels[0, 1])
        y0, y1, y2 = row << level, min(row + 1 << level, levels[0, 2]), min(row + 2 << level, levels[0, 2])
        xs = (x0 - mean_x) * per_x, (x1 - mean_x) * per_x, (x2 - mean_x) * per_x
        ys = (y0 - mean_y) * per_y, (y1 - mean_y) * per_y, (y2 - mean_y) * per_y
        quadrant_masses(xs, ys, rho, quadrature, weights)
        across = step_sum(edges[0], heights[0], x0, x1), step_sum(edges[0], heights[0], x1, x2)
        down = step_sum(edges[1], heights[1], y0, y1), step_sum(edges[1], heights[1], y1, y2)
        for quadrant in range(4):
            x, y = column + quadrant % 2, row + quadrant // 2
            weights[4 + quadrant], weights[8 + quadrant] = across[quadrant % 2], down[quadrant // 2]
            weights[12 + quadrant] = codes[first + y * width + x, own] if x < width and y < height else _FAR
        shape = simd.log(simd.load(weights, 0, 4)) + simd.log(simd.load(weights, 4, 4) + 1e-30)
        shape += simd.log(simd.load(weights, 8, 4) + 1e-30)
        simd.store(weights, 0, shape * (1 / power) - simd.load(weights, 12, 4) * CODE_UNIT)
        logits = simd.load(weights, 0, 4)
        simd.store(weights, 0, simd.exp(logits - simd.largest(logits)))
        quadrant = _pick(weights, 4, chance[level])
        column, row = min(column + quadrant % 2, width - 1), min(row + quadrant // 2, height - 1)
    return column, row


@inlined
def _pick(weights: Array, count: int, chance: float) -> int:
    total = np.float32(0)
    for index in range(count):
        total += weights[index]
        weights[index] = total
    chosen = 0
    for index in range(count - 1):
        chosen += weights[index] <= chance * total
    return chosen


@inlined
def _draw_exactly(
    plane: Array, width: int, gaussian: tuple[float, ...], edges: Array, heights: Array, chance: Array, scratch: Array
) -> tuple[int, int]:
    """Eq. 2 at every pixel: choose a row by its mass, then a pixel in it."""
    mean_x, mean_y, per_x, per_y, rho = gaussian
    across, pixels, rows, unit = scratch[0], scratch[1], scratch[2], 0.5 / (1 - rho * rho)
    for x in range(plane.shape[1]):
        inside = np.log(step_sum(edges[0], heights[0], x, x + 1)) - unit * ((x + 0.5 - mean_x) * per_x) ** 2
        across[x] = inside if x < width else -1e30
    highest = -np.inf
    for y in range(len(plane)):
        v = (y + 0.5 - mean_y) * per_y
        slope = 2 * unit * rho * v * per_x
        rows[y] = _row_weights(plane[y], across, slope, mean_x, pixels) - unit * v * v
        rows[y] += np.log(step_sum(edges[1], heights[1], y, y + 1))
        highest = max(highest, rows[y])
    for y in range(len(plane)):
        rows[y] = np.exp(max(rows[y] - highest, -60.0))
    row = _pick(rows, len(plane), chance[0])
    _row_weights(plane[row], across, 2 * unit * rho * (row + 0.5 - mean_y) * per_y * per_x, mean_x, pixels)
    return _pick(pixels, width, chance[1]), row


@inlined
def _row_weights(codes: Array, across: Array, slope: float, mean_x: float, pixels: Array) -> float:
    """Fill `pixels` with a row's relative weights, and return the logarithm of its mass."""
    for x in range(LANES):
        pixels[x] = slope * (x + 0.5 - mean_x)
    tilt, top, total = simd.load(pixels, 0, LANES), simd.zeros(LANES) - 1e30, simd.zeros(LANES)
    for x in range(0, len(codes), LANES):
        logits = simd.load(across, x, LANES) + tilt + slope * x - simd.load(codes, x, LANES) * CODE_UNIT
        simd.store(pixels, x, logits)
        top = simd.maximum(top, logits)
    for x in range(0, len(codes), LANES):
        weights = simd.exp(simd.load(pixels, x, LANES) - simd.largest(top))
        simd.store(pixels, x, weights)
        total += weights
    return np.log(simd.total(total)) + simd.largest(top)


@kernel
def _log_posterior(
    codes: Array, levels: Array, first_column: int, counts: Array, bases: Array, gaussians: Array, rules: Array,
    gaussian_weight: float, log_penalty: float, samples: Array, log_posteriors: Array,
) -> None:  # fmt: skip
    for sweep in range(len(samples)):
        points, total, broken = samples[sweep], 0.0, 0
        for landmark in range(len(counts)):
            x, y = points[0, landmark], points[1, landmark]
            total -= CODE_UNIT * codes[int(y) * levels[0, 1] + int(x), first_column + landmark]
            mean_x, mean_y, xx, xy, yy = local_gaussian(points, bases[landmark], gaussians[landmark], counts[landmark])
            dx, dy, determinant = x - mean_x, y - mean_y, xx * yy - xy * xy
            squared = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant
            total -= gaussian_weight * (squared + np.log(determinant)) / 2
            for other in range(landmark):
                broken += (x - points[0, other]) * np.float32(rules[landmark, 0, other]) < 0
                broken += (y - points[1, other]) * np.float32(rules[landmark, 1, other]) < 0
        log_posteriors[sweep] = total + log_penalty * broken
