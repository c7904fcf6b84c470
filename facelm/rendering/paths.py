"""Where each face is in every frame of a video, also just before it was first found, and through short gaps."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from facelm.core.geometry import Frame
from facelm.core.records import Record
from facelm.core.schemes import Scheme
from facelm.rendering.masks import head_frame

_LONGEST_GAP, _LEAD = 1.5, 0.8  # Seconds: between two sightings; and before the first and after the last.
_VELOCITY_SPAN = 0.3  # Seconds at each end.
_GROWTH = 0.5  # Of the mask, for each second from the nearest sighting.
_FARTHEST_STEP, _FASTEST, _SAME_SIZE = 0.5, 2.0, 1.8  # In face sizes, and those a second; a ratio.
SURE_SCORE = 0.5  # A path that never reaches this is hidden only where it was seen, and between.


class Path:
    def __init__(self) -> None:
        self.numbers, self._places, self._sure_sightings = array("d"), array("d"), 0

    def add(self, number: int, frame: Frame, score: float) -> None:
        self.numbers.append(number)
        self._places.extend((frame.centre.real, frame.centre.imag, frame.axis.real, frame.axis.imag))
        self._sure_sightings += score >= SURE_SCORE

    @property
    def is_mostly_sure(self) -> bool:
        """Over many frames, any pattern looks like a face once."""
        return 2 * self._sure_sightings > len(self.numbers)

    def sighting(self, index: int) -> Frame:
        x, y, cos, sin = self._places[4 * index : 4 * index + 4]
        return Frame(complex(x, y), complex(cos, sin))

    def _widened(self, index: int, rate: float) -> Frame:
        """As large as at any time just before or after, since a face that is half out of sight is found too small."""
        reach = self.numbers[index] + _VELOCITY_SPAN * rate * np.array([-1, 1])
        first, stop = np.frombuffer(self.numbers).searchsorted(reach)
        centre, axis = self.sighting(index)
        return Frame(centre, axis / abs(axis) * abs(np.frombuffer(self._places, complex)[1::2][first:stop]).max())

    def reach(self, rate: float) -> tuple[float, float]:
        lead = _LEAD * rate * (self._sure_sightings > 0)
        return self.numbers[0] - lead, self.numbers[-1] + lead

    def frames(self, number: int, rate: float) -> list[Frame]:
        numbers = np.frombuffer(self.numbers)
        later = int(numbers.searchsorted(number))
        if later < len(numbers) and numbers[later] == number:
            return [self._widened(later, rate)]
        if later == 0:
            near, far = 0, int(numbers.searchsorted(numbers[0] + _VELOCITY_SPAN * rate, "right")) - 1
        elif later == len(numbers):
            near, far = later - 1, int(numbers.searchsorted(numbers[-1] - _VELOCITY_SPAN * rate))
        else:
            near, far = sorted((later - 1, later), key=lambda index: abs(numbers[index] - number))
        nearest, other, elapsed = self._widened(near, rate), self.sighting(far), number - numbers[near]
        velocity = (other.centre - nearest.centre) / (numbers[far] - numbers[near]) if far != near else 0
        moved = Frame(nearest.centre + velocity * elapsed, nearest.axis * (1 + _GROWTH * abs(elapsed) / rate))
        # It may as well have stopped as gone on.
        return [moved, nearest] if abs(velocity * elapsed) > 0.1 * abs(nearest.axis) else [moved]


def paths_of(records: Iterable[Record], scheme: Scheme, rate: float) -> list[Path]:
    """Faces are joined by their track, or without one by their place."""
    paths, live = list[Path](), dict[Path, int | None]()
    for record in records:
        number = record.frame or 0
        live = {path: track for path, track in live.items() if number - path.numbers[-1] <= _LONGEST_GAP * rate}
        for face in record.faces:
            frame = head_frame(face, scheme)
            free = [path for path, track in live.items() if track == face.track and path.numbers[-1] < number]
            steps = {path: 0.0 if face.track is not None else _step(path, frame, number, rate) for path in free}
            path = min((path for path in free if steps[path] < 1), key=steps.__getitem__, default=None)
            if path is None:
                paths.append(path := Path())
                live[path] = face.track
            path.add(number, frame, 1.0 if face.track is not None else face.score)
    return paths


def _step(path: Path, frame: Frame, number: int, rate: float) -> float:
    """As a share of the farthest that a face could have moved."""
    last, pause = path.sighting(len(path.numbers) - 1), (number - path.numbers[-1]) / rate
    small, large = sorted((abs(last.axis), abs(frame.axis)))
    distance = abs(last.centre - frame.centre) / large
    return distance / (_FARTHEST_STEP + _FASTEST * pause) + 0.2 * pause if large < _SAME_SIZE * small else np.inf


class Sweep:
    """Call it with rising frame numbers."""

    def __init__(self, paths: list[Path], rate: float) -> None:
        self._waiting, self._rate = sorted(paths, key=lambda path: -path.reach(rate)[0]), rate
        self._live: list[Path] = []

    def __call__(self, number: int) -> Iterator[Frame]:
        while self._waiting and self._waiting[-1].reach(self._rate)[0] <= number:
            self._live.append(self._waiting.pop())
        self._live = [path for path in self._live if number <= path.reach(self._rate)[1]]
        return (frame for path in self._live for frame in path.frames(number, self._rate))
