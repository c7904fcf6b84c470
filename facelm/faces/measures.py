"""Figures that follow from a face's points. Each is left out if the scheme does not declare what it needs."""

from typing import Any

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture, centred_grid
from facelm.core.schemes import Scheme
from facelm.faces.pose import PoseModel, fitted_pose, learned_pose

_SHARPNESS_PIXELS, _SHARPNESS_SIDE = 112, 80  # The face's size, and the square in its middle that is measured.


class Measurer:
    def __init__(self, scheme: Scheme, pose: PoseModel | None) -> None:
        self._scheme, self._pose = scheme, pose

    def __call__(self, picture: Picture | None, shape: Array, frame: Frame) -> dict[str, Any]:
        """Fields of `Face`, for complete points (L,) in pixels and their frame."""
        scheme, upright = self._scheme, shape * (abs(frame.axis) / frame.axis)
        x, y = upright.real, upright.imag
        measures: dict[str, Any] = {"size": round(float(x.max() - x.min() + y.max() - y.min()) / 2, 2)}
        if self._pose or scheme.depth:
            angles = learned_pose(shape, frame, self._pose) if self._pose else fitted_pose(shape, frame, scheme)
            measures |= {name: round(angle, 2) for name, angle in zip(("yaw", "pitch", "roll"), angles)}
        else:
            measures["roll"] = round(float(np.angle(frame.axis, deg=True)), 2)
        if picture and picture.has_pixels:
            measures["sharpness"] = round(sharpness(picture, frame), 4)
        if scheme.eyelids:
            measures["eye_openness"] = tuple(round(openness(shape, eye), 3) for eye in scheme.eyelids)
        if scheme.lips:
            measures["mouth_openness"] = round(openness(shape, scheme.lips), 3)
        return measures


def openness(shape: Array, opening: tuple[int, ...]) -> float:
    """The mean distance between facing points, over that between the corners (Soukupová and Čech 2016)."""
    points = shape[list(opening)].tolist()
    width, *heights = (abs(one - other) for one, other in zip(points[::2], points[1::2]))
    return sum(heights) / len(heights) / max(width, 1e-6)


def sharpness(picture: Picture, frame: Frame) -> float:
    """The contrast of the finest detail in the middle of a face, over all its contrast. Exposure scales both alike."""
    patch = picture.grey().crop(
        centred_grid(frame, _SHARPNESS_PIXELS, _SHARPNESS_SIDE), _SHARPNESS_SIDE, _SHARPNESS_SIDE
    )
    # The slight blur keeps the steps between a dark photo's few levels from counting as detail.
    steady = cv2.GaussianBlur(patch.astype(np.float32), (5, 5), 0.9)
    detail, whole = (cv2.meanStdDev(each)[1].item() for each in (cv2.Laplacian(steady, -1)[2:-2, 2:-2], steady))
    return detail / (whole + 1e-3)
