"""Bringing a face to the scale that the classifiers were trained at."""

import numpy as np

from facelm.core.geometry import Frame
from facelm.core.picture import Picture, centred_grid
from facelm.core.settings import SearchSettings
from facelm.methods.gibbs.model import GibbsModel
from facelm.methods.gibbs.tables import FLOOR_CODE, Tables, build_tables

_WINDOW = 1.7  # Face sizes around a box.
_PROBE_STEP = 4
_SMALLEST_SIDE = 16


def tables_around(
    picture: Picture, frame: Frame, model: GibbsModel, search: SearchSettings, threads: int = 1
) -> Tables:
    side = round(_WINDOW * model.face_pixels)
    return build_tables(picture, centred_grid(frame, model.face_pixels, side), side, side, model, threads=threads)


def tables_of_photo(picture: Picture, model: GibbsModel, threads: int = 1) -> Tables:
    """The whole photo, at the scale where a coarse look finds the most face."""

    def tables(scale: float, step: int) -> Tables:
        pitch = max(picture.width, picture.height) / (model.working_pixels * scale)
        width, height = (max(_SMALLEST_SIDE, round(side / pitch)) for side in (picture.width, picture.height))
        grid = Frame((pitch - 1) * (0.5 + 0.5j), complex(pitch))
        return build_tables(picture, grid, width, height, model, step=step, threads=threads)

    if len(model.scales) == 1:
        return tables(model.scales[0], 1)
    costs = np.array([_rigid_cost(tables(scale, _PROBE_STEP), model) for scale in model.scales[::-1]])[::-1]
    best = int(costs.argmin())
    if best in (0, len(costs) - 1):
        return tables(model.scales[best], 1)
    before, at, after = costs[best - 1 : best + 2]
    vertex = best + 0.5 * (before - after) / (before - 2 * at + after + 1e-9)
    return tables(float(np.interp(vertex, np.arange(len(costs)), model.scales)), 1)


def _rigid_cost(coarse: Tables, model: GibbsModel) -> float:
    """The mean code under a pose's mean shape, at the best pose and place."""
    nodes = model.face_pixels / (2 * _PROBE_STEP)
    margin = int(nodes * max(abs(pose.mean).max() for pose in model.poses)) + 1
    height, width, _ = coarse.level(1).shape
    planes = np.pad(
        coarse.level(1).transpose(2, 0, 1), ((0, 0), (margin,) * 2, (margin,) * 2), constant_values=FLOOR_CODE
    )
    costs = []
    for number, pose in enumerate(model.poses):
        total = np.zeros((height, width), np.int32)
        for plane, point in zip(planes[number * model.columns_a_pose :], (pose.mean * nodes).tolist()):
            top, left = margin + round(point.imag), margin + round(point.real)
            total += plane[top : top + height, left : left + width]
        costs.append(total.min() / len(pose.mean))
    return min(costs)
