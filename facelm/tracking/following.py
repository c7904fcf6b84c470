"""From frame to frame: predict each track, fit it there, look for newcomers, start, retire."""

import math
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, frame_of, inside, logit, product
from facelm.core.picture import Picture, centred_grid
from facelm.core.records import Face, Region
from facelm.pipeline.chain import Chain, Fit
from facelm.tracking.cuts import THUMBNAIL, difference, is_cut
from facelm.tracking.stitching import Ends
from facelm.tracking.tracks import LONGEST_HIDDEN, Track, apart, returns, unit_length

_SEARCH_EVERY = 0.2  # Seconds, as are the next three.
_STILL_SEARCH_EVERY = 1.0  # Where nothing has changed but the people who are being followed.
_LONGEST_UNCONFIRMED = 0.6  # For a doubtful fit that the finder does not see.
_TRIED_WHILE_HIDDEN = 0.15
_FARTHEST_STEP, _SAME_FACE, _SAME_HEAD = 0.35, 0.4, 0.8  # Face sizes.
_LEAST_ODDS, _SURE_ODDS, _LEAST_SCORE = -1.5, 3.0, 0.4
_REFUTED_BELOW = -3.0  # The finder's log odds for a doubtful fit.
# A point that moves this many face sizes is followed at once. Less is taken for noise, and averaged.
_NOISE, _LEAST_FOLLOWING = 0.012, 0.1
_NEIGHBOURHOOD = 0.07
_APPEARANCE_SIDE, _APPEARANCE_FACE_PIXELS = 32, 25.6
_CHANGED_LEVELS, _PERSON_REACH = 14, (1.0, 1.1, 0.9)  # Face sizes that a face hides: sideways, up and down.


@dataclass(eq=False)
class _Followed(Track):
    shape: Array = None  # type: ignore[assignment]  # Smoothed, in pixels.
    confirmed: float = 0.0  # When it was last surely a face.


class _Seen(NamedTuple):
    fit: Fit
    appearance: Array | None


class Following:
    """The tracks of one video, or of a segment of one."""

    def __init__(self, chain: Chain) -> None:
        self._chain, self._count = chain, 0
        self._tracks: list[_Followed] = []
        self._arrivals: list[Track] = []
        self._arrivals_until = math.inf
        self._time = self._searched = -math.inf
        self._size = 0, 0
        self._change: Array | None = None
        self._first_thumbnail = self._thumbnail = self._searched_thumbnail = np.zeros(0)
        nearness = np.exp(-0.5 * (abs(chain.mean[:, None] - chain.mean) / _NEIGHBOURHOOD) ** 2)
        self._neighbours = (nearness / nearness.sum(1, keepdims=True)).astype(complex)
        # Smoothing would flatten a blink.
        self._least_following = np.full(len(chain.mean), _LEAST_FOLLOWING if chain.config.tracking.smoothing else 1.0)
        self._least_following[[point for eye in chain.scheme.eyelids for point in eye]] = 1

    def watch(self, picture: Picture) -> None:
        """Look for a cut. Call it for a frame that is passed over, since only neighbouring frames show one plainly."""
        earlier, self._thumbnail = self._thumbnail, picture.thumbnail(*THUMBNAIL)
        earlier_size, self._size = self._size, (picture.width, picture.height)
        if not earlier.size:
            self._first_thumbnail = self._thumbnail
            return
        change = self._change = difference(earlier, self._thumbnail)
        if earlier_size != self._size or is_cut(earlier, self._thumbnail, change):
            self._start_over()
        for track in self._tracks:
            if track.watch(change, self._size) and track.is_hidden:
                self._searched = -math.inf  # It may be back.

    def __call__(self, picture: Picture, time: float) -> tuple[Face, ...]:
        self.watch(picture)
        if time < self._time:
            self._start_over()
        pause, self._time = time - self._time, time
        self._arrivals_until = min(self._arrivals_until, time + LONGEST_HIDDEN)
        self._tracks = [track for track in self._tracks if track.may_return(time) and not self._has_left(track)]
        seen = self._follow(picture)
        lost = [track for track in self._tracks if track not in seen and not track.is_hidden]
        if lost or self._is_search_due(pause, seen):
            self._search(picture, seen)
            self._retire_doubles(seen)
        for track in lost:
            track.is_hidden = track not in seen
        faces = [self._update(picture, track, seen[track]) for track in self._tracks if track in seen]
        return tuple(sorted(faces, key=lambda face: -face.score)[: self._chain.config.detection.max_faces])

    def ends(self) -> Ends | None:
        if not self._thumbnail.size:
            return None
        return Ends(
            self._size,
            self._first_thumbnail,
            self._thumbnail,
            self._arrivals,
            list(map(_plain, self._tracks)),
            self._count,
        )

    def _start_over(self) -> None:
        self._tracks, self._searched, self._arrivals_until = [], -math.inf, -math.inf

    def _has_left(self, track: Track) -> bool:
        return track.is_hidden and not inside(np.array(track.expected(self._time).centre), *self._size)

    def _follow(self, picture: Picture) -> dict[_Followed, _Seen]:
        """Where two tracks reach one face, it belongs to the one that expected it there and looks like it."""
        reached = []
        for track in self._tracks:
            if track.is_hidden and self._time - track.seen > _TRIED_WHILE_HIDDEN:
                continue
            expected = track.expected(self._time)
            estimate = self._chain.follow(picture, expected, track.shape + (expected.centre - track.centre))
            fit = estimate and self._chain.judge(picture, Region(expected), estimate)
            if fit and (step := apart(expected, fit.frame)) < _FARTHEST_STEP and self._holds(picture, track, fit):
                appearance = _appearance(picture, fit)
                if track.could_be(appearance):
                    cost = step + self._time - track.seen - track.likeness(appearance)
                    reached.append((cost, track, _Seen(fit, appearance)))
        seen: dict[_Followed, _Seen] = {}
        for _, track, own in sorted(reached, key=lambda entry: entry[0]):
            if _owner(own.fit.frame, seen) is None:
                seen[track] = own
        return seen

    def _holds(self, picture: Picture, track: _Followed, fit: Fit) -> bool:
        """A fit can settle on scenery, so a doubtful one needs the finder's word too."""
        odds = fit.estimate.face_odds
        if odds is None:
            return fit.score > _LEAST_SCORE
        if odds < _LEAST_ODDS or fit.score < _LEAST_SCORE / 3:
            return False
        if odds > _SURE_ODDS and self._time - track.confirmed < _SEARCH_EVERY:
            return True
        verdict = self._chain.verify(picture, fit.frame)
        if (odds - _SURE_ODDS if verdict is None else verdict + max(odds - _SURE_ODDS, 0)) > 0:
            track.confirmed = self._time
        is_refuted = verdict is not None and verdict < _REFUTED_BELOW and odds < _SURE_ODDS
        return not is_refuted and self._time - track.confirmed < _LONGEST_UNCONFIRMED

    def _is_search_due(self, pause: float, seen: dict[_Followed, _Seen]) -> bool:
        waited, most = self._time + pause - self._searched - 1e-6, self._chain.config.detection.max_faces
        if waited <= _SEARCH_EVERY or (most and len(seen) >= most):  # With one more frame it would be too late.
            return False
        if waited > _STILL_SEARCH_EVERY or len(seen) < len(self._tracks):
            return True
        is_changed = difference(self._searched_thumbnail, self._thumbnail) > _CHANGED_LEVELS
        across, down = (count / side for count, side in zip(THUMBNAIL, self._size))
        for centre, axis in (own.fit.frame for own in seen.values()):
            side, above, below = (reach * abs(axis) for reach in _PERSON_REACH)
            rows = slice(max(0, round((centre.imag - above) * down)), max(0, round((centre.imag + below) * down)))
            is_changed[
                rows, max(0, round((centre.real - side) * across)) : max(0, round((centre.real + side) * across))
            ] = False
        return bool(is_changed.any())

    def _search(self, picture: Picture, seen: dict[_Followed, _Seen]) -> None:
        self._searched, self._searched_thumbnail = self._time, self._thumbnail

        def is_new(region: Region) -> bool:
            owner = _owner(self._chain.frames(region)[0], seen) if region.frame else None
            if owner and region.odds > 0:
                owner.confirmed = self._time
            return owner is None

        found = self._chain.fits(picture, filter(is_new, self._chain.regions(picture)), in_video=True)
        newcomers: dict[Track, _Seen] = {}
        for fit in found:
            if _owner(fit.frame, seen) is None and fit.score >= _LEAST_SCORE / 3:
                appearance = _appearance(picture, fit)
                newcomers[Track(-1, *fit.frame, self._time, appearance)] = _Seen(fit, appearance)
        lost: dict[Track, _Followed] = {track: track for track in self._tracks if track not in seen}
        for track, arrival in returns(lost, list(newcomers)):
            seen[lost[track]], lost[track].confirmed = newcomers.pop(arrival), self._time
        for arrival, own in newcomers.items():
            if not self._may_start(picture, own.fit):
                continue
            arrival.number, self._count = self._count, self._count + 1
            self._arrivals += [arrival] * (self._time <= self._arrivals_until)
            self._tracks.append(_Followed(**vars(arrival), shape=own.fit.estimate.shape, confirmed=self._time))
            if self._change is not None:
                self._tracks[-1].watch(self._change, self._size)
            seen[self._tracks[-1]] = own

    def _may_start(self, picture: Picture, fit: Fit) -> bool:
        """Scenery is searched so often that it would pass in the end. So a doubtful face needs the finder's word."""
        verdict = None if fit.region.odds > _SURE_ODDS else self._chain.verify(picture, fit.frame)
        return verdict is None or verdict > logit(self._chain.config.detection.min_chance)

    def _retire_doubles(self, seen: dict[_Followed, _Seen]) -> None:
        """Hair and brows can pass for a face upside down. Of two on one head, the poorer fit goes."""
        for (track, own), (_, other) in permutations(list(seen.items()), 2):
            (centre, axis), (other_centre, other_axis) = own.fit.frame, other.fit.frame
            is_near = abs(centre - other_centre) < _SAME_HEAD * max(abs(axis), abs(other_axis))
            if is_near and (axis / other_axis).real < 0 and own.fit.score < other.fit.score and seen.pop(track, None):
                self._tracks.remove(track)

    def _update(self, picture: Picture, track: _Followed, seen: _Seen) -> Face:
        fit, change = seen.fit, seen.fit.estimate.shape - track.shape
        moved = np.maximum(abs(product(self._neighbours, change)), 1.5 * abs(change.sum()) / len(change)) / abs(
            track.axis
        )
        track.shape = track.shape + change * np.minimum(np.maximum((moved / _NOISE) ** 2, self._least_following), 1)
        frame = frame_of(track.shape, self._chain.mean)
        track.move(frame, self._time)
        track.appearance = track.appearance if seen.appearance is None else seen.appearance
        smoothed = fit._replace(estimate=fit.estimate._replace(shape=track.shape), frame=frame)
        return self._chain.face(picture, smoothed, track.number)


def _appearance(picture: Picture, fit: Fit) -> Array | None:
    """The pattern of a face's features, without its shading. It tells neighbouring frames' people apart, no more."""
    if fit.score < _LEAST_SCORE:
        return None
    side = 2 * _APPEARANCE_SIDE
    patch = picture.grey().crop(centred_grid(fit.frame, 2 * _APPEARANCE_FACE_PIXELS, side), side, side)
    small = cv2.resize(patch, (_APPEARANCE_SIDE,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    return unit_length(small - cv2.blur(small, (5, 5)))


def _owner(frame: Frame, seen: dict[_Followed, _Seen]) -> _Followed | None:
    return next((track for track, own in seen.items() if apart(own.fit.frame, frame) < _SAME_FACE), None)


def _plain(track: _Followed) -> Track:
    return Track(**{name: getattr(track, name) for name in Track.__dataclass_fields__})
