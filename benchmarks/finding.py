"""How many faces are found at the defaults, on photos unlike the training set."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from skimage import data as samples

import facelm
from benchmarks.measure import Bench, Rows
from facelm.core.geometry import Array, Frame, box_frame, face_size, to_xy
from facelm.core.picture import centred_grid
from facelm.core.records import shape_of
from facelm.io.datasets import load_datasets
from facelm.io.photos import open_picture

Finder = Callable[[str], Sequence[Sequence[float]]]  # A photo's boxes.
_FACE, _SIDE, _HARD_FACES = 120, 280, 60


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def box_of(row: dict[str, str]) -> list[float]:
    return [float(row[name]) for name in ("x0", "y0", "x1", "y1")]


def finder_of(localizer: facelm.Localizer) -> Finder:
    return lambda photo: [face.box for face in localizer(photo)]


def wider_rates(data: Path, find: Finder) -> tuple[float, float]:
    """The share found of the valid faces from 24 px that are not heavily occluded, and the false results a photo."""
    labels = defaultdict(list)
    for row in rows_of(data / "wider/test_faces.csv"):
        labels[row["image"]].append(row)
    found, false = [], 0
    for name, rows in labels.items():
        centres, sizes = box_frame(np.array([box_of(row) for row in rows]))
        results = box_frame(np.reshape(find(str(data / "wider/test" / name)), (-1, 4)))
        offsets, ratios = abs(results.centre[:, None] - centres) / sizes, abs(np.log(results.axis[:, None] / sizes))
        counted = np.array([row["invalid"] == "0" and row["occlusion"] != "2" for row in rows]) & (sizes >= 24)
        found += ((offsets < 0.4) & (ratios < np.log(1.8))).any(0)[counted].tolist()
        false += int((~((offsets < 0.6) & (ratios < np.log(2.7))).any(1)).sum())
    return float(np.mean(found)), false / len(labels)


def fairface_rates(data: Path, find: Finder) -> dict[str, float]:
    """The share of crops with a result over 70 px within 70 px of the middle: in all, and by group."""
    groups = defaultdict(list)
    for row in rows_of(data / "fairface/test.csv"):
        centres, sizes = box_frame(np.reshape(find(str(data / "fairface/test" / row["image"])), (-1, 4)))
        is_found = ((sizes > 70) & (abs(centres - (112 + 112j)) < 70)).any()
        for group in ("all", *(f"{name} {row[name]}" for name in ("race", "age", "gender"))):
            groups[group].append(is_found)
    return {group: float(np.mean(groups[group])) for group in sorted(groups)}


def hard_rates(data: Path, localizer: facelm.Localizer) -> dict[str, float]:
    """The share of changed LFPW test faces that are found, and fitted within a tenth of their size."""
    fitted, rng = defaultdict(list), np.random.default_rng(0)
    for label in load_datasets([data / "300w/lfpw/testset"]).annotations[:_HARD_FACES]:
        centre, size = box_frame(np.r_[to_xy(label.shape).min(0), to_xy(label.shape).max(0)])
        grid = centred_grid(Frame(centre, complex(size)), _FACE, _SIDE)
        pixels = open_picture(label.image, colour=True).crop(grid, _SIDE, _SIDE)
        for name, changed, shape in _hardships(pixels, grid.to_face(label.shape), rng):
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


def finding(bench: Bench) -> Rows:
    """At the defaults. With YUNET=file, also OpenCV's YuNet as facelm's detector."""
    localizer = facelm.Localizer()
    finders = {"facelm": finder_of(localizer)}
    if bench.yunet:
        finders["with YuNet"] = finder_of(facelm.Localizer(detector=bench.yunet, min_face=24))
    for name, find in finders.items():
        yield f"WIDER, {name}", "{:.1%} found, {:.3f} false a photo".format(*wider_rates(bench.data, find))
        yield from _shares(f"FairFace, {name},", fairface_rates(bench.data, find).items())
    yield from _shares("LFPW", hard_rates(bench.data, localizer).items())
    cat = samples.chelsea()
    views = [np.rot90(cv2.resize(cat, None, fx=zoom, fy=zoom), turns) for zoom in (0.2, 0.5, 1) for turns in range(4)]
    yield (
        "a cat, at three sizes and four turns",
        f"{sum(bool(localizer(view)) for view in views)} of {len(views)} taken for a face",
    )


def _shares(title: str, shares: Iterable[tuple[str, float]]) -> Rows:
    return ((f"{title} {name}", f"{share:.1%}") for name, share in shares)
