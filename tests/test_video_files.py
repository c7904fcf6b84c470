"""A video is read as a player shows it, and a long one in segments."""

import io
import json
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from clips import add_sound, frames_of, recode, write_clip
from conftest import FACELM, posix_only, run, wait_until

import facelm
from facelm.io.video.colour import BT709, BT2020, HLG, PQ


@pytest.fixture(scope="module")
def expected(plain):
    return list(facelm.localize(plain, every=7))


def assert_same_faces(clip, expected, within=1.0):
    records = list(facelm.localize(clip, every=7))
    assert [(each.status, each.frame, each.width) for each in records] == [("ok", n, 480) for n in range(0, 50, 7)]
    for own, other in zip(records, expected):
        assert own.time == pytest.approx(other.time, abs=0.002) and [face.track for face in own.faces] == [0]
        assert abs(own.faces[0].points - other.faces[0].points).mean() < within


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b_frames.avi", {"bf": "3"}),
        ("clip.mpg", {"codec": "mpeg2video"}),
        ("clip.MTS", {"format": "mpegts"}),
        ("clip.m4v", {"format": "mp4"}),
        ("clip.wmv", {"codec": "wmv2"}),
        ("clip.nut", {"codec": "ffv1", "pixels": "bgr0"}),
    ],
)
def test_what_ffmpeg_reads_gives_the_same_faces(here, plain, expected, name, options):
    assert_same_faces(recode(plain, name, **options), expected)


def test_an_avi_that_was_written_to_a_pipe(here, plain, expected):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    Path("piped.avi").write_bytes(recode(plain, Pipe(), codec="mpeg4", format="avi").getvalue())
    assert_same_faces("piped.avi", expected)


def test_narrow_pixels_are_stretched(here, plain, expected):
    def setup(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert_same_faces(recode(plain, "dv.mp4", change=lambda frame: frame.reformat(320), setup=setup), expected)


def test_a_mirrored_display_matrix_is_applied(here, plain, expected):
    def flipped(frame):
        return av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24")[:, ::-1].copy())

    clip = recode(
        plain, "selfie.mp4", change=flipped, setup=lambda _, stream: stream.set_display_rotation(0, hflip=True)
    )
    assert_same_faces(clip, expected)


def test_the_default_track_is_the_video(here, plain, expected, stage):
    other = write_clip("other.mp4", [stage()] * 5)
    with av.open("both.mkv", "w") as writer, av.open(other) as first, av.open(str(plain)) as second:
        streams = [writer.add_stream_from_template(each.streams.video[0]) for each in (first, second)]
        streams[0].disposition, streams[1].disposition = 0, av.stream.Disposition.default.value
        for reader, stream in zip((first, second), streams):
            for packet in filter(lambda packet: packet.size, reader.demux(video=0)):
                packet.stream = stream
                writer.mux(packet)
    assert_same_faces("both.mkv", expected)


@pytest.mark.parametrize(("transfer", "signal"), [(PQ, 0.58), (HLG, 0.75)])
def test_hdr_is_tone_mapped(here, plain, transfer, signal):
    """These signals are diffuse white in ITU-R BT.2408. Taken for ordinary video, they are a dull grey."""

    def white(frame):
        levels = 64 + round(876 * signal), 512, 512
        frame = av.VideoFrame(480, 240, "yuv420p10le")
        for plane, level in zip(frame.planes, levels):
            plane.update(np.full(plane.buffer_size // 2, level, np.uint16))
        frame.color_trc, frame.color_primaries, frame.colorspace = transfer, BT2020, BT2020
        return frame

    def setup(_, stream):
        stream.cctx.color_trc, stream.cctx.color_primaries, stream.cctx.colorspace = transfer, BT2020, BT2020

    assert frames_of(recode(plain, "hdr.mp4", pixels="yuv420p10le", change=white, setup=setup))[0].min() > 235


def test_a_bad_packet_costs_only_its_frame(here, plain):
    recode(plain, "clip.mp4", bf="0", g="10")
    with av.open("clip.mp4") as reader:
        place = list(reader.demux(video=0))[19].pos
    data = bytearray(Path("clip.mp4").read_bytes())
    data[place : place + 8] = b"\xff" * 8
    Path("clip.mp4").write_bytes(data)
    records = list(facelm.localize("clip.mp4"))
    assert [(each.frame, each.time) for each in records] == [(n, pytest.approx(n / 25)) for n in range(50)]
    assert [each.frame for each in records if each.status != "ok"] == [19] and "frame 19" in records[19].error


def test_a_change_of_aspect_is_followed_and_told_of(here, plain):
    def setup(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    parts = recode(plain, "a.ts"), recode(plain, "b.ts", setup=setup)
    Path("both.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    done = run("localize", "both.ts", "--every", 25)
    assert [json.loads(line)["width"] for line in done.stdout.splitlines()] == [480, 480, 720, 720]
    assert "from frame 50" in done.stderr


def test_a_drawn_video_keeps_its_sound_and_colours(here, plain):
    facelm.draw(add_sound(plain, "talk.mp4"), "drawn.mp4")
    with av.open("drawn.mp4") as drawn:
        assert drawn.streams.video[0].cctx.colorspace == BT709
        assert sum(frame.samples for frame in drawn.decode(audio=0)) == pytest.approx(32_000, abs=2500)
    before, after = (np.mean(frames_of(name)[0][:, 300:], axis=(0, 1)) for name in ("talk.mp4", "drawn.mp4"))
    assert abs(before - after).max() < 2


@pytest.fixture(scope="module")
def long(work, stage):
    """Half a minute, in several segments."""
    frames = [stage(150 + 100 * np.sin(number / 40) + 40j) for number in range(750)]
    return recode(write_clip(work / "raw.mp4", frames), work / "long.mp4", g="100", preset="ultrafast")


@posix_only
def test_a_long_video_gives_the_same_on_two_cores_and_after_a_kill(here, long):
    run("localize", long, "-j", 1, "-o", "whole.jsonl")
    assert {face.track for each in facelm.read_results("whole.jsonl") for face in each.faces} == {0}
    with subprocess.Popen([FACELM, "-q", "localize", long, "-j", "1", "-o", "out.jsonl"]) as process:
        journal = Path("out.jsonl.journal")
        wait_until(lambda: journal.exists() and journal.read_bytes().count(b"\n") > 150)
        process.kill()
    assert "continuing from frame" in run("localize", long, "-j", 2, "-o", "out.jsonl", "--resume").stderr
    assert Path("out.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()


def test_a_folder_of_videos_just_works_and_its_table_reads_well(here, plain):
    Path("clips").mkdir()
    Path("clips/a.mp4").write_bytes(plain.read_bytes())
    run("localize", "clips", "--every", 10, "-o", "out.csv")
    title, *rows = Path("out.csv").read_text().splitlines()
    assert title.split(",")[:5] == ["image", "frame", "time", "track", "score"] and len(rows) == 5
    chosen = run("export", "out.csv", "-f", "csv", "--columns", "frame,eyes_closed", "-o", "-").stdout.splitlines()
    assert chosen[0] == b"frame,eyes_closed_right,eyes_closed_left" and chosen[2].startswith(b"10,0")
