"""Training the polisher on what the stages before it make of augmented faces."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.optimize import nnls

from facelm.core.geometry import Array, Frame, face_frame, face_size, frame_of, rotation, sigmoid
from facelm.core.picture import Picture
from facelm.core.records import Estimate
from facelm.core.settings import PolisherSettings
from facelm.methods.refine.cascade import Layout, Stage
from facelm.methods.refine.polish import Polisher, looks, read
from facelm.methods.refine.train_refiner import Samples, advance, learn_layout, train_stage, unlearn
from facelm.runtime.threads import parallel
from facelm.training.augment import Copy, Recipe, render_copy
from facelm.training.calibration import error_modes
from facelm.training.faces import FaceSet, TrainingFace
from facelm.training.fitting import fit_logistic
from facelm.training.randomness import pick, streams

log = logging.getLogger(__name__)
Earlier = Callable[[Picture, Frame], Estimate]
_FACE_RECIPE = Recipe(
    face_pixels=112, reach=0.85, morphed=0.5, turned=0.1, nodded=0.2, covered=0.15, shaded=0.1, degraded=0.15
)
_OBJECT_RECIPE = replace(
    _FACE_RECIPE, reach=0.95, morphed=0.4, nodded=0, covered=0.05, shaded=0.1, degraded=0.1, distortion=0.03
)
_AS_FOUND: dict[str, Any] = {"distortion": 0, "morphed": 0, "turned": 0, "nodded": 0}
_START_SPREAD = np.array([0.04, 0.04, 0.06, 7])  # Shifts in sizes, the logarithm of the growth, degrees.
_CELLS_AN_ERROR = (1.8, 1.2)  # Each stage's SIFT cell, for each unit of the error before the first.
_FINEST_CELL, _COARSEST_CELL = 0.008, 0.055
_PIXELS_A_CELL, _MOST_FACE_PIXELS = 3.5, 420
_OTHERS_SHARE, _FORGIVEN_SHIFT = 0.25, 0.7  # For datasets other than the reference.
_LOST_FROM = 0.12  # A mean error, in face sizes, that no polish would mend.
_SURE_GAIN = 2.5  # Standard errors. A network is seldom bettered, and a few held-out faces may say so by chance.
_TEMPLATES = 8
_CALIBRATED_SHARES = (0.8, 0.95)


class _Trial(NamedTuple):
    copy: Copy  # In grey.
    earlier: Estimate


def train_polisher(
    faces: FaceSet,
    held_out: FaceSet,
    earlier: Earlier,
    settings: PolisherSettings,
    rng: np.random.Generator,
    scenery: Sequence[Array],
    references: int | None = None,
    *,
    is_borrowed: bool = False,
) -> Polisher:
    """`earlier` has been trained on `faces`, unless it `is_borrowed`, and not on those held out. `scenery` has none.

    The first `references` datasets say where a point belongs.
    """
    training, layout = faces.with_mirrors(), learn_layout(faces)
    recipe = _FACE_RECIPE if faces.are_faces else _OBJECT_RECIPE

    def trials(source: FaceSet, count: int, recipe: Recipe) -> list[_Trial]:
        return _trials(source, count, recipe, earlier, rng, scenery, references)

    plain = trials(held_out, 60, replace(recipe, covered=0, shaded=0, degraded=0, **_AS_FOUND))
    error = float(np.median(_errors(plain, [trial.earlier.shape for trial in plain]).mean(1)))
    cells = settings.cells or tuple(np.clip(np.multiply(_CELLS_AN_ERROR, error), _FINEST_CELL, _COARSEST_CELL))
    # Precise labels on a large photo call for more pixels.
    available = np.median([face_size(face.shape) for face in faces.faces])
    pixels = round(max(recipe.face_pixels, min(_PIXELS_A_CELL / min(cells), available, _MOST_FACE_PIXELS)))
    count = min(settings.samples, settings.samples_per_face * len(faces))
    recipe, count = replace(recipe, face_pixels=pixels), 100 + count * recipe.face_pixels // pixels
    taught, checks = trials(training, count, recipe), trials(held_out.with_mirrors(), 60 + count // 25, recipe)
    stages = _train_stages(taught, checks, layout, cells, settings, rng, references)

    follows_network = plain[0].earlier.face_odds is not None
    templates = np.zeros((0, 1, 128), np.float32) if follows_network else _templates(taught, layout, rng)
    mirror_order = faces.scheme.mirror_order if faces.scheme.mirror else np.zeros(0, int)
    nothing = np.zeros(0)
    polisher = Polisher(
        layout, stages, mirror_order, templates, error_weights=nothing, point_offsets=nothing,
        confidence_weights=nothing, gate=nothing, error_modes=nothing, tolerance=settings.tolerance, lean=0.0,
    )  # fmt: skip
    # Other photos are harder than these, but by less than the training copies are.
    mild = replace(recipe, covered=0.1, masked=0.02 * faces.are_faces, shaded=0.1, degraded=0.2, **_AS_FOUND)
    unseen = _trials(held_out, 150 + count // 10, mild, earlier, rng, scenery, None, by_rarity=False)
    more = _trials(faces, 2 * len(unseen), mild, earlier, rng, scenery, None, by_rarity=False) if is_borrowed else []
    polisher = _calibrated(polisher, more or taught[: len(unseen)], unseen, is_borrowed)
    return replace(polisher, gate=_gate(polisher, unseen + checks, earlier, scenery, rng))


def _trials(
    faces: FaceSet,
    count: int,
    recipe: Recipe,
    earlier: Earlier,
    rng: np.random.Generator,
    scenery: Sequence[Array],
    references: int | None,
    *,
    by_rarity: bool = True,
) -> list[_Trial]:
    chances = faces.rarity() * faces.expressiveness() if by_rarity else np.ones(len(faces))
    parts = np.array([face.part for face in faces.faces])
    chances = faces.shared(chances, references, _OTHERS_SHARE) if by_rarity else chances / np.bincount(parts)[parts]
    chosen, stream = rng.choice(len(faces), count, p=chances / chances.sum()), streams(rng)

    def trial(number: int) -> _Trial:
        own = stream(number)
        copy = render_copy(faces.faces[chosen[number]], faces, recipe, own, scenery)
        estimate = earlier(Picture.of(copy.face.pixels), _loose(frame_of(copy.face.shape, faces.mean), own))
        return _Trial(copy._replace(face=replace(copy.face, pixels=_grey(copy.face.pixels))), estimate)

    return list(parallel(trial, range(count), "trying the earlier stages"))


def _loose(frame: Frame, rng: np.random.Generator) -> Frame:
    right, down, growth, roll = rng.normal(size=4) * _START_SPREAD
    return frame.then(Frame(complex(right, down), np.exp(growth) * rotation(roll)))


def _grey(pixels: Array) -> Array:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels


def _errors(trials: Sequence[_Trial], shapes: Sequence[Array]) -> Array:
    truth = np.array([trial.copy.face.shape for trial in trials])
    return abs(shapes - truth) / face_size(truth)[:, None]


def _samples(trials: Sequence[_Trial], mean: Array, references: int | None) -> Samples:
    """Without the fits that were lost, and with other datasets' labels moved to where the reference would have them."""
    is_lost = _errors(trials, [trial.earlier.shape for trial in trials]).mean(1) > _LOST_FROM
    kept = [trial for trial, lost in zip(trials, is_lost) if not lost] or list(trials)
    copies, shapes = [trial.copy for trial in kept], np.array([trial.earlier.shape for trial in kept])
    truth, labelled, parts = (
        np.array([getattr(copy.face, name) for copy in copies]) for name in ("shape", "labelled", "part")
    )
    axes = face_frame(truth, mean).axis
    for part in np.unique(parts[parts >= references]) if references else ():
        own = parts == part
        residuals, known = (truth - shapes)[own] / axes[own], labelled[own]
        residuals -= (residuals * known).sum(0) / (known.sum(0) + 1)
        residuals -= _FORGIVEN_SHIFT * (residuals * known).sum(1, keepdims=True) / known.sum(1, keepdims=True)
        truth[own] = shapes[own] + axes[own] * residuals
    # The earlier stages' guess at an unlabelled point is better than the mean face's.
    return Samples(copies, np.where(labelled, truth, shapes), labelled, shapes)


def _train_stages(
    taught: Sequence[_Trial],
    checks: Sequence[_Trial],
    layout: Layout,
    cells: Sequence[float],
    settings: PolisherSettings,
    rng: np.random.Generator,
    references: int | None,
) -> tuple[Stage, ...]:
    samples, unseen = _samples(taught, layout.mean, references), _samples(checks, layout.mean, references)
    samples = Samples(
        samples.copies * settings.starts,
        *(np.tile(each, (settings.starts, 1)) for each in (samples.truth, samples.labelled, samples.shapes)),
    )
    stages = []
    for cell in cells:
        before = unseen.mean_error()
        samples = unlearn(samples, layout.mean, before / samples.mean_error(), rng)
        stage, advanced = train_stage(samples, layout, cell, settings.hidden, settings.epochs, rng)
        after = advance(unseen, layout, stage)
        log.info(
            "polishing with cells of %.3f: held-out error %.2f%% to %.2f%% of size",
            cell,
            100 * before,
            100 * after.mean_error(),
        )
        if _is_gain(unseen, after, _SURE_GAIN if taught[0].earlier.face_odds is not None else 0):
            stages.append(stage)
            samples, unseen = advanced, after
    return tuple(stages)


def _is_gain(before: Samples, after: Samples, standard_errors: float) -> bool:
    """Copies of one face err alike, so it is the faces that have to agree."""
    gains = ((before.errors() - after.errors()) * before.labelled).sum(1)
    origins = np.unique([copy.face.origin for copy in before.copies], return_inverse=True)[1]
    means = np.bincount(origins, gains) / np.bincount(origins)
    return bool(gains.mean() > standard_errors * means.std() / np.sqrt(max(1, len(means) - 1)))


def _templates(trials: Sequence[_Trial], layout: Layout, rng: np.random.Generator) -> Array:
    """The centres of spherical k-means, for each probe."""
    import faiss

    seen = np.array(
        [looks(Picture.of(trial.copy.face.pixels), trial.copy.face.shape, layout) for trial in trials[:600]]
    )
    means = faiss.Kmeans(
        seen.shape[2], _TEMPLATES, niter=6, spherical=True, seed=int(rng.integers(2**31)), min_points_per_centroid=1
    )
    centres = []
    for samples in seen.swapaxes(0, 1):
        means.train(np.ascontiguousarray(samples))
        centres.append(means.centroids.copy())
    return np.array(centres)


def _calibrated(polisher: Polisher, taught: Sequence[_Trial], unseen: Sequence[_Trial], is_borrowed: bool) -> Polisher:
    """A few held-out faces can set the level, but the weights need more. None may be negative, so none cancel."""
    trials = [*unseen, *taught]
    readings = list(
        parallel(lambda trial: read(Picture.of(trial.copy.face.pixels), trial.earlier, polisher), trials, "calibrating")
    )
    evidence, covered = (np.array([getattr(reading, name) for reading in readings]) for name in ("evidence", "covered"))
    errors = _errors(trials, [reading.shape for reading in readings])
    known, is_unseen = (
        np.array([trial.copy.face.labelled for trial in trials]),
        (np.arange(len(trials)) < len(unseen))[:, None],
    )
    if is_borrowed:
        # Every face is new to the earlier stages, so those held out need only tell how much the polish gains.
        before = _errors(trials, [trial.earlier.shape for trial in trials])
        gain = errors[known & is_unseen].mean() / before[known & is_unseen].mean()
        errors, is_unseen = np.where(is_unseen, errors, gain * before), np.ones_like(is_unseen)
    # The logarithm of a tiny error is mostly chance.
    wanted = np.log(errors + np.median(errors[known]) / 2)
    weights = nnls(evidence[known] - evidence[known].mean(0), wanted[known] - wanted[known].mean())[0]
    left = (wanted - evidence @ weights) * known
    offsets = (left.sum(0) + left[known].mean()) / (known.sum(0) + 1)
    offsets += np.log(errors[known & is_unseen].mean() / np.exp(evidence @ weights + offsets)[known & is_unseen].mean())
    confidence = _confidence_weights(
        evidence @ weights + offsets, covered, errors, known, is_unseen, polisher.tolerance
    )
    modes = error_modes(
        np.array([trial.copy.face.shape for trial in trials]),
        np.array([reading.shape for reading in readings]),
        known,
        polisher.layout.mean,
    )
    return replace(
        polisher, error_weights=weights, point_offsets=offsets, confidence_weights=confidence, error_modes=modes
    )


def _confidence_weights(
    expected: Array, covered: Array, errors: Array, known: Array, is_unseen: Array, tolerance: float
) -> Array:
    """For `confidence_of`, from the logarithms of the `expected` errors.

    Where nearly every point is within the tolerance, that says little about the few others. So the chance of being
    within a distance is fitted as one function of its ratio to the expected error, over several distances.
    """
    distances = np.append(np.quantile(errors[known], _CALIBRATED_SHARES), tolerance)
    ratios, is_within = expected[..., None] - np.log(distances), errors[..., None] < distances
    inputs = np.stack(np.broadcast_arrays(ratios, covered[..., None]), -1)
    per_error, per_covered, _ = fit_logistic(inputs[known].reshape(-1, 2), is_within[known].ravel())
    per_error, per_covered = min(per_error, -1.5), min(per_covered, 0)
    logits, share = inputs[known & is_unseen] @ (per_error, per_covered), is_within[known & is_unseen].mean()
    offset = min(np.linspace(-6, 6, 481), key=lambda offset: abs(sigmoid(logits + offset).mean() - share))
    return np.array([per_error, per_covered, offset - per_error * np.log(tolerance)])


def _gate(
    polisher: Polisher, unseen: Sequence[_Trial], earlier: Earlier, scenery: Sequence[Array], rng: np.random.Generator
) -> Array:
    """A step in likeness, between right fits of new specimens and fits of scenery or of specimens begun far astray."""
    stream = streams(rng)

    def likeness(pixels: Array, estimate: Estimate, face: TrainingFace | None) -> tuple[float, bool]:
        reading = read(Picture.of(pixels), estimate, polisher)
        error = np.inf if face is None else abs(reading.shape - face.shape).mean() / face_size(face.shape)
        return reading.likeness, bool(error < _LOST_FROM / 2)

    def astray(number: int) -> tuple[float, bool]:
        own = stream(number)
        # A network is right to see a face in one that it has fitted badly.
        face = pick(unseen, own).copy.face if number % 2 and not polisher.follows_network else None
        pixels = pick(scenery, own) if face is None else face.pixels
        middle, side = complex(*pixels.shape[1::-1]) / 2, min(pixels.shape)
        if face is not None and len(polisher.mirror_order) == 0 and own.random() < 0.5:
            pixels, face = np.ascontiguousarray(pixels[:, ::-1]), None
        frame = Frame(
            middle + complex(*own.normal(0, side / 8, 2)), side * own.uniform(0.25, 0.6) * rotation(own.uniform(0, 360))
        )
        grey = _grey(pixels)
        shown = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB) if polisher.follows_network else grey
        return likeness(grey, earlier(Picture.of(shown), frame), face)

    fits = list(parallel(lambda trial: likeness(trial.copy.face.pixels, trial.earlier, trial.copy.face), unseen[:200]))
    values, is_right = np.array(fits + list(parallel(astray, range(240), "trying scenery"))).T
    right = np.quantile(values[is_right > 0], 0.25) if is_right.any() else 1.0
    wrong = min(np.quantile(values[is_right == 0], 0.95), right - 0.02)
    log.debug("likeness: %.2f when right, %.2f when wrong", right, wrong)
    steepness = 8 / (right - wrong)
    return np.array([steepness, -steepness * (0.4 * right + 0.6 * wrong)])
