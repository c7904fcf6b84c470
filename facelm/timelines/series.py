"""A track's figures over time, and their summary."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array
from facelm.core.records import UNSEEN, Record


class Series(NamedTuple):
    """Each field is (N,), with NaN for what was not measured."""

    frame: Array
    time: Array
    size: Array
    score: Array
    yaw: Array
    pitch: Array
    roll: Array
    mouth_openness: Array
    eye_openness: Array  # Of the more open eye.
    eyes_closed: Array  # Of the eyes that are seen.

    @property
    def period(self) -> float:
        """Seconds from one of its frames to the next."""
        return float(np.median(np.diff(self.time))) if len(self.time) > 1 else 0.0


@dataclass(frozen=True)
class TrackSummary:
    """A row of tracks.csv. Times are in seconds, angles in degrees, and a spread is a standard deviation."""

    image: str
    track: int
    first_frame: int
    last_frame: int
    first_time: float
    last_time: float
    frames_seen: int
    median_size: float | None
    median_score: float | None
    yaw_mean: float | None
    yaw_spread: float | None
    pitch_mean: float | None
    pitch_spread: float | None
    roll_mean: float | None
    roll_spread: float | None
    blinks_per_minute: float | None  # Of the time in which an eye was seen.


def series_of(records: Iterable[Record]) -> dict[int, Series]:
    """Of one video, by track."""
    rows: dict[int, array[float]] = {}
    for record in records:
        for face in record.faces:
            if face.track is None or record.time is None:
                continue
            openness, closed = (
                [eye for eye in own or UNSEEN if eye is not None] for own in (face.eye_openness, face.eyes_closed)
            )
            figures = (
                record.frame,
                record.time,
                face.size,
                face.score,
                face.yaw,
                face.pitch,
                face.roll,
                face.mouth_openness,
            )
            # By the larger openness and the geometric mean of the chances, a wink is no blink.
            eyes = (
                max(openness, default=nan),
                (closed[0] * closed[-1]) ** 0.5 if closed else nan,
            )
            rows.setdefault(face.track, array("d")).extend(
                [*(nan if each is None else each for each in figures), *eyes]
            )
    return {track: Series(*np.frombuffer(rows[track]).reshape(-1, len(Series._fields)).T) for track in sorted(rows)}


def summary_of(image: str, track: int, series: Series, blink_count: int | None) -> TrackSummary:
    ends = *map(int, series.frame[[0, -1]]), *series.time[[0, -1]].tolist()
    size, score = (_known(values) for values in (series.size, series.score))
    medians = (round(float(np.median(values)), 3) if len(values) else None for values in (size, score))
    angles = (
        figure for values in (series.yaw, series.pitch, series.roll) for figure in _mean_and_spread(_known(values))
    )
    minutes = len(_known(series.eye_openness)) * series.period / 60
    rate = round(blink_count / minutes, 2) if minutes and blink_count is not None else None
    return TrackSummary(image, track, *ends, len(series.frame), *medians, *angles, rate)  # type: ignore[arg-type, call-arg]


def _known(values: Array) -> Array:
    return values[~np.isnan(values)]


def _mean_and_spread(degrees: Array) -> tuple[float | None, float | None]:
    """An upside-down face's roll leaps between 180 and -180."""
    if not len(degrees):
        return None, None
    around = np.angle(np.exp(1j * np.radians(degrees)).mean(), deg=True)
    unwrapped = around + (degrees - around + 180) % 360 - 180
    return round(float(unwrapped.mean()), 2), round(float(unwrapped.std()), 2)
