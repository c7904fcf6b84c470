"""Video beside MediaPipe with irises. Each side gets its best of three runs."""

from functools import partial
from itertools import islice
from pathlib import Path

import av
import numpy as np

import facelm
from benchmarks.measure import FACELM, Bench, Rows, one_core, run, seconds
from benchmarks.peers import run_mediapipe
from facelm.core.geometry import Array, face_size, to_complex
from facelm.core.records import shape_of
from facelm.io.video.reading import Video, VideoFrame

_ONE_FACE = ("hand_on_face.mp4", "speech.mp4", "comes_and_goes.mov")
_REPEATS = 3


def frames_of(clip: Path, count: int | None = None) -> Array:
    frames = (frame for frame in Video(str(clip)).frames() if isinstance(frame, VideoFrame))
    return np.array([frame.picture().resized(1)[0] for frame in islice(frames, count)])


def repeated(clip: Path, times: int, output: Path) -> Path:
    """Its packets over and over, so that the decoding is the same."""
    with av.open(str(clip)) as reader, av.open(str(output), "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        packets = [packet for packet in reader.demux(video=0) if packet.size]
        length = sum(packet.duration for packet in packets)
        for turn in range(times):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = packet.pts + turn * length, packet.dts + turn * length
                copy.time_base, copy.is_keyframe, copy.stream = packet.time_base, packet.is_keyframe, stream
                writer.mux(copy)
    return output


def video(bench: Bench) -> Rows:
    """Milliseconds a frame, on one core. The command's is from the extra time for a clip thrice as long."""
    stored = bench.out / "frames.npy"
    with one_core():
        for name in (*_ONE_FACE, "street.mp4"):
            clip = bench.data / "videos" / name
            count, longer = Video(str(clip)).index.count, repeated(clip, 3, bench.out / f"thrice-{name}")
            once, thrice = (run(FACELM, "localize", each, repeats=_REPEATS).seconds for each in (clip, longer))
            own = 1000 * (thrice - once) / (2 * count)
            if name not in _ONE_FACE:
                yield f"{name}, the command", f"{own:.2f}"
                continue
            peer = 1000 * min(run_mediapipe(video=str(clip), faces=10, refined=True).fitting for _ in range(_REPEATS))
            yield (
                f"{name}, the command",
                f"{own:.2f}; MediaPipe for 10 faces {peer / count:.2f}: {peer / count / own:.2f}×",
            )
            np.save(stored, frames := frames_of(clip, 300))
            own = seconds(partial(_follow, facelm.Tracker(max_faces=1), frames), _REPEATS)
            peer = min(run_mediapipe(frames=str(stored), refined=True).fitting for _ in range(_REPEATS))
            each = 1000 / len(frames)
            yield (
                f"{name}, decoded, told of one face",
                f"{each * own:.2f}; MediaPipe {each * peer:.2f}: {peer / own:.2f}×",
            )
    stored.unlink()


def long_video(bench: Bench) -> Rows:
    """One clip over and over."""
    for times in (1, 10):
        clip, out = repeated(bench.data / "videos/hand_on_face.mp4", times, bench.out / "long.mp4"), bench.out / "long"
        length = f"{Video(str(clip)).index.count} frames"
        costs = [run(FACELM, "localize", clip, "-j", jobs, "--overwrite", "-o", out / f"{jobs}.csv") for jobs in (1, 2)]
        same = "the same" if (out / "1.csv").read_bytes() == (out / "2.csv").read_bytes() else "OTHER"
        yield f"localize, {length}", f"{costs[0]}; two jobs {costs[0].seconds / costs[1].seconds:.2f}×, {same} output"
        for command in ("timeline", "draw", "blur"):
            yield f"{command}, {length}", str(run(FACELM, command, out / "1.csv", "--overwrite", "-o", out / command))


def steadiness(bench: Bench) -> Rows:
    """One frame over and over, with noise of σ 4."""
    (frame,), stored = frames_of(bench.data / "videos/speech.mp4", 1), bench.out / "frames.npy"
    noisy = (frame + np.random.default_rng(0).normal(0, 4, (40, *frame.shape))).clip(0, 255).astype(np.uint8)
    np.save(stored, noisy)
    tracker, meshes = facelm.Tracker(), run_mediapipe(frames=str(stored)).meshes
    for name, shapes in (
        ("facelm", [shape_of(tracker(frame)[0]) for frame in noisy]),
        ("MediaPipe", [to_complex(own[0][:, :2]) for own in meshes]),
    ):
        yield name, f"points move by {abs(np.diff(shapes[5:], axis=0)).mean() / face_size(shapes[0]):.3%} of face size"
    stored.unlink()


def _follow(tracker: facelm.Tracker, frames: Array) -> None:
    for frame in frames:
        tracker(frame)
