"""The network detector. One network proposes faces in a pyramid of the photo, and another looks at each from nearer."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture, centred_grid
from facelm.methods.detect.candidates import Candidates
from facelm.methods.network.landmarks import size_and_tilt, stretched
from facelm.runtime.graphs import Graph

BORDER_LEVEL = 114  # The grey beyond the photo.
STRIDE = 8
UNIT_PIXELS = 32  # The proposer gives sizes as logarithms of their ratio to this.
CHECKED_SIDE, CHECKED_FACE_PIXELS = 64, 34  # What the verifier sees.
_SMALLEST_PIXELS, _LARGEST_PIXELS = 12, 64
_CLOSE_UP_SIDE = 42
_COARSEST_STRIDE = 32
_TILE, _OVERLAP = 768, 96  # Larger levels are taken in pieces, which bounds the memory.
_SMALL_LEVEL = 128  # Levels under this get a margin all round, as a face may fill them.
# Within so many sizes, and this ratio of sizes, two places are one face. Corrected places lie closer.
_SAME_PROPOSED, _SAME_CHECKED = (0.36, 2.5), (0.27, 2.0)
_CHECKED_AT_ONCE = 32
_IN_DOUBT = (-0.5, 4.0)  # The sum of both networks' logits: from so far below the odds that are wanted, and up to this.
# From this size a place can be a group, whose faces lie within so many of its sizes and have such shares of that.
_GROUP_PIXELS, _GROUP_REACH, _MEMBER_SHARES = 48, 0.6, (0.15, 0.5)


@dataclass(frozen=True)
class NetworkDetector:
    proposer: Graph
    placement: Array  # The centre and axis of the scheme's face within a detection; 0 and 1 unless borrowed.
    verifiers: tuple[Graph, ...]  # One, or none.
    calibration: Array  # Logistic weights for the evidence of `verified`, then an offset.


def detect(picture: Picture, detector: NetworkDetector, smallest: float, least_odds: float) -> Candidates:
    """Faces from about `smallest` pixels, at any roll, best first. Scores are log odds."""
    proposed = propose(picture, detector.proposer, smallest, least_logit(least_odds))
    found, evidence = verified(picture, proposed, detector.verifiers, least_odds)
    found = found._replace(scores=evidence @ detector.calibration[:-1] + detector.calibration[-1])
    return found.select(found.scores > least_odds).distinct(*_SAME_CHECKED)


def least_logit(least_odds: float) -> float:
    """The more doubtful the faces that are wanted, the more proposals are worth a second look."""
    return min(max(-0.6 + 0.3 * least_odds, -2.0), -0.5)


def propose(picture: Picture, proposer: Graph, smallest: float, least: float) -> Candidates:
    """Scores are the proposer's logits."""
    levels = (picture.resized(step) for step in _steps(picture, smallest / _SMALLEST_PIXELS))
    found = _joined(part for pixels, grid in levels for part in _search(proposer, stretched(pixels), grid, least))
    return found.select(abs(found.axes) > 0.55 * smallest)


def verified(
    picture: Picture, found: Candidates, verifiers: tuple[Graph, ...], least_odds: float
) -> tuple[Candidates, Array]:
    """The places as the verifier corrects them, and the evidence (N, 5) for each.

    That is the proposer's logit; the verifier's; the verifier's at the corrected place in the mirror, for those that
    are in doubt; its tilt; and by how much a smaller face within it is surer.
    """
    first = second = np.zeros(len(found.scores))
    for verifier in verifiers if len(first) else ():
        found, first = _checked(picture, found, verifier)
        second, total = first.copy(), found.scores + first
        if len(doubtful := np.flatnonzero((total > min(least_odds, -1.5) + _IN_DOUBT[0]) & (total < _IN_DOUBT[1]))):
            again, second[doubtful] = _checked(picture.mirrored(), _mirrored(found.select(doubtful)), verifier)
            found.centres[doubtful], found.axes[doubtful], _ = _mirrored(again)
    outdone = _outdone_by_a_member(found._replace(scores=found.scores + first + second))
    return found, np.stack([found.scores, first, second, size_and_tilt(found.axes)[1], outdone], axis=-1)


def _outdone_by_a_member(found: Candidates) -> Array:
    """From afar, two heads and a pair of hands can pass for eyes and a mouth."""
    faces, margins = found.select(found.scores > _IN_DOUBT[1]), np.zeros(len(found.axes))
    for number in np.flatnonzero(abs(found.axes) > _GROUP_PIXELS):
        centre, size = found.centres[number], abs(found.axes[number])
        is_within, shares = abs(faces.centres - centre) < _GROUP_REACH * size, abs(faces.axes) / size
        is_member = is_within & (shares > _MEMBER_SHARES[0]) & (shares < _MEMBER_SHARES[1])
        margins[number] = (faces.scores[is_member] - found.scores[number]).max(initial=0)
    return margins


def _checked(picture: Picture, found: Candidates, verifier: Graph) -> tuple[Candidates, Array]:
    crops = (checked_crop(picture, frame) for frame in found.frames())
    outputs = np.concatenate([verifier(np.stack(some))[0] for some in batched(crops, _CHECKED_AT_ONCE)])
    logits, right, down, log_growth, cos, sin = outputs.astype(np.float64).T
    change = np.exp(log_growth.clip(-2, 2) / 2 + 1j * np.arctan2(sin, cos))
    return Candidates(found.centres + found.axes * (right + 1j * down) / 4, found.axes * change, found.scores), logits


def _mirrored(found: Candidates) -> Candidates:
    return Candidates(-found.centres.conj(), found.axes.conj(), found.scores)


def checked_crop(picture: Picture, frame: Frame) -> Array:
    return stretched(warped(picture, centred_grid(frame, CHECKED_FACE_PIXELS, CHECKED_SIDE), CHECKED_SIDE))


def warped(picture: Picture, grid: Frame, side: int) -> Array:
    return picture.crop(grid, side, side, border=cv2.BORDER_CONSTANT, border_level=BORDER_LEVEL)


def _joined(parts: Iterable[Candidates]) -> Candidates:
    return Candidates(*map(np.concatenate, zip(*parts))).distinct(*_SAME_PROPOSED)


def _steps(picture: Picture, finest: float) -> Iterator[float]:
    """The coarse levels do not depend on the finest, so a large face is seen alike whatever the smallest is."""
    yield (step := finest)
    for coarser in (4, 8, 32, 128, 512):
        is_needed = min(picture.width, picture.height) > _LARGEST_PIXELS * step
        if is_needed and coarser > finest * (2.5 if coarser == 4 else 1.2):
            yield (step := coarser)
    # A face that fills the photo would be at the limit of what the proposer knows.
    if (closest := min(picture.width, picture.height) / _CLOSE_UP_SIDE) > 1.2 * step:
        yield closest


def _search(proposer: Graph, pixels: Array, grid: Frame, least: float) -> Iterator[Candidates]:
    margin = STRIDE * (min(pixels.shape[:2]) < _SMALL_LEVEL)
    below, right = (margin + -(side + 2 * margin) % _COARSEST_STRIDE for side in pixels.shape[:2])
    pixels = cv2.copyMakeBorder(pixels, margin, below, margin, right, cv2.BORDER_CONSTANT, value=(BORDER_LEVEL,) * 3)
    tops, lefts = (range(0, max(1, side - _OVERLAP), _TILE - _OVERLAP) for side in pixels.shape[:2])
    for top in tops:
        for left in lefts:
            tile_grid = grid.then(Frame(complex(left - margin, top - margin), 1))
            yield _cells(proposer, pixels[top : top + _TILE, left : left + _TILE], tile_grid, least)


def _cells(proposer: Graph, pixels: Array, grid: Frame, least: float) -> Candidates:
    ((outputs,),) = proposer(pixels[None])
    rows, columns = np.nonzero(outputs[0] > least)
    logits, right, down, log_size, cos, sin = outputs[:, rows, columns].astype(np.float64)
    sizes = UNIT_PIXELS * np.exp(log_size.clip(-4, 2 * math.log(4)) / 2)
    centres = STRIDE * (columns + 1j * rows) + (STRIDE - 1) * (0.5 + 0.5j) + sizes * (right + 1j * down) / 4
    return Candidates(grid.to_image(centres), grid.axis * sizes * np.exp(1j * np.arctan2(sin, cos)), logits)
