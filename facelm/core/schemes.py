"""Landmark schemes: what a dataset's points are. The built-in ones are TOML files in data/schemes."""

from dataclasses import dataclass, field

import numpy as np

from facelm.core.geometry import Array, to_complex

MIN_POINTS, MAX_POINTS = 3, 1000


@dataclass(frozen=True)
class Places:
    """Where a scheme's points are in another scheme; -1 for a point that the other lacks."""

    scheme: str
    points: tuple[int, ...]
    either_side: bool = False  # The points mark whichever side of the face is visible.


@dataclass(frozen=True)
class Scheme:
    """Indices are 0-based. Everything after `points` is optional; docs/training.md says what each part enables."""

    name: str
    points: tuple[str, ...]
    mirror: tuple[tuple[int, int], ...] = ()
    eye_corners: tuple[int, ...] = ()
    pupils: tuple[tuple[int, ...], ...] = ()
    outlines: tuple[tuple[int, ...], ...] = ()
    contour: tuple[int, ...] = ()
    mean: tuple[tuple[float, float], ...] = ()
    depth: tuple[float, ...] = ()
    subsets: dict[str, tuple[int, ...]] = field(default_factory=dict)
    places: Places | None = None
    # Of an eye or the mouth: its two corners, then pairs of an upper and a lower point. The right eye comes first.
    eyelids: tuple[tuple[int, ...], ...] = ()
    lips: tuple[int, ...] = ()
    mouth_corners: tuple[int, ...] = ()  # The right one first.
    nose_tip: int | None = None

    def __post_init__(self) -> None:
        groups = (*self.mirror, self.eye_corners, *self.pupils, *self.outlines, self.contour, *self.subsets.values())
        groups += (*self.eyelids, self.lips, self.mouth_corners, () if self.nose_tip is None else (self.nose_tip,))
        if outside := [index for group in groups for index in group if not 0 <= index < len(self)]:
            raise ValueError(f"point {outside[0]} is outside 0 to {len(self) - 1}")
        if not np.isfinite([*np.ravel(self.mean), *self.depth]).all():
            raise ValueError("mean and depth must be finite")
        if any(len(opening) < 4 or len(opening) % 2 for opening in (*self.eyelids, *filter(None, [self.lips]))):
            raise ValueError("eyelids and lips each need two corners, then pairs of points")
        paired = [index for pair in self.mirror for index in set(pair)]
        if len(paired) != len(set(paired)):
            raise ValueError("a point is in two mirror pairs")
        if any(len(pair) not in (0, 2) for pair in (self.eye_corners, self.pupils, self.eyelids, self.mouth_corners)):
            raise ValueError("eye_corners, pupils, eyelids and mouth_corners each need two entries")
        places = self.places.points if self.places else ()
        if any(len(each) not in (0, len(self)) for each in (self.mean, self.depth, places)):
            raise ValueError(f"mean, depth and places each need one entry for each of the {len(self)} points")

    def __len__(self) -> int:
        return len(self.points)

    @classmethod
    def unknown(cls, count: int) -> Scheme:
        return cls(f"unknown{count}", tuple(str(index) for index in range(count)))

    def has_points_of(self, other: Scheme) -> bool:
        return (self.name, self.points) == (other.name, other.points)

    @property
    def mirror_order(self) -> Array:
        """For each point, the point that takes its place in a mirror image."""
        order = np.arange(len(self))
        for one, other in self.mirror:
            order[one], order[other] = other, one
        return order


def mean_shape(scheme: Scheme) -> Array:
    """(L,) complex, in face sizes."""
    return to_complex(scheme.mean)
