"""Figures that follow from a face's points. Each is left out if the scheme does not declare what it needs."""

from typing import Any

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, inside
from facelm.core.picture import Picture, centred_grid
from facelm.core.records import Eyes
from facelm.core.schemes import Scheme, mean_shape
from facelm.faces.pose import PoseModel, fitted_pose, learned_pose

_SHARPNESS_PIXELS, _SHARPNESS_SIDE = 112, 80  # The face's size, and the square in its middle that is measured.
_TURNED = (
    8.0,
    25.0,
)  # Degrees of yaw: from where a measured width is mixed with the usual one, and where it is dropped.


class Measurer:
    def __init__(self, scheme: Scheme, pose: PoseModel | None) -> None:
        self._scheme, self._pose, self._mean = scheme, pose, mean_shape(scheme)

    def __call__(
        self,
        picture: Picture | None,
        shape: Array,
        frame: Frame,
        visible: Array | None = None,
        covered: Array | None = None,
        eyes: Eyes | None = None,
    ) -> dict[str, Any]:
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
        if not (scheme.eyelids or scheme.lips):
            return measures

        in_view = np.ones(len(shape), bool) if visible is None else visible
        in_view = (in_view & inside(shape, picture.width, picture.height) if picture else in_view).tolist()
        is_covered = [False] * len(shape) if covered is None else covered.tolist()
        turned = min(max((abs(measures.get("yaw", 0)) - _TURNED[0]) / (_TURNED[1] - _TURNED[0]), 0), 1)
        # A turn narrows a face but leaves its height, so the height tells how wide its parts are from the front.
        height = float(y.std() / self._mean.imag.std()) if turned else 0.0

        def figure(part: tuple[int, ...], is_hidden: bool | None = None) -> float | None:
            if is_hidden is None:
                is_hidden = sum(is_covered[point] for point in part) > len(part) / 2
            if is_hidden or not all(in_view[point] for point in part):
                return None
            usual_width = height * float(abs(self._mean[part[0]] - self._mean[part[1]]))
            return round(openness(shape, part, usual_width, turned), 3)

        if scheme.eyelids:
            hidden = eyes.hidden.tolist() if eyes else [None, None]
            measures["eye_openness"] = tuple(map(figure, scheme.eyelids, hidden))
        if eyes:
            measures |= _eye_fields(eyes, [each is not None for each in measures["eye_openness"]])
        if scheme.lips:
            measures["mouth_openness"] = figure(scheme.lips)
        return measures


def _eye_fields(eyes: Eyes, seen: list[bool]) -> dict[str, Any]:
    chances = tuple(round(chance, 3) if is_seen else None for chance, is_seen in zip(eyes.closed.tolist(), seen))
    pupils = tuple(
        None if chance is None or chance > 0.5 else (round(pupil.real, 2), round(pupil.imag, 2))
        for pupil, chance in zip(eyes.pupils.tolist(), chances)
    )
    return {"eyes_closed": chances, "pupils": pupils}


def openness(shape: Array, opening: tuple[int, ...], usual_width: float = 0.0, usual_share: float = 0.0) -> float:
    """The mean distance between facing points, over that between the corners (Soukupová and Čech 2016).

    A `usual_width` takes the place of the latter by `usual_share`.
    """
    points = shape[list(opening)].tolist()
    width, *heights = (abs(one - other) for one, other in zip(points[::2], points[1::2]))
    return sum(heights) / len(heights) / max(width + usual_share * (usual_width - width), 1e-6)


def sharpness(picture: Picture, frame: Frame) -> float:
    """The contrast of the finest detail in the middle of a face, over all its contrast. Exposure scales both alike."""
    patch = picture.grey().crop(
        centred_grid(frame, _SHARPNESS_PIXELS, _SHARPNESS_SIDE), _SHARPNESS_SIDE, _SHARPNESS_SIDE
    )
    # The slight blur keeps the steps between a dark photo's few levels from counting as detail.
    steady = cv2.GaussianBlur(patch.astype(np.float32), (5, 5), 0.9)
    detail, whole = (cv2.meanStdDev(each)[1].item() for each in (cv2.Laplacian(steady, -1)[2:-2, 2:-2], steady))
    return detail / (whole + 1e-3)
