"""How well the bundled model and the peers fit the test sets."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

import facelm
from benchmarks.dlib_peer import Dlib
from benchmarks.measure import TEST_SETS, Bench, Rows
from benchmarks.peers import MeshToPoints, run_mediapipe, write_shapes
from facelm.core.geometry import Array, Frame, box_frame, rotation, to_complex, to_xy
from facelm.core.records import shape_of
from facelm.evaluation.metrics import mean_distances, normalising_lengths
from facelm.io.datasets import load_datasets
from facelm.io.files import find_images
from facelm.io.photos import open_picture


def accuracy(bench: Bench) -> Rows:
    """From the official boxes."""
    dlib = Dlib()
    for name in TEST_SETS:
        folder, boxes, out = bench.folder(name), bench.boxes(name), bench.out / name
        facelm.localize_to(out / "facelm.h5", folder, boxes=bench.box_file(name))
        facelm.localize_to(out / "its-voting.h5", folder, boxes=bench.box_file(name), method="voting")
        write_shapes(out / "dlib.jsonl", {photo: [_dlib_shape(dlib, photo, box)] for photo, box in boxes.items()})
        _write_mediapipe(bench, out / "mediapipe.jsonl", boxes)
        files = [out / file for file in ("facelm.h5", "its-voting.h5", "dlib.jsonl", "mediapipe.jsonl")]
        for score in facelm.evaluate(files, folder, plot=out / "curves.png"):
            yield f"{name}, {Path(score.name).stem}", "NME {mean:.2f}, {missed} missed".format(**score.summary())


def whole_photos(bench: Bench) -> Rows:
    """Each system with its own detector. MediaPipe's is for short range."""
    dlib, others = Dlib(), next(bench.data.glob("300w/all_faces.csv"), None)
    for name in ("AFW", "IBUG"):
        folder, out, photos = bench.folder(name), bench.out / name, list(bench.boxes(name))
        facelm.localize_to(out / "facelm-photos.h5", folder)
        for upsamplings in (0, 1):
            found = {photo: map(to_complex, dlib.photo(photo, upsamplings)) for photo in photos}
            write_shapes(out / f"dlib-upsampled-{upsamplings}.jsonl", found)
        _write_mediapipe(bench, out / "mediapipe-photos.jsonl", dict.fromkeys(photos))
        files = [out / "facelm-photos.h5", *sorted(out.glob("dlib-upsampled-*")), out / "mediapipe-photos.jsonl"]
        distinct = [Path(photo).with_suffix(".pts") for photo in (bench.afw_photos if name == "AFW" else photos)]
        for score, once in zip(facelm.evaluate(files, folder), facelm.evaluate(files, distinct, other_faces=others)):
            false = f"{once.extra_faces / once.photos:.3f} false a distinct photo"
            yield f"{name}, {Path(score.name).stem}", f"{_found(score)}, {false}"


def _write_mediapipe(bench: Bench, path: Path, boxes: Mapping[str, object]) -> None:
    meshes = run_mediapipe(photos=list(boxes.items()), refined=True).meshes
    write_shapes(path, {photo: map(_mesh_to_points(bench), own) for photo, own in zip(boxes, meshes)})


_mesh_to_points = cache(MeshToPoints)


def robustness(bench: Bench) -> Rows:
    """Boxes shifted by up to 15% and scaled by up to 20%, or photos rolled by up to 25°, uniformly at random."""
    for label, method in (("bundled", "network"), ("its voting", "voting")):
        localizer = facelm.Localizer(method=method)  # type: ignore[arg-type]
        for name in TEST_SETS:
            truth, boxes, rng = load_datasets([bench.folder(name)]), bench.boxes(name), np.random.default_rng(0)
            fits = np.array(
                [list(_disturbed_fits(localizer, face.image, boxes[face.image], rng)) for face in truth.annotations]
            )
            lengths = normalising_lengths(truth.shapes, truth.scheme, "eye-corners")
            plain, moved, rolled = ((mean_distances(own, truth.shapes) / lengths).mean() for own in fits.swapaxes(0, 1))
            yield f"{name}, {label}", f"NME {moved / plain - 1:+.1%} from moved boxes, {rolled / plain - 1:+.1%} rolled"


def samplers(bench: Bench) -> Rows:
    """Gibbs sampling trained on IMM's tuning people, on every fifth photo of the others, and on photos of no one."""
    (tuning, others), svm, results = imm_labels(bench), bench.out / "svm-tuning.h5", bench.out / "sampled.h5"
    facelm.train_svm(tuning, svm)
    for name, exact in (("quad-tree", False), ("exact", True)):
        config = facelm.load_config(sampling={"exact": exact})
        facelm.localize_to(results, _photos(others[::5]), model=svm, config=config, overwrite=True)
        yield f"the {name} sampler", _found(facelm.evaluate(results, others[::5])[0])
    backgrounds = list(find_images([bench.data / "backgrounds"]))[::5]
    yield "backgrounds", str(facelm.localize_to(results, backgrounds, model=svm, overwrite=True))


def imm_labels(bench: Bench) -> tuple[list[Path], list[Path]]:
    labels = sorted((bench.data / "imm").glob("*.asf"))
    tuning = [path for path in labels if int(path.name[:2]) in (1, 2, 3, 4, 6, 7, 8, 9, 11, 12)]
    return tuning, [path for path in labels if path not in tuning]


def _photos(labels: list[Path]) -> list[str]:
    return [face.image for face in load_datasets(labels).annotations]


def _dlib_shape(dlib: Dlib, photo: str, box: tuple[float, ...]) -> Array:
    pixels = open_picture(photo).level(1).pixels
    return to_complex([(point.x, point.y) for point in dlib.predict(pixels, dlib.own_box(pixels, box)).parts()])


def _found(score: facelm.Score) -> str:
    figures = score.summary()
    return f"{1 - figures['missed'] / figures['faces']:.1%} found, NME {figures['mean']:.2f}"


def _disturbed_fits(
    localizer: facelm.Localizer, photo: str, box: tuple[float, ...], rng: np.random.Generator
) -> Iterator[Array]:
    picture, (centre, size) = open_picture(photo, colour=True), box_frame(np.array(box))
    pixels, corners = picture.level(1).pixels, to_complex(np.reshape(box, (2, 2)))
    yield shape_of(localizer(pixels, [box])[0])
    moved = centre + size * complex(*rng.uniform(-0.15, 0.15, 2)) + (corners - centre) * rng.uniform(0.8, 1.2)
    yield shape_of(localizer(pixels, [to_xy(moved).ravel().tolist()])[0])
    turn = rotation(rng.uniform(-25, 25))
    grid = Frame(centre - turn * centre, turn)
    yield grid.to_image(shape_of(localizer(picture.crop(grid, picture.width, picture.height), [box])[0]))
