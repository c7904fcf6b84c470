"""Pictures of nothing in particular, for users who give no backgrounds."""

import cv2
import numpy as np

from facelm.core.geometry import Array

_SIDE = 320


def made_up_scenery(count: int, rng: np.random.Generator, *, colour: bool) -> list[Array]:
    """Heaps of discs, polygons and curves at every scale, which have the statistics of photos' edges."""
    heaps = (_heap(rng) for _ in range(count))
    return [heap if colour else cv2.cvtColor(heap, cv2.COLOR_RGB2GRAY) for heap in heaps]


def _heap(rng: np.random.Generator) -> Array:
    pixels = cv2.resize(rng.integers(0, 256, (3, 3, 3), np.uint8), (_SIDE, _SIDE))
    lines, sizes = rng.uniform(0, 1), np.sort(4 / rng.uniform(0.0004, 1, rng.integers(30, 500)) ** 0.62)[::-1]
    for size in np.r_[rng.uniform(60, 250, rng.integers(2, 14)), sizes].tolist():
        centre, colour = rng.uniform(0, _SIDE, 2), (rng.uniform(0, 255) + rng.normal(0, 25, 3)).tolist()
        thickness = int(rng.integers(1, 5)) if rng.random() < lines else -1
        if rng.random() < 0.5:
            box = (tuple(centre), tuple(size * rng.uniform(0.3, 2, 2)), rng.uniform(0, 180))
            cv2.ellipse(pixels, box, colour, thickness, cv2.LINE_AA)
        else:
            corners = (centre + rng.normal(0, size / 2, (rng.integers(3, 6), 2))).astype(np.int32)
            cv2.drawContours(pixels, [corners], 0, colour, thickness, cv2.LINE_AA)
    grain = rng.normal(0, rng.uniform(0, 8), (_SIDE, _SIDE, 1))
    return (cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.5)) + grain).clip(0, 255).astype(np.uint8)
