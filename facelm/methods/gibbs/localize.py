"""Algorithm 1 of Vogt et al.: chains, pose selection, burn-in, and the estimate under a loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array, face_size
from facelm.core.records import CONFIDENT_WITHIN, Estimate
from facelm.core.settings import Loss, SamplingSettings
from facelm.methods.gibbs.model import GibbsModel
from facelm.methods.gibbs.sampler import Posterior
from facelm.methods.gibbs.tables import CODE_UNIT, Tables
from facelm.runtime.threads import parallel

_SAME_FACE = 0.06  # In face sizes: the mean distance between the shapes of chains that agree.
_FACE_SIZES = (0.55, 1.8)  # What a face found without a box may measure, relative to the training scale.
_LEAST_ODDS = 2.0  # How much likelier than any landmark at random each must be where it was found.


class Chains(NamedTuple):
    """The samples after burn-in."""

    poses: Array  # (C,)
    shapes: Array  # (C, N, L)
    log_posteriors: Array  # (C, N)

    def first(self, count: int) -> Chains:
        return Chains(self.poses, self.shapes[:, :count], self.log_posteriors[:, :count])

    def agreeing(self) -> Chains:
        """The likeliest chain, and those that found the same face in the same pose."""
        best, means = self.log_posteriors.mean(1).argmax(), self.shapes.mean(1)
        near = abs(means - means[best]).mean(1) <= _SAME_FACE * face_size(means[best])
        return Chains(*(field[near & (self.poses == self.poses[best])] for field in self))


def localize(
    tables: Tables, model: GibbsModel, settings: SamplingSettings, seed: int = 0, *, threads: int = 1
) -> tuple[Estimate, bool]:
    """The estimate in the photo's pixels, and whether it fits well enough to be a face."""
    chains = run_chains(tables, model, settings, seed, threads)
    kept = chains.agreeing()
    shape = estimate_shape(kept, settings.loss)
    confidence = (abs(kept.shapes - shape) < CONFIDENT_WITHIN * face_size(shape)).mean((0, 1))
    estimate = Estimate(tables.grid.to_image(shape), confidence, scale_reduction(chains.shapes))
    plausible = _FACE_SIZES[0] < face_size(shape) / model.face_pixels < _FACE_SIZES[1]
    return estimate, bool(plausible and appearance_odds(tables, model, kept.poses[0], shape) > _LEAST_ODDS)


def run_chains(tables: Tables, model: GibbsModel, settings: SamplingSettings, seed: int, threads: int = 1) -> Chains:
    posteriors = [
        Posterior(tables, number * model.columns_a_pose, pose, settings) for number, pose in enumerate(model.poses)
    ]

    def chain(number: int) -> tuple[int, Array, Array]:
        return _run_chain(posteriors, settings, np.random.default_rng([seed, number]))

    return Chains(*map(np.array, zip(*parallel(chain, range(settings.chains), threads=threads))))


def estimate_shape(chains: Chains, loss: Loss) -> Array:
    samples = chains.shapes.reshape(-1, chains.shapes.shape[2])
    if loss == "map":
        return samples[chains.log_posteriors.argmax()]
    return samples.mean(0) if loss == "l2" else np.median(samples.real, axis=0) + 1j * np.median(samples.imag, axis=0)


def scale_reduction(shapes: Array) -> float:
    """Brooks and Gelman's multivariate R-hat of (m, n, L) samples: (n − 1)/n + (m + 1)/m × λmax(W⁻¹ B/n), no root."""
    chains, count, _ = shapes.shape
    values = np.ascontiguousarray(shapes).view(np.float64)
    means = values.mean(1)
    residuals, between = (values - means[:, None]).reshape(chains * count, -1), means - means.mean(0)
    within = residuals.T @ residuals / (chains * (count - 1)) + 1e-6 * np.eye(means.shape[1])
    # B has rank m − 1, so an m × m matrix has the same eigenvalues.
    largest = np.linalg.eigvalsh(between @ np.linalg.solve(within, between.T) / (chains - 1))[-1]
    return float((count - 1) / count + (chains + 1) / chains * largest)


def appearance_odds(tables: Tables, model: GibbsModel, pose: int, shape: Array) -> float:
    """The geometric mean of the landmarks' probabilities, over 1/L, which a blank image cannot exceed."""
    x, y = shape.real.round().astype(int), shape.imag.round().astype(int)
    codes = tables.level(0)[y, x, pose * model.columns_a_pose + np.arange(len(shape))]
    return float(np.exp(-CODE_UNIT * codes.mean() / model.unary_weight) * len(shape))


def _run_chain(
    posteriors: Sequence[Posterior], settings: SamplingSettings, rng: np.random.Generator
) -> tuple[int, Array, Array]:
    half = settings.burn_in // 2
    trials = [posterior.sample(posterior.random_start(rng), half, rng) for posterior in posteriors]
    # One sample's posterior is noisy enough to choose the wrong pose, so the trial's last half is averaged.
    pose = int(np.argmax([trial.log_posteriors[half // 2 :].mean() for trial in trials]))
    chain = posteriors[pose].sample(trials[pose].shapes[-1], settings.burn_in - half + settings.samples, rng)
    return pose, chain.shapes[-settings.samples :], chain.log_posteriors[-settings.samples :]
