"""Three datasets from the form in which their authors publish them to tables that facelm reads."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from facelm.core.geometry import bounding_box
from facelm.io.labels.pts import read_pts
from facelm.io.outputs import writing_text

_CFP_TRAINING_PEOPLE = 320
_STEEPEST = 99  # Degrees. Beyond this, AFLW2000-3D's angles are ambiguous.


def convert_cfp(download: Path, output: Path) -> None:
    """The profiles of the training people. Their points count from 1."""
    rows = []
    for path in sorted(download.glob("Data/Fiducials/*/profile/*.txt")):
        if int(person := path.parts[-3]) <= _CFP_TRAINING_PEOPLE:
            photo = download.absolute() / "Data/Images" / person / "profile" / f"{path.stem}.jpg"
            rows.append([photo, *np.loadtxt(path, delimiter=",").ravel() - 1])
    _write(output, ["image", *_point_columns(30)], rows)


def convert_merl_rav(labels: Path, photos: Path, output: Path) -> None:
    """The training faces, on AFLW's photos. A covered point is negated there, and one that the head hides is -1, -1."""
    by_stem, rows = {path.stem: path.absolute() for path in photos.rglob("image*.*")}, []
    for path in sorted(labels.glob("*/trainset/*.pts")):
        if photo := by_stem.get(path.stem.partition("_")[0]):
            stated = read_pts(str(path)) + (1 + 1j)
            points = abs(stated.view(float)) - 1
            covered = " ".join(map(str, np.flatnonzero(stated.real < 0)))
            rows.append([photo, covered, *("" if np.isnan(value) else value for value in points)])
    _write(output, ["image", "covered_points", *_point_columns(68)], rows)


def convert_aflw2000(download: Path, output: Path) -> None:
    """Every other face, so that the rest stays for testing. Its angles are radians: pitch, yaw, roll."""
    rows = []
    for path in sorted(download.glob("*.mat"))[::2]:
        labels = scipy.io.loadmat(path)
        (pitch, yaw, roll), (x, y, _) = np.degrees(labels["Pose_Para"][0, :3]), labels["pt3d_68"] - 1
        if max(map(abs, (pitch, yaw, roll))) <= _STEEPEST:
            rows.append([path.with_suffix(".jpg").absolute(), *bounding_box(x + 1j * y), yaw, pitch, roll])
    _write(output, ["image", "x0", "y0", "x1", "y1", "yaw", "pitch", "roll"], rows)


def _point_columns(count: int) -> list[str]:
    return [f"{axis}_{point}" for point in range(count) for axis in "xy"]


def _write(output: Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    with writing_text(output) as file:
        csv.writer(file).writerows([header, *rows])
