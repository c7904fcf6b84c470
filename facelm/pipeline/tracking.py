"""Following faces from frame to frame, by position and motion alone."""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, frame_of, inside
from facelm.core.picture import Picture, centred_grid
from facelm.core.records import Estimate, Face, Region
from facelm.io.files import PathLike, Paths
from facelm.io.photos import Photo, open_picture
from facelm.io.toml import ConfigLike, as_config
from facelm.pipeline.chain import Chain, Fit
from facelm.pipeline.model import resolve_model
from facelm.pipeline.stages import Method

_SEARCH_EVERY = 0.2  # Seconds, as are the next three.
_LONGEST_HIDDEN = 1.0
_LONGEST_UNCONFIRMED = 1.0  # For a doubtful fit that the finder does not see.
_VELOCITY_MEMORY = 0.15
# In face sizes, from where a track was expected: the farthest that a fit may move, and that a hidden face may return.
_FARTHEST_STEP, _FARTHEST_RETURN = 0.35, 0.9
_SAME_FACE, _SAME_SIZE = 0.4, 1.5
_LEAST_ODDS, _SURE_ODDS, _LEAST_SCORE = -1.5, 2.0, 0.4
# A point that moves this many face sizes is followed at once. Less is taken for noise, and averaged.
_NOISE, _LEAST_FOLLOWING = 0.0085, 0.1
_NEIGHBOURHOOD = 0.07
_THUMBNAIL = (32, 18)
_CUT_CORRELATION, _CUT_LEVELS = 0.6, 6
# After a cut within one setting, a sure face may stand where another stood a moment ago, and look nothing like it.
_GLIMPSE_PIXELS, _MOMENT = 20, 0.1


@dataclass(eq=False)
class _Track:
    number: int
    shape: Array  # Smoothed, in pixels.
    frame: Frame
    seen: float  # When it was last fitted...
    confirmed: float  # ...and when it was last surely a face.
    velocity: complex = 0j  # Pixels a second.
    glimpse: Array | None = None  # How it looked when it was last fitted, if it was surely a face then.

    def expected(self, time: float) -> Frame:
        return Frame(self.frame.centre + self.velocity * (time - self.seen), self.frame.axis)


class Following:
    """The tracks of one video."""

    def __init__(self, chain: Chain) -> None:
        self._chain, self._numbers = chain, itertools.count()
        self._tracks: list[_Track] = []
        self._time = self._searched = -math.inf
        self._thumbnail: Array | None = None
        self._changes = (math.inf, 0.0)  # Of the picture, in levels: before the last frame, and since.
        nearness = np.exp(-0.5 * (abs(chain.mean[:, None] - chain.mean) / _NEIGHBOURHOOD) ** 2)
        self._neighbours = nearness / nearness.sum(1, keepdims=True)

    def __call__(self, picture: Picture, time: float) -> tuple[Face, ...]:
        if self._is_cut(picture) or time < self._time:
            self._tracks, self._searched = [], -math.inf
        pause, previous, self._time = time - self._time, self._time, time
        self._tracks = [track for track in self._tracks if self._may_return(track, picture, previous)]
        fits = self._follow(picture)
        replaced = [
            track
            for track in self._tracks
            if track.number in fits and self._is_replaced(picture, track, fits[track.number])
        ]
        for track in replaced:
            self._tracks.remove(track)
            del fits[track.number]
        any_lost = replaced or any(track.seen == previous and track.number not in fits for track in self._tracks)
        is_due = time + pause > self._searched + _SEARCH_EVERY + 1e-6  # One more frame would be too late.
        most = self._chain.config.detection.max_faces
        if any_lost or (is_due and not self._has_enough(fits, most)):
            self._search(picture, fits)
        faces = [self._update(picture, track, fits[track.number]) for track in self._tracks if track.number in fits]
        return tuple(sorted(faces, key=lambda face: -face.score)[:most])

    def _has_enough(self, fits: dict[int, Fit], most: int | None) -> bool:
        sure = sum(track.confirmed == self._time for track in self._tracks if track.number in fits)
        return most is not None and sure >= most

    def _is_cut(self, picture: Picture) -> bool:
        """Whether most of the picture has changed in a way that no shift of the camera or of the exposure explains."""
        pixels, earlier = picture.level(1).pixels, self._thumbnail
        samples = cv2.resize(pixels, tuple(4 * side for side in _THUMBNAIL), interpolation=cv2.INTER_NEAREST)
        self._thumbnail = cv2.resize(samples, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        if earlier is None:
            return False
        change = cv2.absdiff(earlier, self._thumbnail)
        self._changes = self._changes[1], float(change.mean())
        if np.median(change) < _CUT_LEVELS:
            return False
        if min(earlier.std((0, 1)).max(), self._thumbnail.std((0, 1)).max()) < 1:  # A blank frame correlates with any.
            return True
        return bool(
            cv2.matchTemplate(earlier, self._thumbnail[2:-2, 3:-3], cv2.TM_CCOEFF_NORMED).max() < _CUT_CORRELATION
        )

    def _is_replaced(self, picture: Picture, track: _Track, fit: Fit) -> bool:
        earlier, track.glimpse = track.glimpse, None
        if (fit.estimate.face_odds or 0) > _SURE_ODDS and fit.score > 2 * _LEAST_SCORE:
            side = 4 * _GLIMPSE_PIXELS
            patch = picture.grey().crop(centred_grid(fit.frame, side, side), side, side)
            track.glimpse = cv2.resize(patch, (_GLIMPSE_PIXELS,) * 2, interpolation=cv2.INTER_AREA)
        is_sudden = self._changes[1] > 3 * self._changes[0] + 1 and self._time - track.seen <= _MOMENT
        if earlier is None or track.glimpse is None or not is_sudden:
            return False
        return bool(cv2.matchTemplate(earlier, track.glimpse, cv2.TM_CCOEFF_NORMED).item() < _CUT_CORRELATION)

    def _may_return(self, track: _Track, picture: Picture, previous: float) -> bool:
        if track.seen == previous:
            return True
        has_left = not inside(np.array(track.expected(self._time).centre), picture.width, picture.height)
        return self._time - track.seen <= _LONGEST_HIDDEN and not has_left

    def _follow(self, picture: Picture) -> dict[int, Fit]:
        """Where two tracks reach one face, it belongs to the one that expected it there."""
        reached = []
        for track in self._tracks:
            expected = track.expected(self._time)
            estimate = self._chain.follow(picture, expected, track.shape + expected.centre - track.frame.centre)
            fit = estimate and self._chain.judge(picture, Region(expected), estimate)
            if fit and self._holds(track, fit.estimate, fit.score):
                surprise = _apart(expected, fit.frame)
                if surprise < _FARTHEST_STEP:
                    reached.append((surprise + self._time - track.seen, track.number, fit))
        fits: dict[int, Fit] = {}
        for _, number, fit in sorted(reached):
            if self._owner(fit.frame, fits) is None:
                fits[number] = fit
        return fits

    def _holds(self, track: _Track, estimate: Estimate, score: float) -> bool:
        if estimate.face_odds is None:
            return score > _LEAST_SCORE
        if estimate.face_odds > _SURE_ODDS:
            track.confirmed = self._time
        is_plausible = estimate.face_odds > _LEAST_ODDS and score > _LEAST_SCORE / 2
        return is_plausible and self._time - track.confirmed < _LONGEST_UNCONFIRMED

    def _search(self, picture: Picture, fits: dict[int, Fit]) -> None:
        self._searched, by_number = self._time, {track.number: track for track in self._tracks}

        def is_new(region: Region) -> bool:
            owner = self._owner(self._chain.frames(region)[0], fits) if region.frame else None
            if owner is not None and region.chance > 0.5:
                by_number[owner].confirmed = self._time
            return owner is None

        found = self._chain.fits(picture, filter(is_new, self._chain.regions(picture)))
        newcomers = {index: fit for index, fit in enumerate(found) if self._owner(fit.frame, fits) is None}
        pairs = [
            (_apart(track.expected(self._time), fit.frame), track.number, index)
            for index, fit in newcomers.items()
            for track in self._tracks
        ]
        for distance, number, index in sorted(pairs):
            if distance < _FARTHEST_RETURN and number not in fits and index in newcomers:
                fits[number], by_number[number].confirmed = newcomers.pop(index), self._time
        for fit in newcomers.values():
            self._tracks.append(_Track(next(self._numbers), fit.estimate.shape, fit.frame, self._time, self._time))
            fits[self._tracks[-1].number] = fit

    def _update(self, picture: Picture, track: _Track, fit: Fit) -> Face:
        change = fit.estimate.shape - track.shape
        moved = np.maximum(abs(self._neighbours @ change), 1.5 * abs(change.mean())) / abs(track.frame.axis)
        track.shape = track.shape + change * ((moved / _NOISE) ** 2).clip(_LEAST_FOLLOWING, 1)
        frame, elapsed = frame_of(track.shape, self._chain.mean), self._time - track.seen
        if elapsed > 0:
            share = 1 if track.velocity == 0 else -math.expm1(-elapsed / _VELOCITY_MEMORY)
            track.velocity += share * ((frame.centre - track.frame.centre) / elapsed - track.velocity)
        track.frame, track.seen = frame, self._time
        smoothed = fit._replace(estimate=fit.estimate._replace(shape=track.shape), frame=frame)
        return self._chain.face(picture, smoothed, track.number)

    def _owner(self, frame: Frame, fits: dict[int, Fit]) -> int | None:
        return next((number for number, fit in fits.items() if _apart(fit.frame, frame) < _SAME_FACE), None)


def _apart(one: Frame, other: Frame) -> float:
    """In face sizes; infinite if the sizes differ too much."""
    small, large = sorted((abs(one.axis), abs(other.axis)))
    return abs(one.centre - other.centre) / large if large < _SAME_SIZE * small else math.inf


class Tracker:
    """Call it with one frame after another, as from a camera. Each face has a `track`, and smoothed points.

    fps: How many frames a second it gets, unless each call gives its time.
    The other arguments are those of `Localizer`.
    """

    def __init__(
        self,
        model: Paths = (),
        *,
        fps: float = 30.0,
        config: ConfigLike = None,
        method: Method | None = None,
        detector: PathLike | None = None,
        min_face: int | None = None,
        max_faces: int | None = None,
    ) -> None:
        if not fps > 0:
            raise FacelmError(f"fps must be positive, not {fps}")
        config = as_config(config, detection={"min_face": min_face, "max_faces": max_faces})
        self._chain = Chain.of(resolve_model(model, method, detector), config)
        self._following, self._pause, self._time = Following(self._chain), 1 / fps, -1 / fps
        self.scheme = self._chain.scheme

    def __call__(self, frame: Photo, time: float | None = None) -> tuple[Face, ...]:
        """The faces of the next frame, such as a uint8 RGB array. `time` is in seconds."""
        self._time = self._time + self._pause if time is None else time
        return self._following(open_picture(frame, colour=self._chain.colour), self._time)
