"""A large, slow landmark network, which labels faces for the small one. It starts from DINOv2 (Oquab et al. 2024)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from facelm.core.geometry import Array, Frame, face_frame, inside, sigmoid
from facelm.methods.network.device import drawn_ahead, in_pieces
from facelm.methods.network.face_examples import FaceExample
from facelm.methods.network.landmarks import SIDE, cut
from facelm.methods.network.trunk import Trunk, convolution, normalised
from facelm.training.faces import FaceSet, TrainingFace

_WIDTH, _HEADS, _LAYERS, _PATCH = 384, 6, 12, 14
_PATCHES = SIDE // 8  # Along a side, so that a patch is a cell of the landmark maps.
_AT_ONCE = 256
_ZOOMS = (0.96, 1.06)  # A label is the mean of a look at each, and at each in the mirror.
_KEPT_SHARE = 0.85  # The rest are the faces that the teacher is least sure of.
_FACE_PIXELS = 112


class _Layer(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(_WIDTH, 1e-6), nn.LayerNorm(_WIDTH, 1e-6)
        self.query, self.key, self.value, self.dense = (nn.Linear(_WIDTH, _WIDTH) for _ in range(4))
        self.fc1, self.fc2 = nn.Linear(_WIDTH, 4 * _WIDTH), nn.Linear(4 * _WIDTH, _WIDTH)
        self.layer_scale1, self.layer_scale2 = (nn.ParameterDict({"lambda1": torch.ones(_WIDTH)}) for _ in range(2))
        self.load_state_dict({".".join(name.split(".")[-2:]): values for name, values in weights.items()})

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        heads = (
            each(normed).unflatten(-1, (_HEADS, -1)).transpose(1, 2) for each in (self.query, self.key, self.value)
        )
        attended = nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        tokens = torch.addcmul(tokens, self.layer_scale1["lambda1"], self.dense(attended))
        mixed = self.fc2(nn.functional.gelu(self.fc1(self.norm2(tokens))))
        return torch.addcmul(tokens, self.layer_scale2["lambda1"], mixed)


class _Transformer(nn.Module):
    """From RGB (N, H, W, 3) to features at stride 8."""

    pace = 0.03  # Of the learning rate, at which it would forget what it knows.

    def __init__(self, pretrained: Mapping[str, Array]) -> None:
        super().__init__()
        weights = {name: torch.from_numpy(values.copy()) for name, values in pretrained.items()}

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): values for name, values in weights.items() if name.startswith(prefix)}

        self.patches, self.norm = nn.Conv2d(3, _WIDTH, _PATCH, _PATCH), nn.LayerNorm(_WIDTH, 1e-6)
        self.patches.load_state_dict(under("embeddings.patch_embeddings.projection."))
        self.norm.load_state_dict(under("layernorm."))
        self.layers = nn.Sequential(*(_Layer(under(f"encoder.layer.{number}.")) for number in range(_LAYERS)))
        first, places = weights["embeddings.position_embeddings"].tensor_split([1], 1)
        grid = places.mT.unflatten(2, (round(places.shape[1] ** 0.5), -1))
        self.places = nn.Parameter(nn.functional.interpolate(grid, _PATCHES, mode="bicubic").flatten(2).mT.contiguous())
        self.summary = nn.Parameter(weights["embeddings.cls_token"] + first)

    def forward(self, pixels: Tensor) -> Tensor:
        enlarged = nn.functional.interpolate(normalised(pixels), _PATCHES * _PATCH, mode="bilinear")
        tokens = self.patches(enlarged).flatten(2).mT + self.places
        tokens = self.norm(self.layers(torch.cat([self.summary.expand(len(tokens), -1, -1), tokens], 1)))
        return tokens[:, 1:].mT.unflatten(2, (_PATCHES, _PATCHES))


class TeacherTrunk(nn.Module):
    """Gives the levels that `Trunk` does. The transformer knows what things are, and the convolutions where."""

    def __init__(self, transformer: Mapping[str, Array], pretrained: Mapping[str, Array] | None) -> None:
        super().__init__()
        self.transformer, self.near = _Transformer(transformer), Trunk(pretrained, deep=False)
        self.fine, self.middle = convolution(_WIDTH, 64, rectified=False), convolution(_WIDTH, 96, 3, 2)
        self.coarse = convolution(96, 128, 3, 2)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        (edges, near), meaning = self.near(pixels), self.transformer(pixels)
        middle = self.middle(meaning)
        return [edges, near + self.fine(meaning), middle, self.coarse(middle)]


class Labels(NamedTuple):
    shapes: Array  # (N, L)
    covered: Array  # (N, L) bool
    doubts: Array  # (N,) The mean log error that the teacher expects; infinite where it sees no face.


def label(teacher: nn.Module, examples: Sequence[FaceExample], faces: FaceSet) -> Labels:
    frames = Frame(*np.array([example.frame for example in examples]).T)
    for _ in range(2):
        placed = face_frame(_look(teacher, examples, frames, None)[0], faces.mean)
        frames = Frame(placed.centre[:, 0], placed.axis[:, 0])
    orders = (None, faces.scheme.mirror_order) if faces.scheme.mirror else (None,)
    looks = [_look(teacher, examples, frames.then(Frame(0, zoom)), order) for zoom in _ZOOMS for order in orders]
    shapes, errors, covered, odds = (np.mean(field, axis=0) for field in zip(*looks))
    given = Frame(*np.array([example.frame for example in examples]).T)
    is_face = (odds > 0) & (abs(given.to_face(frames.centre)) < 0.5)
    return Labels(shapes.astype(np.complex64), sigmoid(covered) > 0.5, np.where(is_face, errors.mean(1), np.inf))


def _look(teacher: nn.Module, examples: Sequence[FaceExample], frames: Frame, mirror: Array | None) -> list[Array]:
    """The shapes, their log errors and log odds of being covered, and the log odds of a face."""

    def crops(first: int) -> tuple[Array, Array]:
        own = zip(examples[first : first + _AT_ONCE], *(field[first:].tolist() for field in frames))
        pixels, grids = zip(*(cut(example.picture, Frame(centre, axis)) for example, centre, axis in own))
        return np.stack(pixels), np.array(grids)

    looks = []
    for pixels, grids in drawn_ahead(crops, range(0, len(examples), _AT_ONCE)):
        points, odds = (each.numpy() for each in in_pieces(teacher, pixels if mirror is None else pixels.flip(2)))
        x, y, errors, covered = points.transpose(2, 0, 1)[..., slice(None) if mirror is None else mirror]
        shapes = (x if mirror is None else SIDE - 1 - x) + 1j * y
        looks.append((Frame(*grids.numpy().T[..., None]).to_image(shapes), errors, covered, odds))
    return [np.concatenate(field) for field in zip(*looks)]


def taught_faces(examples: Sequence[FaceExample], labels: Labels, faces: FaceSet) -> list[TrainingFace]:
    """Model-labelled faces, as one more dataset."""
    part, contour = 1 + max(face.part for face in faces.faces), np.isin(range(len(faces.mean)), faces.scheme.contour)
    surest, taught = labels.doubts.argsort()[: round(_KEPT_SHARE * np.isfinite(labels.doubts).sum())], []
    for number in np.sort(surest):
        picture, shape = examples[number].picture, labels.shapes[number].astype(complex)
        face = TrainingFace.cut(picture, shape, faces.head, faces.mean, _FACE_PIXELS)
        labelled = (faces.head.visible(shape) | contour) & inside(shape, picture.width, picture.height)
        taught.append(replace(face, labelled=labelled, part=part, covered=labels.covered[number]))
    return taught
