"""Training the cascade, its judge and the calibration of its confidence."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from facelm.core.geometry import Array, Frame, aligned, face_frame, face_size, rotation, square_grid
from facelm.core.head import head_turn
from facelm.core.picture import Picture
from facelm.core.records import CONFIDENT_WITHIN
from facelm.core.settings import RefinerSettings
from facelm.features.probes import Probes, describe, fit_probes
from facelm.methods.refine.cascade import Layout, Refiner, Stage, approach, finish, fit_and_judge, split_frames
from facelm.runtime.dense import Network
from facelm.runtime.threads import parallel
from facelm.training.augment import Copy, Recipe, make_copies
from facelm.training.faces import FaceSet
from facelm.training.fitting import fit_logistic, fit_network
from facelm.training.randomness import pick

log = logging.getLogger(__name__)
RECIPE = Recipe(face_pixels=104, reach=0.92, morphed=0.65)
_MOST_PROBES, _FEWEST_PROBES = 80, 40
_MODES = 12
_SUPPORT_TRIALS = 300
_GUESS_WEIGHT = 0.15  # What an unlabelled point's guessed place counts for.
_WORST_ERROR = 0.25
_CHUNK = 200


@dataclass(frozen=True)
class Samples:
    """Augmented faces, and where the cascade has got to on each."""

    copies: list[Copy]
    truth: Array
    labelled: Array
    shapes: Array

    @classmethod
    def of(cls, copies: list[Copy], layout: Layout, rng: np.random.Generator) -> Samples:
        truth = np.array([copy.face.shape for copy in copies])
        labelled = np.array([copy.face.labelled for copy in copies])
        return cls(copies, truth, labelled, layout.smoothed(_starts(truth, layout.mean, rng)))

    def errors(self) -> Array:
        return abs(self.shapes - self.truth) / face_size(self.truth)[:, None]

    def mean_error(self) -> float:
        return float(self.errors()[self.labelled].mean())


def train_refiner(
    faces: FaceSet,
    held_out: FaceSet,
    settings: RefinerSettings,
    rng: np.random.Generator,
    backgrounds: Sequence[Array] = (),
) -> Refiner:
    """The faces held out show how much better training faces fit than new ones, and calibrate."""
    count = min(settings.samples, settings.samples_per_face * len(faces))
    training, held_out = faces.with_mirrors(), held_out.with_mirrors()
    layout = learn_layout(training)
    samples = Samples.of(make_copies(training, count, RECIPE, rng, backgrounds) * settings.starts, layout, rng)
    checks = Samples.of(make_copies(held_out, 100 + count // 30, RECIPE, rng, backgrounds), layout, rng)
    stages: list[Stage] = []
    for number, cell in enumerate(settings.cells, 1):
        stage, samples = train_stage(samples, layout, cell, settings.hidden, settings.epochs, rng)
        stages.append(stage)
        checks = advance(checks, layout, stage)
        trained, new = samples.mean_error(), checks.mean_error()
        log.info(
            "stage %d of %d: error %.2f%% of face size, %.2f%% held out",
            number,
            len(settings.cells),
            100 * trained,
            100 * new,
        )
        samples = unlearn(samples, layout.mean, new / trained, rng)
    fresh = make_copies(training, 100 + count // 4, replace(RECIPE, covered=0.5), rng, backgrounds)
    del samples
    judge = _train_judge(Samples.of(fresh, layout, rng), layout, stages, settings, rng)
    mirror_order = faces.scheme.mirror_order if faces.scheme.mirror else np.zeros(0, int)
    refiner = Refiner(layout, tuple(stages), judge, mirror_order, np.zeros(0), np.zeros(0))
    mild = replace(RECIPE, distortion=0, morphed=0, turned=0.1, nodded=0, covered=0.15, shaded=0.1, degraded=0.2)
    copies = make_copies(held_out, 100 + count // 60, mild, rng, backgrounds)
    refiner = replace(refiner, calibration=_calibrate(Samples.of(copies, layout, rng), refiner))
    return replace(refiner, support=_support(checks.copies[:_SUPPORT_TRIALS], refiner, backgrounds, rng))


def learn_layout(faces: FaceSet) -> Layout:
    mean = faces.mean
    departures = np.ascontiguousarray(aligned(faces.shapes, mean) - mean).view(float)
    modes = np.linalg.svd(departures, full_matrices=False)[2][:_MODES]
    landmarks = np.linspace(0, len(mean) - 1, min(len(mean), _MOST_PROBES)).round().astype(int)
    anchors = square_grid(int(np.sqrt(max(0, _FEWEST_PROBES - len(mean)))), 0.65)
    return Layout(mean, modes, landmarks, anchors if len(anchors) > 1 else anchors[:0])


def _starts(truth: Array, mean: Array, rng: np.random.Generator) -> Array:
    """Another face's shape, loosely placed: the nearest of a few, as voting would find, or any."""
    count, shapes = len(truth), aligned(truth, mean)
    others, tries = rng.integers(count, size=(8, count)), rng.choice((1, 2, 4, 8), count)
    distances = np.array([abs(shapes[other] - shapes).mean(1) for other in others])
    chosen = others[np.where(np.arange(8)[:, None] < tries, distances, np.inf).argmin(0), np.arange(count)]
    shift_x, shift_y, growth, roll = rng.normal(size=(4, count, 1)) * rng.uniform(0.3, 1.5, (count, 1))
    loose = Frame(0.05 * (shift_x + 1j * shift_y), np.exp(0.07 * growth) * rotation(7 * roll))
    return face_frame(truth, mean).to_image(loose.to_image(shapes[chosen]))


def unlearn(samples: Samples, mean: Array, optimism: float, rng: np.random.Generator) -> Samples:
    """Make the remaining errors those of new faces: as large, and for some samples taken from another sample."""
    axis = face_frame(samples.truth, mean).axis
    residuals = (samples.shapes - samples.truth) / axis
    # Neighbours in this order have a similar pose.
    order = np.argsort(head_turn(samples.truth, mean))
    borrowed = np.empty_like(residuals)
    borrowed[order] = residuals[np.roll(order, rng.integers(1, 10))]
    residuals = residuals + borrowed * np.sqrt(np.clip(optimism, 1.1, 3) ** 2 - 1) * rng.normal(size=(len(axis), 1))
    return replace(samples, shapes=samples.truth + axis * residuals)


def _inputs(samples: Samples, layout: Layout, probes: Probes) -> tuple[Frame, Array]:
    frame, points, departures = layout.place(samples.shapes)
    frames, length = split_frames(frame), probes.projection.offsets.size
    inputs = np.empty((len(points), length + departures.shape[1]), np.float32)
    inputs[:, length:] = departures

    def encode(start: int) -> None:
        chunk = slice(start, start + _CHUNK)
        inputs[chunk, :length] = probes.projection(_describe(samples, frames, points, chunk, probes.cell))

    list(parallel(encode, range(0, len(points), _CHUNK), "describing"))
    return frame, inputs


def _stride(cell: float) -> int:
    return max(2, round(cell * 55))


def _describe(samples: Samples, frames: list[Frame], points: Array, chosen: slice, cell: float) -> Array:
    pictures = [Picture.of(copy.face.pixels) for copy in samples.copies[chosen]]
    return describe(pictures, frames[chosen], points[chosen], cell, _stride(cell))


def _fit_probes(samples: Samples, layout: Layout, cell: float) -> Probes:
    frame, points, _ = layout.place(samples.shapes[:2500])
    return fit_probes(_describe(samples, split_frames(frame), points, slice(len(points)), cell), cell, _stride(cell))


def _outputs(network: Network, inputs: Array) -> Array:
    return np.concatenate(list(parallel(lambda start: network(inputs[start : start + 32]), range(0, len(inputs), 32))))


def advance(samples: Samples, layout: Layout, stage: Stage) -> Samples:
    frame, inputs = _inputs(samples, layout, stage.probes)
    return replace(samples, shapes=stage.step(samples.shapes, frame, _outputs(stage.network, inputs)))


def train_stage(
    samples: Samples, layout: Layout, cell: float, hidden: Sequence[int], epochs: int, rng: np.random.Generator
) -> tuple[Stage, Samples]:
    probes = _fit_probes(samples, layout, cell)
    frame, inputs = _inputs(samples, layout, probes)
    unit = 0.25 * samples.mean_error()
    targets = ((samples.truth - samples.shapes) / (frame.axis * unit)).astype(np.complex64)
    weights = np.where(samples.labelled, 1, _GUESS_WEIGHT).astype(np.float32)

    def distance_gradient(predicted: Array, batch: Array) -> Array:
        # The mean distance is what gets scored, and unlike its square it lets loose labels go.
        error = predicted.view(np.complex64) - targets[batch]
        return (error * (weights[batch] / (abs(error) + 0.3))).view(np.float32)

    network = fit_network(inputs, 2 * targets.shape[1], distance_gradient, hidden, epochs, rng)
    stage = Stage(probes, network, unit)
    return stage, replace(samples, shapes=stage.step(samples.shapes, frame, _outputs(network, inputs)))


def _train_judge(
    samples: Samples, layout: Layout, stages: list[Stage], settings: RefinerSettings, rng: np.random.Generator
) -> Stage:
    """Learn each point's error from finished fits. Some start far off, to show what a failed fit looks like."""
    count, frame = len(samples.truth), face_frame(samples.shapes, layout.mean)
    astray = Frame(
        0.4 * rotation(rng.uniform(0, 360, (count, 1))),
        rng.uniform(0.4, 1, (count, 1)) * rotation(rng.normal(0, 70, (count, 1))),
    )
    lost = frame.to_image(astray.to_image(frame.to_face(samples.shapes)))
    samples = replace(samples, shapes=np.where(rng.random((count, 1)) < 0.2, lost, samples.shapes))
    for stage in stages:
        samples = advance(samples, layout, stage)
    probes = _fit_probes(samples, layout, settings.cells[len(stages) // 2])
    # A point that cannot be seen is in doubt, even where the guess is lucky.
    unseen = np.array([copy.covered for copy in samples.copies]) | ~samples.labelled
    targets = (np.minimum(samples.errors() + unseen * CONFIDENT_WITHIN / 2, _WORST_ERROR) / CONFIDENT_WITHIN).astype(
        np.float32
    )

    def exponential_gradient(predicted: Array, batch: Array) -> Array:
        return 1 - np.minimum(targets[batch] * np.exp(-predicted.clip(-5, 5)), 5)

    inputs = _inputs(samples, layout, probes)[1]
    network = fit_network(inputs, targets.shape[1], exponential_gradient, (128,), settings.epochs, rng)
    return Stage(probes, network, CONFIDENT_WITHIN)


def _support(copies: list[Copy], refiner: Refiner, backgrounds: Sequence[Array], rng: np.random.Generator) -> Array:
    """As many fits of hard faces as of places that are none, so that the log odds are a likelihood ratio."""
    mean, trials = refiner.layout.mean, []
    for copy in copies:
        frame, pixels = face_frame(copy.face.shape, mean), copy.face.pixels
        elsewhere = frame.then(Frame(0.5 * rotation(rng.uniform(0, 360)), 0.5 * rotation(rng.uniform(0, 360))))
        other = pick(backgrounds, rng) if backgrounds and rng.random() < 0.5 else pixels
        trials += [(pixels, frame.to_image(mean)), (other, elsewhere.to_image(mean))]

    def fit(trial: tuple[Array, Array]) -> float:
        picture = Picture.of(trial[0])
        return float(np.log(finish(picture, approach(picture, trial[1], refiner).shape, refiner).confidence.mean()))

    return fit_logistic(np.array(list(parallel(fit, trials))), np.tile([1, 0], len(copies)))


def _calibrate(samples: Samples, refiner: Refiner) -> Array:
    def fit(index: int) -> tuple[Array, Array]:
        picture = Picture.of(samples.copies[index].face.pixels)
        return fit_and_judge(picture, approach(picture, samples.shapes[index], refiner).shape, refiner)

    shapes, evidence = map(np.array, zip(*parallel(fit, range(len(samples.copies)), "calibrating")))
    within = replace(samples, shapes=shapes).errors() < CONFIDENT_WITHIN
    return fit_logistic(evidence[samples.labelled], within[samples.labelled])
