"""The bundled model's other answers: turned heads, confidence, covered points, pose, and refits in `review`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import facelm
from benchmarks.finding import box_of, masked, rows_of
from benchmarks.measure import TEST_SETS, Bench, Rows
from facelm.core.geometry import MISSING, Array, box_frame, face_size
from facelm.core.records import CONFIDENT_WITHIN, Face, shape_of
from facelm.io.datasets import load_datasets
from facelm.io.photos import open_picture
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import resolve_model
from facelm.review.refit import refit

MERL_BOX = (17, 17, 102, 102)  # The set has no boxes, but its crops are centred on faces of about 85 px.
_GOOD_ENOUGH = 0.03


class Fitted(NamedTuple):
    faces: list[Face]
    truth: Array

    @property
    def errors(self) -> Array:
        """(N, L) in face sizes; NaN where there is no label."""
        return abs(np.array([shape_of(face) for face in self.faces]) - self.truth) / face_size(self.truth)[:, None]

    def honesty(self) -> tuple[float, float, float]:
        """Mean confidence, the share that is right, and the least confident tenth's error over the rest's."""
        known = ~np.isnan(self.truth)
        errors, confidence = self.errors[known], np.array([face.confidence for face in self.faces])[known]
        doubtful, others = np.split(errors[confidence.argsort(kind="stable")], [len(errors) // 10])
        return confidence.mean(), (errors < CONFIDENT_WITHIN).mean(), doubtful.mean() / others.mean()


def from_boxes(
    bench: Bench, name: str, localizer: facelm.Localizer, points: Sequence[int] | slice = slice(None)
) -> Fitted:
    is_merl = name == "MERL-RAV"
    truth = load_datasets([bench.data / "merl_rav/test/labels.csv" if is_merl else bench.folder(name)])
    boxes = {} if is_merl else bench.boxes(name)
    return Fitted(
        [localizer(face.image, [boxes.get(face.image, MERL_BOX)])[0] for face in truth.annotations],
        truth.shapes[:, points],
    )


def confidence(bench: Bench) -> Rows:
    """From the official boxes."""
    localizer = facelm.Localizer()
    for name in (*TEST_SETS, "MERL-RAV"):
        mean, right, ratio = from_boxes(bench, name, localizer).honesty()
        yield (
            name,
            f"mean confidence {mean:.3f}, {right:.3f} right; the least confident tenth has {ratio:.2f} times the error",
        )
    mouths = []
    for label in load_datasets([bench.folder("LFPW")]).annotations[:60]:
        photo = masked(open_picture(label.image, colour=True).level(1).pixels, label.shape)
        mouths.append(localizer(photo, [bench.boxes("LFPW")[label.image]])[0].confidence[48:].mean())
    yield "mouths behind a painted mask", f"{np.mean(np.array(mouths) > 0.5):.0%} have a confidence over 0.5"


def turned_heads(bench: Bench) -> Rows:
    """MERL-RAV's test faces, from a central box, in percent of face size. Voting is followed by its refiner."""
    attributes = {row["image"]: row for row in rows_of(bench.data / "merl_rav/test_attributes.csv")}
    own = [attributes[row["image"]] for row in rows_of(bench.data / "merl_rav/test/labels.csv")]
    views = np.array([row["view"] for row in own])
    for method in ("voting", "network"):
        fitted = from_boxes(bench, "MERL-RAV", facelm.Localizer(method=method))  # type: ignore[arg-type]
        errors = 100 * np.nanmean(fitted.errors, axis=1)
        by_view = ", ".join(f"{view} {errors[views == view].mean():.2f}" for view in np.unique(views))
        yield method, f"{by_view}; all but frontal {errors[views != 'frontal'].mean():.2f}"
    flagged = np.array([np.isin(np.arange(68), list(map(int, row["covered_points"].split()))) for row in own])
    known = ~np.isnan(fitted.truth)
    said, flagged = np.array([face.covered for face in fitted.faces])[known], flagged[known]
    yield "covered points", f"precision {flagged[said].mean():.2f}, recall {said[flagged].mean():.2f}"


def pose_errors(data: Path, localizer: facelm.Localizer, quarter_turns: int = 0) -> tuple[float, Array]:
    """From whole photos: the share found, and the mean absolute error of yaw, pitch and roll."""
    rows, errors = rows_of(data / "head_pose/test.csv"), []
    for row in rows:
        pixels = open_picture(data / "head_pose/test" / row["image"], colour=True).level(1).pixels
        (centre, size), middle = box_frame(np.array(box_of(row))), (len(pixels) - 1) * (0.5 + 0.5j)
        centre = middle + (centre - middle) * 1j**quarter_turns
        faces = localizer(np.rot90(pixels, -quarter_turns))
        if near := [face for face in faces if abs(box_frame(np.array(face.box)).centre - centre) < 0.5 * size]:
            truth = np.array([float(row[name]) for name in ("yaw", "pitch", "roll")]) + (0, 0, 90 * quarter_turns)
            errors.append(abs((np.array([near[0].yaw, near[0].pitch, near[0].roll]) - truth + 180) % 360 - 180))
    return len(errors) / len(rows), np.mean(errors, axis=0)


def pose(bench: Bench) -> Rows:
    localizer = facelm.Localizer()
    for turns in (0, 1, 2):
        found, errors = pose_errors(bench.data, localizer, turns)
        figures = "yaw {:.2f}, pitch {:.2f}, roll {:.2f}".format(*errors)
        yield (
            f"photos turned by {90 * turns}°",
            f"{found:.1%} found; mean absolute error {errors.mean():.2f}° ({figures})",
        )


def errors_with_and_without_bias(bench: Bench, localizer: facelm.Localizer) -> dict[str, tuple[float, float]]:
    """Each test set's NME; and that with the points moved sideways, as far as LFPW's training labels lie from them."""

    def misses(name: str) -> tuple[Array, Array]:
        faces, truth = from_boxes(bench, name, localizer)
        shapes = np.array([shape_of(face) for face in faces])
        across = shapes[:, [45]] - shapes[:, [36]]
        return (truth - shapes) / across, abs(across / (truth[:, [45]] - truth[:, [36]]))

    bias, errors = misses("lfpw/trainset")[0].real.mean(), {}
    for name in TEST_SETS:
        own, scales = misses(name)
        errors[name] = 100 * (abs(own) * scales).mean(), 100 * (abs(own - bias) * scales).mean()
    return errors


def mirror_gaps(photos: Sequence[str], localizer: facelm.Localizer) -> tuple[float, float]:
    """Between a photo's best face and that of its mirror image, in face sizes: the mean shift; the usual distance."""
    gaps = []
    for photo in photos:
        pixels = open_picture(photo, colour=True).level(1).pixels
        own, mirrored = (list(map(shape_of, localizer(each))) for each in (pixels, pixels[:, ::-1]))
        if own and mirrored:
            back = (pixels.shape[1] - 1 - shape[localizer.scheme.mirror_order].conj() for shape in mirrored)
            gaps.append(min((shape - own[0] for shape in back), key=lambda gap: abs(gap).mean()) / face_size(own[0]))
    gaps = [gap for gap in gaps if abs(gap).mean() < 0.3]  # Otherwise it is another face.
    return float(abs(np.mean(gaps))), float(np.median(np.abs(gaps).mean(1)))


def mirrors(bench: Bench) -> Rows:
    for name, errors in errors_with_and_without_bias(bench, facelm.Localizer()).items():
        yield name, "NME {:.2f}; {:.2f} with the labels' sideways bias added".format(*errors)
    shift, distance = mirror_gaps(bench.afw_photos, facelm.Localizer())
    yield "AFW and its mirror image", f"mean shift {shift:.3%} of face size; a face's points {distance:.2%} apart"


def corrections(bench: Bench) -> Rows:
    """A simulated person drags the worst point to its label, until the face's NME is under 3%."""
    chain, truth = Chain.of(resolve_model(), facelm.Config()), load_datasets([bench.folder("IBUG")])
    starts = from_boxes(bench, "IBUG", facelm.Localizer()).faces
    for name, helped in (("by hand", False), ("with refit", True)):
        counts = [
            drags_needed(label.image, shape_of(face), label.shape, chain if helped else None)
            for label, face in zip(truth.annotations, starts)
        ]
        yield f"IBUG, {name}", f"{np.mean(counts):.1f} drags a face; median {np.median(counts):.0f}"


def drags_needed(photo: str | Array, start: Array, truth: Array, chain: Chain | None) -> int:
    picture, pins, shape = open_picture(photo, colour=True), np.full(len(truth), MISSING), start
    while abs(shape - truth).mean() >= _GOOD_ENOUGH * abs(truth[36] - truth[45]):
        worst = abs(shape - truth).argmax()
        pins[worst] = truth[worst]
        shape = refit(picture, shape, pins, chain) if chain else np.where(np.isnan(pins), start, pins)
    return int((~np.isnan(pins)).sum())
