"""Training the detector: vote tables, then each check on what gets past the steps before it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facelm.core.geometry import Array, face_frame, sigmoid, square_grid
from facelm.core.picture import Picture
from facelm.core.settings import DatabaseSettings, WordVoteSettings
from facelm.features.probes import describe, fit_probes
from facelm.methods.detect.candidates import Candidates
from facelm.methods.detect.detector import MOVE_UNIT, Check, Detector, evidence, sift_candidates
from facelm.methods.detect.proposals import VoteTables, propose
from facelm.methods.detect.scenes import Scene, Scenes
from facelm.methods.detect.train_votes import PROPOSAL_RATE, at_rate, train_votes
from facelm.methods.voting.database import build_database
from facelm.runtime.threads import parallel
from facelm.training.augment import Recipe, make_copies
from facelm.training.faces import FaceSet, TrainingFace
from facelm.training.fitting import fit_logistic, fit_network

log = logging.getLogger(__name__)
RECIPE = Recipe(face_pixels=64, reach=1.2, covered=0.25, degraded=0.5, repasted=0.4, for_points=False)
# For each check: its SIFT cell, its grid of probes, and how far off its candidates are, relative to proposals.
_CHECKS = ((0.16, square_grid(4, 0.36), 1.0), (0.1, square_grid(7, 0.56), 0.5))
_PROPOSAL_ERROR = np.array([0.08, 0.08, 0.15, 0.27])  # Shift in x and y, log growth, roll.
_STRIDE = 3
_VIEWS_A_COPY = 4
_CLEARED_BELOW_LOGIT = 1.5
_EXEMPLARS = DatabaseSettings(exemplars=1500, augment=False, face_pixels=48, stride_pixels=3, branches=(16, 16, 16))


def train_detector(
    faces: FaceSet,
    held_out: FaceSet,
    settings: WordVoteSettings,
    rng: np.random.Generator,
    backgrounds: Sequence[Array] = (),
) -> Detector:
    count = min(settings.samples, settings.samples_per_face * len(faces))
    scene_count = min(settings.scenes, 4 * (len(faces) + len(backgrounds)))
    training, held_out = faces.with_mirrors(), held_out.with_mirrors()
    copies = [copy.face for copy in make_copies(training, count, RECIPE, rng, backgrounds)]
    scenes = Scenes(training, backgrounds, rng)
    log.info("fitting the vote tables")
    tables = train_votes(copies, scenes, scene_count)
    lenient = at_rate(tables, scenes, 2 * PROPOSAL_RATE)
    checks: list[Check] = []
    for number, (cell, points, looseness) in enumerate(_CHECKS, 1):
        log.info("fitting check %d of %d", number, len(_CHECKS))
        miner = _Miner(lenient, tuple(checks), scenes)
        checks.append(_train_check(copies, miner, scene_count * number**2, cell, points, looseness, settings.epochs))
    log.info("indexing exemplars")
    database = build_database(faces, _EXEMPLARS, rng, backgrounds)
    detector = Detector(tables, tuple(checks), database.sampler, database.index, np.zeros(0), np.array([0j, 1]))
    unseen = [copy.face for copy in make_copies(held_out, 100 + count // 20, RECIPE, rng, backgrounds)]
    return replace(
        detector, calibration=_calibrate(detector, unseen, _Miner(tables, detector.checks, scenes), scene_count)
    )


class _Miner:
    """Finds what the steps so far take for a face, and is none."""

    def __init__(self, tables: VoteTables, checks: tuple[Check, ...], scenes: Scenes) -> None:
        self.tables, self.checks, self.scenes = tables, checks, scenes

    def negatives(self, scene: Scene) -> Candidates:
        found = sift_candidates(scene.picture, propose(scene.picture, self.tables, scene.smallest), self.checks)
        return found.select(scene.negatives(found, bool(self.checks) & (found.scores < _CLEARED_BELOW_LOGIT)))


def _near(face: TrainingFace, mean: Array, moves: Array) -> Candidates:
    """Candidates that the given moves (N, 4) would bring onto the face."""
    centre, axis = face_frame(face.shape, mean)
    shift, twist = moves.view(complex).T
    axes = axis / np.exp(twist)
    return Candidates(centre - axes * shift, axes, np.zeros(len(moves), np.float32))


def _train_check(
    copies: Sequence[TrainingFace],
    miner: _Miner,
    scenes: int,
    cell: float,
    points: Array,
    looseness: float,
    epochs: int,
) -> Check:
    rng, mean = miner.scenes.rng, miner.scenes.faces.mean
    spreads = looseness * _PROPOSAL_ERROR * rng.uniform(0.4, 1.3, (len(copies), _VIEWS_A_COPY, 1))
    moves = rng.normal(size=spreads.shape).clip(-2.2, 2.2) * spreads

    def descriptors(picture: Picture, candidates: Candidates) -> Array:
        frames = candidates.frames()
        return describe([picture] * len(frames), frames, np.tile(points, (len(frames), 1)), cell, _STRIDE)

    def positive(number: int) -> Array:
        return descriptors(Picture.of(copies[number].pixels), _near(copies[number], mean, moves[number]))

    probes = fit_probes(np.concatenate(list(map(positive, range(min(len(copies), 1000))))), cell, _STRIDE)
    features = list(parallel(lambda number: probes.projection(positive(number)), range(len(copies)), "describing"))
    features += miner.scenes.search(
        lambda scene: probes.projection(descriptors(scene.picture, miner.negatives(scene))), scenes
    )
    inputs = np.concatenate(features)
    del features
    targets = np.zeros((len(inputs), 5), np.float32)
    targets[: moves.size // 4] = np.insert(moves.reshape(-1, 4) / MOVE_UNIT, 0, 1, axis=1)
    log.debug("%d faces, %d others", moves.size // 4, len(inputs) - moves.size // 4)

    def gradient(predicted: Array, batch: Array) -> Array:
        is_face = targets[batch, :1]
        miss = predicted[:, 1:] - targets[batch, 1:]
        return np.c_[sigmoid(predicted[:, :1]) - is_face, 0.1 * is_face * miss / (abs(miss) + 0.5)]

    return Check(probes, points, fit_network(inputs, 5, gradient, (256, 64), epochs, rng))


def _calibrate(detector: Detector, unseen: Sequence[TrainingFace], miner: _Miner, scenes: int) -> Array:
    moves = miner.scenes.rng.normal(size=(len(unseen), 1, 4)) * _PROPOSAL_ERROR * 0.7

    def of_face(number: int) -> Array:
        picture, start = Picture.of(unseen[number].pixels), _near(unseen[number], detector.sampler.mean, moves[number])
        return evidence(picture, sift_candidates(picture, start, detector.checks), detector)

    faces = np.concatenate(list(parallel(of_face, range(len(unseen)), "calibrating")))
    others = miner.scenes.search(lambda scene: evidence(scene.picture, miner.negatives(scene), detector), scenes)
    both = np.concatenate([faces, *others])
    return fit_logistic(both, np.arange(len(both)) < len(faces))
