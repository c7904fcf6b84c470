"""Labelled faces in memory."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from facelm.geometry import Array, Frame, aligned, face_frame
from facelm.picture import Picture
from facelm.pose import Head
from facelm.schemes import Scheme

CONTEXT = 3.2  # Face sizes of the photo that are kept around a face.


@dataclass(frozen=True)
class TrainingFace:
    pixels: Array
    shape: Array  # Complete: points without a label have a plausible place.
    labelled: Array
    origin: int  # The same for copies of a face, which must not vouch for each other.

    @classmethod
    def cut(cls, picture: Picture, shape: Array, head: Head, mean: Array, most_pixels: float) -> "TrainingFace":
        """The face's surroundings, at the photo's own resolution unless the face is larger than `most_pixels`."""
        complete = head.complete(shape)
        (centre,), (axis,) = face_frame(complete, mean)
        step, reach = max(1.0, abs(axis) / most_pixels), abs(axis) * CONTEXT / 2
        left, top = max(0, int(centre.real - reach)), max(0, int(centre.imag - reach))
        right, bottom = min(picture.width, centre.real + reach), min(picture.height, centre.imag + reach)
        grid = Frame(complex(left, top), complex(step))
        pixels = picture.crop(grid, max(2, int((right - left) / step)), max(2, int((bottom - top) / step)))
        return cls(pixels, grid.to_face(complete), ~np.isnan(shape), zlib.crc32(pixels.data))

    def mirrored(self, order: Array) -> "TrainingFace":
        shape = self.pixels.shape[1] - 1 - self.shape[order].conj()
        return replace(self, pixels=cv2.flip(self.pixels, 1), shape=shape, labelled=self.labelled[order])


@dataclass(frozen=True)
class FaceSet:
    scheme: Scheme
    faces: Sequence[TrainingFace]

    def __len__(self) -> int:
        return len(self.faces)

    @cached_property
    def mean(self) -> Array:
        return self.scheme.mean_shape

    @cached_property
    def head(self) -> Head:
        return Head.of(self.scheme)

    @cached_property
    def shapes(self) -> Array:
        return np.array([face.shape for face in self.faces])

    def subset(self, indices: Array) -> "FaceSet":
        return FaceSet(self.scheme, [self.faces[index] for index in indices])

    def with_mirrors(self) -> "FaceSet":
        if not self.scheme.mirror:
            return self
        order = self.scheme.mirror_order
        return FaceSet(self.scheme, [*self.faces, *(face.mirrored(order) for face in self.faces)])

    def split(self, rng: np.random.Generator) -> tuple["FaceSet", "FaceSet"]:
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


def held_out_groups(groups: Array, rng: np.random.Generator) -> Array:
    """Which entries to hold out: a tenth of the groups, at least one and at most 150."""
    different = rng.permutation(np.unique(groups))
    return np.isin(groups, different[: np.clip(round(len(different) / 10), 1, 150)])
