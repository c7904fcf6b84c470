"""The eye network's labels in one table, with a row for each eye.

MUCT's pupils, CEW's shut eyes and MERL-RAV's covered points are their authors'. The rest is model-labelled.
"""

import csv
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from facelm.core.geometry import MISSING, Array, Frame, frame_of, to_complex
from facelm.core.head import Head
from facelm.core.picture import Picture
from facelm.core.schemes import mean_shape
from facelm.faces.measures import openness
from facelm.io.files import find_images
from facelm.io.outputs import writing_text
from facelm.io.photos import open_picture
from facelm.recipes.training_data import TrainingData

if TYPE_CHECKING:
    from facelm.methods.network.train_eyes import Eye

# For each photo (11,) points or none: each eye's corners, upper and lower lid and pupil, and the middle of the lips.
type EyeTeacher = Callable[[Sequence[str]], list[Array]]
_PORTRAITS, _HELD_OUT_EVERY, _HELD_OUT_PEOPLE = 7000, 8, 5
_SHUT_BELOW, _OPEN_FROM = 0.07, 0.16  # Of an eye's height over its width.
_MUCT_PUPILS = (31, 36)
# In face sizes, as in the mean shape: from eye to eye, and from between them to the lips.
_EYE_DISTANCE, _EYES_TO_LIPS = 0.46, 0.47


class EyeLabel(NamedTuple):
    image: str
    source: str
    held_out: bool
    is_left: bool
    centre: complex
    axis: complex
    pupil: complex
    closed: float
    hidden: float


def write_eye_table(data: Path, covered_faces: TrainingData, teacher: EyeTeacher, output: Path) -> None:
    studio, bias = _muct(data / "muct", teacher)
    photos = {
        "300w": list(find_images(data / "300w" / name / "trainset" for name in ("lfpw", "helen"))),
        "fairface": list(find_images([data / "fairface/train"]))[:_PORTRAITS],
        "cew": list(find_images([data / "cew"])),
    }
    labels = [*studio, *_merl_rav(covered_faces)]
    for source, own in photos.items():
        for number, (photo, points) in enumerate(zip(own, teacher(own), strict=True)):
            for eye in _taught(photo, source, number % _HELD_OUT_EVERY == 0, points):
                pupil = eye.pupil + eye.axis * (-bias.conjugate() if eye.is_left else bias)
                labels.append(
                    eye._replace(pupil=MISSING, closed=1, hidden=0) if source == "cew" else eye._replace(pupil=pupil)
                )
    with writing_text(output) as file:
        csv.writer(file).writerows([EyeLabel._fields, *labels])


def read_eye_table(path: Path) -> list[EyeLabel]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    kinds: tuple[Callable[[str], object], ...] = (
        str,
        str,
        "True".__eq__,
        "True".__eq__,
        complex,
        complex,
        complex,
        float,
        float,
    )
    return [EyeLabel._make(kind(cell) for kind, cell in zip(kinds, row, strict=True)) for row in rows]


def cut_eyes(labels: Sequence[EyeLabel]) -> Iterator[list[Eye]]:
    """Those of each face."""
    from facelm.methods.network.train_eyes import Eye

    def cut(picture: Picture, eye: EyeLabel) -> Eye:
        weight = 0.5 if eye.source == "merl_rav" else 1.0  # Those have no pupils.
        return Eye.cut(picture, Frame(eye.centre, eye.axis), eye.is_left, eye.pupil, eye.closed, eye.hidden, weight)

    for (image, _), own in groupby(labels, lambda label: (label.image, label.axis)):
        picture = open_picture(image, colour=True)
        yield [cut(picture, eye) for eye in own]


def _taught(photo: str, source: str, held_out: bool, points: Array) -> list[EyeLabel]:
    if not len(points):
        return []
    eyes = points[:10].reshape(2, 5)
    centres = eyes[:, :2].mean(1)
    across = complex(centres[1] - centres[0])
    axis = across / abs(across) * max(abs(across) / _EYE_DISTANCE, abs(points[10] - centres.mean()) / _EYES_TO_LIPS)
    labels = []
    for side, eye in enumerate(eyes):
        closed = _is_closed(openness(eye, (0, 1, 2, 3)))
        pupil = complex(eye[4]) if closed == 0 else MISSING
        labels.append(
            EyeLabel(
                str(Path(photo).absolute()),
                source,
                held_out,
                bool(side),
                complex(centres[side]),
                axis,
                pupil,
                closed,
                nan,
            )
        )
    return labels


def _is_closed(ratio: float) -> float:
    return 1 if ratio < _SHUT_BELOW else 0 if ratio > _OPEN_FROM else nan


def _muct(folder: Path, teacher: EyeTeacher) -> tuple[list[EyeLabel], complex]:
    """Also how far the labellers' pupil lies from the teacher's in a right eye, in face sizes."""
    with (folder / "muct76-opencv.csv").open(newline="") as file:
        rows = {str(folder / "jpg" / f"{name}.jpg"): cells for name, _, *cells in csv.reader(file)}
    photos, labels, offsets = [photo for photo in rows if Path(photo).exists()], [], []
    for photo, points in zip(photos, teacher(photos), strict=True):
        pupils = to_complex(np.array(rows[photo], float).reshape(-1, 2))[list(_MUCT_PUPILS)].tolist()
        is_held_out = int(Path(photo).name[1:4]) % _HELD_OUT_PEOPLE == 0
        for eye, pupil in zip(_taught(photo, "muct", is_held_out, points), pupils):
            labels.append(eye._replace(pupil=pupil if pupil and eye.closed != 1 else MISSING, hidden=0))
            offset = (labels[-1].pupil - eye.pupil) / eye.axis
            offsets += [] if is_held_out else [-offset.conjugate() if eye.is_left else offset]
    return labels, complex(*np.nanmedian([(offset.real, offset.imag) for offset in offsets], axis=0))


def _merl_rav(data: TrainingData) -> Iterator[EyeLabel]:
    scheme = data.dataset.scheme
    head, mean = Head.of(scheme), mean_shape(scheme)
    for number, face in enumerate(data.dataset.annotations):
        axis = frame_of(head.complete(face.shape), mean).axis
        for side, eye in enumerate(scheme.eyelids):
            covered = 0 if face.covered is None else face.covered[list(eye)].sum()
            if not np.isnan(face.shape[list(eye)]).any() and covered in (0, len(eye)):
                closed = nan if covered or openness(face.shape, eye) < 1.3 * _OPEN_FROM else 0
                place = complex(face.shape[list(eye[:2])].mean()), axis, MISSING
                image, is_held_out = str(Path(face.image).absolute()), number % _HELD_OUT_EVERY == 0
                yield EyeLabel(image, "merl_rav", is_held_out, bool(side), *place, closed, float(covered > 0))
