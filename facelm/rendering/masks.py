"""Where a face's mask lies, and painting it so that nothing of the face is left to recover."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, bounding_box, box_frame, fit_similarity
from facelm.core.records import Face, shape_of
from facelm.core.schemes import Scheme, mean_shape

Mask = Literal["blur", "blocks", "solid"]
# In units of the landmarks' box: the mask's middle, which is raised for the forehead, and half its width and height.
_MIDDLE, _HALF_WIDTH, _HALF_HEIGHT = -0.15j, 0.65, 0.76
_SQUARENESS = 2.5  # 2 is an ellipse.
_INNER_SCHEME_GROWTH = 1.8  # Points without a jaw line span only the middle of a face.
_SLACK_PIXELS = 4  # A tiny face's place is rough.
_CELLS = 5  # Across the mask. All that stays of a face is the mean colour of each.
_FEATHER = 0.04  # Of the mask's size, outside it.
_OUTLINE = np.exp(2j * np.pi * np.arange(48) / 48)
_OUTLINE /= (abs(_OUTLINE.real) ** _SQUARENESS + abs(_OUTLINE.imag) ** _SQUARENESS) ** (1 / _SQUARENESS)
_OUTLINE = _MIDDLE + _HALF_WIDTH * _OUTLINE.real + 1j * _HALF_HEIGHT * _OUTLINE.imag
_FRACTION_BITS = 3


class Paint(NamedTuple):
    mask: Mask
    colour: tuple[int, int, int]


def head_frame(face: Face, scheme: Scheme) -> Frame:
    """Turned with the face, and as large as the longer side of its points, since a profile's are narrow."""
    shape, turn = shape_of(face), 1 + 0j
    if scheme.mean and (~np.isnan(shape)).sum() >= 3:
        turn = complex(np.exp(1j * np.angle(fit_similarity(mean_shape(scheme), shape).axis[0])))
    x0, y0, x1, y1 = box = bounding_box(shape / turn)
    size = max(x1 - x0, y1 - y0, 2) * (1 if scheme.contour else _INNER_SCHEME_GROWTH) + _SLACK_PIXELS
    return Frame(complex(box_frame(box).centre * turn), float(size) * turn)


def hide(pixels: Array, frames: Sequence[Frame], mask: Mask, colour: Array | float) -> None:
    """In place, on a photo or on one plane of a frame. `colour` is in the pixels' own terms."""
    for frame in frames:
        outline, feather = frame.to_image(_OUTLINE), int(_FEATHER * min(abs(frame.axis), 2000)) * (mask == "blur")
        x0, y0, x1, y1 = bounding_box(outline) + (2 * feather + 1) * np.array([-1, -1, 1, 1])
        left, top = max(0, math.floor(x0)), max(0, math.floor(y0))
        part = pixels[top : max(0, math.ceil(y1) + 1), left : max(0, math.ceil(x1) + 1)]
        if not part.size:
            continue
        corners = ((outline - complex(left, top)).view(float).clip(-1e5, 1e5) * (1 << _FRACTION_BITS)).astype(np.int32)
        region = cv2.fillConvexPoly(np.zeros(part.shape[:2], np.uint8), corners.reshape(-1, 2), 1, shift=_FRACTION_BITS)
        cover = _cover(part, 2 * _HALF_WIDTH * abs(frame.axis), mask, colour)
        if feather:
            opacity = np.maximum(2 * cv2.blur(region.astype(np.float32), (2 * feather + 1,) * 2), region).clip(0, 1)
            opacity = opacity.reshape(opacity.shape + (1,) * (part.ndim - 2))
            part[:] = cover * opacity + part * (1 - opacity) + 0.5
        else:
            part[region > 0] = cover[region > 0]


def _cover(part: Array, width: float, mask: Mask, colour: Array | float) -> Array:
    if mask == "solid":
        return np.full_like(part, colour)
    counts = [min(max(1, round(side * _CELLS / width)), max(1, side // 2)) for side in part.shape[1::-1]]
    cells = cv2.resize(part, counts, interpolation=cv2.INTER_AREA)
    if mask == "blocks":
        return cv2.resize(cells, part.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    finer = cv2.blur(cv2.resize(cells, None, fx=4, fy=4), (5, 5))
    return cv2.resize(finer, part.shape[1::-1])
