"""Clips made by moving the sample photo, where the truth is known."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from skimage import data

from facelm.io.video.reading import Video

CODECS = {".mp4": "h264", ".mov": "h264", ".mkv": "h264", ".webm": "vp8", ".avi": "mpeg4"}
CORNER = 150 + 40j  # Of the head in the sample photo.


def write_clip(path, frames, times=None, rotation=0):
    options = {"movflags": "faststart"} if Path(path).suffix in (".mp4", ".mov") else {}
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(CODECS[Path(path).suffix], 25)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.bit_rate = 2_000_000
        stream.set_display_rotation(rotation)
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            if times:
                frame.pts, frame.time_base = round(1000 * times[number]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="session")
def stage(astronaut):
    """Draws heads with their corners at the given places, later ones in front."""

    def draw(*places, scenery=data.rocket):
        pixels = cv2.resize(scenery(), (480, 240))
        for place in places:
            shift = np.array([[1, 0, place.real], [0, 1, place.imag]])
            cv2.warpAffine(astronaut[40:200, 150:300], shift, (480, 240), pixels, borderMode=cv2.BORDER_TRANSPARENT)
        return pixels

    return draw


def recode(source, target, *, codec="libx264", pixels="yuv420p", format=None, change=None, setup=None, **options):
    """`change` gets each frame, and `setup` the container and the stream before anything is written."""
    with av.open(str(source)) as reader, av.open(target if format else str(target), "w", format=format) as writer:
        stream = writer.add_stream(codec, 25, options)
        frames = [(change or (lambda frame: frame))(frame) for frame in reader.decode(video=0)]
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = frames[0].width, frames[0].height, pixels
        stream.codec_context.bit_rate = 3_000_000
        if setup:
            setup(writer, stream)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, 25), 0
            writer.mux(stream.encode(frame))
        writer.mux(stream.encode())
    return target


def add_sound(source, target):
    """Two seconds of a tone."""
    with av.open(str(source)) as reader, av.open(str(target), "w") as writer:
        writer.metadata["location"] = "+48.8584+002.2945/"
        picture, sound = writer.add_stream_from_template(reader.streams.video[0]), writer.add_stream("aac", 16_000)
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(32_000, dtype="f4") / 5)[None] / 2, "fltp", "mono")
        tone.sample_rate, tone.pts = 16_000, 0
        writer.mux([*sound.encode(tone), *sound.encode()])
        for packet in reader.demux(video=0):
            if packet.size:
                packet.stream = picture
                writer.mux(packet)
    return target


def frames_of(path):
    return [frame.picture().resized(1)[0] for frame in Video(str(path)).frames()]


@pytest.fixture(scope="session")
def plain(work, stage):
    """Two seconds of one face that moves."""
    return write_clip(work / "plain.mp4", [stage(20 + 4 * number + 40j) for number in range(50)])
