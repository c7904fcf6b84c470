"""Training the eye network."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from facelm.core.geometry import Array, Frame, rotation
from facelm.core.picture import Picture, centred_grid
from facelm.core.settings import EyeSettings
from facelm.methods.network.descent import Checkpoint, descend
from facelm.methods.network.export import exported
from facelm.methods.network.eyes import FACE_PIXELS, SIDE, UNIT, EyeNetwork, closed_evidence
from facelm.methods.network.landmarks import stretched
from facelm.methods.network.trunk import Residual, convolution, normalised, quick_precision
from facelm.training import photometry
from facelm.training.fitting import fit_logistic
from facelm.training.randomness import log_uniform, pick

_KEPT_SIDE, _KEPT_FACE_PIXELS = 88, 180
_KEPT_FRAME = Frame((_KEPT_SIDE - 1) * (0.5 + 0.5j), complex(_KEPT_FACE_PIXELS))
_REDUCED_SHARE, _REDUCED_FACE_PIXELS = 0.5, (30, 150)  # So that sharpness says nothing about an eye's source.
_COVERED_SHARE, _MIRRORED_SHARE = 0.07, 0.1
_SHUT_SHARE, _HIDDEN_SHARE = 0.2, 0.07
_QUANTISING_EXAMPLES = 512


class Eye(NamedTuple):
    """A right eye, or a left one mirrored. A label that is not known is NaN."""

    pixels: Array
    pupil: complex  # From the middle of the eye, in face sizes.
    closed: float
    hidden: float
    weight: float  # How often it is drawn.

    @classmethod
    def cut(cls, picture: Picture, frame: Frame, is_left: bool, pupil: complex, *labels: float) -> Eye:
        """`frame` has the eye's centre and the face's axis. `pupil` is in the photo."""
        pixels = picture.crop(centred_grid(frame, _KEPT_FACE_PIXELS, _KEPT_SIDE), _KEPT_SIDE, _KEPT_SIDE)
        offset = frame.to_face(pupil)
        return cls(cv2.flip(pixels, 1), -offset.conjugate(), *labels) if is_left else cls(pixels, offset, *labels)


type Faces = Sequence[Sequence[Eye]]  # Each has one eye or both.


class _Trunk(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = convolution(3, 16, 3, 2)
        self.blocks = nn.Sequential(
            convolution(16, 32, 3, 2), Residual(32), convolution(32, 64, 3, 2), Residual(64), convolution(64, 64, 3, 2)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        return self.blocks(self.stem(normalised(pixels)))


class EyeModule(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = _Trunk()
        self.head = nn.Sequential(nn.Linear(64 * (SIDE // 16) ** 2, 96), nn.ReLU(), nn.Linear(96, 4))

    def forward(self, pixels: Tensor) -> Tensor:
        with quick_precision(self):
            features = self.trunk(pixels)
        return self.head(features.float().flatten(1))


def _sample(eye: Eye, others: Sequence[Eye], rng: np.random.Generator, *, plain: bool) -> tuple[Array, list[float]]:
    right, down, growth, roll = rng.normal(size=4).tolist()
    loose = Frame(0.013 * complex(right, down), complex(np.exp(0.11 * growth) * rotation(6 * roll)))
    pixels = Picture.of(eye.pixels).crop(centred_grid(_KEPT_FRAME.then(loose), FACE_PIXELS, SIDE), SIDE, SIDE)
    pupil, closed, hidden = loose.to_face(eye.pupil) / UNIT, eye.closed, eye.hidden
    if not plain:
        if rng.random() < _MIRRORED_SHARE:
            pixels, pupil = cv2.flip(pixels, 1), -pupil.conjugate()
        if rng.random() < _COVERED_SHARE:
            pixels, is_covered = _covered(pixels, pick(others, rng).pixels, rng)
            pupil, closed, hidden = (complex(np.nan), np.nan, 1) if is_covered else (pupil, closed, hidden)
        if rng.random() < _REDUCED_SHARE:
            side = round(SIDE * log_uniform(_REDUCED_FACE_PIXELS, rng) / FACE_PIXELS)
            pixels = cv2.resize(cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA), (SIDE, SIDE))
        if (change := rng.random()) < 0.2:
            pixels = photometry.degrade(pixels, 120, rng)
        elif change < 0.7:
            pixels = photometry.recolour(pixels, rng)
    return stretched(pixels), [pupil.real, pupil.imag, closed, hidden]


def _covered(pixels: Array, other: Array, rng: np.random.Generator) -> tuple[Array, bool]:
    """Under a dark lens or a patch of skin or hair, which lies on the eye or well beside it."""
    is_over, opacity = rng.random() < 0.6, np.zeros((SIDE, SIDE), np.float32)
    centre = SIDE * (0.5 + 0.5j + (rng.uniform(0, 0.08) if is_over else 0.85) * rotation(rng.uniform(0, 360)))
    cv2.ellipse(opacity, ((centre.real, centre.imag), tuple(SIDE * rng.uniform(0.75, 1.2, 2)), 0), 1, -1)
    patch = cv2.resize(np.rot90(other, rng.integers(4))[: _KEPT_SIDE // 4, : _KEPT_SIDE // 3], (SIDE, SIDE))
    patch = cv2.convertScaleAbs(patch, alpha=pick((rng.uniform(0.03, 0.3), 1.0), rng))
    opacity = cv2.blur(opacity, (3, 3))
    return cv2.blendLinear(patch, pixels, opacity, 1 - opacity), is_over


def _batch(eyes: Sequence[Eye], numbers: Array, rng: np.random.Generator, *, plain: bool) -> tuple[Tensor, Tensor]:
    crops, labels = zip(*(_sample(eyes[number], eyes, rng, plain=plain) for number in numbers))
    return torch.from_numpy(np.stack(crops)), torch.tensor(labels, dtype=torch.float32)


def _running_chances(eyes: Sequence[Eye]) -> Array:
    closed, hidden, weights = np.array([eye[2:] for eye in eyes]).T
    kinds = np.select([closed == 1, hidden == 1], [1, 2], 0)
    shares = np.array([1 - _SHUT_SHARE - _HIDDEN_SHARE, _SHUT_SHARE, _HIDDEN_SHARE])
    totals = (weights * shares[kinds] / np.bincount(kinds, weights)[kinds]).cumsum()
    return totals / totals[-1]


def train_eyes(faces: Faces, held_out: Faces, settings: EyeSettings, seed: int, checkpoint: Checkpoint) -> EyeNetwork:
    torch.manual_seed(seed)
    eyes, unseen = list(chain(*faces)), list(chain(*held_out))
    module, chances, rng = EyeModule(), _running_chances(eyes), np.random.default_rng(seed)
    checks, truth = _batch(unseen, np.arange(len(unseen)), rng, plain=True)

    def loss(rng: np.random.Generator, _: float) -> Tensor:
        pixels, labels = _batch(eyes, chances.searchsorted(rng.random(settings.batch)), rng, plain=False)
        outputs, known, labels = module(pixels), (~labels.isnan()).float(), labels.nan_to_num()
        distances = (((outputs - labels)[:, :2] ** 2).sum(1) + 0.003).sqrt()
        return (known[:, 0] * distances).mean() + 1.5 * cross_entropy(outputs[:, 2:], labels[:, 2:], known[:, 2:])

    def assess() -> str:
        outputs = torch.cat([module(some) for some in checks.split(128)])
        error = 100 * UNIT * (outputs - truth)[:, :2].norm(dim=1).nanmedian()
        shut, seen = ((outputs[truth[:, 2] == label, 2] > 0).float().mean() * 100 for label in (1, 0))
        return f"pupils off by {error:.2f}% of face size; {shut:.1f}% of shut eyes and {seen:.1f}% of open seem shut"

    descend(module, loss, max(1, settings.samples // settings.batch), settings.rate, seed, checkpoint, assess)
    graph = exported(module, rng.permutation(checks.numpy())[:_QUANTISING_EXAMPLES], ("trunk",), any_count=True)
    outputs = graph(checks.numpy())[0]
    by_face = np.split(outputs, np.cumsum([len(face) for face in held_out])[:-1])
    evidence = np.concatenate([closed_evidence(own) for own in by_face]), outputs[:, 3]
    weights = (
        fit_logistic(own[~np.isnan(true)], true[~np.isnan(true)]) for own, true in zip(evidence, truth.numpy()[:, 2:].T)
    )
    return EyeNetwork(graph, *weights)
