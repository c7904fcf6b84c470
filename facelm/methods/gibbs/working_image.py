"""Bringing a face to the scale that the classifiers were trained at."""

import numpy as np

from facelm.core.geometry import Frame, frame_of, rotation
from facelm.core.picture import Picture, centred_grid
from facelm.core.settings import SamplingSettings, SearchSettings
from facelm.methods.gibbs.localize import appearance_odds, estimate_shape, run_chains
from facelm.methods.gibbs.model import GibbsModel
from facelm.methods.gibbs.tables import FLOOR_CODE, Tables, build_tables

_WINDOW = 1.7  # Face sizes around a box.
_PROBE_STEP = 4
_SMALLEST_SIDE = 16
_ROUGH = SamplingSettings(chains=3, burn_in=30, samples=20)
_MOST_REALIGNMENTS, _MOST_GROWTH = 2, 1.7
_GOOD_PROBABILITY = 0.18  # Of each landmark where it was found. A poorer fit is tried again at the next likeliest roll.


def tables_around(
    picture: Picture, frame: Frame, model: GibbsModel, search: SearchSettings, threads: int = 1
) -> Tables:
    """Around a box or a detection. The classifiers know upright faces of one size, so the crop is turned and scaled.

    As for voting, `search.retries` are the other rolls to try, and with `search.realign` a rough fit places the face.
    """
    side = round(_WINDOW * model.face_pixels)

    def tables(frame: Frame, step: int = 1) -> Tables:
        grid = centred_grid(frame, model.face_pixels, side)
        return build_tables(picture, grid, side, side, model, step=step, threads=threads)

    def cost(frame: Frame) -> float:
        return _rigid_cost(tables(frame, _PROBE_STEP), model)

    def settled(frame: Frame) -> tuple[float, Tables]:
        best = tables(frame)
        odds, placed = _rough_fit(best, model, threads)
        for _ in range(_MOST_REALIGNMENTS):
            other = tables(placed)
            other_odds, placed = _rough_fit(other, model, threads)
            if not other_odds > odds:
                break
            best, odds = other, other_odds
        return odds, best

    starts = [frame.then(Frame(0, rotation(degrees))) for degrees in (0, *search.rolls())]
    if search.rolls():
        starts.sort(key=cost)
    if not search.realign:
        return tables(starts[0])
    best_odds, best = settled(starts[0])
    for start in starts[1:]:
        if best_odds > _GOOD_PROBABILITY * len(model.poses[0].mean):
            break
        odds, other = settled(start)
        if odds > best_odds:
            best_odds, best = odds, other
    return best


def _rough_fit(tables: Tables, model: GibbsModel, threads: int) -> tuple[float, Frame]:
    """How well a few short chains fit, and the frame of their shape. Stored tables must not depend on `[sampling]`."""
    chains = run_chains(tables, model, _ROUGH, 0, threads).agreeing()
    shape, pose = estimate_shape(chains, "l1"), chains.poses[0]
    frame = frame_of(tables.grid.to_image(shape), model.poses[pose].mean)
    is_plausible = 1 / _MOST_GROWTH < abs(frame.axis / tables.grid.axis) / model.face_pixels < _MOST_GROWTH
    if not is_plausible:
        return 0.0, Frame(tables.grid.to_image((tables.width - 1) * (0.5 + 0.5j)), tables.grid.axis * model.face_pixels)
    return appearance_odds(tables, model, pose, shape), frame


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
