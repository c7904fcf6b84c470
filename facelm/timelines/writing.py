"""A timeline's folder: two tables, and a plot for each video."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.io.files import PathLike, places_in_folder, split_suffix
from facelm.io.replacement import check_output, unless_made_like
from facelm.io.spool import Spool, Stretch
from facelm.io.spreadsheet import quote
from facelm.io.stamps import Source, Stamp, write_stamped
from facelm.runtime.messages import counted
from facelm.timelines.blinks import LONGEST_PERIOD, Blink, blinks_of
from facelm.timelines.series import TrackSummary, series_of, summary_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timeline:
    """The rows of tracks.csv and of blinks.csv."""

    tracks: list[TrackSummary]
    blinks: list[Blink]


class _Plot(NamedTuple):
    video: str
    source: Source
    picture: Stretch


def make_timeline(records: Iterable[Record], folder: PathLike | None, overwrite: bool) -> Timeline:
    timeline, plots = Timeline([], []), list[_Plot]()
    with Spool[bytes]() as spool:
        for image, own in groupby((each for each in records if each.frame is not None), lambda record: record.image):
            last: list[Record] = []
            tracks, first_blink = series_of(_noting_last(own, last)), len(timeline.blinks)
            for track, series in tracks.items():
                blinks = list(blinks_of(image, track, series))
                count = sum(blink.kind == "blink" for blink in blinks) if series.period <= LONGEST_PERIOD else None
                timeline.tracks.append(summary_of(image, track, series, count))
                timeline.blinks.extend(blinks)
            if tracks and min(series.period or 1 for series in tracks.values()) > LONGEST_PERIOD:
                log.warning("%s: too few frames a second to count blinks; localize it without --every", image)
            pictures = (
                [] if folder is None else [_picture(image, tracks, timeline.blinks[first_blink:], last[0].time or 0)]
            )
            plots.append(_Plot(os.path.abspath(image), Source.of(image, last[0].content), spool.add(pictures)))
        if not plots:
            raise FacelmError("a timeline needs a video, or the results of one, and there is no frame here")
        if folder is not None:
            _write(timeline, plots, spool, folder, overwrite)
    return timeline


def _picture(*subject: Any) -> bytes:
    from facelm.evaluation.plots import render
    from facelm.timelines.plot import timeline_figure

    return render(timeline_figure(*subject))


def _noting_last(records: Iterable[Record], last: list[Record]) -> Iterator[Record]:
    for record in records:
        last[:] = [record]
        yield record


def _write(timeline: Timeline, plots: list[_Plot], spool: Spool[bytes], folder: PathLike, overwrite: bool) -> None:
    places = places_in_folder([plot.video for plot in plots], folder, beside=False)
    stems = Counter(split_suffix(place)[0].lower() for place in places)
    whole = Stamp.of("timeline", (plot.source for plot in plots))
    files: list[tuple[PathLike, Stamp, Iterable[bytes]]] = [
        (Path(folder, "tracks.csv"), whole, [_table(TrackSummary, timeline.tracks)]),
        (Path(folder, "blinks.csv"), whole, [_table(Blink, timeline.blinks)]),
    ]
    for plot, place in zip(plots, places):
        name = place if stems[split_suffix(place)[0].lower()] > 1 else split_suffix(place)[0]
        files.append((f"{name}.png", Stamp.of("timeline", [plot.source]), spool.read(plot.picture)))
    for path, stamp, _ in files:
        check_output(path, (), overwrite, unless_made_like(stamp))
    for path, stamp, (content,) in files:
        write_stamped(path, content, stamp)
    tracks, blinks = counted(len(timeline.tracks), "track"), counted(len(timeline.blinks), "time")
    log.info("%s: %s; eyes shut %s", folder, tracks, blinks)


def _table(kind: Any, rows: Sequence[Any]) -> bytes:
    lines = [[field.name for field in fields(kind)]]
    lines += [
        [quote(image), *("" if cell is None else str(cell) for cell in cells)] for image, *cells in map(astuple, rows)
    ]
    return "".join(",".join(line) + "\n" for line in lines).encode(errors="surrogateescape")
