"""From a video's YUV to the RGB that an ordinary screen shows."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array

# FFmpeg's numbers, from ITU-T H.273.
BT709, BT601, BT2020, PQ, HLG = 1, 6, 9, 16, 18
LIMITED, FULL = 1, 2
_LUMA_SHARES = {BT709: (0.2126, 0.0722), BT2020: (0.2627, 0.0593), BT601: (0.299, 0.114)}  # Of red and of blue.
_BT2020_TO_BT709 = np.float32([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])  # type: ignore[arg-type]
_KNEE, _BRIGHTEST, _TONES = 0.6, 8.0, 1 << 16  # In units of diffuse white.


class Colours(NamedTuple):
    matrix: int
    range: int
    primaries: int
    transfer: int
    bits: int

    @classmethod
    def of(cls, matrix: int, range: int, primaries: int, transfer: int, bits: int, height: int) -> Colours:
        """As players do, this takes untagged video for BT.709 if it is of high definition."""
        unstated = BT709 if height > 576 else BT601
        known = {BT709: BT709, 5: BT601, BT601: BT601, BT2020: BT2020, 10: BT2020}.get(matrix, unstated)
        primaries, transfer = (BT709 if tag in (0, 2) else tag for tag in (primaries, transfer))
        return cls(known, FULL if range == FULL else LIMITED, primaries, transfer, bits)

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    def to_rgb(self, yuv: Array) -> Array:
        """(H, W, 3) at this depth, to uint8."""
        if self.bits == 8 and not self.is_hdr:
            return cv2.transform(yuv, _rgb_matrix(self, 255))
        signal = cv2.transform(yuv.astype(np.uint16, copy=False), _rgb_matrix(self, 1023))
        if not self.is_hdr:
            return cv2.convertScaleAbs(signal, alpha=255 / 1023)
        light = _light(self.transfer).take(signal, mode="clip")
        if self.primaries == BT2020:
            light = cv2.transform(light, _BT2020_TO_BT709)
        return _tones().take(light)

    def from_rgb(self, rgb: tuple[int, int, int]) -> Array:
        matrix = _rgb_matrix(self, 255)
        return np.linalg.solve(matrix[:, :3], rgb - matrix[:, 3])


@cache
def _rgb_matrix(colours: Colours, white: int) -> Array:
    red, blue = _LUMA_SHARES[colours.matrix]
    green, unit = 1 - red - blue, 1 << (colours.bits - 8)
    mixing = np.array(
        [[1, 0, 2 - 2 * red], [1, -blue * (2 - 2 * blue) / green, -red * (2 - 2 * red) / green], [1, 2 - 2 * blue, 0]]
    )
    spans, black = ((255, 255, 255), 0) if colours.range == FULL else ((219, 224, 224), 16)
    linear = white * mixing / np.multiply(spans, unit)
    return np.c_[linear, -linear @ np.multiply((black, 128, 128), unit)].astype(np.float32)


@cache
def _light(transfer: int) -> Array:
    """For each of 1,024 levels, the light that it stands for, as an index into `_tones` (ITU-R BT.2100 and BT.2408)."""
    signal = np.linspace(0, 1, 1024)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return (np.minimum(nits / 203 / _BRIGHTEST, 1) * (_TONES - 1)).round().astype(np.uint16)


@cache
def _tones() -> Array:
    """Light is kept up to a knee, and what is brighter is pressed into the rest."""
    light = np.linspace(0, _BRIGHTEST, _TONES)
    over = (light - _KNEE).clip(0) / (1 - _KNEE)
    return (255 * (np.minimum(light, _KNEE) + (1 - _KNEE) * np.tanh(over)) ** (1 / 2.4)).round().astype(np.uint8)
