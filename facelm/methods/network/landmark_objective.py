"""What the landmark network's training makes small."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from facelm.core.geometry import aligned, to_xy
from facelm.core.records import CONFIDENT_WITHIN
from facelm.methods.network.landmark_batches import Batch
from facelm.methods.network.landmark_module import LandmarkModule
from facelm.methods.network.landmarks import FACE_PIXELS
from facelm.training.faces import FaceSet

_MAP_SIGMA = 4.5  # Pixels.
_FORGIVEN_SHIFT = 0.7  # Of a whole face's labels, in datasets other than the reference.
_MODES = 8


class Objective(nn.Module):
    """The network, and the labellers' biases, which are learned beside it so that it does not take them on."""

    def __init__(self, module: LandmarkModule, faces: FaceSet) -> None:
        super().__init__()
        self.module, points, scheme = module, len(faces.mean), faces.scheme
        datasets = 1 + max(face.part for face in faces.faces)
        self.label_biases = nn.Parameter(torch.zeros(datasets, _MODES + 1, 2 * points))
        # 300-W's labels lie to one side of the features, by a share of the face's size that differs among points.
        self.sideways_bias = nn.Parameter(torch.zeros(points, 2))
        departures = np.ascontiguousarray(aligned(faces.shapes, faces.mean) - faces.mean).view(float)
        axes = np.linalg.svd(departures[:: 1 + len(faces) // 3000], full_matrices=False)[2][:_MODES]
        self.modes, self.mean = _constant(np.pad(axes, ((0, _MODES - len(axes)), (0, 0)))), _constant(to_xy(faces.mean))
        self.mirror = _constant(np.eye(points)[scheme.mirror_order] if scheme.mirror else np.eye(points))
        self.flip = _constant([-1, 1] if scheme.mirror else [1, 1])
        # An eye's or a mouth's own shape says whether it is open. Each row takes a point less its outline's middle.
        loops = [np.eye(points)[list(outline[1:])] for outline in scheme.outlines if outline[0] == outline[-1]]
        self.in_loops = _constant(np.concatenate([np.zeros((0, points)), *loops]))
        self.within_loops = _constant(np.concatenate([np.zeros((0, points)), *(loop - loop.mean(0) for loop in loops)]))

    def loss(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        batch = Batch(*tensors)
        maps, points, faceness = self.module.predict(batch.pixels)
        maps, points, weights = maps[: len(batch.truth)], points[: len(batch.truth)], batch.weights
        misses = self._misses(points[..., :2], batch)
        distances = _length(misses)
        loss = (weights * distances).mean() + 0.5 * (self.label_biases**2).sum() / len(self.mean)
        loss = loss + 0.5 * (weights @ self.in_loops.T * _length(self.within_loops @ misses)).sum() / weights.numel()
        nearness = -(torch.cdist((points[..., :2] - misses).detach(), self.module.cells[None]) ** 2)
        wanted = (nearness / (2 * _MAP_SIGMA**2)).softmax(-1)
        loss = loss - 0.5 * (weights * (wanted * maps.log_softmax(-1)).sum(-1)).mean()

        errors = (distances.detach() / (CONFIDENT_WITHIN * FACE_PIXELS)).clamp(max=6)
        log_errors = points[..., 2].clamp(-4, 4)
        loss = loss + 0.5 * (weights * (log_errors + errors * (-log_errors).exp())).mean()
        loss = loss + 1.5 * cross_entropy(points[..., 3], batch.covered, batch.covered_weights)
        return loss + 2 * cross_entropy(faceness, batch.is_face), distances.mean(1)

    def _misses(self, points: Tensor, batch: Batch) -> Tensor:
        """Predictions less labels, (N, L, 2) in pixels, allowing for each dataset's biases."""
        squares = (batch.turns[:, :1] ** 2).sum(-1, keepdim=True)
        upright = (points.detach() - batch.centres) @ batch.turns.mT / (FACE_PIXELS * squares)
        traits = nn.functional.pad((upright - self.mean).flatten(1) @ self.modes.T, (0, 1), value=1)
        is_other, sides, weights = batch.is_other[:, None, None], batch.sides[:, None, None], batch.weights[..., None]
        biases = 4 * is_other * (traits[:, None] @ self.label_biases.index_select(0, batch.parts)).view(points.shape)
        biases = biases + sides * (self.sideways_bias - self.mirror @ self.sideways_bias * self.flip)
        misses = points + biases @ batch.turns - batch.truth
        shift = (misses * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        return misses - _FORGIVEN_SHIFT * is_other * shift


def _constant(values: object) -> Tensor:
    return nn.Buffer(torch.from_numpy(np.array(values, np.float32)), persistent=False)


def _length(vectors: Tensor) -> Tensor:
    return ((vectors**2).sum(-1) + 0.01).sqrt()
