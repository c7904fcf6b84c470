"""A photo as the methods see it: something to cut patches from, at any scale and angle."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame

_MOST_SHARE_IN_PARTS = 0.5  # Of the photo. Once so much has been reduced for single crops, a whole level is cheaper.
_MARGIN = 3  # Reduced pixels around a part, for interpolation.


class Level(NamedTuple):
    """The photo reduced by a power of two, and the place in the photo of the reduced pixel (0, 0)."""

    pixels: Array
    reduction: int
    origin: complex

    def halved(self) -> Level:
        height, width = (side // 2 for side in self.pixels.shape[:2])
        halved = cv2.resize(self.pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        return Level(halved, 2 * self.reduction, self.origin + self.reduction * (0.5 + 0.5j))

    def around(self, centre: complex, reach: float, block: int) -> Level:
        """The part within `reach` of a place in the photo. It starts at a multiple of `block` pixels."""
        own, reach = (centre - self.origin) / self.reduction, reach / self.reduction
        left, top = (max(0, int(middle - reach) // block * block) for middle in (own.real, own.imag))
        pixels = self.pixels[top : int(own.imag + reach), left : int(own.real + reach)]
        return Level(pixels, self.reduction, self.origin + self.reduction * complex(left, top))


class _Part(NamedTuple):
    """As much of a level as a square of the photo needs."""

    level: Level
    centre: complex
    reach: float

    def serves(self, centre: complex, reach: float, reduction: int) -> bool:
        """As it is, or halved once more."""
        offset, growth = centre - self.centre, reduction - self.level.reduction
        is_within = max(abs(offset.real), abs(offset.imag)) + reach + _MARGIN * growth <= self.reach
        return is_within and growth in (0, self.level.reduction)


@dataclass
class _Parts:
    last: _Part | None = None  # A face is cropped several times in a row.
    area: float = 0.0  # Of all so far.


class Picture:
    """An image pyramid whose levels are decoded or computed when first needed."""

    def __init__(self, width: int, height: int, decode: Callable[[int], Level], orientation: int = 1) -> None:
        """`decode(n)` gives the photo reduced by n, or by a smaller power of two."""
        self.width, self.height, self.orientation = width, height, orientation
        self.decode = decode
        self._levels: dict[int, Level] = {}
        self._parts = _Parts()
        self._x_sign, self._as_grey = 1, False
        self.has_pixels = True

    @classmethod
    def of(cls, pixels: Array) -> Picture:
        return cls(pixels.shape[1], pixels.shape[0], lambda _: Level(pixels, 1, 0j))

    @classmethod
    def absent(cls, width: int, height: int) -> Picture:
        """A photo of which only the size is known."""
        picture = cls(width, height, lambda _: Level(np.zeros((1, 1), np.uint8), 1, 0j))
        picture.has_pixels = False
        return picture

    def grey(self) -> Picture:
        """The same levels, cropped in grey."""
        other = copy.copy(self)
        other._as_grey = True
        return other

    def verify(self) -> None:
        """Decode the photo if nothing has, so that a damaged one is noticed."""
        if not self._levels:
            self.level(max(self.width, self.height))

    def mirrored(self) -> Picture:
        """The same levels, cropped with x negated: the point z here is −z̄ there."""
        other = copy.copy(self)
        other._x_sign = -self._x_sign
        return other

    def level(self, step: float) -> Level:
        """The coarsest level that serves for sampling every `step` pixels of the photo."""
        level, wanted = self._at_hand(step)
        while level.reduction < wanted:
            level = level.halved()
            self._levels[level.reduction] = level
        return level

    def _at_hand(self, step: float) -> tuple[Level, int]:
        """The nearest level that has been decoded or computed, and the reduction that is wanted."""
        limit = max(1, min(self.width, self.height) // 2)
        wanted = 1 << int(math.log2(max(1, min(step * 1.2, limit))))
        if not any(reduction <= wanted for reduction in self._levels):
            decoded = self.decode(wanted)
            self._levels[decoded.reduction] = decoded
        return self._levels[max(reduction for reduction in self._levels if reduction <= wanted)], wanted

    def _level_around(self, centre: complex, reach: float, step: float) -> Level:
        """As `level`, but a small part of a large photo is reduced alone."""
        level, wanted = self._at_hand(step)
        if level.reduction == wanted:
            return level
        if (part := self._parts.last) and part.serves(centre, reach, wanted):
            return part.level if part.level.reduction == wanted else part.level.halved()
        self._parts.area += (2 * reach) ** 2
        is_small = self._parts.area < _MOST_SHARE_IN_PARTS * self.width * self.height
        is_within = 0 <= centre.real < self.width and 0 <= centre.imag < self.height
        if not (is_small and is_within):
            return self.level(step)
        level = level.around(centre, reach + _MARGIN * wanted, 2 * wanted // level.reduction)
        while level.reduction < wanted:
            level = level.halved()
        self._parts.last = _Part(level, centre, reach)
        return level

    def crop(
        self,
        grid: Frame,
        width: int,
        height: int,
        *,
        border: int = cv2.BORDER_REPLICATE,
        border_level: int = 0,
        interpolation: int = cv2.INTER_LINEAR,
    ) -> Array:
        """The patch whose pixel (u, v) lies at `grid.to_image(u + iv)`. Beyond the photo its edge repeats."""
        half, sign = complex(width, height) / 2, self._x_sign
        middle = grid.to_image(half)
        reach = (abs(grid.axis.real) + abs(grid.axis.imag)) * max(width, height) / 2
        level = self._level_around(complex(sign * middle.real, middle.imag), reach, abs(grid.axis))
        step = grid.axis / level.reduction
        origin = (complex(sign * grid.centre.real, grid.centre.imag) - level.origin) / level.reduction
        matrix = np.array([[sign * step.real, -sign * step.imag, origin.real], [step.imag, step.real, origin.imag]])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        patch = cv2.warpAffine(level.pixels, matrix, (width, height), None, flags, border, (border_level,) * 3)
        return cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY) if self._as_grey and patch.ndim == 3 else patch

    def resized(self, step: float) -> tuple[Array, Frame]:
        """As `reduced`, but quicker, and in the colours that were decoded."""
        level = self.level(step)
        zoom = level.reduction / step
        if min(level.pixels.shape[:2]) * zoom < 1:
            return self.reduced(step)
        pixels = level.pixels if zoom == 1 else cv2.resize(level.pixels, None, fx=zoom, fy=zoom)
        return pixels, Frame(level.origin + (step - level.reduction) * (0.5 + 0.5j), complex(step))

    def thumbnail(self, width: int, height: int) -> Array:
        """In grey, from a few samples for each pixel."""
        samples = cv2.resize(self.level(1).pixels, (4 * width, 4 * height), interpolation=cv2.INTER_NEAREST)
        small = cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(small, cv2.COLOR_RGB2GRAY) if small.ndim == 3 else small

    def reduced(self, step: float) -> tuple[Array, Frame]:
        """The whole photo sampled every `step` pixels, and the transform from those samples to the photo."""
        grid = Frame((step - 1) * (0.5 + 0.5j), complex(step))
        return self.crop(grid, max(1, round(self.width / step)), max(1, round(self.height / step))), grid


def centred_grid(frame: Frame, face_pixels: float, side: int) -> Frame:
    """The pixel grid of a square patch that shows a face upright, centred and `face_pixels` large."""
    return frame.then(Frame(-(side - 1) * (0.5 + 0.5j) / face_pixels, 1 / face_pixels))
