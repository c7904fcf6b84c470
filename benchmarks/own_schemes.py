"""`facelm train` at its defaults, beside dlib's predictor, which gets each photo whole, as in ml-morph."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import dlib
import numpy as np

import facelm
from benchmarks.accuracy import imm_labels
from benchmarks.fitting import Fitted
from benchmarks.measure import Bench, Rows
from facelm.core.geometry import MISSING, Array, face_size, to_complex, to_xy
from facelm.core.records import Annotation, shape_of
from facelm.evaluation.metrics import rank_correlation
from facelm.io.datasets import load_datasets
from facelm.io.files import find_images
from facelm.io.photos import open_picture
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import resolve_model
from facelm.review.refit import refit

_SEEDS = range(int(os.environ.get("SEEDS", "5")))
_SCENERY = 40


def wings(bench: Bench) -> Rows:
    """The first 30 wings train, and the other 28 test. Errors are in percent of size. SEEDS=1 is quicker."""
    labels = load_datasets([bench.data / "wings/wings.tps"]).annotations
    yield from _beside_dlib(bench, "wings", labels[:30], labels[30:])


def own_faces(bench: Bench) -> Rows:
    """IMM's ten tuning people train, and the other thirty test. Errors are in percent of size."""
    yield from _beside_dlib(bench, "imm", *(load_datasets(paths).annotations for paths in imm_labels(bench)))


def five_points(bench: Bench) -> Rows:
    """Eye centres, nose tip and mouth corners, trained on LFPW's first 60 photos and tested on AFW from its boxes."""

    def five(labels: Sequence[Annotation]) -> list[Annotation]:
        return [
            each._replace(shape=np.r_[each.shape[36:48].reshape(2, 6).mean(1), each.shape[[30, 48, 54]]])
            for each in labels
        ]

    training, test = (five(load_datasets([bench.folder(name)]).annotations) for name in ("lfpw/trainset", "AFW"))
    boxes = bench.boxes("AFW")
    for name, localizer in _trained(bench, "five", training[:60]):
        fitted = Fitted(
            [localizer(each.image, [boxes[each.image]])[0] for each in test], np.array([each.shape for each in test])
        )
        stated, right, _ = fitted.honesty()
        yield (
            name,
            f"error {100 * fitted.errors.mean():.2f}; confidence {stated:.2f}, {right:.2f} right; "
            f"{_on_scenery(bench, localizer)}",
        )


def _trained(bench: Bench, name: str, labels: Sequence[Annotation]) -> Iterator[tuple[str, facelm.Localizer]]:
    header = ",".join(["image", *(f"{axis}{point}" for point in range(len(labels[0].shape)) for axis in "xy")])
    rows = (",".join([f'"{os.path.abspath(each.image)}"', *map(str, to_xy(each.shape).ravel())]) for each in labels)
    (dataset := bench.out / f"{name}.csv").write_text("\n".join([header, *rows]))
    for seed in _SEEDS:
        start = time.perf_counter()
        facelm.train(dataset, bench.out / f"{name}-model", config=facelm.load_config(seed=seed), overwrite=True)
        yield f"seed {seed}, {time.perf_counter() - start:.0f} s", facelm.Localizer(bench.out / f"{name}-model")


def _beside_dlib(bench: Bench, name: str, training: Sequence[Annotation], test: Sequence[Annotation]) -> Rows:
    truth = np.array([each.shape for each in test])
    for run, localizer in _trained(bench, name, training):
        results = [localizer(each.image) for each in test]
        found = Fitted([faces[0] for faces in results if faces], truth[[bool(faces) for faces in results]])
        errors, (stated, right, _) = 100 * found.errors.mean(1), found.honesty()
        ranks = rank_correlation(-np.array([face.score for face in found.faces]), errors)
        yield (
            run,
            f"one result in {sum(len(faces) == 1 for faces in results)} of {len(test)}; "
            f"error {errors.mean():.2f}; rank correlation {ranks}",
        )
        yield "", f"confidence {stated:.3f}, {right:.3f} right; {_on_scenery(bench, localizer)}"
        yield "", _with_damage(localizer, test)
        if name == "wings":
            yield "", "; ".join(_moved(localizer, test))
            yield "", _after_a_drag(bench.out / f"{name}-model", test, results)
    yield "dlib, the best of three settings", f"error {min(_dlib_errors(training, test)):.2f}"


def _on_scenery(bench: Bench, localizer: facelm.Localizer) -> str:
    photos = list(find_images([bench.data / "backgrounds"]))[:_SCENERY]
    false = sum(any(face.score > 0.5 for face in localizer(photo)) for photo in photos)
    boxed = max(localizer(photo, [(60, 60, 260, 260)])[0].score for photo in photos)
    return f"scenery: {false} of {len(photos)} photos score over 0.5, and a box at most {boxed:.2f}"


def _with_damage(localizer: facelm.Localizer, labels: Sequence[Annotation]) -> str:
    """Each specimen as it is, with a piece torn off, and partly beyond the photo's edge."""
    rng, faces, truth = np.random.default_rng(0), [], []
    for label in labels:
        pixels, size = open_picture(label.image).level(1).pixels, face_size(label.shape)
        tear, cut = rng.choice(label.shape), round(label.shape.real.min() + size * rng.uniform(0, 0.4))
        radius, background = round(size * rng.uniform(0.08, 0.3)), float(np.quantile(pixels, 0.8))
        torn = cv2.circle(pixels.copy(), (round(tear.real), round(tear.imag)), radius, background, -1)
        for photo, shape in ((pixels, label.shape), (torn, label.shape), (pixels[:, cut:], label.shape - cut)):
            for face in localizer(photo)[:1]:
                faces.append(face)
                truth.append(shape)
    fitted = Fitted(faces, np.array(truth))
    ranks = rank_correlation(-np.array([face.score for face in faces]), fitted.errors.mean(1))
    return "with torn and misplaced ones: rank correlation {}; confidence {:.3f}, {:.3f} right".format(
        ranks, *fitted.honesty()[:2]
    )


def _after_a_drag(model: Path, labels: Sequence[Annotation], results: Sequence[Sequence[facelm.Face]]) -> str:
    """One point is off by a tenth of the specimen, and a person drags it to its label."""
    chain, errors = Chain.of(resolve_model(model), facelm.Config()), []
    for number, (label, (face, *_)) in enumerate(zip(labels, results)):
        is_dragged = np.arange(len(label.shape)) == number % len(label.shape)
        start, pins = (
            shape_of(face) + 0.1 * face_size(label.shape) * is_dragged,
            np.where(is_dragged, label.shape, MISSING),
        )
        moved = refit(open_picture(label.image, colour=True), start, pins, chain)
        errors.append([abs(shape - label.shape)[~is_dragged].mean() for shape in (start, moved)])
    return "the other points' error before and after a drag: {:.2f} and {:.2f} px".format(*np.mean(errors, axis=0))


def _moved(localizer: facelm.Localizer, labels: Sequence[Annotation]) -> Iterator[str]:
    """Photos unlike the training set."""
    outcomes: dict[str, list[tuple[bool, float]]] = {}
    for label in labels:
        pixels, shape = open_picture(label.image).level(1).pixels, label.shape
        last = complex(*pixels.shape[::-1]) - (1 + 1j)
        changes = {
            "upside down": (pixels[::-1, ::-1], last - shape),
            "mirrored": (pixels[:, ::-1], last.real - shape.conj()),
            "on its side": (pixels.T[:, ::-1], last.imag + 1j * shape),
            "smaller, in a corner": (np.pad(pixels, ((0, 300), (400, 0)), "edge"), shape + 400),
        }
        for name, (photo, truth) in changes.items():
            for face in localizer(photo)[:1]:
                outcomes.setdefault(name, []).append(
                    (abs(shape_of(face) - truth).mean() < 0.02 * face_size(truth), face.score)
                )
    for name, own in outcomes.items():
        sure = sum(not right and score > 0.5 for right, score in own)
        yield f"{name} {sum(right for right, _ in own)} right, {sure} wrong but sure"


def _dlib_errors(training: Sequence[Annotation], test: Sequence[Annotation]) -> Iterator[float]:
    def whole(pixels: Array) -> dlib.rectangle:
        return dlib.rectangle(1, 1, pixels.shape[1] - 2, pixels.shape[0] - 2)

    photos, test_photos = ([dlib.load_grayscale_image(each.image) for each in labels] for labels in (training, test))
    shapes = [
        [
            dlib.full_object_detection(
                whole(photo), [dlib.point(*point) for point in to_xy(each.shape).round().astype(int).tolist()]
            )
        ]
        for photo, each in zip(photos, training)
    ]
    # ml-morph's defaults, then with more oversampling, then with shifted starts too.
    for depth, oversampling, jitter in ((4, 10, 0.0), (3, 60, 0.0), (3, 60, 0.1)):
        options = dlib.shape_predictor_training_options()
        options.tree_depth, options.oversampling_amount, options.oversampling_translation_jitter = (
            depth,
            oversampling,
            jitter,
        )
        options.cascade_depth, options.nu, options.feature_pool_size, options.num_threads = 15, 0.1, 500, 2
        predictor = dlib.train_shape_predictor(photos, shapes, options)
        found = (
            to_complex([(point.x, point.y) for point in predictor(photo, whole(photo)).parts()])
            for photo in test_photos
        )
        yield 100 * float(
            np.mean([abs(shape - each.shape).mean() / face_size(each.shape) for shape, each in zip(found, test)])
        )
