"""Places that may hold a face."""

from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.runtime.jit import kernel


class Candidates(NamedTuple):
    """Fields are (N,): complex centres and axes in pixels, and scores."""

    centres: Array
    axes: Array
    scores: Array

    def select(self, chosen: Array | slice) -> "Candidates":
        return Candidates(*(field[chosen] for field in self))

    def frames(self) -> list[Frame]:
        return list(map(Frame, self.centres.tolist(), self.axes.tolist()))

    def distinct(self, distance: float, ratio: float) -> "Candidates":
        return self.select(self.survivors(distance, ratio))

    def survivors(self, distance: float, ratio: float) -> Array:
        """Indices, best first, without those that a better one is within `distance` sizes and a size `ratio` of."""
        order, kept = np.argsort(-self.scores, kind="stable"), np.ones(len(self.scores), bool)
        _suppress(self.centres[order], abs(self.axes[order]), distance, ratio, kept)
        return order[kept]


@kernel
def _suppress(centres: Array, sizes: Array, distance: float, ratio: float, kept: Array) -> None:
    for better in range(len(kept)):
        for worse in range(better + 1, len(kept) if kept[better] else 0):
            small, large = min(sizes[better], sizes[worse]), max(sizes[better], sizes[worse])
            apart = centres[better] - centres[worse]
            if large < ratio * small and apart.real**2 + apart.imag**2 < (distance * large) ** 2:
                kept[worse] = False
