"""Writing a changed copy of a video, with the original's sound, timing and colours and none of its other metadata."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.io.files import split_suffix
from facelm.io.outputs import replacing
from facelm.io.pictures import VIDEO_CONTAINERS
from facelm.io.stamps import Stamp, put_stamp
from facelm.io.video.colour import BT709, LIMITED, Colours
from facelm.io.video.container import index_of, opened, packets
from facelm.io.video.planes import PlanarPicture
from facelm.io.video.reading import plane_pixels

_H264 = "libx264", {"preset": "veryfast", "crf": "19"}
_VP9 = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "28", "b": "0"}
_PLAYABLE_SOUND = ("aac", "mp3", "ac3", "eac3", "alac", "opus")  # In MP4; others are encoded anew.
_TICK = Fraction(1, 90_000)
_SCREEN = Colours(BT709, LIMITED, BT709, BT709, 8)


def from_rgb(pixels: Array) -> PlanarPicture:
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
    frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG", threads=1)
    return PlanarPicture([plane_pixels(plane, 8) for plane in frame.planes], _SCREEN)


def write_video(target: str, original: str, frames: Iterable[tuple[float, PlanarPicture]], stamp: Stamp) -> None:
    """From each frame's time and picture."""
    with replacing(target) as partial:
        with opened(original) as (source, _):
            try:
                _encode(partial, VIDEO_CONTAINERS[split_suffix(target)[1]], source, original, frames)
            except (av.FFmpegError, OSError) as error:
                raise FacelmError(f"{target}: cannot be written: {error.strerror}") from None
        with partial.open("r+b") as file:
            put_stamp(file, target, stamp)


def _encode(path: Path, kind: str, source: Any, original: str, frames: Iterable[tuple[float, PlanarPicture]]) -> None:
    index, (encoder, options) = index_of(original), _VP9 if kind == "webm" else _H264
    rate = Fraction(index.rate).limit_denominator(1001)
    tick = 1 / rate if kind == "avi" else _TICK
    with av.open(f"file:{path}", "w", format=kind) as container:
        stream = container.add_stream(encoder, rate, options | ({"bf": "0"} if kind == "avi" else {}))
        codec, sound, last = stream.cctx, _Sound(source, container, kind, index.start), -1
        stream.time_base = codec.time_base = tick

        def encode(frame: Any) -> None:
            for packet in stream.encode(frame):
                packet.duration = round(1 / rate / packet.time_base)  # Or a player would drop the last frame.
                container.mux(packet)

        for time, picture in frames:
            if last < 0:
                codec.width, codec.height = (side + side % 2 for side in (picture.width, picture.height))
                codec.pix_fmt = "yuv420p" if picture.colours.bits == 8 else "yuv420p10le"
                codec.colorspace, codec.color_range, codec.color_primaries, codec.color_trc = picture.colours[:4]
            frame = _frame(picture, codec)
            frame.pts, frame.time_base = (last := max(last + 1, round(time / tick))), tick
            encode(frame)
            sound.copy_until(time)
        if last < 0:
            raise FacelmError(f"{original}: holds no frames")
        encode(None)
        sound.finish()


def _frame(picture: PlanarPicture, codec: Any) -> Any:
    """Of the first frame's size: an odd side gains a row, and a frame of another shape gets black bars."""
    frame, unit = av.VideoFrame(codec.width, codec.height, codec.pix_fmt), 1 << (picture.colours.bits - 8)
    frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc = picture.colours[:4]
    fits = max(abs(codec.width - picture.width), abs(codec.height - picture.height)) <= 1
    zoom = min(codec.width / picture.width, codec.height / picture.height)
    for plane, pixels, black in zip(frame.planes, picture.planes, (16, 128, 128)):
        target = plane_pixels(plane, picture.colours.bits)
        pixels = (pixels if fits else cv2.resize(pixels, None, fx=zoom, fy=zoom))[: len(target), : target.shape[1]]
        below, right = np.subtract(target.shape, pixels.shape).tolist()
        top, left, border = below // 2, right // 2, cv2.BORDER_REPLICATE if fits else cv2.BORDER_CONSTANT
        target[:] = cv2.copyMakeBorder(pixels, top, below - top, left, right - left, border, value=black * unit)
    return frame


class _Sound:
    """Every sound track, as it is where the container can hold it."""

    def __init__(self, source: Any, container: Any, kind: str, start: float) -> None:
        self._container, self._start, self._copied, self._encoded = container, start, {}, {}
        streams = [stream for stream in source.streams.audio if stream.codec_context]
        for stream in streams:
            name = stream.codec_context.codec.canonical_name
            if name in container.supported_codecs and (kind != "mp4" or name in _PLAYABLE_SOUND):
                self._copied[stream.index] = container.add_stream_from_template(stream)
            else:
                layout = "mono" if stream.codec_context.channels == 1 else "stereo"
                encoder = "libopus" if kind == "webm" else "aac"
                self._encoded[stream.index] = container.add_stream(encoder, 48_000, layout=layout)
        self._packets: Iterator[Any] = packets(source, *streams) if streams else iter(())
        self._reached = -np.inf

    def copy_until(self, time: float) -> None:
        while self._reached <= time and (packet := next(self._packets, None)) is not None:
            if packet.pts is not None:
                shift = round(self._start / packet.time_base)
                packet.pts, packet.dts = packet.pts - shift, None if packet.dts is None else packet.dts - shift
                self._reached = float(packet.pts * packet.time_base)
            try:
                self._write(packet)
            except (
                av.InvalidDataError,
                av.ArgumentError,
            ):  # A damaged packet, or one out of order, is a moment's silence.
                continue

    def finish(self) -> None:
        self.copy_until(np.inf)
        for stream in self._encoded.values():
            self._container.mux(stream.encode())

    def _write(self, packet: Any) -> None:
        if copy := self._copied.get(packet.stream_index):
            packet.stream = copy
            self._container.mux(packet)
        else:
            for frame in packet.decode():
                self._container.mux(self._encoded[packet.stream_index].encode(frame))
