"""The detector's photos in one table: WIDER FACE's boxes, FairFace's portraits, and ImageNet's animals and things."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from facelm.core.geometry import Array, box_frame
from facelm.core.picture import Picture
from facelm.io.files import find_images
from facelm.io.outputs import writing_text
from facelm.io.photos import open_picture
from facelm.runtime.messages import progress

# A teacher's faces in a photo that it sees reduced to so many pixels: rows of x0, y0, x1, y1, roll and score.
type FaceTeacher = Callable[[Picture, int], Array]
type _Row = list[Any]  # x0, y0, x1, y1, invalid, occlusion, roll
_VALIDATION_EVENTS = ("1--Handshaking", "3--Riot")
_HELD_OUT_EVERY, _PORTRAITS = 10, 4000
_LAST_ANIMAL = "n02655020"  # ImageNet's classes up to this one.
_SURE, _POSSIBLE = 0.8, 0.5  # Of the teacher's scores.


def write_scene_table(data: Path, teacher: FaceTeacher, output: Path) -> None:
    with writing_text(output) as file:
        table = csv.writer(file)
        table.writerow(["image", "held_out", "x0", "y0", "x1", "y1", "invalid", "occlusion", "roll"])
        for source in (_wider, _fairface, _imagenet):
            for photo, is_held_out, rows in progress(source(data, teacher), f"labelling {source.__name__[1:]}"):
                table.writerows([Path(photo).absolute(), int(is_held_out), *row] for row in rows or [[""] * 7])


def _wider(data: Path, teacher: FaceTeacher) -> Iterator[tuple[str, bool, list[_Row]]]:
    """The teacher adds each face's roll, and marks as invalid the faces that the labellers passed over."""
    labels = scipy.io.loadmat(data / "wider_face_split/wider_face_train.mat")
    columns = ("event_list", "file_list", "face_bbx_list", "invalid_label_list", "occlusion_label_list")
    for (event,), *files in zip(*(labels[column].ravel() for column in columns)):
        for (name,), boxes, invalid, occlusion in zip(*(column.ravel() for column in files)):
            photo = data / "WIDER_train/images" / event / f"{name}.jpg"
            if not photo.exists():
                continue
            corners = np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]] - 0.5
            found = teacher(open_picture(photo, colour=True), 576)
            found, (centres, sizes) = found[found[:, 5] > _POSSIBLE], box_frame(corners.astype(float))
            distances = abs(box_frame(found[:, :4]).centre[:, None] - centres) / sizes.clip(1)
            rolls = [found[own.argmin(), 4].round(1) if (own < 0.25).any() else "" for own in distances.T]
            rows = [[*box, *flags] for box, *flags in zip(corners, invalid.ravel(), occlusion.ravel(), rolls)]
            is_held_out, unlabelled = (
                event in _VALIDATION_EVENTS,
                found[(distances > 0.6).all(1) & (found[:, 5] > _SURE)],
            )
            yield str(photo), is_held_out, rows + ([] if is_held_out else _doubtful(unlabelled))


def _fairface(data: Path, teacher: FaceTeacher) -> Iterator[tuple[str, bool, list[_Row]]]:
    """Each crop has a face in its middle. Where the teacher misses it, it gets the usual box."""
    photos = list(find_images([data / "fairface/train"]))[:_PORTRAITS]
    pictures = (open_picture(photo, colour=True) for photo in photos)
    found = [_from_the_middle(teacher(picture, 96), picture) for picture in pictures]
    usual = np.median([own[:4] for own, _ in found if own is not None], axis=0)
    for number, (photo, (own, others)) in enumerate(zip(photos, found)):
        row = [*usual, 0, 0, ""] if own is None else [*own[:4].round(1), 0, 0, own[4].round(1)]
        yield photo, number % _HELD_OUT_EVERY == 0, [row, *_doubtful(others)]


def _from_the_middle(found: Array, picture: Picture) -> tuple[Array | None, Array]:
    centres, sizes = box_frame(found[:, :4])
    is_main = (abs(centres - picture.width * (0.5 + 0.5j)) < picture.width / 4) & (sizes > picture.width / 2.5)
    return next(iter(found[is_main]), None), found[~is_main]


def _imagenet(data: Path, teacher: FaceTeacher) -> Iterator[tuple[str, bool, list[_Row]]]:
    """Some show people, whom nobody has boxed. Among animals, the teacher has to be sure of one."""
    for number, photo in enumerate(find_images([data / "imagenet"])):
        found = teacher(open_picture(photo, colour=True), 500)
        least = _SURE if Path(photo).name[: len(_LAST_ANIMAL)] <= _LAST_ANIMAL else _POSSIBLE
        yield photo, number % _HELD_OUT_EVERY == 0, _doubtful(found[found[:, 5] > least])


def _doubtful(found: Array) -> list[_Row]:
    return [[*face[:4].round(1), 1, 0, ""] for face in found]
