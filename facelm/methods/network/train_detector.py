"""Training the network that proposes faces."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from facelm.core.geometry import Array, Frame, square_grid
from facelm.core.settings import NetworkDetectorSettings
from facelm.methods.network.descent import Checkpoint, descend
from facelm.methods.network.detector import STRIDE, UNIT_PIXELS
from facelm.methods.network.export import exported
from facelm.methods.network.scenes import SIDE, Sample, SceneSampler
from facelm.methods.network.trunk import Residual, Trunk, convolution, doubled, quick_precision
from facelm.runtime.graphs import Graph

_WIDTH, _FINE_WIDTH = 64, 48
_CELLS = (square_grid(SIDE // STRIDE, (SIDE - STRIDE) / 2) + (SIDE - 1) * (0.5 + 0.5j)).astype(np.complex64)
_FOUND_PIXELS = (7, 84)  # Other faces belong to another level of the pyramid.
# Cells this near a face's centre speak for it: in face sizes, but at least in pixels. A little farther, none is wrong.
_NEAR, _NEAR_PIXELS, _FORGIVEN = 0.16, 5.8, 1.6
_MISTAKE_FROM = 0.3
_CHECKS = 640
_IN_BYTES = ("trunk", "pyramid")


class _Pyramid(nn.Module):
    """Features at stride 8 that have seen their surroundings at strides 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self.middle = nn.Sequential(convolution(64, _WIDTH, 3, 2), Residual(_WIDTH))
        self.coarse = nn.Sequential(convolution(_WIDTH, _WIDTH, 3, 2), Residual(_WIDTH))
        self.context = nn.Sequential(convolution(_WIDTH, _WIDTH, 3), convolution(_WIDTH, _FINE_WIDTH, rectified=False))
        self.fine = convolution(64, _FINE_WIDTH, 3, rectified=False)
        self.merged = nn.Sequential(nn.ReLU(inplace=True), convolution(_FINE_WIDTH, _FINE_WIDTH))

    def forward(self, fine: Tensor) -> Tensor:
        middle = self.middle(fine)
        return self.merged(self.fine(fine) + doubled(self.context(middle + doubled(self.coarse(middle)))))


class DetectorModule(nn.Module):
    """Gives (N, 6, H / 8, W / 8): the log odds of a face; its offset and log size; and its roll's cos and sin."""

    def __init__(self, pretrained: Mapping[str, Array] | None) -> None:
        super().__init__()
        self.trunk, self.pyramid = Trunk(pretrained, deep=False), _Pyramid()
        self.cells = nn.Conv2d(_FINE_WIDTH, 6, 1)
        with torch.no_grad():
            self.cells.weight *= 0.1
            nn.Module.get_parameter(self.cells, "bias").copy_(torch.tensor([-4.0, 0, 0, 0, 0.5, 0]))

    def forward(self, pixels: Tensor) -> Tensor:
        with quick_precision(self):
            merged = self.pyramid(self.trunk(pixels)[-1])
        return self.cells(merged.float())


def _targets(sample: Sample) -> Array:
    """(cells, 8): its weight as a face, as none and for the roll, then the five outputs that describe its face."""
    targets = np.zeros((len(_CELLS), 8), np.float32)
    if not len(sample.clear):
        targets[:, 1] = 1
        return targets
    centres, axes = (field.astype(np.complex64) for field in sample.faces)
    sizes, distances = abs(axes), abs(_CELLS[:, None] - centres)
    reaches = np.maximum(_NEAR * sizes, _NEAR_PIXELS)
    forgiven = np.maximum(_FORGIVEN * reaches, 0.6 * sizes * ~sample.clear)
    targets[:, 1] = (distances >= forgiven).all(1) & (distances[:, 0] < sample.known_within)
    is_wanted = sample.clear & (sizes > _FOUND_PIXELS[0]) & (sizes < _FOUND_PIXELS[1])
    is_near = (distances < reaches) & is_wanted
    (cells,) = np.nonzero(is_near.any(1))
    faces = np.where(is_near[cells], distances[cells], np.inf).argmin(1)
    weights = np.bincount(faces)[faces] ** -0.7
    offsets, rolls = 4 * (centres[faces] - _CELLS[cells]) / sizes[faces], axes[faces] / sizes[faces]
    described = offsets.real, offsets.imag, 2 * np.log(sizes[faces] / UNIT_PIXELS), rolls.real, rolls.imag
    targets[cells] = np.array([weights, 0 * weights, weights * sample.roll_weights[faces], *described]).T
    return targets


def _flipped(sample: Sample) -> Sample:
    faces = Frame(SIDE - 1 - sample.faces.centre.conj(), sample.faces.axis.conj())
    return sample._replace(pixels=np.ascontiguousarray(sample.pixels[:, ::-1]), faces=faces)


def _run(module: DetectorModule, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
    outputs = module(torch.from_numpy(np.stack([sample.pixels for sample in samples])))
    return outputs.flatten(2).transpose(1, 2), torch.from_numpy(np.stack([_targets(sample) for sample in samples]))


def train_proposer(
    sampler: SceneSampler,
    held_out: SceneSampler,
    settings: NetworkDetectorSettings,
    seed: int,
    checkpoint: Checkpoint,
    pretrained: Mapping[str, Array] | None,
) -> Graph:
    torch.manual_seed(seed)
    module = DetectorModule(pretrained)

    def loss(rng: np.random.Generator, _: float) -> Tensor:
        samples, half = [sampler.sample(rng) for _ in range(settings.batch)], settings.batch // 2
        outputs, targets = _run(module, samples[:half] + [_flipped(sample) for sample in samples[half:]])
        logits, (is_face, is_none, roll_weight) = outputs[..., 0], targets[..., :3].unbind(-1)
        chance, softplus = logits.sigmoid(), nn.functional.softplus
        # A focal loss (Lin et al. 2017): the many easy cells count for little.
        total = (is_face * (1 - chance) * softplus(-logits) + 0.6 * is_none * chance**2 * softplus(logits)).sum()
        misses = outputs[..., 1:] - targets[..., 3:]
        total = total + 0.3 * (is_face[..., None] * (misses[..., :3] ** 2 + 0.01).sqrt()).sum()
        total = total + 0.5 * (roll_weight * ((misses[..., 3:] ** 2).sum(-1) + 0.01).sqrt()).sum()
        worst, cells = (chance.detach() * is_none).max(1)
        for number in np.flatnonzero(worst.numpy() > _MISTAKE_FROM):
            place = complex(_CELLS[cells[number]])
            sampler.remember(samples[number], place if number < half else SIDE - 1 - place.conjugate(), rng)
        return total / settings.batch

    count = min(settings.samples, settings.samples_per_face * (len(sampler.faces) + len(sampler.scenes)))
    checks = [held_out.sample(np.random.default_rng([seed, number])) for number in range(min(_CHECKS, count))]

    def assess() -> str:
        batches = (_run(module, checks[at : at + 32]) for at in range(0, len(checks), 32))
        outputs, targets = map(torch.cat, zip(*batches))
        # The score that only one crop in 20 exceeds where there is no face.
        bar = outputs[..., 0].where(targets[..., 1] > 0, -99).amax(1).quantile(0.95)
        found = (targets[..., 0] * (outputs[..., 0] > bar)).sum() / targets[..., 0].sum()
        return f"{100 * found:.1f}% of held-out faces' cells stand out"

    descend(module, loss, max(1, count // settings.batch), settings.rate, seed, checkpoint, assess)
    return exported(module, np.stack([sample.pixels for sample in checks[:256]]), _IN_BYTES, any_size=True)
