"""Training the network detector."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from facelm.core.geometry import Array, Frame, square_grid
from facelm.core.settings import NetworkDetectorSettings
from facelm.methods.network.descent import Checkpoint, descend
from facelm.methods.network.detector import STRIDE, UNIT_PIXELS, NetworkDetector
from facelm.methods.network.export import exported
from facelm.methods.network.scenes import SIDE, Sample, Studio
from facelm.methods.network.trunk import Trunk, convolution, doubled, quick_precision, separable

_WIDTH = 48
_CELLS = square_grid(SIDE // STRIDE, (SIDE - STRIDE) / 2) + (SIDE - 1) * (0.5 + 0.5j)
_FOUND_PIXELS = (8.5, 96)  # Other faces belong to another level of the pyramid.
# Cells this near a face's centre speak for it: in face sizes, but at least in pixels. Twice as far, none is wrong.
_NEAR, _NEAR_PIXELS = 0.17, 5.8
_MISTAKE_FROM = 0.25
_CHECKS = 192
_IN_BYTES = ("/trunk/stem", "/trunk/blocks", "/fine", "/coarse", "/wide", "/merged", "/Add", "/Resize")


class DetectorModule(nn.Module):
    """Gives (N, 6, H / 8, W / 8): the log odds of a face; its offset and log size; and its roll's cos and sin."""

    def __init__(self, pretrained: Mapping[str, Array] | None) -> None:
        super().__init__()
        self.trunk = Trunk(pretrained, deep=False)
        self.fine, self.coarse = convolution(64, _WIDTH, rectified=False), convolution(96, _WIDTH)
        self.wide, self.merged = separable(_WIDTH, 5), nn.Sequential(separable(_WIDTH), separable(_WIDTH))
        self.cells = nn.Conv2d(_WIDTH, 6, 1)
        with torch.no_grad():
            self.cells.weight *= 0.1
            nn.Module.get_parameter(self.cells, "bias").copy_(torch.tensor([-4.0, 0, 0, 0, 0.5, 0]))

    def forward(self, pixels: Tensor) -> Tensor:
        with quick_precision(self):
            _, fine, coarse = self.trunk(pixels)
            merged = self.merged(self.fine(fine) + doubled(self.wide(self.coarse(coarse))))
        return self.cells(merged.float())


def _targets(sample: Sample) -> Array:
    """(cells, 8): its weight as a face, as none and for the roll, then the five outputs that describe its face."""
    targets = np.zeros((len(_CELLS), 8), np.float32)
    targets[:, 1] = sample.known[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE].ravel()
    for centre, axis, clear, roll_weight in zip(*sample.faces, sample.clear, sample.roll_weights):
        size, distances = abs(axis), abs(_CELLS - centre)
        reach = max(_NEAR * size, _NEAR_PIXELS)
        targets[distances < (2 * reach if clear else max(2 * reach, 0.6 * size)), 1] = 0
        near = distances < reach
        if clear and _FOUND_PIXELS[0] < size < _FOUND_PIXELS[1] and near.any():
            offsets = 4 * (centre - _CELLS[near]) / size
            weight = near.sum() ** -0.7
            targets[near, 0], targets[near, 2] = weight, weight * roll_weight
            targets[near, 3], targets[near, 4] = offsets.real, offsets.imag
            targets[near, 5:] = 2 * np.log(size / UNIT_PIXELS), axis.real / size, axis.imag / size
    return targets


def _flipped(sample: Sample) -> Sample:
    faces = Frame(SIDE - 1 - sample.faces.centre.conj(), sample.faces.axis.conj())
    return sample._replace(pixels=sample.pixels[:, ::-1], faces=faces, known=sample.known[:, ::-1])


def _run(module: DetectorModule, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
    outputs = module(torch.from_numpy(np.stack([sample.pixels for sample in samples])))
    return outputs.flatten(2).transpose(1, 2), torch.from_numpy(np.stack([_targets(sample) for sample in samples]))


def train_detector(
    studio: Studio,
    held_out: Studio,
    settings: NetworkDetectorSettings,
    seed: int,
    checkpoint: Checkpoint,
    pretrained: Mapping[str, Array] | None,
) -> NetworkDetector:
    torch.manual_seed(seed)
    module = DetectorModule(pretrained)

    def loss(rng: np.random.Generator, _: float) -> Tensor:
        samples, half = [studio.sample(rng) for _ in range(settings.batch)], settings.batch // 2
        outputs, targets = _run(module, samples[:half] + [_flipped(sample) for sample in samples[half:]])
        logits, (is_face, is_none, roll_weight) = outputs[..., 0], targets[..., :3].unbind(-1)
        chance, softplus = logits.sigmoid(), nn.functional.softplus
        # A focal loss (Lin et al. 2017): the many easy cells count for little.
        total = (is_face * (1 - chance) * softplus(-logits) + 0.6 * is_none * chance**2 * softplus(logits)).sum()
        misses = outputs[..., 1:] - targets[..., 3:]
        total = total + 0.35 * (is_face[..., None] * (misses[..., :3] ** 2 + 0.01).sqrt()).sum()
        total = total + 1.2 * (roll_weight * ((misses[..., 3:] ** 2).sum(-1) + 0.01).sqrt()).sum()
        worst, cells = (chance.detach() * is_none).max(1)
        for number in np.flatnonzero(worst.numpy() > _MISTAKE_FROM):
            place = _CELLS[cells[number]]
            studio.remember(samples[number], place if number < half else SIDE - 1 - place.conjugate(), rng)
        return total / settings.batch

    checks = [
        held_out.sample(np.random.default_rng([seed, number])) for number in range(min(_CHECKS, settings.samples))
    ]

    def assess() -> str:
        outputs, targets = map(
            torch.cat, zip(*(_run(module, checks[at : at + 32]) for at in range(0, len(checks), 32)))
        )
        # The score that only one crop in 20 exceeds where there is no face.
        bar = outputs[..., 0].where(targets[..., 1] > 0, -99).amax(1).quantile(0.95)
        found = (targets[..., 0] * (outputs[..., 0] > bar)).sum() / targets[..., 0].sum()
        return f"{100 * found:.1f}% of held-out faces' cells stand out"

    count = min(settings.samples, settings.samples_per_face * (len(studio.faces) + len(studio.scenes)))
    descend(module, loss, max(1, count // settings.batch), settings.rate, seed, checkpoint, assess)
    graph = exported(module, np.stack([sample.pixels for sample in checks]), _IN_BYTES, any_size=True)
    return NetworkDetector(graph, np.array([0j, 1]))
