"""`filter`."""

from collections.abc import Collection, Iterable, Iterator

from facelm.core.records import Record
from facelm.evaluation.selection import selected
from facelm.io.files import PathLike
from facelm.io.replacement import check_output, results_maker, unless_among
from facelm.io.results.files import plain_header, print_results, required_format, stream_results, write_results
from facelm.io.sources import read_source
from facelm.io.spool import Spool


def filter_records(
    records: Iterable[Record],
    *,
    min_score: float | None = None,
    max_score: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    max_yaw: float | None = None,
    max_pitch: float | None = None,
    max_roll: float | None = None,
    min_sharpness: float | None = None,
    track: int | Collection[int] = (),
    without_track: int | Collection[int] = (),
    worst: int | None = None,
    drop_empty: bool = False,
) -> Iterator[Record]:
    """The records, with only the faces within these limits. Sizes are in pixels; angles in degrees, either way.

    track, without_track: In videos, keep only these tracks, or all but these.
    worst: Of those faces, keep only so many with the lowest scores, and only their records.
    drop_empty: Leave out records that have no face left, which otherwise become `no_face`.
    """
    return selected(records, locals())


def filter(
    results: PathLike,
    output: PathLike = "-",
    *,
    min_score: float | None = None,
    max_score: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    max_yaw: float | None = None,
    max_pitch: float | None = None,
    max_roll: float | None = None,
    min_sharpness: float | None = None,
    track: int | Collection[int] = (),
    without_track: int | Collection[int] = (),
    worst: int | None = None,
    drop_empty: bool = False,
    overwrite: bool = False,
) -> None:
    """Apply `filter_records` from one result file to another. "-" is stdin, or stdout."""
    wanted = dict(locals())
    if output == "-":
        is_streamed = results == "-" and not worst
        print_results(
            selected(stream_results() if is_streamed else read_source(results)[1], wanted), promptly=is_streamed
        )
        return
    kind = required_format(output)
    if results != "-":
        check_output(output, [results], overwrite, unless_among(lambda: read_source(results)[1]))
    scheme, records = read_source(results)
    kept = selected(records, wanted)
    with Spool[Record]() as spool:
        if results == "-":  # A stream may have come from the output itself, so only what is kept of it counts.
            stretch = spool.add(kept)
            check_output(output, (), overwrite, unless_among(lambda: spool.read(stretch)))
            kept = spool.read(stretch)
        write_results(output, kept, plain_header(scheme), kind, maker=results_maker("filter", output))
