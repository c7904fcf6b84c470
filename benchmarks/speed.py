"""Speed beside the peers, through the Python API and through the command, on one core."""

import sys
import tempfile
from collections.abc import Sequence
from functools import partial

import cv2

import facelm
from benchmarks.dlib_peer import Dlib
from benchmarks.measure import FACELM, ROOT, Bench, Rows, one_core, run, seconds
from benchmarks.peers import run_mediapipe
from facelm.io.photos import open_picture

DLIB_SCRIPT = (sys.executable, ROOT / "benchmarks/dlib_peer.py")


def faces(bench: Bench) -> Rows:
    """From a decoded photo and a box to the landmarks."""
    cases = [(open_picture(photo).level(1).pixels, box) for photo, box in list(bench.boxes("AFW").items())[::3]]
    localizers = {
        "bundled model": facelm.Localizer(),
        "voting": facelm.Localizer(bench.weights),
        "voting, the paper's search": facelm.Localizer(bench.weights, config=ROOT / "configs/smith2014.toml"),
    }
    dlib = Dlib()

    def each(localizer: facelm.Localizer) -> None:
        for pixels, box in cases:
            localizer(pixels, [box])

    with one_core():
        peer = seconds(lambda: [dlib.predict(*case) for case in cases], 3) / len(cases)
        yield "dlib's predictor", f"{1000 * peer:.2f} ms"
        for name, localizer in localizers.items():
            own = seconds(partial(each, localizer)) / len(cases)
            yield name, f"{1000 * own:.1f} ms, {own / peer:.1f} times dlib's time"


def photos(bench: Bench) -> Rows:
    """From a JPEG file to every face's landmarks. Large photos are enlarged AFW photos."""
    with one_core():
        yield from _race("AFW's distinct photos", bench.afw_photos, (1, 0))
        for megapixels in (2, 6, 12, 24):
            large = [str(bench.out / f"{megapixels}mp-{number}.jpg") for number in range(120 // megapixels)]
            for source, target in zip(bench.afw_photos[::3], large):
                pixels = cv2.imread(source)
                zoom = (megapixels * 3e6 / pixels.size) ** 0.5
                cv2.imwrite(target, cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC))
            yield from _race(f"{megapixels} megapixels", large, (0,))


def start_up(bench: Bench) -> Rows:
    photo = bench.afw_photos[0]
    numpy, helped = run(sys.executable, "-c", "import numpy", repeats=7), run(FACELM, "--help", repeats=7)
    yield "facelm --help", f"{helped.seconds:.3f} s; importing numpy {numpy.seconds:.3f} s"
    own, peer = run(FACELM, "localize", photo, repeats=5), run(*DLIB_SCRIPT, 0, photo, repeats=5)
    yield "one photo, start to exit", f"{own}; a dlib script {peer}"
    with tempfile.TemporaryDirectory() as empty:
        yield "the first run, which compiles", str(run(FACELM, "localize", photo, NUMBA_CACHE_DIR=empty))


def _race(name: str, paths: Sequence[str], upsamplings: tuple[int, ...]) -> Rows:
    localizer, dlib, each = facelm.Localizer(), Dlib(), 1000 / len(paths)
    own, command = seconds(lambda: list(map(localizer, paths))), run(FACELM, "localize", *paths).seconds
    yield f"{name}: facelm", f"{own * each:.1f} ms a photo by the API, {command * each:.1f} ms by the command"
    for count in upsamplings:
        peer = seconds(partial(list, map(partial(dlib.photo, upsamplings=count), paths)), 1)
        script = run(*DLIB_SCRIPT, count, *paths).seconds
        ratios = f"{peer / own:.1f} times the API's; its script {script / command:.1f} times the command's"
        yield f"{name}: dlib, upsampled {count} times", f"{peer * each:.1f} ms: {ratios}"
    yield f"{name}: MediaPipe", f"{run_mediapipe([(path, None) for path in paths])[0] * each:.1f} ms"
