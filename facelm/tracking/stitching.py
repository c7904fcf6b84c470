"""A video is followed in segments, each from a fresh start, so that they can run at once and a run can continue.

This joins their tracks by the rule that a face's return follows within a segment.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from facelm.core.geometry import Array
from facelm.core.records import Record
from facelm.tracking.cuts import difference, is_cut
from facelm.tracking.tracks import Track, returns


@dataclass(frozen=True)
class Ends:
    """What a segment's neighbours need of it. Its tracks are numbered from 0."""

    size: tuple[int, int]
    first_thumbnail: Array
    last_thumbnail: Array
    arrivals: list[Track]  # As they began, if that was early and before any cut.
    survivors: list[Track]
    count: int


@dataclass
class Stitcher:
    """What is known of a video's tracks at the end of a segment."""

    count: int = 0
    thumbnail: Array | None = None
    survivors: list[Track] = field(default_factory=list)

    def joined(self, ends: Ends, records: Iterable[Record]) -> Iterator[Record]:
        """The next segment's records, with the numbers that its tracks have in the whole video."""
        if self.thumbnail is not None:
            change = difference(self.thumbnail, ends.first_thumbnail)
            self.survivors = [] if is_cut(self.thumbnail, ends.first_thumbnail, change) else self.survivors
            for track in self.survivors:
                track.watch(change, ends.size)
        numbers = {arrival.number: track.number for track, arrival in returns(self.survivors, ends.arrivals)}
        for number in range(ends.count):
            if number not in numbers:
                numbers[number], self.count = self.count, self.count + 1
        self.thumbnail = ends.last_thumbnail
        self.survivors = [replace(track, number=numbers[track.number]) for track in ends.survivors]
        is_same = all(own == number for own, number in numbers.items())
        for record in records:
            faces = (face if face.track is None else replace(face, track=numbers[face.track]) for face in record.faces)
            yield record if is_same else replace(record, faces=tuple(faces))

    def to_json(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=_plain)

    @classmethod
    def from_json(cls, text: bytes) -> Stitcher:
        return msgspec.json.decode(text, type=cls, dec_hook=_restored)


def _plain(value: Array | complex) -> Any:
    return [value.real, value.imag] if isinstance(value, complex) else [value.dtype.name, value.tolist()]


def _restored(kind: Any, value: Any) -> Array | complex:
    return complex(*value) if kind is complex else np.array(value[1], value[0])
