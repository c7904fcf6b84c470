"""Face proposals from visual-word votes over an image pyramid (after Shen et al. 2013, the paper's detector).

All exemplars' votes for a word are collapsed into one table, with a lane for each view of the face.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from facelm.core.geometry import Array, Frame, rotation
from facelm.core.picture import Picture
from facelm.features.vocabulary import Vocabulary
from facelm.methods.detect.candidates import Candidates
from facelm.runtime import simd
from facelm.runtime.jit import inlined, kernel

FACE_PIXELS, STRIDE = 32, 4
WINDOW = 10  # Words along each side of a face's window.
WINDOW_PIXELS = (WINDOW + 2) * STRIDE + 2
PYRAMID_STEP = 2 ** (1 / 3)
VIEWS = 8
VIEW_ROLLS = np.array([-36, -12, 12, 36, -20, 20, -20, 20])  # degrees
VIEW_SIDES = np.array([0, 0, 0, 0, -1, -1, 1, 1])  # Frontal, or a profile that looks left or right.
_TABLE_ROW = WINDOW * VIEWS
_MARGIN = 16  # Pixels around each level, for faces that the photo's edge cuts.


@dataclass(frozen=True)
class VoteTables:
    vocabulary: Vocabulary
    votes: Array  # (V, WINDOW², VIEWS) int8: what a word at each place in the window says for each view.
    offsets: Array  # (VIEWS,) in the same units; a window is proposed if its sum is positive.


def propose(picture: Picture, tables: VoteTables, smallest: float) -> Candidates:
    """Windows whose votes peak above zero, for faces from `smallest` pixels."""
    found = [Candidates(np.zeros(0, complex), np.zeros(0, complex), np.zeros(0, np.float32))]
    for words, windows in word_pyramid(picture, tables.vocabulary, smallest):
        found.append(level_peaks(words, windows, tables)[1])
    return Candidates(*map(np.concatenate, zip(*found))).distinct(0.2, 1.35)


def word_pyramid(picture: Picture, vocabulary: Vocabulary, smallest: float) -> Iterator[tuple[Array, Frame]]:
    """Each level's words, and the transform from a window's first word to the window's centre in the photo."""
    step = smallest * PYRAMID_STEP**0.5 / FACE_PIXELS
    while step * FACE_PIXELS < 1.4 * min(picture.width, picture.height):
        width, height = (round(side / step) + 2 * _MARGIN for side in (picture.width, picture.height))
        grid = Frame(-_MARGIN * step * (1 + 1j), complex(step))
        words = vocabulary.quantise(picture.crop(grid, max(width, WINDOW_PIXELS), max(height, WINDOW_PIXELS)))
        yield words, grid.then(Frame(vocabulary.origin + STRIDE * (WINDOW - 1) * (0.5 + 0.5j), STRIDE))
        step *= PYRAMID_STEP


def level_peaks(words: Array, windows: Frame, tables: VoteTables) -> tuple[Array, Candidates]:
    """The positive local maxima of one level: their (row, column), and their frames in the photo."""
    rows, columns = (side - WINDOW + 1 for side in words.shape)
    scores, views = np.zeros((rows + 2, columns + 2), np.float32), np.empty((rows, columns), np.uint8)
    peaks = np.empty((rows * columns, 2), np.int64)
    peaks = peaks[: _vote(words, tables.votes, tables.offsets, scores, views, peaks)]
    row, column = peaks.T
    axes = windows.axis * FACE_PIXELS / STRIDE * rotation(VIEW_ROLLS)[views[row, column]]
    return peaks, Candidates(windows.to_image(column + 1j * row), axes, scores[row + 1, column + 1])


@inlined
def _add_row(words: Array, votes: Array, y: int, sums: Array) -> None:
    # Words a window apart go one after another, so that none waits for the sums that the last one stored.
    for first in range(WINDOW):
        for column in range(first, len(words), WINDOW):
            source, target = (words[np.uint64(column)] * WINDOW + y) * _TABLE_ROW, (len(words) - 1 - column) * VIEWS
            simd.store(sums, target, simd.load(sums, target, _TABLE_ROW) + simd.load(votes, source, _TABLE_ROW))


@kernel
def _vote(words: Array, votes: Array, offsets: Array, scores: Array, views: Array, peaks: Array) -> int:
    """`scores` has a border of zeros. Returns the number of peaks."""
    rows, columns = views.shape
    last = words.shape[1] - 1
    # The sums of the last WINDOW rows of windows, right to left, so that a row of a word's table adds to neighbours.
    sums = np.zeros((WINDOW, last + WINDOW, VIEWS), np.float32)
    for word_row in range(len(words)):
        for y in range(max(0, word_row - rows + 1), min(WINDOW, word_row + 1)):
            _add_row(words[word_row], votes, y, sums[(word_row - y) % WINDOW])
        done = word_row - WINDOW + 1
        if done >= 0:
            finished = sums[done % WINDOW]
            for column in range(columns):
                total = simd.load(finished, (last - column) * VIEWS, VIEWS) + simd.load(offsets, 0, VIEWS)
                scores[done + 1, column + 1], views[done, column] = simd.largest(total), simd.argmax(total)
            finished[:] = 0
    count = 0
    for row in range(rows):
        for column in range(columns):
            score = scores[row + 1, column + 1]
            is_peak = score > 0
            for around in range(9 if is_peak else 0):
                other = scores[row + around // 3, column + around % 3]
                # Of equal neighbours, as on a blank wall, only the first is a peak.
                is_peak &= score > other or (score == other and around >= 4)
            if is_peak:
                peaks[count, 0], peaks[count, 1] = row, column
                count += 1
    return count
