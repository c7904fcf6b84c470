"""Opening a video's file, and what its packets tell without being decoded: each frame's time, and where to start."""

import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any

import av
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.io.files import check_regular

# A playlist would open other files and addresses, so FFmpeg may open none itself.
_OPTIONS = {"protocol_whitelist": "none"}
_NOT_VIDEOS = ("tty", "image2", "_pipe", "bin", "idf", "adf")  # FFmpeg also shows text files and photos.
_SLACK_SECONDS = 0.25  # Between the length that a file declares and the end of its data.
_UNKNOWN_LENGTH = 1 << 30  # What an AVI declares that was written to a pipe.
_MOST_REORDERING = 2.0  # Seconds. A larger step back is a new clock, as where recordings were joined.
_SHORTEST_SEGMENT, _LONGEST_SEGMENT = 4.0, 10.0
_LOGGING = Lock()


@contextmanager
def opened(path: str) -> Iterator[tuple[Any, Any]]:
    """The container, and the stream that a player would show."""
    check_regular(path)
    try:
        with open(path, "rb") as file, av.open(file, "r", options=_OPTIONS) as container:
            flags = av.stream.Disposition
            moving = [each for each in container.streams.video if not each.disposition & flags.attached_pic]
            if not moving or container.format.name.endswith(_NOT_VIDEOS):
                raise FacelmError(f"{path}: holds no video")
            yield container, next((each for each in moving if each.disposition & flags.default), moving[0])
    except (av.FFmpegError, EOFError, OSError) as error:
        cause = getattr(error, "strerror", None) or "it is cut short"
        raise FacelmError(f"{path}: cannot be read as a video: {cause}") from None


def packets(container: Any, *streams: Any) -> Iterator[Any]:
    """Those with data, until the file ends or can be read no further."""
    try:
        yield from (packet for packet in container.demux(*streams) if packet.size)
    except av.FFmpegError, EOFError:
        return


@dataclass(frozen=True)
class Index:
    count: int  # Of frames; only an estimate without `stamps`.
    rate: float
    tick: float  # Seconds for each unit of a timestamp.
    stamps: Array | None  # Each frame's timestamp, in the order shown. None if the file's cannot be trusted.
    key_frames: Array  # (K, 2) The frame's number, and its packet's.
    start: float  # The first frame's time on the file's clock.
    is_truncated: bool

    def time_of(self, number: int) -> float:
        """In seconds from the first frame."""
        if self.stamps is None or number >= self.count:
            return round(number / self.rate, 6)
        return round(float(self.stamps[number] - self.stamps[0]) * self.tick, 6)

    def segments(self) -> list[tuple[int, int | None]]:
        """Each one's first frame, and the next one's. They begin at key frames where those are near enough."""
        times = np.arange(self.count) / self.rate if self.stamps is None else self.stamps * self.tick
        keys, starts = self.key_frames[:, 0], [0]
        while True:
            reach = times[starts[-1]] + np.array([_SHORTEST_SEGMENT, _LONGEST_SEGMENT])
            earliest, latest = np.maximum(times.searchsorted(reach - 1e-6), starts[-1] + 1).tolist()
            start = next(iter(keys[(keys >= earliest) & (keys <= latest)].tolist()), latest)
            if start >= self.count:
                return list(zip(starts, [*starts[1:], None]))
            starts.append(start)


def index_of(path: str) -> Index:
    check_regular(path)
    status = os.stat(path)
    return _index(path, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(4)
def _index(path: str, *version: int) -> Index:
    stamps, keys, shown, ends = array("d"), array("q"), array("b"), dict[Any, int]()
    with _complaints() as complaints, opened(path) as (container, stream):
        last = None
        for last in packets(container):
            stamp = last.dts if last.pts is None else last.pts
            if stamp is not None:
                ends[last.stream] = max(ends.get(last.stream, stamp), stamp + (last.duration or 0))
            if last.stream is stream:
                keys.extend([len(stamps)] * last.is_keyframe)
                stamps.append(np.nan if last.pts is None else last.pts)
                shown.append(not last.is_discard)
        if not stamps:
            raise FacelmError(f"{path}: holds no frames")
        end = max((float(stamp * own.time_base) for own, stamp in ends.items()), default=np.inf)
        is_cut = bool(last and last.is_corrupt) or any("prematurely" in text for *_, text in complaints)
        is_truncated = is_cut or end < _declared_end(container, stream) - _SLACK_SECONDS
        tick, rate = float(stream.time_base), float(stream.guessed_rate or stream.average_rate or 30)
        start = 0.0 if stream.start_time is None else stream.start_time * tick
        # AVI stores no presentation times, and an interlaced frame may take two packets.
        has_times = container.format.name != "avi" and stream.cctx.field_order <= 1
    all_stamps = np.array(stamps)
    is_steady = (np.diff(all_stamps) * tick > -_MOST_REORDERING).all() and not np.isnan(all_stamps).any()
    if has_times and is_steady and keys and len(np.unique(all_stamps)) == len(stamps):
        ordered = np.sort(all_stamps[np.array(shown, bool) & (all_stamps >= all_stamps[keys[0]])])
        if len(ordered):
            key_frames = np.c_[ordered.searchsorted(all_stamps[keys]), keys]
            return Index(len(ordered), rate, tick, ordered, key_frames, ordered[0] * tick, is_truncated)
    return Index(len(stamps), rate, tick, None, np.zeros((0, 2), int), start, is_truncated)


def _declared_end(container: Any, stream: Any) -> float:
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base) if stream.frames < _UNKNOWN_LENGTH else 0.0
    return (container.duration or 0) / 1e6 if container.duration_estimation_method == "stream" else 0.0


@contextmanager
def _complaints() -> Iterator[list[tuple[int, str, str]]]:
    """FFmpeg tells of a Matroska file that was cut off only in its log."""
    with _LOGGING, av.logging.Capture() as messages:
        level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            yield messages
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips)
