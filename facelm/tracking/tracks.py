"""A track, and which track a face belongs to: by where it was expected, and by how it looked a moment ago."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from facelm.core.geometry import Array, Frame

LONGEST_HIDDEN = 1.0  # Seconds.
_FARTHEST_RETURN = 0.9  # Face sizes from where a hidden face was expected.
_SAME_SIZE = 1.5
_VELOCITY_MEMORY = 0.15  # Seconds.
# Correlations of two appearances that show the same person: after a jolt; after one that hid them; and without any.
_SURELY_ALIKE, _ALIKE, _POSSIBLY_ALIKE = 0.75, 0.6, -0.1
_JOLT_RATIO, _JOLT_LEVELS = 2.5, 2.0
_CHANGE_MEMORY = 0.7  # Or the frame after a repeated one would be a jolt.


@dataclass(eq=False)
class Track:
    number: int
    centre: complex
    axis: complex
    seen: float  # When it was last fitted.
    appearance: Array | None = None  # Of length 1, from when it was last plainly in view.
    velocity: complex = 0j  # Pixels a second.
    change: float | None = None  # How much the picture has lately changed at its place from frame to frame.
    jolted: bool = False  # Since it was last seen, that change has leapt, as at a cut within one setting.
    is_hidden: bool = False

    def expected(self, time: float) -> Frame:
        return Frame(self.centre + self.velocity * min(time - self.seen, LONGEST_HIDDEN), self.axis)

    def may_return(self, time: float) -> bool:
        return not self.is_hidden or time - self.seen <= LONGEST_HIDDEN

    def move(self, frame: Frame, time: float) -> None:
        if (elapsed := time - self.seen) > 0:
            share = 1 if self.velocity == 0 else -math.expm1(-elapsed / _VELOCITY_MEMORY)
            self.velocity += share * ((frame.centre - self.centre) / elapsed - self.velocity)
        self.centre, self.axis, self.seen, self.jolted, self.is_hidden = *frame, time, False, False

    def watch(self, change: Array, size: tuple[int, int]) -> bool:
        """Take in how two thumbnails of frames of this `size` differ. Returns whether that is a jolt."""
        reach, cells = 0.5 * abs(self.axis), []
        for middle, side, count in zip((self.centre.imag, self.centre.real), size[::-1], change.shape):
            first = min(max(int((middle - reach) * count / side), 0), count - 1)
            cells.append(slice(first, max(first, int((middle + reach) * count / side)) + 1))
        own = change[*cells]
        now = int(own.sum()) / own.size
        is_jolt = self.change is not None and now > _JOLT_RATIO * self.change + _JOLT_LEVELS
        self.jolted, self.change = self.jolted or is_jolt, max(now, _CHANGE_MEMORY * (self.change or 0))
        return is_jolt

    def likeness(self, appearance: Array | None) -> float:
        return _SURELY_ALIKE if appearance is None or self.appearance is None else float(self.appearance @ appearance)

    def could_be(self, appearance: Array | None) -> bool:
        needed = _POSSIBLY_ALIKE if not self.jolted else _ALIKE if self.is_hidden else _SURELY_ALIKE
        return self.likeness(appearance) >= needed


def apart(one: Frame, other: Frame) -> float:
    """In face sizes; infinite if the sizes differ too much."""
    small, large = sorted((abs(one.axis), abs(other.axis)))
    return abs(one.centre - other.centre) / large if large < _SAME_SIZE * small else math.inf


def returns(lost: Iterable[Track], arrivals: list[Track]) -> Iterator[tuple[Track, Track]]:
    """Pairs of a lost track and the new one that continues it, the likeliest first."""
    pairs = []
    for track in lost:
        for arrival in arrivals:
            distance = apart(track.expected(arrival.seen), Frame(arrival.centre, arrival.axis))
            if distance < _FARTHEST_RETURN and track.may_return(arrival.seen) and track.could_be(arrival.appearance):
                pairs.append((distance - track.likeness(arrival.appearance), track, arrival))
    taken: set[Track] = set()
    for _, track, arrival in sorted(pairs, key=lambda pair: pair[0]):
        if taken.isdisjoint((track, arrival)):
            taken.update((track, arrival))
            yield track, arrival


def unit_length(values: Array) -> Array:
    flat = values.ravel()
    return flat / (np.sqrt(flat @ flat) + 1e-6)
