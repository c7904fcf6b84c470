"""The shape factors of one landmark given the others, and their sums over quadrants (sections 4.2 and 4.3).

Inside the sampler, pixel i covers [i, i + 1), and a landmark may lie anywhere within its pixel.
"""

import numpy as np

from facelm.core.geometry import Array
from facelm.methods.gibbs.model import LANES
from facelm.runtime import simd
from facelm.runtime.jit import inlined

_WIDEST, _NARROWEST = 3000.0, 0.15  # Limits of a Gaussian's σ in pixels; a random start gives degenerate bases.
_REACH = 4.0  # In σ, around where a quadrant's mass peaks.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
# For 4 quadrants × 8 quadrature nodes: is it on the right, is it below, the node in [0, 1], its weight.
QUADRATURE = np.array(
    [np.repeat([0, 1, 0, 1], 8), np.repeat([0, 0, 1, 1], 8), np.tile(_NODES + 1, 4) / 2, np.tile(_WEIGHTS, 4)],
    np.float32,
)


@inlined
def local_gaussian(points: Array, bases: Array, gaussians: Array, count: int) -> tuple[float, ...]:
    """Eq. 7, multiplied over the bases: the mean's x and y, and the covariance's xx, xy and yy. Points are (2, L)."""
    xx, xy, yy = 1 / _WIDEST**2, 0.0, 1 / _WIDEST**2
    pull_x = pull_y = 0.0
    for basis in range(count):
        origin_x, origin_y = float(points[0, bases[basis, 0]]), float(points[1, bases[basis, 0]])
        ux, uy = points[0, bases[basis, 1]] - origin_x, points[1, bases[basis, 1]] - origin_y
        vx, vy = points[0, bases[basis, 2]] - origin_x, points[1, bases[basis, 2]] - origin_y
        u_scale, v_scale = 1 / max(ux * ux + uy * uy, 1.0), 1 / max(vx * vx + vy * vy, 1.0)
        ux, uy, vx, vy = ux * u_scale, uy * u_scale, vx * v_scale, vy * v_scale
        # In information form, Aᵀ Λ A and Aᵀ Λ (μ + A o), the product is a sum and A needs no inverse.
        uu, uv, vv = gaussians[basis, 2], gaussians[basis, 3], gaussians[basis, 4]
        ax, ay, bx, by = uu * ux + uv * vx, uu * uy + uv * vy, uv * ux + vv * vx, uv * uy + vv * vy
        xx, xy, yy = xx + ax * ux + bx * vx, xy + ax * uy + bx * vy, yy + ay * uy + by * vy
        u, v = gaussians[basis, 0] + ux * origin_x + uy * origin_y, gaussians[basis, 1] + vx * origin_x + vy * origin_y
        pull_x, pull_y = pull_x + ax * u + bx * v, pull_y + ay * u + by * v
    inverse = 1 / (xx * yy - xy * xy)
    xx, xy, yy = yy * inverse, -xy * inverse, xx * inverse
    return xx * pull_x + xy * pull_y, xy * pull_x + yy * pull_y, xx + _NARROWEST**2, xy, yy + _NARROWEST**2


@inlined
def _mills(z: simd.Vector) -> simd.Vector:
    """The normal tail beyond z ≥ 0, times exp(z² / 2) (Abramowitz and Stegun 26.2.17)."""
    t = 1.0 / (1.0 + z * 0.2316419)
    return t * (0.127414796 + t * (-0.142248368 + t * (0.710706871 + t * (-0.726576013 + t * 0.530702714))))


@inlined
def quadrant_masses(xs: tuple[float, ...], ys: tuple[float, ...], rho: float, table: Array, masses: Array) -> None:
    """The masses of a standard bivariate normal between three edges each way, up to a common factor.

    Each is a quadrature over x of the exact mass in y. The factor keeps far tails from underflowing.
    `masses` has room for 32 numbers; the first four are the result.
    """
    right, below = simd.load(table, 0, 32), simd.load(table, 32, 32)
    x0, x1 = right * (xs[1] - xs[0]) + xs[0], right * (xs[2] - xs[1]) + xs[1]
    y0, y1 = below * (ys[1] - ys[0]) + ys[0], below * (ys[2] - ys[1]) + ys[1]
    peak = simd.minimum(simd.maximum(simd.minimum(simd.maximum(y0, 0.0), y1) * rho, x0), x1)
    start = simd.maximum(x0, peak - _REACH)
    length = simd.minimum(x1, peak + _REACH) - start
    x, unit = start + length * simd.load(table, 64, 32), 1 / np.sqrt(1 - rho * rho)
    low, high = (y0 - x * rho) * unit, (y1 - x * rho) * unit
    gap = simd.maximum(simd.maximum(low, high * -1.0), 0.0)
    nearest = (x * x + gap * gap) * -0.5
    outer = x * x * -0.5 - simd.largest(nearest)
    inner = (simd.sign(high) - simd.sign(low)) * 0.5 * simd.exp(nearest - simd.largest(nearest))
    inner += simd.sign(low) * _mills(simd.absolute(low)) * simd.exp(simd.minimum(outer - low * low * 0.5, 0.0))
    inner -= simd.sign(high) * _mills(simd.absolute(high)) * simd.exp(simd.minimum(outer - high * high * 0.5, 0.0))
    simd.store(masses, 0, inner * length * simd.load(table, 96, 32))
    for quadrant in range(4):
        masses[quadrant] = max(simd.total(simd.load(masses, 8 * quadrant, 8)), np.float32(1e-30))


@inlined
def rule_steps(
    coordinates: Array, order: Array, rules: Array, log_penalty: float, edges: Array, heights: Array
) -> None:
    """Eq. 9 along one axis, up to a factor: `heights[k]` holds from `edges[k]` to `edges[k + 1]`.

    `order` is kept sorted by coordinate. Past the last landmark, `edges` must already be beyond the image.
    """
    for rank in range(1, len(order)):
        moved, at = order[rank], rank
        while at and coordinates[order[at - 1]] > coordinates[moved]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = moved
    broken = fewest = 0
    heights[0] = 0
    for rank in range(len(order)):
        broken -= rules[order[rank]]
        fewest = min(fewest, broken)
        edges[rank + 1], heights[rank + 1] = coordinates[order[rank]], broken
    for at in range(0, len(heights), LANES):
        excess = simd.maximum(simd.load(heights, at, LANES) - fewest, 0.0)
        simd.store(heights, at, simd.exp(excess * log_penalty))


@inlined
def step_sum(edges: Array, heights: Array, start: float, stop: float) -> float:
    total = simd.zeros(LANES)
    for at in range(0, len(heights), LANES):
        overlap = simd.minimum(simd.load(edges, at + 1, LANES), stop) - simd.maximum(simd.load(edges, at, LANES), start)
        total += simd.maximum(overlap, 0.0) * simd.load(heights, at, LANES)
    return simd.total(total)
