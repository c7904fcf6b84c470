"""Places that may hold a face."""

from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array, Frame

# A detector's box, as WIDER FACE draws it, takes in the forehead. By convention, a face's points lie here within it.
FACE_IN_BOX = Frame(0.13j, 0.84 + 0j)


class Candidates(NamedTuple):
    """Fields are (N,): complex centres and axes in pixels, and scores."""

    centres: Array
    axes: Array
    scores: Array

    def select(self, chosen: Array | slice) -> Candidates:
        return Candidates(*(field[chosen] for field in self))

    def frames(self) -> list[Frame]:
        return list(map(Frame, self.centres.tolist(), self.axes.tolist()))

    def distinct(self, distance: float, ratio: float) -> Candidates:
        return self.select(self.survivors(distance, ratio))

    def survivors(self, distance: float, ratio: float) -> Array:
        """Indices, best first, without those that a better one is within `distance` sizes and a size `ratio` of."""
        order = np.argsort(-self.scores, kind="stable")
        centres, sizes, is_left, kept = self.centres[order], abs(self.axes[order]), np.ones(len(order), bool), []
        # A crowd has thousands, so each is compared only with those in its strip of the photo.
        by_x = np.argsort(centres.real)
        reaches = distance * ratio * sizes
        starts, ends = (centres.real[by_x].searchsorted(centres.real + side * reaches).tolist() for side in (-1, 1))
        for better, (centre, size) in enumerate(zip(centres.tolist(), sizes.tolist())):
            if is_left[better]:
                kept.append(better)
                near = by_x[starts[better] : ends[better]]
                small, large = np.minimum(sizes[near], size), np.maximum(sizes[near], size)
                is_left[near[(large < ratio * small) & (abs(centres[near] - centre) < distance * large)]] = False
        return order[kept]
