"""Labelled faces in memory."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, aligned, frame_of
from facelm.core.head import Head
from facelm.core.picture import Picture
from facelm.core.schemes import Scheme, mean_shape

CONTEXT = 3.2  # Face sizes of the photo that are kept around a face.


@dataclass(frozen=True)
class TrainingFace:
    pixels: Array
    shape: Array  # Complete: points without a label have a plausible place.
    labelled: Array
    origin: int  # The same for copies of a face, which must not vouch for each other.
    part: int = 0  # Which of the datasets it comes from.
    covered: Array | None = None  # (L,) bool, if the labels say.

    @classmethod
    def cut(cls, picture: Picture, shape: Array, head: Head, mean: Array, most_pixels: float) -> TrainingFace:
        """The face's surroundings, at the photo's own resolution unless the face is larger than `most_pixels`."""
        complete = head.complete(shape)
        centre, axis = frame_of(complete, mean)
        step, reach = max(1.0, abs(axis) / most_pixels), abs(axis) * CONTEXT / 2
        left, top = max(0, int(centre.real - reach)), max(0, int(centre.imag - reach))
        right, bottom = min(picture.width, centre.real + reach), min(picture.height, centre.imag + reach)
        grid = Frame(complex(left, top), complex(step))
        pixels = picture.crop(grid, max(2, int((right - left) / step)), max(2, int((bottom - top) / step)))
        return cls(pixels, grid.to_face(complete), ~np.isnan(shape), zlib.crc32(pixels.data))

    def mirrored(self, order: Array) -> TrainingFace:
        shape = self.pixels.shape[1] - 1 - self.shape[order].conj()
        covered = None if self.covered is None else self.covered[order]
        return replace(
            self, pixels=cv2.flip(self.pixels, 1), shape=shape, labelled=self.labelled[order], covered=covered
        )


@dataclass(frozen=True)
class FaceSet:
    scheme: Scheme
    faces: Sequence[TrainingFace]
    are_faces: bool = True  # Other objects may lie any way up, and do not nod.

    def __len__(self) -> int:
        return len(self.faces)

    @cached_property
    def mean(self) -> Array:
        return mean_shape(self.scheme)

    @cached_property
    def head(self) -> Head:
        return Head.of(self.scheme)

    @cached_property
    def shapes(self) -> Array:
        return np.array([face.shape for face in self.faces])

    def subset(self, indices: Array) -> FaceSet:
        return replace(self, faces=[self.faces[index] for index in indices])

    def with_mirrors(self) -> FaceSet:
        if not self.scheme.mirror:
            return self
        order = self.scheme.mirror_order
        return replace(self, faces=[*self.faces, *(face.mirrored(order) for face in self.faces)])

    def split(self, rng: np.random.Generator) -> tuple[FaceSet, FaceSet]:
        """Faces to train on and faces held out, with copies of a face on one side."""
        held = held_out_groups(np.array([face.origin for face in self.faces]), rng)
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    def rarity(self, *, for_points: bool = True) -> Array:
        """Chances of drawing each face, higher where few faces have a similar shape."""
        shapes = aligned(self.shapes, self.mean).astype(np.complex64).view(np.float32)
        others = shapes[:: 1 + len(shapes) // 2000]
        squares = (shapes**2).sum(1)[:, None] - 2 * shapes @ others.T + (others**2).sum(1)
        rank = min(len(others) - 1, 1 + len(others) // 50)
        distance = np.sqrt(np.partition(squares, rank, axis=1)[:, rank].clip(1e-9), dtype=np.float64)
        weights = np.minimum(distance / np.median(distance), 2) ** 2
        if for_points:  # Guessed points teach less than labelled ones.
            weights *= np.array([face.labelled.mean() for face in self.faces])
        return weights / weights.sum()

    def shared(self, chances: Array, references: int | None, others_share: float) -> Array:
        """Chances of drawing each face, scaled so that datasets after the first `references` get their share."""
        is_other = np.array([references is not None and face.part >= references for face in self.faces])
        totals = np.bincount(is_other, chances, minlength=2)
        scaled = chances * np.where(is_other, others_share, 1 - others_share) / totals[is_other.astype(int)]
        return scaled / scaled.sum()

    def reduced(self, most_pixels: float) -> FaceSet:
        def own(face: TrainingFace) -> TrainingFace:
            step = abs(frame_of(face.shape, self.mean).axis) / most_pixels
            if step < 1.1:
                return face
            pixels, grid = Picture.of(face.pixels).reduced(step)
            return replace(face, pixels=pixels, shape=grid.to_face(face.shape))

        return replace(self, faces=list(map(own, self.faces)))

    def in_grey(self) -> FaceSet:
        greyed = [replace(face, pixels=cv2.cvtColor(face.pixels, cv2.COLOR_RGB2GRAY)) for face in self.faces]
        return replace(self, faces=greyed)

    def expressiveness(self) -> Array:
        """Weights that favour faces in which a closed outline, such as an eye, is unusually flat or round."""
        weights, shapes = np.ones(len(self)), aligned(self.shapes, self.mean)
        labelled = np.array([face.labelled for face in self.faces])
        for loop in (list(outline) for outline in self.scheme.outlines if outline[0] == outline[-1]):
            heights, known = np.ptp(shapes[:, loop].imag, axis=1), labelled[:, loop].all(1)
            low, high = np.quantile(heights, (0.025, 0.985))
            weights[known & ((heights < low) | (heights > high))] = 2.5
        return weights


def held_out_groups(groups: Array, rng: np.random.Generator) -> Array:
    """Which entries to hold out: a tenth of the groups, but of thousands only 150, or one in 28."""
    different = rng.permutation(np.unique(groups))
    return np.isin(groups, different[: np.clip(round(len(different) / 10), 1, max(150, len(different) // 28))])
