"""Frames of a video as a player shows them: turned, mirrored, and with the width stretched to square pixels."""

import logging
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.io.photos import MAX_PIXELS
from facelm.io.video.colour import BT709, FULL, Colours
from facelm.io.video.container import index_of, opened, packets
from facelm.io.video.planes import PlanarPicture

log = logging.getLogger(__name__)
_NATIVE_FORMATS = ("yuv420p", "yuvj420p", "yuv420p10le")
_LONGEST_STEP = 60.0  # Seconds between two frames. More is a new clock.


class Display(NamedTuple):
    """From the stored pixels to the screen, in this order."""

    stretch: float
    transposed: bool
    flip_x: bool
    flip_y: bool


class VideoFrame(NamedTuple):
    number: int
    time: float  # Seconds from the first frame.
    stored: Any
    display: Display

    def picture(self) -> PlanarPicture:
        frame, bits = self.stored, 10 if self.stored.format.components[0].bits > 8 else 8
        tags = [frame.colorspace, FULL if "yuvj" in frame.format.name else frame.color_range]
        if frame.format.name not in _NATIVE_FORMATS:
            is_rgb = frame.format.is_rgb or frame.format.has_palette
            tags = [BT709, FULL] if is_rgb else tags
            conversion = {"dst_colorspace": "ITU709", "dst_color_range": "JPEG"} if is_rgb else {}
            frame = frame.reformat(format="yuv420p" if bits == 8 else "yuv420p10le", threads=1, **conversion)
        colours = Colours.of(tags[0], tags[1], self.stored.color_primaries, self.stored.color_trc, bits, frame.height)
        width = max(2, round(frame.width * self.display.stretch))
        widths = (width, (width + 1) // 2, (width + 1) // 2)
        return PlanarPicture(
            [self._shown(plane_pixels(plane, bits), own) for plane, own in zip(frame.planes, widths)], colours
        )

    def _shown(self, pixels: Array, width: int) -> Array:
        _, transposed, flip_x, flip_y = self.display
        if width != pixels.shape[1]:
            pixels = cv2.resize(pixels, (width, len(pixels)), interpolation=cv2.INTER_CUBIC)
        pixels = cv2.transpose(pixels) if transposed else pixels
        return cv2.flip(pixels, -1 if flip_x and flip_y else int(flip_x)) if flip_x or flip_y else pixels


class Gap(NamedTuple):
    """Frames that cannot be decoded."""

    first: int
    last: int
    time: float


def plane_pixels(plane: Any, bits: int) -> Array:
    """A view, without the padding at the end of each row."""
    rows = np.frombuffer(plane, np.uint8 if bits == 8 else np.uint16)
    return rows[: plane.height * plane.line_size // rows.itemsize].reshape(plane.height, -1)[:, : plane.width]


class Video:
    """Frames are quickest to get in their order. To get ahead it skips packets, since few formats seek exactly."""

    def __init__(self, path: str) -> None:
        self.path, self.index = path, index_of(path)
        self._decoding: Generator[VideoFrame] | None = None
        self._next: VideoFrame | None = None  # Decoded, and not yet given.
        self._last: VideoFrame | None = None
        self._position = self._packet = self._skipped_to = 0
        self._is_damaged = False

    def frame(self, number: int) -> VideoFrame:
        if not self._last or self._last.number != number:
            self._last = next((each for each in self.frames(number, number + 1) if isinstance(each, VideoFrame)), None)
        if not self._last:
            raise FacelmError(f"{self.path}: has no frame {number}")
        return self._last

    def frames(self, first: int = 0, stop: int | None = None) -> Iterator[VideoFrame | Gap]:
        decoding, expected = self._from(first), first
        while stop is None or expected < stop:
            frame = self._next = self._next or next(decoding, None)
            known_count = expected if self.index.stamps is None or self.index.is_truncated else self.index.count
            reached = min(frame.number if frame else known_count, np.inf if stop is None else stop)
            if reached > expected and self._is_damaged:
                yield Gap(expected, int(reached) - 1, self.index.time_of(expected))
            if not frame or (stop is not None and frame.number >= stop):
                return
            self._next, self._position = None, max(self._position, frame.number + 1)
            if frame.number >= expected:
                expected = frame.number + 1
                yield frame

    def _from(self, first: int) -> Generator[VideoFrame]:
        if self._decoding is None or first < self._position:
            self._decoding, self._next, self._position, self._packet, self._skipped_to = self._decoded(), None, 0, 0, 0
        keys = self.index.key_frames
        if (before := keys[:, 0].searchsorted(first, "right")) and keys[before - 1, 1] > self._packet:
            self._skipped_to, self._next, self._position = int(keys[before - 1, 1]), None, int(keys[before - 1, 0])
        return self._decoding

    def _decoded(self) -> Generator[VideoFrame]:
        with opened(self.path) as (container, stream):
            stamps, is_avi = self.index.stamps, container.format.name == "avi"
            number, time, earlier_stamp, shown, turn = -1, 0.0, None, None, None
            for frame, stretch, lost in self._stored_frames(container, stream):
                if stamps is not None:
                    number = int(stamps.searchsorted(-np.inf if frame.pts is None else frame.pts))
                    if number == len(stamps) or stamps[number] != frame.pts:
                        continue
                    time = self.index.time_of(number)
                else:
                    stamp = frame.dts if is_avi else frame.pts
                    step = 0 if None in (stamp, earlier_stamp) else (stamp - earlier_stamp) * self.index.tick
                    time += (step if 0 < step < _LONGEST_STEP else (1 + lost) / self.index.rate) * (number >= 0)
                    number, earlier_stamp = number + 1 + lost * (number >= 0), stamp
                if frame.width * max(stretch, 1) * frame.height > MAX_PIXELS:
                    raise FacelmError(f"{self.path}: its frames have more than {MAX_PIXELS // 10**6} megapixels")
                size, turn = (round(frame.width * stretch), frame.height), turn or _turn(frame)
                if shown and size != shown:
                    log.warning("%s: from frame %d on, it is shown at %d×%d", self.path, number, *size)
                shown = size
                yield VideoFrame(number, round(time, 6), frame, Display(stretch, *turn))

    def _stored_frames(self, container: Any, stream: Any) -> Iterator[tuple[Any, float, int]]:
        """Each with its pixels' width over their height, and how many packets before it could not be decoded."""
        codec, stretches, lost = stream.cctx, dict[int | None, float](), 0
        codec.thread_count = 1
        # What the container says overrides the codec's word, which may change as the video goes on.
        stated = stream.sample_aspect_ratio if stream.sample_aspect_ratio != codec.sample_aspect_ratio else None
        for packet in _with_ending(packets(container, stream)):
            self._packet += 1
            if packet is not None and self._packet <= self._skipped_to:
                continue
            if self._packet == self._skipped_to + 1:
                codec.flush_buffers()
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                self._is_damaged, lost = True, lost + 1
                continue
            stretch = float(stated or codec.sample_aspect_ratio or 1)
            stretches[None if packet is None else packet.pts] = stretch
            for frame in frames:
                yield frame, stretches.pop(frame.pts, stretch), lost
                lost = 0


def _with_ending(items: Iterator[Any]) -> Iterator[Any]:
    yield from items
    yield None  # Makes the decoder give the frames that it still holds.


def _turn(frame: Any) -> tuple[bool, bool, bool]:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    across, down, _, left, up = np.frombuffer(matrix, np.int32)[:5].tolist()
    return (True, left < 0, down < 0) if abs(down) > abs(across) else (False, across < 0, up < 0)
