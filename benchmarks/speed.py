"""Speed beside the peers, by the Python API and by the command, on one core. Each side gets its best of a few runs."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap

import cv2
import numpy as np

import facelm
from benchmarks.dlib_peer import Dlib
from benchmarks.finding import finder_of
from benchmarks.measure import FACELM, ROOT, Bench, Rows, one_core, run, seconds
from benchmarks.peers import run_mediapipe
from facelm.core.geometry import Array, bounding_box, box_frame, to_complex
from facelm.io.datasets import load_datasets
from facelm.io.photos import open_picture

DLIB_SCRIPT = (sys.executable, ROOT / "benchmarks/dlib_peer.py")
_PASSES = 4


def faces(bench: Bench) -> Rows:
    """From a decoded photo and a box to the landmarks."""
    boxed = list(bench.boxes("AFW").items())[::3]
    cases = [(open_picture(photo, colour=True).level(1).pixels, [box]) for photo, box in boxed]
    dlib, each = Dlib(), 1000 / len(cases)
    localizers = {"bundled model": facelm.Localizer(), "its voting and refiner": facelm.Localizer(method="voting")}
    with one_core():
        for name, localizer in localizers.items():
            yield name, f"{each * seconds(partial(_each, localizer, cases)):.2f} ms"
        yield (
            "dlib's predictor",
            f"{each * seconds(lambda: [dlib.predict(pixels, box) for pixels, (box,) in cases]):.2f} ms",
        )
        for refined in (False, True):
            peer = min(run_mediapipe(photos=boxed, refined=refined).fitting for _ in range(2))
            yield f"MediaPipe, {'refined' if refined else 'plain'}, on a crop", f"{each * peer:.2f} ms"
        portrait = cv2.resize(open_picture(next(iter(bench.boxes("IBUG"))), colour=True).level(1).pixels, (128, 128))
        for name, photo in (
            ("a portrait", cv2.resize(portrait, (1024, 768))),
            ("a crowd", np.tile(portrait, (6, 8, 1))),
        ):
            count, taken = len(localizers["bundled model"](photo)), seconds(partial(localizers["bundled model"], photo))
            yield (
                f"{name} of 1024×768, detection included",
                f"{1000 * taken / count:.1f} ms for each of {count} faces",
            )


def photos(bench: Bench) -> Rows:
    """From a JPEG file to every face's landmarks, and the labelled faces found. Large photos are enlarged AFW ones."""
    labelled: dict[bytes, list[Array]] = {}
    for label in load_datasets([bench.folder("AFW")]).annotations:
        with open(label.image, "rb") as file:
            labelled.setdefault(file.read(), []).append(label.shape)
    truth = [np.array(shapes) for shapes in labelled.values()]
    with one_core():
        yield from _race(bench, "AFW's distinct photos", bench.afw_photos, truth)
        for megapixels in (2, 6, 12, 24):
            large, enlarged = (
                [str(bench.out / f"{megapixels}mp-{number}.jpg") for number in range(96 // megapixels)],
                [],
            )
            for source, target, shapes in zip(bench.afw_photos[::3], large, truth[::3]):
                pixels = cv2.imread(source)
                zoom = (megapixels * 3e6 / pixels.size) ** 0.5
                cv2.imwrite(target, cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC))
                enlarged.append(zoom * shapes)
            yield from _race(bench, f"{megapixels} megapixels", large, enlarged)


def start_up(bench: Bench) -> Rows:
    photo = bench.afw_photos[0]
    numpy, helped = run(sys.executable, "-c", "import numpy", repeats=7), run(FACELM, "--help", repeats=7)
    yield "facelm --help", f"{helped.seconds:.3f} s; importing numpy {numpy.seconds:.3f} s"
    own, peer = run(FACELM, "localize", photo, repeats=5), run(*DLIB_SCRIPT, 0, photo, repeats=5)
    yield "one photo, start to exit", f"{own}; a dlib script {peer}"
    with tempfile.TemporaryDirectory() as empty:
        yield "the first run", str(run(FACELM, "localize", photo, NUMBA_CACHE_DIR=empty))
        voting = run(FACELM, "localize", photo, "--method", "voting", NUMBA_CACHE_DIR=empty)
        yield "the first run of voting, which compiles", str(voting)


def _each(function: Callable[..., object], cases: Sequence[tuple[object, ...]]) -> None:
    list(starmap(function, cases))


def _race(bench: Bench, name: str, paths: Sequence[str], truth: Sequence[Array]) -> Rows:
    finders, each = (finder_of(facelm.Localizer()), partial(_dlib_boxes, Dlib())), 1000 / len(paths)
    # Taking turns on each photo, both meet the same load from the machine's neighbours.
    times = [[[seconds(partial(find, path), 1) for find in finders] for path in paths] for _ in range(_PASSES)]
    own, peer = np.min(times, axis=0).sum(0)
    own_recall, peer_recall = (_recall(list(map(find, paths)), truth) for find in finders)
    commands = ((FACELM, "localize", *paths), (*DLIB_SCRIPT, 0, *paths))
    command, script = np.min([[run(*words).seconds for words in commands] for _ in range(_PASSES)], axis=0)
    yield f"{name}: facelm", f"{own * each:.1f} ms, {own_recall}; by the command {command * each:.1f} ms"
    yield (
        f"{name}: dlib, not upsampled",
        f"{peer * each:.1f} ms, {peer_recall}: {peer / own:.2f}× by the API, {script / command:.2f}× by the command",
    )
    best = min(
        (run_mediapipe(photos=[(path, None) for path in paths]) for _ in range(2)),
        key=lambda done: done.decoding + done.fitting,
    )
    boxes = [[bounding_box(to_complex(mesh[:, :2])).tolist() for mesh in own] for own in best.meshes]
    yield f"{name}: MediaPipe", f"{(best.decoding + best.fitting) * each:.1f} ms, {_recall(boxes, truth)}"


def _dlib_boxes(dlib: Dlib, path: str) -> list[list[float]]:
    return [bounding_box(to_complex(own)).tolist() for own in dlib.photo(path, 0)]


def _recall(found: Sequence[Sequence[Sequence[float]]], truth: Sequence[Array]) -> str:
    hits = []
    for boxes, shapes in zip(found, truth):
        (centres, _), labels = (
            box_frame(np.reshape([box[:4] for box in boxes], (-1, 4))),
            box_frame(bounding_box(shapes)),
        )
        hits += (abs(centres[:, None] - labels.centre) < 0.4 * labels.axis).any(0).tolist()
    return f"{np.mean(hits):.1%} found"
