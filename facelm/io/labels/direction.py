"""Labels whose y runs up from the bottom, and telling from the photos whether it does."""

import math
import os
from collections.abc import Sequence

import cv2
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, fit_similarity, procrustes_mean
from facelm.core.picture import centred_grid
from facelm.core.records import Annotation
from facelm.io.photos import open_picture, read_info

_MOST_PHOTOS, _FEWEST_PHOTOS = 24, 4
_OBJECT_PIXELS, _PATCH = 160, 13
_PLAINLY_MORE = 1.5


def y_down(faces: Sequence[Annotation]) -> list[Annotation]:
    """Shapes without their photos get a height that holds them all, by which they are written back as they were."""
    highest = math.ceil(max(np.nanmax(face.shape.imag, initial=0) for face in faces)) + 1

    def flipped(face: Annotation) -> Annotation:
        if not os.path.isfile(face.image):
            return face._replace(shape=face.shape.conj() + 1j * highest, frame="stored", size=(0, highest))
        return face._replace(shape=face.shape.conj() + 1j * read_info(face.image).stored_size[1], frame="stored")

    return list(map(flipped, faces))


def runs_up(faces: Sequence[Annotation]) -> bool:
    """In the right direction, each landmark lies on the same pattern in every photo."""
    usual = max(len(face.shape) for face in faces)
    whole = [face for face in faces if len(face.shape) == usual and not np.isnan(face.shape).any()]
    some = whole[:: 1 + len(whole) // _MOST_PHOTOS]
    if len(some) >= _FEWEST_PHOTOS:
        down, up = _shared_pattern(some), _shared_pattern(y_down(some))
        if max(up, down) > _PLAINLY_MORE * min(up, down):
            return up > down
    raise FacelmError(
        f"{faces[0].source}: the photos do not show which way y runs; pass --label-frame y-up if it counts from the "
        "bottom, as in ml-morph and TPS, or --label-frame shown if from the top"
    )


def _shared_pattern(faces: Sequence[Annotation]) -> float:
    """The energy of what the patches around the landmarks have in common, less what chance would leave."""
    mean = procrustes_mean(np.array([face.shape for face in faces]))

    def patches(face: Annotation) -> Array:
        picture, axis = open_picture(face.image), fit_similarity(mean, face.shape).axis[0]
        grids = (centred_grid(Frame(point, axis), _OBJECT_PIXELS, _PATCH) for point in face.shape)
        cut = np.array([picture.crop(grid, _PATCH, _PATCH) for grid in grids], np.float32)
        return cut - [cv2.GaussianBlur(patch, (0, 0), 2) for patch in cut]

    seen = np.array([patches(face) for face in faces])
    chance = seen.var(0, ddof=1).mean() / len(seen)
    return float(max((seen.mean(0) ** 2).mean() - chance, chance))
