"""`timeline`."""

import os
from collections.abc import Iterable

from facelm.batch.run import RunOptions
from facelm.core.records import Record, as_records
from facelm.io.files import PathLike
from facelm.rendering.subjects import subjects_of
from facelm.timelines.writing import Timeline, make_timeline


def timeline(
    results: PathLike | Iterable[Record], output: PathLike | None = None, *, overwrite: bool = False
) -> Timeline:
    """The tracks and blinks of videos: from their results, their records, or the videos themselves.

    output: A folder, for tracks.csv, blinks.csv and a plot of each video.
    """
    is_named = isinstance(results, str | os.PathLike)
    records = subjects_of(results, RunOptions(), None, None).records if is_named else as_records(results)  # type: ignore[arg-type]
    return make_timeline(records, output, overwrite)
