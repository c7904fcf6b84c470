"""Video beside MediaPipe with irises. The two take turns, and each gets its best of five runs."""

import subprocess
import sys
from collections.abc import Callable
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
from facelm.runtime.threads import available_cores

_ONE_FACE = ("hand_on_face.mp4", "speech.mp4", "comes_and_goes.mov")
_REPEATS, _PLAYS = 5, 4


def frames_of(clip: Path, count: int | None = None) -> Array:
    frames = (frame for frame in Video(str(clip)).frames() if isinstance(frame, VideoFrame))
    return np.array([frame.picture().resized(1)[0] for frame in islice(frames, count)])


def repeated(clip: Path, times: int, output: Path) -> Path:
    """Its packets over and over, so that the decoding is the same. Frames that an edit list hid are shown too."""
    with av.open(str(clip)) as reader, av.open(str(output), "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        packets = [packet for packet in reader.demux(video=0) if packet.size]
        length, first = sum(packet.duration for packet in packets), packets[0].pts
        for turn in range(times):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = packet.pts - first + turn * length, packet.dts - first + turn * length
                copy.time_base, copy.is_keyframe, copy.stream = packet.time_base, packet.is_keyframe, stream
                writer.mux(copy)
    return output


def video(bench: Bench) -> Rows:
    """Milliseconds a frame, on one core. The command's is from the extra time for the clip played over and over."""
    with one_core():
        for name in _ONE_FACE:
            yield from _race(bench, bench.data / "videos" / name)
        command = _Command(bench.data / "videos/street.mp4", bench.out, 2)
        yield "street.mp4, the command", f"{command.per_frame(*_quickest(command.once, command.longer)):.2f}"


class _Command:
    def __init__(self, clip: Path, folder: Path, times: int) -> None:
        self.clip = repeated(clip, 1, folder / f"once-{clip.name}")
        self._longer = repeated(clip, times, folder / f"longer-{clip.name}")
        self.count = Video(str(self.clip)).index.count
        self._extra_frames = Video(str(self._longer)).index.count - self.count

    def once(self) -> float:
        return run(FACELM, "localize", self.clip).seconds

    def longer(self) -> float:
        return run(FACELM, "localize", self._longer).seconds

    def per_frame(self, once: float, longer: float) -> float:
        return 1000 * (longer - once) / self._extra_frames


def _race(bench: Bench, clip: Path) -> Rows:
    command, stored = _Command(clip, bench.out, _PLAYS), bench.out / "frames.npy"
    once, longer, peer = _quickest(
        command.once, command.longer, lambda: run_mediapipe(video=str(command.clip), faces=10, refined=True).fitting
    )
    own, peer = command.per_frame(once, longer), 1000 * peer / command.count
    yield f"{clip.name}, the command", f"{own:.2f}; MediaPipe for 10 faces {peer:.2f}: {peer / own:.2f}×"
    np.save(stored, frames := frames_of(clip, 300))
    follow = partial(_follow, facelm.Tracker(max_faces=1), frames)
    times = _quickest(partial(seconds, follow, 1), lambda: run_mediapipe(frames=str(stored), refined=True).fitting)
    own, peer = (1000 * each / len(frames) for each in times)
    yield f"{clip.name}, decoded, told of one face", f"{own:.2f}; MediaPipe {peer:.2f}: {peer / own:.2f}×"
    stored.unlink()


def _quickest(*runs: Callable[[], float]) -> list[float]:
    return np.min([[each() for each in runs] for _ in range(_REPEATS)], axis=0).tolist()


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


def threads(bench: Bench) -> Rows:
    """`Tracker` under its caller's thread settings, in milliseconds a frame."""
    command = [sys.executable, "-m", "benchmarks.confined", str(bench.data / "videos/hand_on_face.mp4")]

    def at_once(count: int, *words: str) -> float:
        processes = [subprocess.Popen([*command, *words], stdout=subprocess.PIPE) for _ in range(count)]
        return max(float(process.communicate()[0]) for process in processes)

    cases = {
        "alone": partial(at_once, 1),
        "confined to one core once its libraries have started": partial(at_once, 1, "confine"),
        "a process for each core": partial(at_once, available_cores()),
        "two processes for each core": partial(at_once, 2 * available_cores()),
    }
    yield from zip(cases, (f"{each:.2f}" for each in _quickest(*cases.values())))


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
