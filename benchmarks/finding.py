"""How many faces are found at the defaults, on photos unlike the training set."""

import csv
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from skimage import data as samples

import facelm
from benchmarks.measure import Bench, Rows, one_core
from facelm.core.geometry import Array, Frame, bounding_box, box_frame, face_size, sigmoid, to_xy
from facelm.core.picture import centred_grid
from facelm.core.records import shape_of
from facelm.io.datasets import load_datasets
from facelm.io.photos import open_picture
from facelm.methods.detect.yunet import YuNet
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import resolve_model

Finder = Callable[[str], Sequence[Sequence[float]]]  # A photo's faces: each one's box, and its score.
_FACE, _SIDE, _HARD_FACES = 120, 280, 60


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def box_of(row: dict[str, str]) -> list[float]:
    return [float(row[name]) for name in ("x0", "y0", "x1", "y1")]


def finder_of(localizer: facelm.Localizer) -> Finder:
    return lambda photo: [(*face.box, face.score) for face in localizer(photo)]


def detector_of(min_face: int | None) -> Finder:
    """The detector alone, with the doubtful faces that it passes on to the fit."""
    chain = Chain.of(resolve_model(), facelm.load_config(detection={"min_face": min_face}))

    def find(photo: str) -> list[list[float]]:
        regions = chain.regions(open_picture(photo, colour=True))
        return [[*bounding_box(chain.frames(each)[0].to_image(chain.mean)), sigmoid(each.odds)] for each in regions]

    return find


def yunet_of(file: str, step: float, least_score: float = 0.3) -> Finder:
    """OpenCV's own call, on the photo reduced by `step`."""
    network = YuNet(Path(file).read_bytes(), file, least_score)

    def find(photo: str) -> list[list[float]]:
        first, last, _, scores = network.boxes(open_picture(photo, colour=True), step)
        return np.c_[to_xy(first), to_xy(last), scores].tolist()

    return find


def wider_labels(data: Path) -> Iterator[tuple[str, Array, Array]]:
    """Each photo, its boxes, and which of them are valid and not heavily occluded."""
    labels = defaultdict(list)
    for row in rows_of(data / "wider/test_faces.csv"):
        labels[str(data / "wider/test" / row["image"])].append(row)
    for photo, rows in labels.items():
        is_clear = [row["invalid"] == "0" and row["occlusion"] != "2" for row in rows]
        yield photo, np.array([box_of(row) for row in rows]), np.array(is_clear)


class Found(NamedTuple):
    faces: Array  # For each face that counts, the best score of a result on it; or -1.
    sizes: Array
    false: Array  # The scores of the results that are on no labelled face.
    photos: int

    def recall_at(self, false_a_photo: float) -> float:
        ranked = np.r_[np.sort(self.false)[::-1], np.full(1 + int(false_a_photo * self.photos), -1)]
        return float((self.faces > ranked[int(false_a_photo * self.photos)]).mean())


def wider_found(data: Path, find: Finder, smallest: int = 24) -> Found:
    parts = []
    for photo, boxes, is_clear in wider_labels(data):
        rows = np.reshape(find(photo), (-1, 5))
        (centres, sizes), results = box_frame(boxes), box_frame(rows[:, :4])
        offsets, ratios = abs(results.centre[:, None] - centres) / sizes, abs(np.log(results.axis[:, None] / sizes))
        scores = np.where((offsets < 0.4) & (ratios < np.log(1.8)), rows[:, 4:], -1).max(0, initial=-1)
        counts, is_false = is_clear & (sizes >= smallest), ~((offsets < 0.6) & (ratios < np.log(2.7))).any(1)
        parts.append((scores[counts], sizes[counts], rows[is_false, 4]))
    faces, sizes, false = map(np.concatenate, zip(*parts))
    return Found(faces, sizes, false, len(parts))


def wider_rates(data: Path, find: Finder, smallest: int = 24) -> tuple[float, float]:
    """The share of the faces found, and the false results a photo."""
    found = wider_found(data, find, smallest)
    return float((found.faces >= 0).mean()), len(found.false) / found.photos


def unsteady_share(data: Path) -> float:
    """Of WIDER's faces over 100 px: those that --min-face, from 12 to 64, makes come and go."""
    large = {photo for photo, boxes, _ in wider_labels(data) if box_frame(boxes).axis.max() > 100}

    def found_from(smallest: int) -> Array:
        find = finder_of(facelm.Localizer(min_face=smallest))
        return wider_found(data, lambda photo: find(photo) if photo in large else [], 101).faces >= 0

    outcomes = [found_from(smallest) for smallest in (12, 24, 32, 48, 64)]
    return float(np.ptp(np.array(outcomes, int), axis=0).mean())


def portraits(data: Path, count: int) -> Iterator[tuple[Array, Array]]:
    """LFPW's test faces, each in the middle of a square, and their points there."""
    for label in load_datasets([data / "300w/lfpw/testset"]).annotations[:count]:
        centre, size = box_frame(np.r_[to_xy(label.shape).min(0), to_xy(label.shape).max(0)])
        grid = centred_grid(Frame(centre, complex(size)), _FACE, _SIDE)
        yield open_picture(label.image, colour=True).crop(grid, _SIDE, _SIDE), grid.to_face(label.shape)


def cheek_to_cheek_share(data: Path, localizer: facelm.Localizer) -> float:
    """Of pairs in which one face is pasted in front, 0.6 sizes beside the other: those in which both are found."""
    both, middle = [], (_SIDE / 2, _SIDE / 2)
    oval = cv2.ellipse(np.zeros((_SIDE, _SIDE, 1), np.uint8), (middle, (1.1 * _FACE, 1.4 * _FACE), 0), 1, -1)
    for number, ((behind, one), (front, other)) in enumerate(pairwise(portraits(data, _HARD_FACES + 1))):
        shift = round(0.6 * _FACE) * (-1) ** number
        faces = localizer(np.where(np.roll(oval, shift, 1), np.roll(front, shift, 1), behind))
        errors = np.array([[abs(shape_of(face) - own).mean() for own in (one, other + shift)] for face in faces])
        both.append(len(faces) > 1 and errors.min(0).max() < 0.25 * _FACE)
    return float(np.mean(both))


def fairface_rates(data: Path, find: Finder) -> dict[str, float]:
    """The share of crops with a result over 70 px within 70 px of the middle: in all, and by group."""
    groups = defaultdict(list)
    for row in rows_of(data / "fairface/test.csv"):
        centres, sizes = box_frame(np.reshape(find(str(data / "fairface/test" / row["image"])), (-1, 5))[:, :4])
        is_found = ((sizes > 70) & (abs(centres - (112 + 112j)) < 70)).any()
        for group in ("all", *(f"{name} {row[name]}" for name in ("race", "age", "gender"))):
            groups[group].append(is_found)
    return {group: float(np.mean(groups[group])) for group in sorted(groups)}


def hard_rates(data: Path, localizer: facelm.Localizer) -> dict[str, float]:
    """The share of changed LFPW test faces that are found, and fitted within a tenth of their size."""
    fitted, rng = defaultdict(list), np.random.default_rng(0)
    for pixels, points in portraits(data, _HARD_FACES):
        for name, changed, shape in _hardships(pixels, points, rng):
            errors = [abs(shape_of(face) - shape).mean() / face_size(shape) for face in localizer(changed)]
            fitted[name].append(min(errors, default=1) < 0.1)
    return {name: float(np.mean(own)) for name, own in fitted.items()}


def masked(pixels: Array, shape: Array) -> Array:
    corners = to_xy(shape[[*range(2, 15), 28]]).round().astype(np.int32)
    return cv2.fillPoly(pixels.copy(), [corners], (165, 205, 230))


def _hardships(pixels: Array, shape: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array, Array]]:
    yield "masked", masked(pixels, shape), shape
    yield "dim", (0.08 * pixels + rng.normal(0, 3, pixels.shape)).round().clip(0, 255).astype(np.uint8), shape
    small = cv2.resize(pixels[68:212, 68:212], (48, 48), interpolation=cv2.INTER_AREA)
    yield "a 48 px image", small, (shape - (69 + 69j)) / 3
    turns, middle = int(rng.integers(1, 4)), (_SIDE - 1) * (0.5 + 0.5j)
    yield "turned by right angles", np.rot90(pixels, turns), middle + (shape - middle) * (-1j) ** turns
    cut = round(_SIDE / 2 - 0.2 * _FACE)
    sides = [
        (pixels[:, cut:], shape - cut),
        (pixels[:, :-cut], shape),
        (pixels[cut:], shape - 1j * cut),
        (pixels[:-cut], shape),
    ]
    yield "cut by an edge", *sides[rng.integers(4)]


def detectors(bench: Bench) -> Rows:
    """WIDER's recall at 0.1, 0.2 and 1 false face a photo, and the time for a photo on one core, decoding included."""
    finders = {("detector alone", 24): detector_of(None), ("detector alone", 12): detector_of(12)}
    if bench.yunet:
        finders["YuNet at half size", 24] = yunet_of(bench.yunet, 2)
        finders["YuNet", 24] = finders["YuNet", 12] = yunet_of(bench.yunet, 1)
    for (name, smallest), find in finders.items():
        with one_core():
            start, found = time.perf_counter(), wider_found(bench.data, find, smallest)
            each = 1000 * (time.perf_counter() - start) / found.photos
        recalls = ", ".join(f"{found.recall_at(false):.1%}" for false in (0.1, 0.2, 1))
        yield f"from {smallest} px, {name}", f"{recalls}; {each:.0f} ms"


def finding(bench: Bench) -> Rows:
    """The whole model, at the defaults."""
    localizer, rates = facelm.Localizer(), "{:.1%} found, {:.3f} false a photo"
    yield "WIDER from 24 px", rates.format(*wider_rates(bench.data, finder_of(localizer)))
    small = finder_of(facelm.Localizer(min_face=12))
    yield "WIDER from 12 px, --min-face 12", rates.format(*wider_rates(bench.data, small, 12))
    yield "large faces that come and go with --min-face", f"{unsteady_share(bench.data):.1%}"
    groups = fairface_rates(bench.data, finder_of(localizer))
    yield from _shares("FairFace,", [("all", groups["all"]), min(groups.items(), key=lambda group: group[1])])
    yield "cheek to cheek", f"both found in {cheek_to_cheek_share(bench.data, localizer):.1%}"
    yield from _shares("LFPW", hard_rates(bench.data, localizer).items())
    cat = samples.chelsea()
    views = [np.rot90(cv2.resize(cat, None, fx=zoom, fy=zoom), turns) for zoom in (0.2, 0.5, 1) for turns in range(4)]
    yield (
        "a cat, at three sizes and four turns",
        f"{sum(bool(localizer(view)) for view in views)} of {len(views)} taken for a face",
    )


def _shares(title: str, shares: Iterable[tuple[str, float]]) -> Rows:
    return ((f"{title} {name}", f"{share:.1%}") for name, share in shares)
