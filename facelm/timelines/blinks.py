"""Each time the eyes shut."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facelm.core.geometry import Array
from facelm.timelines.series import Series

LONGEST_PERIOD = 0.11  # Seconds between frames. At fewer frames a second, blinks fall between them.
_LONGEST_BLINK, _SHORTEST_BLINK = 0.5, 0.03
# Chances of being shut. The eyes shut when they pass the first, and open again when they are under the second.
_SHUT, _OPEN = 0.5, 0.2
# Blurred or lowered eyes hover about those. So a blink is surely shut, or has many times the odds of the time around.
_SURELY_SHUT, _LEAST_ODDS_RATIO, _SECONDS_AROUND = 0.9, 30, 0.4
_LONGEST_DOUBT = 0.1  # Seconds for which shut eyes may be unseen and still count as shut.
_OPENNESS_SHARES = (0.45, 0.8)  # Of a track's usual openness: surely shut, and surely open.
_DIP_SECONDS, _PLAINLY_OPEN = (0.12, 0.2), 0.2  # The eyes are open so shortly before and after it, and so far.


@dataclass(frozen=True)
class Blink:
    """A row of blinks.csv. Both frames are included, and times are in seconds."""

    image: str
    track: int
    start_frame: int
    end_frame: int
    start_time: float
    duration: float
    kind: Literal["blink", "closure"]


def closure_of(series: Series) -> Array:
    """The chance that the eyes are shut. If the model gives none, it follows from how open they usually are."""
    if not np.isnan(series.eyes_closed).all() or np.isnan(series.eye_openness).all():
        return series.eyes_closed
    return np.interp(
        series.eye_openness / max(np.nanquantile(series.eye_openness, 0.6), 1e-6), _OPENNESS_SHARES, (1, 0)
    )


def dips_of(series: Series) -> Array:
    """The chance of a blink by openness alone. In a quick one, no frame may show the eyes quite shut."""
    openness = np.nan_to_num(series.eye_openness)
    before, after = (max(1, round(seconds / (series.period or 1))) for seconds in _DIP_SECONDS)
    windows = sliding_window_view(np.pad(openness, (before, after)), before + after + 1)
    around = np.minimum(windows[:, :before].max(1), windows[:, before + 1 :].max(1))
    is_open_around = around > _PLAINLY_OPEN
    return np.interp(series.eye_openness / around.clip(_PLAINLY_OPEN), _OPENNESS_SHARES, (1, 0)) * is_open_around


def blinks_of(image: str, track: int, series: Series) -> Iterator[Blink]:
    closure, period = closure_of(series), series.period
    chances = np.maximum(closure, dips_of(series))
    (seen,) = np.nonzero(~np.isnan(chances))
    (narrow,) = np.nonzero(chances[seen] > _OPEN)
    is_apart = (np.diff(narrow) > 1) | (np.diff(series.time[seen[narrow]]) > _LONGEST_DOUBT + period)
    for run in np.split(seen[narrow], np.flatnonzero(is_apart) + 1):
        shut = run[chances[run] > _SHUT]
        is_long_enough = len(shut) and series.time[run[-1]] - series.time[run[0]] + period >= _SHORTEST_BLINK
        if is_long_enough and _stands_out(closure, run, math.ceil(_SECONDS_AROUND / period)):
            start, end = series.time[shut[[0, -1]]].tolist()
            duration, frames = round(end - start + period, 4), map(int, series.frame[shut[[0, -1]]])
            yield Blink(image, track, *frames, start, duration, "blink" if duration <= _LONGEST_BLINK else "closure")  # type: ignore[arg-type, call-arg]


def _stands_out(closure: Array, run: Array, frames_around: int) -> bool:
    first, stop = run[0], run[-1] + 1
    around = np.r_[closure[max(first - frames_around, 0) : first], closure[stop : stop + frames_around]]
    known, peak = around[~np.isnan(around)], closure[run].max()
    usual = np.median(known) if len(known) else 1
    return bool(peak >= _SURELY_SHUT or peak * (1 - usual) >= _LEAST_ODDS_RATIO * usual * (1 - peak))
