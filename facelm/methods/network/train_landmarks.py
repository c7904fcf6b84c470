"""Training the landmark network."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from facelm.core.geometry import Array, Frame, aligned, face_frame, frame_of, rotation, to_xy
from facelm.core.picture import Picture
from facelm.core.records import CONFIDENT_WITHIN
from facelm.core.settings import NetworkSettings
from facelm.methods.network.descent import Checkpoint, descend
from facelm.methods.network.export import exported
from facelm.methods.network.face_examples import FaceExample
from facelm.methods.network.landmark_module import IN_BYTES, LandmarkModule
from facelm.methods.network.landmarks import FACE_PIXELS, SIDE, LandmarkNetwork, cut, stretched
from facelm.training.augment import Recipe, render_copy
from facelm.training.faces import FaceSet
from facelm.training.photometry import recolour
from facelm.training.randomness import pick

RECIPE = Recipe(
    face_pixels=FACE_PIXELS,
    reach=SIDE / FACE_PIXELS / 2,
    looseness=1.0,
    morphed=0.3,
    turned=0.12,
    nodded=0.15,
    covered=0.25,
    masked=0.06,
    shaded=0.15,
    degraded=0.25,
    dimmed=0.04,
    cut=0.08,
    crowded=0.05,
)
# The run ends on faces that look as most do, and lie as well in their crops, so that precision gets the last word.
_GENTLE = replace(
    RECIPE,
    looseness=0.5,
    distortion=0.03,
    morphed=0.2,
    turned=0.08,
    nodded=0.1,
    covered=0.12,
    masked=0.03,
    shaded=0.07,
    degraded=0.1,
    dimmed=0.02,
    cut=0.04,
    crowded=0.03,
)
_GENTLE_FROM = 0.75
_OTHERS_SHARE = 0.42  # Of the samples, for datasets other than the reference.
_MAP_SIGMA = 4.5  # Pixels.
_GUESS_WEIGHT = 0.1  # What an unlabelled point's guessed place counts for.
_UNFLAGGED_WEIGHT = 0.1  # What "not covered" counts for in a dataset that does not say.
_FORGIVEN_SHIFT = 0.7  # Of a whole face's labels, in datasets other than the reference.
_MODES = 8
_EXAMPLES = 3  # Crops in each batch that only teach what is a face.


class _Objective(nn.Module):
    """The network, and the labellers' biases, which are learned beside it so that it does not take them on."""

    def __init__(self, module: LandmarkModule, faces: FaceSet, settings: NetworkSettings) -> None:
        super().__init__()
        self.module, self.faces, self.settings = module, faces, settings
        parts = np.array([face.part for face in faces.faces])
        self.label_biases = nn.Parameter(torch.zeros(parts.max() + 1, _MODES + 1, 2 * len(faces.mean)))
        # 300-W's labels lie to one side of the features, by a share of the face's size that differs among points.
        self.sideways_bias = nn.Parameter(torch.zeros(len(faces.mean), 2))
        self.references = settings.reference_datasets or parts.max() + 1
        self.chances = faces.shared(faces.rarity() * faces.expressiveness(), settings.reference_datasets, _OTHERS_SHARE)
        departures = np.ascontiguousarray(aligned(faces.shapes, faces.mean) - faces.mean).view(float)
        axes = np.linalg.svd(departures[:: 1 + len(faces) // 3000], full_matrices=False)[2][:_MODES]
        self.modes = np.pad(axes, ((0, _MODES - len(axes)), (0, 0)))
        self.loops = [list(outline[1:]) for outline in faces.scheme.outlines if outline[0] == outline[-1]]

    def loss(
        self, rng: np.random.Generator, done: float, backgrounds: Sequence[Array], examples: Sequence[FaceExample]
    ) -> Tensor:
        others = [pick(examples, rng) for _ in range(_EXAMPLES if examples else 0)]
        copies, sides, usual = [], [], RECIPE if done < _GENTLE_FROM else _GENTLE
        for index in rng.choice(len(self.faces), self.settings.batch - len(others), p=self.chances):
            face = self.faces.faces[index]
            sides.append(-1 if self.faces.scheme.mirror and rng.random() < 0.5 else 1)
            if sides[-1] < 0:
                face = face.mirrored(self.faces.scheme.mirror_order)
            # Another face's features would hide or show what the flags say.
            recipe = usual if face.covered is None else replace(usual, morphed=0, covered=0.6 * usual.covered)
            copies.append(render_copy(face, self.faces, recipe, rng, backgrounds))
        crops = [copy.face.pixels for copy in copies] + [_jittered_crop(example, rng) for example in others]
        pixels = np.stack([stretched(recolour(crop, rng)) for crop in crops])
        maps, points, faceness = self.module.predict(torch.from_numpy(pixels))
        maps, points = maps[: len(copies)], points[: len(copies)]

        truth = _tensor(to_xy(np.array([copy.face.shape for copy in copies])))
        weights = _tensor(np.where([copy.face.labelled for copy in copies], 1, _GUESS_WEIGHT))
        misses = self._misses(points[..., :2], truth, weights, np.array([copy.face.part for copy in copies]), sides)
        distances = _length(misses)
        loss = (weights * distances).mean() + 0.5 * (self.label_biases**2).sum() / len(self.faces.mean)
        for loop in self.loops:  # An eye's or a mouth's own shape says whether it is open.
            inner = misses[:, loop] - misses[:, loop].mean(1, keepdim=True)
            loss = loss + 0.5 * (weights[:, loop] * _length(inner)).sum() / weights.numel()
        nearness = -(torch.cdist((points[..., :2] - misses).detach(), self.module.cells[None]) ** 2)
        wanted = (nearness / (2 * _MAP_SIGMA**2)).softmax(-1)
        loss = loss - 0.5 * (weights * (wanted * maps.log_softmax(-1)).sum(-1)).mean()

        errors = (distances.detach() / (CONFIDENT_WITHIN * FACE_PIXELS)).clamp(max=6)
        log_errors = points[..., 2].clamp(-4, 4)
        loss = loss + 0.5 * (weights * (log_errors + errors * (-log_errors).exp())).mean()
        covered = np.array([copy.covered for copy in copies])
        flagged = np.array([[copy.face.covered is not None] for copy in copies]) | covered
        certainty = weights * _tensor(np.where(flagged, 1, _UNFLAGGED_WEIGHT))
        loss = loss + 1.5 * cross_entropy(points[..., 3], _tensor(covered), certainty)
        is_face = _tensor([True] * len(copies) + [example.is_face for example in others])
        return loss + 2 * cross_entropy(faceness, is_face)

    def _misses(self, points: Tensor, truth: Tensor, weights: Tensor, parts: Array, sides: Sequence[int]) -> Tensor:
        """Predictions less labels, (N, L, 2) in pixels, allowing for each dataset's biases."""
        shapes = torch.view_as_complex(points.detach().contiguous()).numpy().astype(complex)
        frame = face_frame(shapes, self.faces.mean)
        traits = np.ascontiguousarray(frame.to_face(shapes) - self.faces.mean).view(float) @ self.modes.T
        is_other = _tensor(parts >= self.references)[:, None, None]
        biases = _tensor(np.c_[traits, np.ones(len(traits))])[:, None] @ self.label_biases[parts]
        turn = torch.from_numpy((frame.axis / FACE_PIXELS).astype(np.complex64))
        biases = 4 * is_other * biases.view(points.shape)
        if self.faces.scheme.mirror:
            mirrored = self.sideways_bias[self.faces.scheme.mirror_order] * _tensor([-1, 1])
            biases = biases + (1 - is_other) * _tensor(sides)[:, None, None] * (self.sideways_bias - mirrored)
        misses = points + torch.view_as_real(torch.view_as_complex(biases) * turn) - truth
        shift = (misses * weights[..., None]).sum(1, keepdim=True) / weights.sum(1)[:, None, None]
        return misses - _FORGIVEN_SHIFT * is_other * shift


def train_landmarks(
    faces: FaceSet,
    held_out: FaceSet,
    settings: NetworkSettings,
    seed: int,
    checkpoint: Checkpoint,
    pretrained: Mapping[str, Array] | None,
    backgrounds: Sequence[Array],
    examples: Sequence[FaceExample],
) -> LandmarkNetwork:
    torch.manual_seed(seed)
    objective = _Objective(LandmarkModule(len(faces.mean), pretrained), faces, settings)
    frames = [frame_of(face.shape, faces.mean) for face in held_out.faces]
    crops, grids = zip(*(cut(Picture.of(face.pixels), frame) for face, frame in zip(held_out.faces, frames)))
    truth = np.array([grid.to_face(face.shape) for grid, face in zip(grids, held_out.faces)])
    labelled, parts = (np.array([getattr(face, name) for face in held_out.faces]) for name in ("labelled", "part"))

    def assess() -> str:
        points = torch.cat(
            [objective.module(batch)[0] for batch in torch.from_numpy(np.stack(crops)).split(32)]
        ).numpy()
        errors = 100 * abs(points[..., 0] + 1j * points[..., 1] - truth) / FACE_PIXELS
        means = (errors[labelled & (parts == part)[:, None]].mean() for part in np.unique(parts))
        return f"held-out error {', '.join(f'{mean:.2f}' for mean in means)}% of face size"

    steps = max(1, min(settings.samples, settings.samples_per_face * len(faces)) // settings.batch)
    descend(
        objective,
        lambda rng, done: objective.loss(rng, done, backgrounds, examples),
        steps,
        settings.rate,
        seed,
        checkpoint,
        assess,
    )
    graph = exported(objective.module, np.stack(crops), IN_BYTES)
    return LandmarkNetwork.uncalibrated(
        graph, faces.mean, faces.scheme.mirror_order[: None if faces.scheme.mirror else 0]
    )


def _jittered_crop(example: FaceExample, rng: np.random.Generator) -> Array:
    shift_x, shift_y, growth, roll = rng.normal(size=4)
    moved = Frame(0.05 * complex(shift_x, shift_y), np.exp(0.08 * growth) * rotation(8 * roll))
    crop = cut(example.picture, example.frame.then(moved))[0]
    return np.ascontiguousarray(crop[:, :: rng.choice((-1, 1))])


def _tensor(values: object) -> Tensor:
    return torch.from_numpy(np.asarray(values, np.float32))


def _length(vectors: Tensor) -> Tensor:
    return ((vectors**2).sum(-1) + 0.01).sqrt()
