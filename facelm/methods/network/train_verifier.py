"""Training the network that checks each proposal, and calibrating the two together."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from facelm.core.geometry import Array, Frame, rotation
from facelm.core.settings import VerifierSettings
from facelm.methods.network.descent import Checkpoint, descend
from facelm.methods.network.detector import (
    BORDER_LEVEL,
    CHECKED_FACE_PIXELS,
    CHECKED_SIDE,
    checked_crop,
    least_logit,
    propose,
    verified,
)
from facelm.methods.network.export import exported
from facelm.methods.network.face_examples import FaceExample, face_examples, matches
from facelm.methods.network.landmarks import stretched
from facelm.methods.network.scenes import Scene, SceneSampler, exposed, inlaid, oval, portrait, random_roll, searches
from facelm.methods.network.trunk import Residual, Trunk, convolution, quick_precision
from facelm.runtime.graphs import Graph
from facelm.runtime.threads import parallel
from facelm.training import photometry
from facelm.training.fitting import fit_logistic
from facelm.training.randomness import log_uniform, pick, streams

_WIDTH = 96
_SMALLEST_FACES = ((10, 16), (16, 48))  # Each scene is searched twice, from sizes in these ranges.
_LEAST_LOGIT, _MOST_FALSE = -2.3, 24
_FACE_SHARE, _LABELLED_SHARE, _CUT_SHARE, _NEIGHBOUR_SHARE = 0.42, 0.2, 0.06, 0.08
_LEAST_WEIGHT, _MOST_WEIGHT = 0.03, 0.4  # Of a false proposal. The cap keeps a face without a label from dominating.
_CHECKS = 1024


class VerifierModule(nn.Module):
    """Gives (N, 6): the log odds of a face; its offset and log growth; and its turn's cos and sin."""

    def __init__(self, pretrained: Mapping[str, Array] | None) -> None:
        super().__init__()
        self.trunk = Trunk(pretrained, deep=False)
        self.body = nn.Sequential(
            Residual(64), convolution(64, _WIDTH, 3, 2), Residual(_WIDTH), convolution(_WIDTH, 48)
        )
        self.head = nn.Sequential(nn.Linear(48 * (CHECKED_SIDE // 16) ** 2, 64), nn.ReLU(), nn.Linear(64, 6))

    def forward(self, pixels: Tensor) -> Tensor:
        with quick_precision(self):
            features = self.body(self.trunk(pixels)[-1])
        return self.head(features.float().flatten(1))


def false_proposals(scenes: Sequence[Scene], proposer: Graph, rng: np.random.Generator) -> list[FaceExample]:
    stream = streams(rng)

    def search(number: int) -> list[FaceExample]:
        scene, frames = scenes[number], []
        for sizes in _SMALLEST_FACES:
            found = propose(scene.picture, proposer, log_uniform(sizes, stream(number)), _LEAST_LOGIT)
            frames += found.select(matches(Frame(found.centres, found.axes), scene)[1]).frames()[:_MOST_FALSE]
        return [FaceExample(scene.picture, frame, False) for frame in frames]

    return [example for own in parallel(search, range(len(scenes)), "mining false faces") for example in own]


class _Batches:
    """Faces in loose frames, and false proposals, drawn the more often the more they still look like faces."""

    def __init__(self, sampler: SceneSampler, proposer: Graph, rng: np.random.Generator) -> None:
        random = face_examples(sampler.scenes, 200 + len(sampler.scenes), rng)
        self._sampler = sampler
        self._false = false_proposals(sampler.scenes, proposer, rng) + [each for each in random if not each.is_face]
        self.weights = np.full(len(self._false), _MOST_WEIGHT / 2)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor, Array]:
        """Crops, faces first; the faces' five outputs and the weight of their turn; and the others' numbers."""
        crops, targets = map(list, zip(*(self._face(rng) for _ in range(round(_FACE_SHARE * count)))))
        totals = self.weights.cumsum()
        numbers = totals.searchsorted(rng.random(count - len(crops)) * totals[-1])
        for picture, frame, _ in map(self._false.__getitem__, numbers):
            crop = checked_crop(picture, frame.then(_loosely(0.6, rng)))
            crops.append(np.ascontiguousarray(crop[:, :: pick((-1, 1), rng)]))
        for number in np.flatnonzero(rng.random(count) < _CUT_SHARE):
            crops[number] = photometry.cut_off(crops[number], CHECKED_SIDE // 2, rng, level=BORDER_LEVEL)
        pixels = np.stack([stretched(exposed(crop, rng)) for crop in crops])
        return torch.from_numpy(pixels), torch.tensor(targets, dtype=torch.float32), numbers

    def _face(self, rng: np.random.Generator) -> tuple[Array, tuple[float, ...]]:
        is_labelled = rng.random() < _LABELLED_SHARE
        scene, number = (self._sampler.labelled_face(rng), 0) if is_labelled else self._sampler.boxed_face(rng)
        loose = _loosely(1, rng)
        crop, offset, change = (
            checked_crop(scene.picture, scene.face(number).then(loose)),
            loose.to_face(0),
            1 / loose.axis,
        )
        if rng.random() < _NEIGHBOUR_SHARE:
            crop = self._with_neighbour(crop, Frame(offset, change), rng)
        if rng.random() < 0.5:
            crop, offset, change = np.ascontiguousarray(crop[:, ::-1]), -offset.conjugate(), change.conjugate()
        turn, weight = change / abs(change), 1.0 if scene.has_roll[number] else 0.1
        return crop, (4 * offset.real, 4 * offset.imag, 2 * np.log(abs(change)), turn.real, turn.imag, weight)

    def _with_neighbour(self, crop: Array, face: Frame, rng: np.random.Generator) -> Array:
        """Cheek to cheek, and in front. `face` is in units of the crop's."""
        beside = Frame(
            pick((-1, 1), rng) * rng.uniform(0.55, 0.9) * rotation(rng.normal(0, 15)), rotation(rng.normal(0, 10))
        )
        placed = Frame((CHECKED_SIDE - 1) * (0.5 + 0.5j), CHECKED_FACE_PIXELS).then(face).then(beside)
        other = self._sampler.labelled_face(rng)
        return inlaid(
            crop, portrait(other, placed, CHECKED_SIDE), oval(placed, (0.95, 1.3), (1.1, 1.5), CHECKED_SIDE, rng)
        )


def _loosely(share: float, rng: np.random.Generator) -> Frame:
    right, down, growth, roll = (rng.normal(size=4) * share * rng.uniform(0.4, 1.5)).tolist()
    return Frame(0.07 * complex(right, down), np.exp(0.12 * growth) * rotation(10 * roll) * random_roll(rng, 0.07))


def train_verifier(
    sampler: SceneSampler,
    held_out: SceneSampler,
    proposer: Graph,
    settings: VerifierSettings,
    seed: int,
    checkpoint: Checkpoint,
    pretrained: Mapping[str, Array] | None,
) -> Graph:
    torch.manual_seed(seed)
    module, rng = VerifierModule(pretrained), np.random.default_rng(seed)
    mined = cache(lambda: _Batches(sampler, proposer, np.random.default_rng(seed)))  # Unless the run is finished.

    def loss(rng: np.random.Generator, _: float) -> Tensor:
        batches = mined()
        pixels, targets, numbers = batches.draw(settings.batch, rng)
        faces, others = module(pixels).split([len(targets), len(numbers)])
        batches.weights[numbers] = others[:, 0].detach().sigmoid().numpy().clip(_LEAST_WEIGHT, _MOST_WEIGHT)
        misses = faces[:, 1:] - targets[:, :5]
        total = nn.functional.softplus(-faces[:, 0]).sum() + nn.functional.softplus(others[:, 0]).sum()
        total = total + 0.3 * (misses[:, :3] ** 2 + 0.01).sqrt().sum()
        return (total + 0.6 * (targets[:, 5] * ((misses[:, 3:] ** 2).sum(1) + 0.01).sqrt()).sum()) / settings.batch

    count = min(settings.samples, settings.samples_per_face * (len(sampler.faces) + len(sampler.scenes)))
    checks, checked_faces, _ = _Batches(held_out, proposer, rng).draw(min(_CHECKS, max(count, 8)), rng)

    def assess() -> str:
        logits = torch.cat([module(some)[:, 0] for some in checks.split(64)])
        found = (logits[: len(checked_faces)] > logits[len(checked_faces) :].quantile(0.98)).float().mean()
        return f"{100 * found:.1f}% of held-out faces pass where 2% of false proposals do"

    descend(module, loss, max(1, count // settings.batch), settings.rate, seed, checkpoint, assess)
    return exported(module, checks.numpy()[::2], ("trunk", "body"), any_count=True)


def calibration(scenes: Sequence[Scene], proposer: Graph, verifier: Graph, rng: np.random.Generator) -> Array:
    def trial(search: tuple[Scene, float]) -> Array:
        scene, smallest = search
        proposed = propose(scene.picture, proposer, smallest, least_logit(-np.inf))
        found, evidence = verified(scene.picture, proposed, (verifier,), -np.inf)
        faces, is_none = matches(Frame(found.centres, found.axes), scene)
        return np.c_[evidence, faces >= 0][(faces >= 0) | is_none]

    rows = np.concatenate(list(parallel(trial, list(searches(scenes, rng)), "calibrating")))
    return fit_logistic(rows[:, :-1], rows[:, -1])
