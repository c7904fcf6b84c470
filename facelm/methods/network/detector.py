"""The network detector. It sees the photo reduced until the smallest face has 12 pixels, then at quarters of that."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture
from facelm.methods.detect.candidates import Candidates
from facelm.methods.network.landmarks import stretched
from facelm.runtime.graphs import Graph

BORDER_LEVEL = 114  # The grey beyond the photo.
STRIDE = 8
UNIT_PIXELS = 32  # Sizes are given as logarithms of their ratio to this.
_SMALLEST_PIXELS, _LARGEST_PIXELS = 12, 64
_LEVEL_STEP = 4
_TILE, _OVERLAP = 768, 96  # Larger levels are taken in pieces, which bounds the memory.
_SMALL_LEVEL = 128  # Levels under this get a margin all round, as a face may fill them.


@dataclass(frozen=True)
class NetworkDetector:
    graph: Graph
    placement: Array  # The centre and axis of the scheme's face within a detection; 0 and 1 unless borrowed.


def detect(picture: Picture, detector: NetworkDetector, smallest: float, least_logit: float) -> Candidates:
    """Faces from `smallest` pixels, at any roll, best first. Scores are the network's logits."""
    found = [
        _cells(
            detector,
            pixels[top : top + _TILE, left : left + _TILE],
            grid.then(Frame(complex(left, top), 1)),
            least_logit,
        )
        for pixels, grid in _levels(picture, smallest / _SMALLEST_PIXELS)
        for top in range(0, max(1, len(pixels) - _OVERLAP), _TILE - _OVERLAP)
        for left in range(0, max(1, pixels.shape[1] - _OVERLAP), _TILE - _OVERLAP)
    ]
    return Candidates(*map(np.concatenate, zip(*found))).distinct(0.4, 3.0)


def _levels(picture: Picture, step: float) -> Iterator[tuple[Array, Frame]]:
    pixels, grid = picture.resized(step)
    pixels = stretched(pixels)
    while True:
        margin = STRIDE * (min(pixels.shape[:2]) < _SMALL_LEVEL)
        below, right = (margin + -(side + 2 * margin) % (2 * STRIDE) for side in pixels.shape[:2])
        padded = cv2.copyMakeBorder(
            pixels, margin, below, margin, right, cv2.BORDER_CONSTANT, value=(BORDER_LEVEL,) * 3
        )
        yield padded, grid.then(Frame(-margin * (1 + 1j), 1))
        if min(pixels.shape[:2]) <= _LARGEST_PIXELS:
            return
        pixels, coarser = Picture.of(pixels).resized(_LEVEL_STEP)
        grid = grid.then(coarser)


def _cells(detector: NetworkDetector, pixels: Array, grid: Frame, least_logit: float) -> Candidates:
    ((outputs,),) = detector.graph(pixels)
    logits = outputs[0]
    rows, columns = np.nonzero((logits > least_logit) & (logits >= cv2.dilate(logits, None)))
    _, right, down, log_size, cos, sin = outputs[:, rows, columns].astype(np.float64)
    sizes = UNIT_PIXELS * np.exp(log_size.clip(-4, 2 * math.log(4)) / 2)
    centres = STRIDE * (columns + 1j * rows) + (STRIDE - 1) * (0.5 + 0.5j) + sizes * (right + 1j * down) / 4
    return Candidates(
        grid.to_image(centres), grid.axis * sizes * np.exp(1j * np.arctan2(sin, cos)), logits[rows, columns]
    )
