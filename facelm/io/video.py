"""Frames of a video as a player shows them, and writing one, by FFmpeg through PyAV."""

from collections.abc import Callable, Generator, Iterable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.core.picture import Picture
from facelm.core.records import Record
from facelm.io.drawn import MARK
from facelm.io.files import PathLike, check_regular
from facelm.io.photos import open_picture

# FFmpeg's other formats include playlists, which would open other files and addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,avi"}
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}
_SLACK_SECONDS = 0.25  # Between the length that a file declares and the end of its data.
_TICK = Fraction(1, 10_000)


class VideoFrame(NamedTuple):
    number: int
    time: float  # Seconds from the first frame.
    pixels: Callable[[], Array]  # In RGB. Converting takes as long as decoding, so it waits until it is wanted.


def read_frames(path: PathLike) -> Generator[VideoFrame, None, None]:
    """A file that is damaged or cut short gives its good frames, and then raises."""
    import av

    check_regular(path)
    number, start = 0, None
    try:
        with open(path, "rb") as file, av.open(file, "r", options=_OPTIONS) as container:
            if not container.streams.video:
                raise FacelmError(f"{path}: holds no video")
            stream = container.streams.video[0]
            stream.codec_context.thread_count, rate = 1, float(stream.guessed_rate or 30)
            for frame in _decoded(container, stream):
                time = number / rate if frame.time is None else frame.time
                start = time if start is None else start
                yield VideoFrame(number, round(time - start, 6), partial(_shown, frame))
                number += 1
    except (av.FFmpegError, EOFError, OSError) as error:
        cause = (
            f"truncated or damaged after {number} frames"
            if number
            else f"cannot be read as a video: {getattr(error, 'strerror', None) or 'it is cut short'}"
        )
        raise FacelmError(f"{path}: {cause}") from None
    if not number:
        raise FacelmError(f"{path}: holds no frames")


def write_video(path: Path, frames: Iterable[tuple[float, Array]]) -> None:
    """H.264 in MP4, from each frame's time and RGB pixels."""
    import av

    with path.open("wb") as file, av.open(file, "w", format="mp4", options={"brand": "mp42"}) as container:
        container.metadata["comment"] = MARK
        stream, last = container.add_stream("h264", options={"preset": "veryfast", "crf": "20"}), -1
        codec = stream.codec_context
        stream.time_base = codec.time_base = _TICK
        for time, pixels in frames:
            if last < 0:
                codec.height, codec.width = (side + side % 2 for side in pixels.shape[:2])
            padding = ((0, len(pixels) % 2), (0, pixels.shape[1] % 2), (0, 0))
            frame = av.VideoFrame.from_ndarray(np.pad(pixels, padding, "edge"), format="rgb24")
            frame.pts, frame.time_base = (last := max(last + 1, round(time / _TICK))), _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


class Pictures:
    """The photos and frames that records stand for. Frames are quickest to get in their order."""

    def __init__(self) -> None:
        self._video = ""
        self._frames: Iterator[VideoFrame] = iter(())
        self._current: VideoFrame | None = None

    def opener(self, record: Record) -> Callable[[], Picture]:
        """Call this in order; what it returns may be called from any thread, and raises if there is no picture."""
        try:
            source: Any = record.image if record.frame is None else self._frame(record.image, record.frame)
        except FacelmError as error:
            source = error
        return partial(_opened, source, record)

    def _frame(self, video: str, number: int) -> Array:
        if video != self._video or not self._current or number < self._current.number:
            self._video, self._frames, self._current = video, read_frames(video), None
        if not self._current or self._current.number != number:
            self._current = next((frame for frame in self._frames if frame.number == number), None)
        if not self._current:
            raise FacelmError(f"{video}: has no frame {number}")
        return self._current.pixels()


def _opened(source: Any, record: Record) -> Picture:
    if isinstance(source, FacelmError):
        raise source
    if isinstance(source, str) and not Path(source).exists():
        raise FacelmError(f"{source}: no such file (see --root)")
    picture = open_picture(source, colour=True)
    if record.width and (picture.width, picture.height) != (record.width, record.height):
        raise FacelmError(f"{record.image}: not the {record.width}×{record.height} photo of these results")
    return picture


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """FFmpeg takes the end of a cut file for the end of the video, so the declared length has to tell."""
    end, is_cut = 0.0, False
    for packet in container.demux():
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        is_cut |= packet.is_corrupt
        if packet.stream is stream and not packet.is_corrupt:
            yield from packet.decode()
    declared = (container.duration or 0) / 1e6
    if container.format.name == "avi":
        declared = float(stream.frames * stream.time_base)
    if is_cut or end < declared - _SLACK_SECONDS:
        raise EOFError


def _shown(frame: Any) -> Array:
    pixels = np.ascontiguousarray(frame.to_ndarray(format="rgb24"))
    turn = _TURNS.get(round(frame.rotation / 90) * 90 % 360)
    return pixels if turn is None else cv2.rotate(pixels, turn)
