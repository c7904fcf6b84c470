"""Fitting the vote tables by logistic regression, with rounds of hard negatives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facelm.core.geometry import Array, Frame, frame_of, rotation
from facelm.core.picture import Picture, centred_grid
from facelm.features.vocabulary import Vocabulary, sample_descriptors, train_vocabulary
from facelm.methods.detect.proposals import (
    FACE_PIXELS,
    STRIDE,
    VIEW_ROLLS,
    VIEW_SIDES,
    VIEWS,
    WINDOW,
    WINDOW_PIXELS,
    VoteTables,
    level_peaks,
    word_pyramid,
)
from facelm.methods.detect.scenes import Scene, Scenes
from facelm.runtime import simd
from facelm.runtime.jit import kernel
from facelm.runtime.threads import parallel
from facelm.training.faces import TrainingFace
from facelm.training.randomness import streams

_BRANCHES = (16, 16, 16)
_VIEWS_A_COPY = 8
_MOST_ROLL = 50
_FRONTAL_UP_TO_YAW, _PROFILE_FROM_YAW = 45, 35
_MINING_RATES = (1 / 150, 1 / 400)  # Peaks taken for each window searched, round by round.
PROPOSAL_RATE = 1 / 1000  # Proposals for each window of a photo without faces.
_LEARNING_RATE, _EPOCHS = 0.04, 2


def train_votes(copies: Sequence[TrainingFace], scenes: Scenes, count: int) -> VoteTables:
    rng = scenes.rng
    vocabulary = _train_words(copies, scenes)
    stream = streams(rng)

    def positives(number: int) -> tuple[Array, Array]:
        return _positive_windows(copies[number], scenes, vocabulary, stream(number))

    windows, targets = map(np.concatenate, zip(*parallel(positives, range(len(copies)), "cutting faces")))
    # Without votes, noise decides where the peaks are, which gives the first negatives at random.
    noise = rng.integers(-9, 10, (len(vocabulary), WINDOW**2, VIEWS), np.int8)
    tables = VoteTables(vocabulary, noise, np.zeros(VIEWS, np.float32))
    for rate in (_MINING_RATES[0], *_MINING_RATES):
        negatives = list(scenes.search(partial(_negative_windows, at_rate(tables, scenes, rate)), count))
        windows = np.concatenate([windows, *negatives])
        targets = np.pad(targets, ((0, len(windows) - len(targets)), (0, 0)), constant_values=-1)
        tables = _fit_tables(vocabulary, windows, targets, rng)
    return at_rate(tables, scenes, PROPOSAL_RATE)


def at_rate(tables: VoteTables, scenes: Scenes, rate: float) -> VoteTables:
    """Move the threshold so that this share of the windows without a face is proposed."""
    lenient = replace(tables, offsets=tables.offsets + np.float32(1e4))

    def peaks(scene: Scene) -> tuple[Array, int]:
        scores, searched = [np.zeros(1)], 0
        for words, windows in word_pyramid(scene.picture, tables.vocabulary, scene.smallest):
            found = level_peaks(words, windows, lenient)[1]
            scores.append(found.scores)
            searched += words.size
        return (np.concatenate(scores), searched) if scene.face is None else (scores[0], 0)

    scores, searched = zip(*scenes.search(peaks, 150))
    ranked = np.sort(np.concatenate(scores))[::-1]
    return replace(
        tables, offsets=lenient.offsets - np.float32(ranked[min(int(rate * sum(searched)), len(ranked) - 1)])
    )


def _train_words(copies: Sequence[TrainingFace], scenes: Scenes) -> Vocabulary:
    rng, descriptors = scenes.rng, []
    for number in rng.integers(len(copies), size=4000):
        patch = _window(copies[number], scenes.faces.mean, Frame(0, rotation(rng.normal(0, 20))))
        points = rng.uniform(8, WINDOW_PIXELS - 8, (50, 2)) @ [1, 1j]
        descriptors.append(sample_descriptors(patch, points, STRIDE, 1))
    return train_vocabulary(np.concatenate(descriptors), STRIDE, 1, _BRANCHES, int(rng.integers(2**30)))


def _window(face: TrainingFace, mean: Array, within: Frame) -> Array:
    centre, axis = frame_of(face.shape, mean)
    grid = centred_grid(Frame(centre, axis).then(within), FACE_PIXELS, WINDOW_PIXELS)
    return Picture.of(face.pixels).crop(grid, WINDOW_PIXELS, WINDOW_PIXELS)


def _positive_windows(
    face: TrainingFace, scenes: Scenes, vocabulary: Vocabulary, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Windows as far off as the pyramid's nearest may be. Targets are 1 for the views that fit, else 0: no lesson."""
    head = scenes.faces.head
    yaw = head.yaws[head.fit(face.shape)[0]]
    rolls = rng.uniform(-_MOST_ROLL, _MOST_ROLL, _VIEWS_A_COPY) * rng.choice((0.4, 1), _VIEWS_A_COPY, p=(0.3, 0.7))
    shift_x, shift_y, growth = rng.uniform(-1, 1, (3, _VIEWS_A_COPY))
    frames = map(Frame, 0.07 * (shift_x + 1j * shift_y), np.exp(0.14 * growth) * rotation(-rolls))
    windows = np.array([vocabulary.quantise(_window(face, scenes.faces.mean, frame)) for frame in frames])
    faces_that_way = np.where(VIEW_SIDES, VIEW_SIDES * yaw >= _PROFILE_FROM_YAW, abs(yaw) <= _FRONTAL_UP_TO_YAW)
    targets = faces_that_way & (abs(rolls[:, None] - VIEW_ROLLS) < np.where(VIEW_SIDES, 28, 16))
    return windows, targets.astype(np.int8)


def _negative_windows(tables: VoteTables, scene: Scene) -> Array:
    found = [np.zeros((0, WINDOW, WINDOW), np.uint16)]
    for words, windows in word_pyramid(scene.picture, tables.vocabulary, scene.smallest):
        peaks, candidates = level_peaks(words, windows, tables)
        found.append(sliding_window_view(words, (WINDOW, WINDOW))[tuple(peaks[scene.negatives(candidates)].T)])
    return np.concatenate(found)


def _fit_tables(vocabulary: Vocabulary, windows: Array, targets: Array, rng: np.random.Generator) -> VoteTables:
    """Two fits in different orders are averaged, which uses two cores and steadies the tables."""
    offsets = np.full(VIEWS, -4, np.float32)

    def fit(order: Array) -> Array:
        votes = np.zeros((len(vocabulary), WINDOW**2, VIEWS), np.float32)
        _adagrad(windows, targets, order, offsets, _LEARNING_RATE, votes, np.ones_like(votes))
        return votes

    orders = [np.concatenate([rng.permutation(len(windows)) for _ in range(_EPOCHS)]) for _ in range(2)]
    votes = np.mean(list(parallel(fit, orders)), axis=0)
    unit = abs(votes).max() / 127
    return VoteTables(vocabulary, np.round(votes / unit).astype(np.int8), offsets / unit)


@kernel
def _adagrad(
    windows: Array, targets: Array, order: Array, offsets: Array, rate: float, votes: Array, squares: Array
) -> None:
    entries = np.empty(WINDOW * WINDOW, np.int64)
    for sample in order:
        words, target = windows[sample].reshape(-1), simd.load(targets, sample * VIEWS, VIEWS)
        total = simd.load(offsets, 0, VIEWS)
        for place in range(WINDOW * WINDOW):
            entries[place] = (words[place] * WINDOW * WINDOW + place) * VIEWS
            total += simd.load(votes, entries[place], VIEWS)
        margin = total * target
        step = target / (1.0 + simd.exp(simd.minimum(margin, 20.0)))
        if simd.largest(simd.absolute(step)) < 0.003:
            continue
        for at in entries:
            square = simd.load(squares, at, VIEWS) + step * step
            simd.store(squares, at, square)
            simd.store(votes, at, simd.load(votes, at, VIEWS) + step * rate / simd.sqrt(square))
