"""Shape regularisation by a consensus of exemplars (Smith et al. 2014, section 3.6, after Belhumeur et al.)."""

import numpy as np

from facelm.core.geometry import Array
from facelm.core.settings import SearchSettings
from facelm.runtime.jit import inlined, kernel

PEAKS = 2
RESPONSE_FLOOR = 0.05  # What a covered landmark scores, as a share of its map's peak.
_SHORTEST_PAIR, _SMALLEST_SPREAD, _MOST_SHIFT = 0.3, 0.015, 0.35  # In face sizes.
_MOST_SCALE, _MOST_TURN = 1.6, np.radians(35)


def consensus_of_exemplars(
    maps: Array, heights: Array, shapes: Array, face_nodes: float, search: SearchSettings, rng: np.random.Generator
) -> Array:
    """Fit exemplar shapes (K, L) to pairs of peaks, keep the best fits, and let them vote with the maps."""
    peaks, middle = strongest_peaks(maps, heights), (maps.shape[1] - 1) * (0.5 + 0.5j)
    hypotheses = _draw_hypotheses(peaks, heights, shapes, middle, face_nodes, search.hypotheses, rng)
    scores = score_hypotheses(maps, heights, hypotheses)
    best = hypotheses[np.argsort(-scores, kind="stable")[: search.kept_hypotheses]]
    centres = best.mean(0)
    spreads = np.sqrt((abs(best - centres) ** 2).mean(0) / 2 + (_SMALLEST_SPREAD * face_nodes) ** 2)
    shape = np.empty_like(centres)
    _settle(maps, heights, centres, spreads.astype(np.float32), shape)
    return shape


def strongest_peaks(maps: Array, heights: Array) -> Array:
    """(L, 2): each map's highest local maxima. The first repeats if there is no second of half its height."""
    peaks = np.full((len(maps), PEAKS), (maps.shape[1] - 1) * (0.5 + 0.5j), np.complex64)
    _find_peaks(maps, heights, peaks)
    return peaks


def score_hypotheses(maps: Array, heights: Array, hypotheses: Array) -> Array:
    """The sum of each shape's floored log responses."""
    scores = np.zeros(len(hypotheses))
    _score(maps, heights, hypotheses, scores)
    return scores


def _draw_hypotheses(
    peaks: Array, heights: Array, shapes: Array, middle: complex, face_nodes: float, count: int,
    rng: np.random.Generator,
) -> Array:  # fmt: skip
    chances = np.sqrt(heights.astype(np.float64)) + 1e-6
    exemplars = rng.integers(len(shapes), size=2 * count)
    landmarks = rng.choice(len(peaks), (2, 2 * count), p=chances / chances.sum())
    sources, targets = shapes[exemplars, landmarks], peaks[landmarks, (rng.random((2, 2 * count)) < 0.2).astype(int)]
    span = sources[1] - sources[0]
    axis = (targets[1] - targets[0]) * span.conj() / (abs(span) ** 2 + 1e-6)
    sound = (abs(span) > _SHORTEST_PAIR * face_nodes) & (abs(np.angle(axis)) < _MOST_TURN)
    sound &= abs(targets[0] + axis * (middle - sources[0]) - middle) < _MOST_SHIFT * face_nodes
    kept = np.flatnonzero(sound & (abs(axis) < _MOST_SCALE) & (abs(axis) > 1 / _MOST_SCALE))[:count]
    if not len(kept):  # Nothing voted, as on a blank image.
        return shapes
    return targets[0, kept, None] + axis[kept, None] * (shapes[exemplars[kept]] - sources[0, kept, None])


@kernel
def _find_peaks(maps: Array, heights: Array, peaks: Array) -> None:
    for landmark, votes in enumerate(maps):
        runner_up = heights[landmark] / 2
        for y in range(1, len(votes) - 1):
            for x in range(1, len(votes) - 1):
                height = votes[y, x]
                if height <= runner_up or height < max(
                    votes[y, x - 1], votes[y, x + 1], votes[y - 1, x], votes[y + 1, x]
                ):
                    continue
                peak = complex(
                    x + _vertex(votes[y, x - 1], height, votes[y, x + 1]),
                    y + _vertex(votes[y - 1, x], height, votes[y + 1, x]),
                )
                if height < heights[landmark]:
                    runner_up, peaks[landmark, 1] = height, peak
                else:
                    peaks[landmark, 0] = peak
        if runner_up == heights[landmark] / 2:
            peaks[landmark, 1] = peaks[landmark, 0]


@inlined
def _vertex(before: float, at: float, after: float) -> float:
    """Where the parabola through three heights peaks."""
    return 0.5 * (after - before) / max(2 * at - before - after, 1e-20)


@kernel
def _score(maps: Array, heights: Array, hypotheses: Array, scores: Array) -> None:
    products, last = np.ones(len(hypotheses)), np.float32(maps.shape[1] - 1)
    for landmark in range(len(maps)):
        scale = 1 / (heights[landmark] + 1e-9)
        for number in range(len(hypotheses)):
            point = hypotheses[number, landmark]
            x = np.uint32(min(max(point.real + np.float32(0.5), np.float32(0)), last))
            y = np.uint32(min(max(point.imag + np.float32(0.5), np.float32(0)), last))
            products[number] *= maps[landmark, y, x] * scale + RESPONSE_FLOOR
        # One logarithm for many factors, yet often enough that the product cannot underflow.
        if landmark % 128 == 127 or landmark == len(maps) - 1:
            for number in range(len(hypotheses)):
                scores[number] += np.log(products[number])
                products[number] = 1


@kernel
def _settle(maps: Array, heights: Array, centres: Array, spreads: Array, shape: Array) -> None:
    """Put each landmark at the peak of its map times the hypotheses' Gaussian, to sub-pixel precision."""
    reach, last = 4, maps.shape[1] - 1
    window = np.empty((2 * reach + 1, 2 * reach + 1))
    for landmark, centre in enumerate(centres):
        left, top = round(centre.real) - reach, round(centre.imag) - reach
        best_row, best_column = reach, reach
        for row in range(2 * reach + 1):
            for column in range(2 * reach + 1):
                response = maps[landmark, min(max(top + row, 0), last), min(max(left + column, 0), last)]
                squared = (left + column - centre.real) ** 2 + (top + row - centre.imag) ** 2
                window[row, column] = np.log(response / (heights[landmark] + 1e-9) + RESPONSE_FLOOR) - squared / (
                    2 * spreads[landmark] ** 2
                )
        for row in range(1, 2 * reach):
            for column in range(1, 2 * reach):
                if window[row, column] > window[best_row, best_column]:
                    best_row, best_column = row, column
        peak = window[best_row, best_column]
        x = _vertex(window[best_row, best_column - 1], peak, window[best_row, best_column + 1])
        y = _vertex(window[best_row - 1, best_column], peak, window[best_row + 1, best_column])
        shape[landmark] = complex(left + best_column + min(max(x, -1), 1), top + best_row + min(max(y, -1), 1))
