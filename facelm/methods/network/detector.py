"""The network detector. It sees the photo reduced until the smallest face has 12 pixels, then at quarters of that."""

import math
from collections.abc import Iterable, Iterator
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
# A likely face of up to so many times the smallest size earns a look this much closer, this many sizes above and below.
_LIKELY_LOGIT, _SMALL_UP_TO, _CLOSER, _BAND = 0.3, 1.4, 1.5, 3
_TILE, _OVERLAP = 768, 96  # Larger levels are taken in pieces, which bounds the memory.
_SMALL_LEVEL = 128  # Levels under this get a margin all round, as a face may fill them.


@dataclass(frozen=True)
class NetworkDetector:
    graph: Graph
    placement: Array  # The centre and axis of the scheme's face within a detection; 0 and 1 unless borrowed.


def detect(picture: Picture, detector: NetworkDetector, smallest: float, least_logit: float) -> Candidates:
    """Faces from `smallest` pixels, at any roll, best first. Scores are the network's logits."""
    step = smallest / _SMALLEST_PIXELS
    found = _joined(_search(detector, pixels, grid, least_logit) for pixels, grid in _levels(picture, step))
    is_small = (abs(found.axes) < _SMALL_UP_TO * smallest) & (found.scores > _LIKELY_LOGIT)
    if is_small.any() and step > 1:
        # Where one face is barely large enough, others at its height are, and they are clearer from nearer.
        pixels, grid = picture.resized(max(1, step / _CLOSER))
        rows, reach = grid.to_face(found.centres[is_small]).imag, _BAND * smallest / abs(grid.axis)
        top, bottom = max(0, int(rows.min() - reach)), int(rows.max() + reach)
        closer = _search(detector, stretched(pixels)[top:bottom], grid.then(Frame(1j * top, 1)), least_logit)
        found = _joined([found, closer.select(abs(closer.axes) < 2 * _SMALL_UP_TO * smallest)])
    return found


def _joined(parts: Iterable[Candidates]) -> Candidates:
    return Candidates(*map(np.concatenate, zip(*parts))).distinct(0.4, 3.0)


def _levels(picture: Picture, step: float) -> Iterator[tuple[Array, Frame]]:
    pixels, grid = picture.resized(step)
    yield (pixels := stretched(pixels)), grid
    while min(pixels.shape[:2]) > _LARGEST_PIXELS:
        pixels, coarser = Picture.of(pixels).resized(_LEVEL_STEP)
        yield pixels, (grid := grid.then(coarser))


def _search(detector: NetworkDetector, pixels: Array, grid: Frame, least_logit: float) -> Candidates:
    margin = STRIDE * (min(pixels.shape[:2]) < _SMALL_LEVEL)
    below, right = (margin + -(side + 2 * margin) % (2 * STRIDE) for side in pixels.shape[:2])
    pixels = cv2.copyMakeBorder(pixels, margin, below, margin, right, cv2.BORDER_CONSTANT, value=(BORDER_LEVEL,) * 3)
    tops, lefts = (range(0, max(1, side - _OVERLAP), _TILE - _OVERLAP) for side in pixels.shape[:2])
    return _joined(
        _cells(
            detector,
            pixels[top : top + _TILE, left : left + _TILE],
            grid.then(Frame(complex(left - margin, top - margin), 1)),
            least_logit,
        )
        for top in tops
        for left in lefts
    )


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
