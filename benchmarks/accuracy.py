"""How well the bundled model, voting alone and the peers fit the test sets."""

from collections.abc import Collection, Iterator
from pathlib import Path

import cv2
import numpy as np

import facelm
from benchmarks.dlib_peer import Dlib
from benchmarks.measure import FACELM, TEST_SETS, Bench, Rows, run
from benchmarks.peers import MeshToPoints, run_mediapipe, write_shapes
from facelm.core.geometry import Array, Frame, box_frame, face_size, rotation, to_complex, to_xy
from facelm.core.records import CONFIDENT_WITHIN
from facelm.evaluation.metrics import mean_distances, normalising_lengths
from facelm.io.datasets import load_datasets
from facelm.io.files import find_images
from facelm.io.labels.pts import format_pts
from facelm.io.photos import open_picture


def accuracy(bench: Bench) -> Rows:
    """From the official boxes, then from whole photos."""
    dlib, to_points = Dlib(), MeshToPoints(bench)
    for name in TEST_SETS:
        folder, boxes, out = bench.folder(name), bench.boxes(name), bench.out / name
        facelm.localize_to(out / "facelm.h5", folder, boxes=bench.box_file(name))
        facelm.localize_to(out / "voting.h5", folder, boxes=bench.box_file(name), model=bench.weights)
        write_shapes(out / "dlib.jsonl", {photo: [_dlib_shape(dlib, photo, box)] for photo, box in boxes.items()})
        meshes = run_mediapipe(list(boxes.items()))[1]
        write_shapes(out / "mediapipe.jsonl", {photo: map(to_points, own) for photo, own in zip(boxes, meshes)})
        files = [out / file for file in ("facelm.h5", "voting.h5", "dlib.jsonl", "mediapipe.jsonl")]
        for score in facelm.evaluate(files, folder, plot=out / "curves.png"):
            yield f"{name}, {Path(score.name).stem}", "NME {mean:.2f}, {missed} missed".format(**score.summary())
        yield f"{name}, confidence", _confidence(bench, [name])
    yield "all three, confidence", _confidence(bench, TEST_SETS)
    for name in ("AFW", "IBUG"):
        folder, out, photos = bench.folder(name), bench.out / name, list(bench.boxes(name))
        facelm.localize_to(out / "facelm-photos.h5", folder)
        for upsamplings in (0, 1):
            found = {photo: map(to_complex, dlib.photo(photo, upsamplings)) for photo in photos}
            write_shapes(out / f"dlib-upsampled-{upsamplings}.jsonl", found)
        meshes = run_mediapipe([(photo, None) for photo in photos])[1]
        write_shapes(out / "mediapipe-photos.jsonl", {photo: map(to_points, own) for photo, own in zip(photos, meshes)})
        files = [out / "facelm-photos.h5", *sorted(out.glob("dlib-upsampled-*")), out / "mediapipe-photos.jsonl"]
        others = next(bench.data.glob("300w/all_faces.csv"), None)
        distinct = [Path(photo).with_suffix(".pts") for photo in (bench.afw_photos if name == "AFW" else photos)]
        for score, once in zip(facelm.evaluate(files, folder), facelm.evaluate(files, distinct, other_faces=others)):
            false = f"{once.extra_faces / once.photos:.3f} false a distinct photo"
            yield f"{name} whole photos, {Path(score.name).stem}", f"{_found(score)}, {false}"


def robustness(bench: Bench) -> Rows:
    """Boxes shifted by up to 15% and scaled by up to 20%, or photos rolled by up to 25°, uniformly at random."""
    for label, model in (("bundled", ()), ("voting", bench.weights)):
        localizer = facelm.Localizer(model)
        for name in TEST_SETS:
            truth, boxes, rng = load_datasets([bench.folder(name)]), bench.boxes(name), np.random.default_rng(0)
            fits = np.array(
                [list(_disturbed_fits(localizer, face.image, boxes[face.image], rng)) for face in truth.annotations]
            )
            lengths = normalising_lengths(truth.shapes, truth.scheme, "eye-corners")
            plain, moved, rolled = ((mean_distances(own, truth.shapes) / lengths).mean() for own in fits.swapaxes(0, 1))
            yield f"{name}, {label}", f"NME {moved / plain - 1:+.1%} from moved boxes, {rolled / plain - 1:+.1%} rolled"


def profiles(bench: Bench) -> Rows:
    """CFP's test crops, feathered into upside-down AFW photos, which no training has seen."""
    folder, rng = bench.out / "profiles", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for number, face in enumerate(load_datasets([bench.data / "cfp_profile/test"], keep=30).annotations):
        crop, scene = cv2.imread(face.image), cv2.resize(cv2.imread(rng.choice(bench.afw_photos))[::-1], (640, 480))
        (height, width), opacity = crop.shape[:2], np.zeros((*crop.shape[:2], 1))
        top, left = rng.integers(480 - height), rng.integers(640 - width)
        opacity[4:-4, 4:-4] = 1
        opacity, place = cv2.blur(opacity, (9, 9))[..., None], scene[top : top + height, left : left + width]
        place[:] = opacity * crop + (1 - opacity) * place
        cv2.imwrite(str(folder / f"{number}.jpg"), scene)
        (folder / f"{number}.pts").write_text(format_pts(to_xy(face.shape + complex(left, top))))
    facelm.localize_to(bench.out / "profiles.h5", folder)
    yield "CFP test profiles, pasted; by face size", _found(facelm.evaluate(bench.out / "profiles.h5", folder)[0])


def own_scheme(bench: Bench) -> Rows:
    """`facelm train` on IMM's ten tuning people, tested on whole photos of the other thirty."""
    tuning, others = _imm_labels(bench)
    cost = run(FACELM, "train", *tuning, "-o", bench.out / "imm-model")
    facelm.localize_to(bench.out / "imm.h5", _photos(others), model=bench.out / "imm-model")
    yield "train on 60 IMM photos", f"{cost}; {_found(facelm.evaluate(bench.out / 'imm.h5', others)[0])}"


def samplers(bench: Bench) -> Rows:
    """Gibbs sampling trained on IMM's tuning people, on every fifth photo of the others, and on photos of no one."""
    (tuning, others), svm, results = _imm_labels(bench), bench.out / "svm-tuning.h5", bench.out / "sampled.h5"
    facelm.train_svm(tuning, svm)
    for name, exact in (("quad-tree", False), ("exact", True)):
        config = facelm.load_config(sampling={"exact": exact})
        facelm.localize_to(results, _photos(others[::5]), model=svm, config=config)
        yield f"the {name} sampler", _found(facelm.evaluate(results, others[::5])[0])
    backgrounds = list(find_images([bench.data / "backgrounds"]))[::5]
    yield "backgrounds", str(facelm.localize_to(results, backgrounds, model=svm))


def _imm_labels(bench: Bench) -> tuple[list[Path], list[Path]]:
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


def _confidence(bench: Bench, names: Collection[str]) -> str:
    labels = {face.image: face.shape for face in load_datasets(list(map(bench.folder, names))).annotations}
    records = (record for name in names for record in facelm.read_results(bench.out / name / "facelm.h5"))
    pairs = [(record.faces[0], labels[record.image]) for record in records]
    errors = np.concatenate([abs(face.shape - truth) / face_size(truth) for face, truth in pairs])
    confidence = np.concatenate([face.confidence for face, _ in pairs])
    doubtful, others = np.split(errors[confidence.argsort(kind="stable")], [len(errors) // 10])
    calibration = (
        f"mean {confidence.mean():.3f}, {(errors < CONFIDENT_WITHIN).mean():.3f} of points within its distance"
    )
    return f"the least confident tenth has {doubtful.mean() / others.mean():.2f} times the error; {calibration}"


def _disturbed_fits(
    localizer: facelm.Localizer, photo: str, box: tuple[float, ...], rng: np.random.Generator
) -> Iterator[Array]:
    picture, (centre, size) = open_picture(photo), box_frame(np.array(box))
    pixels, corners = picture.level(1).pixels, to_complex(np.reshape(box, (2, 2)))
    yield localizer(pixels, [box])[0].shape
    moved = centre + size * complex(*rng.uniform(-0.15, 0.15, 2)) + (corners - centre) * rng.uniform(0.8, 1.2)
    yield localizer(pixels, [to_xy(moved).ravel().tolist()])[0].shape
    turn = rotation(rng.uniform(-25, 25))
    grid = Frame(centre - turn * centre, turn)
    yield grid.to_image(localizer(picture.crop(grid, picture.width, picture.height), [box])[0].shape)
