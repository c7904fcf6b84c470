"""Pupils beside MediaPipe's irises, shut eyes, and blinks."""

import csv
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import facelm
from benchmarks.finding import portraits
from benchmarks.measure import Bench, Rows
from benchmarks.peers import run_mediapipe
from facelm.core.geometry import Array, to_complex
from facelm.faces.measures import openness
from facelm.io.files import find_images
from facelm.io.photos import open_picture

_IRISES, _PUPILS = [468, 473], [31, 36]


def eyes(bench: Bench) -> Rows:
    """On the MUCT people and CEW faces that training holds out. An error is the worse eye's, in pupil distances."""
    localizer, truth = facelm.Localizer(), dict(_muct(bench.data / "muct"))
    meshes = run_mediapipe(photos=[(photo, None) for photo in truth], refined=True).meshes
    found = {
        "facelm": [_pupils(localizer(photo)) for photo in truth],
        "MediaPipe": [to_complex(own[0][_IRISES, :2]) if own else np.full(2, np.inf) for own in meshes],
    }
    labels = np.array(list(truth.values()))
    for name, pupils in found.items():
        errors = abs(pupils - labels).max(1) / abs(labels[:, 0] - labels[:, 1])
        figures = f"median {np.median(errors):.2%}; {(errors < 0.05).mean():.1%} within 5%"
        yield f"pupils in {len(labels)} photos, {name}", figures
    shut = [open_picture(photo, colour=True).level(1).pixels for photo in list(find_images([bench.data / "cew"]))[::8]]
    # Reduced to CEW's size, so that sharpness does not tell the sets apart.
    awake = [
        cv2.resize(pixels[40:220, 50:230], shut[0].shape[:2], interpolation=cv2.INTER_AREA)
        for pixels, shape in portraits(bench.data, 224)
        if min(openness(shape, eye) for eye in localizer.scheme.eyelids) > 0.15
    ]
    for name, photos in (("CEW's shut eyes", shut), ("LFPW's open eyes", awake)):
        chances = np.array([_chance_shut(localizer(photo)) for photo in photos])
        figures = f"{(chances > 0.5).mean():.1%} shut, {(chances <= 0.5).mean():.1%} open"
        yield f"{name}, {len(photos)} faces", f"{figures}, {np.isnan(chances).mean():.1%} not measured"


def blinks(bench: Bench) -> Rows:
    """Each time that `timeline` has the eyes shut, to check against the clip."""
    for clip in sorted((bench.data / "videos").iterdir()):
        yield clip.name, " ".join(f"{each.start_frame}–{each.end_frame}" for each in facelm.timeline(clip).blinks)


def _muct(folder: Path) -> Iterator[tuple[str, Array]]:
    with (folder / "muct76-opencv.csv").open(newline="") as file:
        for name, _, *cells in csv.reader(file):
            if (photo := folder / "jpg" / f"{name}.jpg").exists() and int(name[1:4]) % 5 == 0:
                pupils = to_complex(np.array(cells, float).reshape(-1, 2))[_PUPILS]
                yield from [(str(photo), pupils)] * bool(pupils.all())


def _pupils(faces: tuple[facelm.Face, ...]) -> list[complex]:
    """One that is not given counts as wrong."""
    return [complex(*(own or (np.inf, 0))) for own in (faces and faces[0].pupils) or (None, None)]


def _chance_shut(faces: tuple[facelm.Face, ...]) -> float:
    chances = [chance for face in faces[:1] for chance in face.eyes_closed or () if chance is not None]
    return float(np.mean(chances)) if chances else np.nan
