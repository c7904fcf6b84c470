"""Other models, which label what the datasets' authors did not. None of their weights goes into the bundle."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facelm.core.geometry import Array, to_complex, to_xy
from facelm.core.picture import Picture
from facelm.methods.detect.yunet import YuNet
from facelm.recipes.bundle.eye_labels import EyeTeacher
from facelm.recipes.bundle.scene_labels import FaceTeacher

_LEAST_SCORE = 0.3


def yunet_teacher(file: Path) -> FaceTeacher:
    network = YuNet(file.read_bytes(), str(file), _LEAST_SCORE)

    def teacher(picture: Picture, pixels: int) -> Array:
        corners, ends, rolls, scores = network.boxes(picture, max(1, max(picture.width, picture.height) / pixels))
        return np.c_[to_xy(corners), to_xy(ends), np.angle(rolls, deg=True), scores]

    return teacher


def mediapipe_teacher(python: Path) -> EyeTeacher:
    """`python` is the interpreter of an environment that has MediaPipe."""

    def teacher(photos: Sequence[str]) -> list[Array]:
        command, names = [str(python), "-I", str(Path(__file__).with_name("mediapipe_meshes.py"))], "\n".join(photos)
        lines = subprocess.run(command, input=names, capture_output=True, text=True, check=True).stdout.splitlines()
        return [to_complex(np.reshape(json.loads(line), (-1, 2))) for line in lines]

    return teacher
