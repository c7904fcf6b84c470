"""A video's plot: who is there when, with pose, eyes and mouth over time."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from facelm.core.geometry import Array
from facelm.runtime.messages import printable
from facelm.timelines.blinks import Blink
from facelm.timelines.series import Series

_CURVES = {
    "yaw": "yaw, °",
    "pitch": "pitch, °",
    "roll": "roll, °",
    "eye_openness": "eye openness",
    "mouth_openness": "mouth openness",
}
_MOST_ROWS, _MOST_CURVES, _MOST_POINTS = 40, 10, 1500  # The longest tracks are shown.


def timeline_figure(title: str, tracks: Mapping[int, Series], blinks: Sequence[Blink], end: float) -> Figure:
    longest = sorted(tracks, key=lambda track: -len(tracks[track].time))
    rows, colours = (
        sorted(longest[:_MOST_ROWS]),
        {track: f"C{rank}" for rank, track in enumerate(longest[:_MOST_CURVES])},
    )
    top = 0.6 + 0.16 * len(rows)
    figure = Figure(figsize=(11, 7 + top), layout="constrained")
    presence, *curves = figure.subplots(1 + len(_CURVES), sharex=True, height_ratios=[top] + [1.2] * len(_CURVES))
    for row, track in enumerate(rows):
        series = tracks[track]
        stretches = np.split(series.time, np.flatnonzero(np.diff(series.time) > 1.5 * series.period) + 1)
        bars = [(own[0], max(own[-1] - own[0] + series.period, end / 1000)) for own in stretches]
        presence.broken_barh(bars, (row - 0.35, 0.7), color=colours.get(track, "0.6"))
        own_blinks = [blink.start_time for blink in blinks if blink.track == track]
        presence.plot(own_blinks, [row] * len(own_blinks), "|", color="black")
    presence.set_yticks(range(len(rows)), map(str, rows))
    presence.set(ylabel="track", ylim=(max(len(rows), 1) - 0.4, -0.6), xlim=(0, max(end, 0.1)))
    shown = f"; the {len(rows)} longest of {len(tracks)} tracks" * (len(tracks) > len(rows))
    presence.set_title(f"{printable(title)} (a black mark where the eyes shut{shown})", parse_math=False, loc="left")
    for axes, (name, label) in zip(curves, _CURVES.items()):
        for track, colour in colours.items():
            axes.plot(*_thinned(tracks[track], getattr(tracks[track], name), end), color=colour, linewidth=1)
        axes.set_ylabel(label)
        axes.grid(alpha=0.3)
    curves[-1].set_xlabel("seconds")
    return figure


def _thinned(series: Series, values: Array, end: float) -> tuple[Array, Array]:
    """The least and the most in each step of time, so that a blink shows in an hour's plot. Absences are gaps."""
    step = max(end / _MOST_POINTS, 1e-6)
    starts = np.unique(series.time // step, return_index=True)[1]
    times, extremes = series.time[starts], np.c_[np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]
    gaps = 2 * (np.flatnonzero(np.diff(times) > 2.5 * max(step, series.period)) + 1)
    return np.insert(times.repeat(2), gaps, np.nan), np.insert(extremes.ravel(), gaps, np.nan)
