"""A video in a run: its segments as tasks, and their answers as one video's records again."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from facelm.batch.job import Answer, Segment, Task
from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.io.files import file_fingerprint, is_photo, is_video
from facelm.tracking.stitching import Ends, Stitcher


class Checkpoint(NamedTuple):
    """Follows a segment's records. A run can continue from it."""

    next_frame: int
    stitcher: Stitcher


def is_moving(path: str) -> bool:
    """By its extension. A file with another one is a video if it is no photo and FFmpeg finds one in it."""
    if is_photo(path) or is_video(path):
        return is_video(path)
    from facelm.io.photos import read_info
    from facelm.io.video.container import index_of

    for read, answer in ((read_info, False), (index_of, True)):
        try:
            read(path)
        except FacelmError:
            continue
        return answer
    return False


def segment_tasks(task: Task, location: str, first_frame: int) -> list[Task]:
    from facelm.io.video.container import index_of

    if task.boxes is not None:
        raise FacelmError("boxes are for photos, and this is a video")
    index, content = index_of(location), file_fingerprint(location)
    segments = (Segment(first, stop, index.count, content) for first, stop in index.segments() if first >= first_frame)
    return [task._replace(segment=segment) for segment in segments]


def _has_tracks(record: Record) -> bool:
    return any(face.track is not None for face in record.faces)


def stitched(outcomes: Iterable[tuple[Segment, Iterable[Answer]]], stitcher: Stitcher) -> Iterator[Record | Checkpoint]:
    """After a failure the other segments are passed over, since they would fail alike."""
    has_failed = False
    for segment, answers in outcomes:
        own = list(answers)
        records = [answer for answer in own if isinstance(answer, Record)]
        if has_failed:
            continue
        ends = next((answer for answer in own if isinstance(answer, Ends)), None)
        # Without its ends, a segment that broke off has no numbers for its tracks.
        yield from stitcher.joined(ends, records) if ends else (each for each in records if not _has_tracks(each))
        has_failed = any(record.error and record.frame is None for record in records)
        if segment.stop is not None and not has_failed:
            yield Checkpoint(segment.stop, stitcher)
