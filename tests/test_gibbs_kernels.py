"""Vogt et al.'s equations, written naively, against the compiled sampler."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy import ndimage, special, stats
from sklearn.svm import LinearSVC

from facelm.core.geometry import Frame, to_xy
from facelm.core.schemes import mean_shape
from facelm.core.settings import SamplingSettings, SvmSettings
from facelm.io.toml import builtin_schemes
from facelm.methods.gibbs.factors import QUADRATURE, quadrant_masses
from facelm.methods.gibbs.localize import Chains, estimate_shape, scale_reduction
from facelm.methods.gibbs.model import ShapeModel
from facelm.methods.gibbs.sampler import Posterior
from facelm.methods.gibbs.shapes import fit_shape_model
from facelm.methods.gibbs.svm import calibrate, fit_svm
from facelm.methods.gibbs.tables import CODE_UNIT, FLOOR_CODE, Tables, _encode_softmax, sum_quadrants, tree_levels

WIDTH, HEIGHT, DRAWS = 32, 32, 100_000
ANCHORS = np.array([3 + 2j, 23 + 4j, 6 + 18j])  # Held in place by their unaries, around landmark 0.
PIXELS = np.arange(WIDTH) + 1j * np.arange(HEIGHT)[:, None]
GAUSSIAN = np.array([0.5, 0.45, 60.0, -25.0, 50.0])


def rng():
    return np.random.default_rng(0)


def tables_of(unary, factors=3):
    levels = tree_levels(WIDTH, HEIGHT)
    codes = np.full((levels[-1, 0] + 4, 16), 255, np.uint8)
    codes[: PIXELS.size, 0] = unary.ravel()
    codes[(ANCHORS.imag * WIDTH + ANCHORS.real).astype(int), [1, 2, 3]] = 0
    sum_quadrants(codes, levels, factors)
    return Tables(codes, WIDTH, HEIGHT, Frame(0j, 1 + 0j), factors)


def shape_model():
    gaussians, rules = np.zeros((4, 1, 5)), np.zeros((4, 2, 4), np.int8)
    gaussians[0, 0] = GAUSSIAN
    rules[0, 0, 3], rules[0, 0, 2], rules[0, 1, 2] = 1, -1, 1  # Right of 3, left of 2 and below 2.
    bases = np.tile([1, 2, 3], (4, 1, 1))
    return ShapeModel(np.zeros(4, complex), np.array([1, 0, 0, 0]), bases, gaussians, rules - rules.transpose(2, 1, 0))


def bumpy_unary():
    noise = ndimage.gaussian_filter(rng().normal(size=PIXELS.shape), 1.5)
    return np.round(10 * (noise - noise.min()) / noise.std()).astype(np.uint8)


def log_gaussian(points, anchors):
    origin, axes = anchors[0], to_xy(anchors[1:] - anchors[0])
    inverse = np.linalg.inv(axes / (axes**2).sum(1, keepdims=True))
    covariance = inverse @ np.linalg.inv(GAUSSIAN[[2, 3, 3, 4]].reshape(2, 2)) @ inverse.T
    return stats.multivariate_normal(inverse @ GAUSSIAN[:2] + to_xy(origin), covariance).logpdf(to_xy(points))


def violations(points, anchors):
    return 1 * (points.real < anchors[2].real) + (points.real > anchors[1].real) + (points.imag < anchors[1].imag)


def conditional(unary, settings):
    """Eq. 2, averaged over where the anchors and the landmark lie within their pixels."""
    total, random = np.zeros(PIXELS.shape), rng()
    for jitter in random.uniform(-0.5, 0.5, (400, 4, 2)) @ [1, 1j]:
        points, anchors = PIXELS + jitter[0], ANCHORS + jitter[1:]
        logs = -CODE_UNIT * unary + settings.gaussian_weight * log_gaussian(points, anchors)
        total += np.exp(logs) * settings.rule_penalty ** (settings.rule_weight * violations(points, anchors))
    return total / total.sum()


def distance_from(expected, unary, settings, factors=3):
    """The total variation between the sampler's draws and a distribution. Chance alone gives up to 0.04."""
    posterior = Posterior(tables_of(unary, factors), 0, shape_model(), settings)
    draws = posterior.sample(np.r_[0, ANCHORS], DRAWS, rng()).shapes[:, 0]
    counts = np.histogram2d(draws.imag, draws.real, PIXELS.shape, [(-0.5, HEIGHT - 0.5), (-0.5, WIDTH - 0.5)])[0]
    assert counts.sum() == DRAWS
    return abs(counts / DRAWS - expected).sum() / 2


def eq4_distribution(weights, level=4, top=0, left=0):
    """Where Eq. 4 leads from one node, given each factor at each pixel."""
    result, side = np.zeros(PIXELS.shape), 2**level
    corners = [(y, x) for y in (top, top + side) for x in (left, left + side) if y < HEIGHT and x < WIDTH]
    bounds = np.array(
        [np.prod([(each[y : y + side, x : x + side] ** 3).sum() for each in weights]) for y, x in corners]
    )
    for (y, x), chance in zip(corners, np.cbrt(bounds) / np.cbrt(bounds).sum()):
        result += chance * (eq4_distribution(weights, level - 1, y, x) if level else x + 1j * y == PIXELS)
    return result


ALL_FACTORS = SamplingSettings(gaussian_weight=0.5, rule_weight=0.25)
ONE_FACTOR = {
    "unary": (bumpy_unary(), SamplingSettings(gaussian_weight=1e-4, rule_weight=0)),
    "gaussian": (np.zeros(PIXELS.shape), SamplingSettings(gaussian_weight=0.5, rule_weight=0)),
    "rules": (np.zeros(PIXELS.shape), SamplingSettings(gaussian_weight=1e-4, rule_weight=0.25)),
}


@pytest.mark.parametrize("factor", ONE_FACTOR)
def test_with_one_factor_the_tree_draws_from_the_conditional(factor):
    unary, settings = ONE_FACTOR[factor]
    assert distance_from(conditional(unary, settings), unary, settings, factors=1) < 0.05


def test_the_exact_sampler_draws_from_the_conditional():
    assert (
        distance_from(conditional(bumpy_unary(), ALL_FACTORS), bumpy_unary(), replace(ALL_FACTORS, exact=True)) < 0.05
    )


def test_with_three_factors_the_tree_follows_equation_4_which_is_not_exact():
    unary = bumpy_unary()
    factors = [conditional(*ONE_FACTOR[name]) for name in ONE_FACTOR]
    assert distance_from(eq4_distribution(factors), unary, ALL_FACTORS) < 0.06
    assert distance_from(conditional(unary, ALL_FACTORS), unary, ALL_FACTORS) == pytest.approx(0.45, abs=0.03)


def test_the_posterior_is_equation_1():
    unary = bumpy_unary()
    chain = Posterior(tables_of(unary), 0, shape_model(), ALL_FACTORS).sample(np.r_[0, ANCHORS], 50, rng())
    expected = [
        -CODE_UNIT * unary[round(point.imag), round(point.real)]
        + 0.5 * log_gaussian(point, np.array(anchors))
        + 0.25 * np.log(0.1) * violations(point, anchors)
        for point, *anchors in chain.shapes
    ]
    assert np.ptp(chain.log_posteriors - expected) < 0.05


@pytest.mark.parametrize(
    ("xs", "ys", "rho"),
    [
        ((-9, 0.5, 9), (-9, -1, 9), 0.6),
        ((0.1, 0.2, 0.3), (-0.4, -0.3, -0.2), -0.8),
        ((20, 20.1, 20.2), (-1, 0, 2), 0.0),
    ],
)
def test_quadrant_masses_also_far_in_the_tail(xs, ys, rho):
    masses = np.empty(32, np.float32)
    numba.njit(lambda *values: quadrant_masses(*values))(
        tuple(map(float, xs)), tuple(map(float, ys)), rho, QUADRATURE, masses
    )
    steps, expected = (np.arange(400) + 0.5) / 400, []
    for row, column in np.ndindex(2, 2):
        width, height = xs[column + 1] - xs[column], ys[row + 1] - ys[row]
        x, y = xs[column] + width * steps, ys[row] + height * steps[:, None]
        expected.append(width * height * np.exp(-(x * x - 2 * rho * x * y + y * y) / (2 - 2 * rho**2)).sum())
    assert np.allclose(masses[:4] / masses[:4].sum(), expected / np.sum(expected), rtol=0.03)


def test_codes_are_softmax_logarithms_and_nodes_their_power_means():
    scores, biases = rng().normal(0, 4, (5, 64)).astype(np.float32), rng().normal(size=64).astype(np.float32)
    expected = -special.log_softmax((scores + biases).reshape(5, 2, 32), axis=2).reshape(5, 64) / CODE_UNIT
    _encode_softmax(scores, biases, 32, 1.0, codes := np.empty((5, 64), np.uint8))
    assert abs(codes - expected.clip(max=FLOOR_CODE)).max() < 0.51
    cubes = np.exp(-3 * CODE_UNIT * bumpy_unary())
    assert tables_of(bumpy_unary()).level(3)[2, 1, 0] == pytest.approx(
        -np.log(cubes[16:24, 8:16].sum() / 64) / 0.3, abs=1
    )


def test_the_svm_is_liblinears_and_its_outputs_are_calibrated():
    labels = np.arange(3000) % 4
    features = (rng().normal(size=(3000, 6)) + 2 * np.eye(6)[labels]).astype(np.float32)
    weights, reference = fit_svm(features, labels, 4, 1.0), LinearSVC(C=1.0, tol=1e-6).fit(features, labels)
    assert np.allclose(weights.T, np.c_[reference.coef_, reference.intercept_], atol=5e-3)
    calibrated = calibrate(weights, features, labels)
    chances = special.softmax(features @ calibrated[:-1] + calibrated[-1], axis=1)
    assert abs(chances - special.softmax(2 * features[:, :4], axis=1)).mean() < 0.02


def test_shape_models_use_enclosing_triangles_and_rules_that_hold():
    mean = mean_shape(builtin_schemes()["imm58"])
    shapes = 100 * mean + rng().normal(0, 1, (60, 58, 2)) @ [1, 1j]
    model = fit_shape_model(shapes, SvmSettings(), rng())
    assert (model.basis_counts[6], model.basis_counts[52]) == (6, 1)  # The chin is on the hull; the nose is not.
    corners = model.mean[model.bases[52, 0]]
    assert (np.linalg.solve([corners.real, corners.imag, np.ones(3)], [*to_xy(model.mean[52]), 1]) > 0).all()
    assert (model.rules[13, 0, 21], model.rules[21, 0, 13], model.rules[13, 1, 21], model.rules[6, 1, 52]) == (
        1,
        -1,
        0,
        1,
    )


def test_rhat_is_brooks_and_gelmans():
    values = rng().normal(size=(8, 300, 116))
    within = np.mean([np.cov(chain.T) for chain in values], axis=0)
    largest = np.linalg.eigvals(np.linalg.solve(within, np.cov(values.mean(1).T))).real.max()
    assert scale_reduction(values.view(complex)) == pytest.approx(299 / 300 + 9 / 8 * largest, rel=1e-4)
    values[0] += 1
    assert scale_reduction(values.view(complex)) > 5


def test_chains_on_other_faces_or_in_other_poses_are_left_out():
    shape = 100 * mean_shape(builtin_schemes()["imm58"])
    shapes = np.array([shape, shape + 1, shape + 300, shape + 2])[:, None].repeat(3, axis=1)
    chains = Chains(np.array([0, 0, 0, 1]), shapes, np.array([-1.0, -2, -2, -2])[:, None].repeat(3, axis=1))
    assert np.allclose(estimate_shape(chains.agreeing(), "l2"), shape + 0.5)
    assert np.allclose(estimate_shape(chains.agreeing(), "map"), shape)
