"""What the landmark network is shown."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from facelm.core.geometry import Array, Frame, face_frame, rotation, to_xy
from facelm.core.settings import NetworkSettings
from facelm.methods.network.face_examples import FaceExample
from facelm.methods.network.landmarks import FACE_PIXELS, SIDE, cut, stretched
from facelm.training.augment import Recipe, render_copy
from facelm.training.faces import FaceSet, TrainingFace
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
_OTHERS_SHARE = 0.42  # Of the labelled samples, for datasets other than the reference.
_TAUGHT_SHARE = 0.45  # Of all samples, for model-labelled faces.
_EXAMPLES_SHARE = 0.09  # Of a batch, for crops that only teach what is a face.
_GUESS_WEIGHT = 0.1  # What an unlabelled point's guessed place counts for.
_UNFLAGGED_WEIGHT = 0.1  # What "not covered" counts for in a dataset that does not say.


class Batch(NamedTuple):
    """Arrays or tensors. The crops of N faces with points come first."""

    pixels: Any
    is_face: Any
    truth: Any  # (N, L, 2)
    weights: Any  # (N, L)
    covered: Any
    covered_weights: Any
    centres: Any  # (N, 1, 2)
    turns: Any  # (N, 2, 2) From an upright face of the usual size to its crop.
    parts: Any  # (N,) Which dataset.
    is_other: Any  # Whether that is one whose labellers may differ from the reference's.
    sides: Any  # 1 for the reference's faces, -1 for their mirror images, and 0 for the rest.


class LandmarkBatches:
    def __init__(
        self,
        faces: FaceSet,
        taught: Sequence[TrainingFace],
        settings: NetworkSettings,
        backgrounds: Sequence[Array],
        examples: Sequence[FaceExample],
    ) -> None:
        self.faces, self._size = replace(faces, faces=[*faces.faces, *taught]), settings.batch
        self._backgrounds, self._examples = backgrounds, examples
        self._labelled_parts = 1 + max(face.part for face in faces.faces)
        self._references = settings.reference_datasets or self._labelled_parts
        chances = faces.shared(faces.rarity() * faces.expressiveness(), settings.reference_datasets, _OTHERS_SHARE)
        if taught:
            chances = np.r_[(1 - _TAUGHT_SHARE) * chances, _TAUGHT_SHARE * replace(faces, faces=taught).rarity()]
        self._totals = chances.cumsum()

    def draw(self, rng: np.random.Generator, done: float) -> Batch:
        count = round(_EXAMPLES_SHARE * self._size) if self._examples else 0
        others, scheme = [pick(self._examples, rng) for _ in range(count)], self.faces.scheme
        copies, sides, usual = [], [], RECIPE if done < _GENTLE_FROM else _GENTLE
        # Another face's features would hide or show what the flags say.
        for_flagged = replace(usual, morphed=0, covered=0.6 * usual.covered)
        for index in self._totals.searchsorted(rng.random(self._size - count) * self._totals[-1]):
            face = self.faces.faces[index]
            sides.append(-1 if scheme.mirror and rng.random() < 0.5 else 1)
            face = face.mirrored(scheme.mirror_order) if sides[-1] < 0 else face
            recipe = usual if face.covered is None else for_flagged
            copies.append(render_copy(face, self.faces, recipe, rng, self._backgrounds))
        crops = [copy.face.pixels for copy in copies] + [_jittered_crop(example, rng) for example in others]
        shapes, parts = (np.array([getattr(copy.face, name) for copy in copies]) for name in ("shape", "part"))
        weights = np.where([copy.face.labelled for copy in copies], 1, _GUESS_WEIGHT)
        covered = np.array([copy.covered for copy in copies])
        flagged = np.array([[copy.face.covered is not None] for copy in copies]) | covered
        centres, axes = face_frame(shapes, self.faces.mean)
        return Batch(
            np.stack([stretched(recolour(crop, rng)) for crop in crops]),
            _floats([True] * len(copies) + [example.is_face for example in others]),
            _floats(to_xy(shapes)),
            _floats(weights),
            _floats(covered),
            _floats(weights * np.where(flagged, 1, _UNFLAGGED_WEIGHT)),
            _floats(to_xy(centres)),
            _floats(to_xy(axes * [1, 1j] / FACE_PIXELS)),
            np.minimum(parts, self._labelled_parts - 1),
            _floats((parts >= self._references) & (parts < self._labelled_parts)),
            _floats((parts < self._references) * sides),
        )


def _jittered_crop(example: FaceExample, rng: np.random.Generator) -> Array:
    shift_x, shift_y, growth, roll = rng.normal(size=4)
    moved = Frame(0.05 * complex(shift_x, shift_y), np.exp(0.08 * growth) * rotation(8 * roll))
    crop = cut(example.picture, example.frame.then(moved))[0]
    return np.ascontiguousarray(crop[:, :: rng.choice((-1, 1))])


def _floats(values: object) -> Array:
    return np.asarray(values, np.float32)
