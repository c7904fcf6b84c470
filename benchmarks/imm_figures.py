"""Fig. 3, Fig. 5 and Table 2 of Vogt et al., from the folds' results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measure import seconds
from facelm.core.geometry import Array
from facelm.core.settings import Config, Loss, SamplingSettings
from facelm.evaluation.metrics import Normaliser, mean_distances, normalising_lengths
from facelm.evaluation.plots import Curve, curves_figure
from facelm.evaluation.scoring import FAILURE_THRESHOLD
from facelm.features.hog import DenseHog
from facelm.io.photos import open_picture
from facelm.methods.gibbs.localize import localize
from facelm.methods.gibbs.model import GibbsModel
from facelm.methods.gibbs.sampler import Posterior
from facelm.methods.gibbs.tables import Tables, build_tables
from facelm.methods.gibbs.working_image import tables_of_photo
from facelm.recipes.training_data import TrainingData
from facelm.runtime.threads import available_cores

SAMPLE_SIZES = (2, 5, 10, 25, 50, 100, 150, 200, 300, 400)  # For each chain, after burn-in.
CONVERGED = 1.2
Results = dict[str, Array]


def errors(results: Results, column: str, data: TrainingData, normaliser: Normaliser = "eye-corners") -> Array:
    """(estimates, images), in percent."""
    lengths = normalising_lengths(results["truth"], data.dataset.scheme, normaliser)
    return np.array(
        [100 * mean_distances(shapes, results["truth"]) / lengths for shapes in results[column].swapaxes(0, 1)]
    )


def summary(results: Results, data: TrainingData) -> Iterator[str]:
    by_corners, by_pupils = errors(results, "by_loss", data), errors(results, "by_loss", data, "pupils")
    for loss, corners, pupils in zip(get_args(Loss), by_corners, by_pupils):
        by_eyes = f"{corners.mean():.2f} by eye corners (worst {corners.max():.1f})"
        yield f"  {loss.upper():3}  NME {by_eyes}, {pupils.mean():.2f} by pupils"
    for size, rhat in zip(SAMPLE_SIZES, results["rhat"].T):
        if size >= 100:
            shares = f"{(rhat < CONVERGED).mean():.0%} of images; its root {(rhat < CONVERGED**2).mean():.0%}"
            yield f"  {size} samples after burn-in: median R-hat {np.median(rhat):.2f}; under {CONVERGED} in {shares}"


def error_figure(results: Results, data: TrainingData) -> Figure:
    return curves_figure([
        Curve(loss.upper(), "pupils", "all", FAILURE_THRESHOLD, own)
        for loss, own in zip(get_args(Loss), errors(results, "by_loss", data, "pupils"))
    ])  # fmt: skip


def sample_size_figure(results: Results, data: TrainingData) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    sizes = SAMPLE_SIZES[: results["rhat"].shape[1]]
    left.plot(sizes, errors(results, "by_size", data, "pupils").mean(1), marker="o")
    left.set(xlabel="samples a chain, after burn-in", ylabel="mean L1 error, % of pupil distance")
    right.plot(sizes, (results["rhat"] < CONVERGED).mean(0), marker="o", label="R-hat")
    right.plot(sizes, (results["rhat"] < CONVERGED**2).mean(0), marker="o", label="its square root")
    right.set(xlabel="samples a chain, after burn-in", ylabel=f"share of images under {CONVERGED}", ylim=(-0.02, 1.02))
    right.legend()
    return figure


def sweep_seconds(tables: Tables, model: GibbsModel, settings: SamplingSettings, sweeps: int) -> float:
    posterior, rng = Posterior(tables, 0, model.poses[0], settings), np.random.default_rng(0)
    start = posterior.random_start(rng)
    return seconds(lambda: posterior.sample(start, sweeps, rng)) / sweeps


def timing_table(images: Sequence[str], model: GibbsModel, config: Config) -> Iterator[str]:
    cores, rows = available_cores(), []

    def whole(image: str) -> None:
        localize(tables_of_photo(open_picture(image, colour=True), model, cores), model, config.sampling, threads=cores)

    for image in images:
        picture = open_picture(image, colour=True)
        tables = tables_of_photo(picture, model, cores)
        region = picture, tables.grid, tables.width, tables.height
        hog = seconds(partial(DenseHog.of, *region, model.cell_pixels))
        unaries = seconds(partial(build_tables, *region, model, threads=cores)) - hog
        tree = sweep_seconds(tables, model, config.sampling, 300)
        exact = sweep_seconds(tables, model, replace(config.sampling, exact=True), 10)
        rows.append([hog, unaries, tree, exact, seconds(partial(whole, image))])
    hog, unaries, tree, exact, total = 1000 * np.median(rows, axis=0)
    yield f"  HOG {hog:.0f} ms; unaries and sums {unaries:.0f} ms on {cores} cores; file to estimate {total:.0f} ms"
    yield f"  a sweep: {tree:.3f} ms by the tree, {exact:.1f} ms exactly ({exact / tree:.0f} times as long)"
