"""A video's frame as a picture. It stays in YUV, since converting all of it would take as long as decoding it."""

from collections.abc import Sequence

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Level, Picture
from facelm.io.video.colour import Colours


class PlanarPicture(Picture):
    """Its own pyramid is that of the luma. The two chroma planes have half its width and height."""

    def __init__(self, planes: Sequence[Array], colours: Colours) -> None:
        luma = planes[0]
        super().__init__(luma.shape[1], luma.shape[0], lambda _: Level(luma, 1, 0j))
        self.planes, self.colours = planes, colours
        self._chroma = [Picture.of(plane) for plane in planes[1:]]

    def mirrored(self) -> Picture:
        other = super().mirrored()
        assert isinstance(other, PlanarPicture)
        other._chroma = [plane.mirrored() for plane in self._chroma]
        return other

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
        unit = 1 << (self.colours.bits - 8)
        luma = super().crop(
            grid, width, height, border=border, border_level=border_level * unit, interpolation=interpolation
        )
        if self._as_grey:
            return luma if unit == 1 else cv2.convertScaleAbs(luma, alpha=1 / unit)
        halved = Frame((grid.centre - complex(self._x_sign, 1) / 2) / 2, grid.axis / 2)
        chroma = (plane.crop(halved, width, height, border=border, border_level=128 * unit) for plane in self._chroma)
        return self.colours.to_rgb(cv2.merge((luma, *chroma)))

    def resized(self, step: float) -> tuple[Array, Frame]:
        if min(self.width, self.height) < 2 * step:
            return self.reduced(step)
        luma, grid = super().resized(step)
        chroma = (cv2.resize(plane.level(step / 2).pixels, luma.shape[::-1]) for plane in self._chroma)
        return self.colours.to_rgb(cv2.merge((luma, *chroma))), grid

    def thumbnail(self, width: int, height: int) -> Array:
        small = super().thumbnail(width, height)
        return (small >> (self.colours.bits - 8)).astype(np.uint8, copy=False)
