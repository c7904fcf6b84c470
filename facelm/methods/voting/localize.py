"""Landmark voting and map selection (Smith et al. 2014, sections 3.1, 3.4 and 3.5)."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, frame_of, rotation
from facelm.core.picture import Picture
from facelm.core.records import Estimate
from facelm.core.settings import SearchSettings
from facelm.features.retrieval import Query, Retrieved, matching_features, retrieve_exemplars
from facelm.methods.voting.consensus import consensus_of_exemplars, strongest_peaks
from facelm.methods.voting.joint_fit import fit_jointly
from facelm.methods.voting.weights import WeightStore
from facelm.runtime.jit import kernel

_BORDER = 3  # Nodes around a map that take no votes, so that maps can be smoothed as one stacked image.
_MOST_REALIGNMENTS, _SETTLED_DEGREES = 2, 4


class View(NamedTuple):
    """A face cut at one rotation."""

    patch: Array
    grid: Frame  # From the word grid to the photo.


class VotingMaps(NamedTuple):
    maps: Array  # (L, nodes, nodes)
    heights: Array  # (L,) Each map's peak.
    view: View
    exemplars: Array


def localize(picture: Picture, frame: Frame, store: WeightStore, search: SearchSettings, seed: int = 0) -> Estimate:
    """Locate landmarks by exemplar voting, given roughly where the face is."""
    estimate = first_vote(picture, frame, store, search, seed)
    for number in range(_MOST_REALIGNMENTS if search.realign else 0):
        centre, axis = frame_of(estimate.shape, store.sampler.mean)
        if not search.follow_roll:
            axis = abs(axis) * frame.axis / abs(frame.axis)
        # Votes pull a fit toward the roll at which the face was cut, so a fit that turned has not turned enough.
        if number and abs(np.angle(axis / frame.axis, deg=True)) < _SETTLED_DEGREES:
            break
        frame = Frame(centre, axis)
        estimate = _estimate(_vote(picture, frame, store, search), store, search, seed)
    return estimate


def first_vote(picture: Picture, frame: Frame, store: WeightStore, search: SearchSettings, seed: int = 0) -> Estimate:
    """The paper's four steps, on a smaller scale if they only have to place the face."""
    if search.realign:
        search = replace(
            search,
            shortlist=1 + search.shortlist // 5,
            top_exemplars=1 + search.top_exemplars // 2,
            hypotheses=1 + search.hypotheses // 2,
            joint_fit=False,
        )
    return _estimate(voting_maps(picture, frame, store, search), store, search, seed)


def voting_maps(picture: Picture, frame: Frame, store: WeightStore, search: SearchSettings) -> VotingMaps:
    """Steps 1 to 3: one map for each landmark, all from the rotation whose peaks add up highest."""
    views = (frame.then(Frame(0, rotation(degrees))) for degrees in search.rotations)
    return max((_vote(picture, view, store, search) for view in views), key=lambda voted: voted.heights.sum())


def cast_votes(
    query: Query, top: Retrieved, store: WeightStore, search: SearchSettings, scale: float, nodes: int
) -> Array:
    """Step 2 at one scale: (L, nodes, nodes), before smoothing."""
    index, maps = store.index, np.zeros((store.shapes.shape[1], nodes, nodes), np.float32)
    _cast_votes(
        *query[1:], index.starts, index.words, index.places, store.shapes, store.weight_starts, store.landmarks,
        store.weights, top.exemplars, top.shifts, search.agreement * store.sampler.face_nodes, scale, search.weighted,
        maps,
    )  # fmt: skip
    return maps


def _vote(picture: Picture, frame: Frame, store: WeightStore, search: SearchSettings) -> VotingMaps:
    """Retrieve, vote at each scale, and keep for each landmark the scale with the highest peak."""
    view = View(*store.sampler.cut(picture, frame))
    query, nodes = store.sampler.query(view.patch), store.sampler.node_count
    top = retrieve_exemplars(query, store.index, search.shortlist, search.top_exemplars)
    size = (2 * _BORDER + 1,) * 2

    def smoothed(scale: float) -> tuple[Array, Array]:
        stacked = cast_votes(query, top, store, search, scale, nodes).reshape(-1, nodes)
        maps = cv2.GaussianBlur(stacked, size, search.sigma_geometric * store.sampler.face_nodes).reshape(
            -1, nodes, nodes
        )
        return maps, maps.reshape(len(maps), -1).max(1)

    maps, heights = smoothed(search.scales[0])
    for other_maps, other_heights in map(smoothed, search.scales[1:]):
        higher = other_heights > heights
        maps[higher], heights[higher] = other_maps[higher], other_heights[higher]
    return VotingMaps(maps, heights, view, top.exemplars)


def _estimate(voted: VotingMaps, store: WeightStore, search: SearchSettings, seed: int) -> Estimate:
    """Step 4. A point's confidence is the share of its map's votes that fall near it."""
    shapes, face_nodes = store.shapes[voted.exemplars], store.sampler.face_nodes
    if search.regularize:
        shape = consensus_of_exemplars(
            voted.maps, voted.heights, shapes, face_nodes, search, np.random.default_rng(seed)
        )
        if search.joint_fit:
            shape = fit_jointly(shape, voted.maps, voted.heights, shapes, face_nodes)
    else:
        shape = strongest_peaks(voted.maps, voted.heights)[:, 0]
    x, y = (np.clip(axis.round(), 0, voted.maps.shape[1] - 1).astype(int) for axis in (shape.real, shape.imag))
    # Votes that all agree still spread over this area, by smoothing and by the spacing of the words.
    area = 2 * np.pi * 2 * (search.sigma_geometric * face_nodes) ** 2
    share = area * voted.maps[np.arange(len(shape)), y, x] / (voted.maps.reshape(len(shape), -1).sum(1) + 1)
    return Estimate(voted.view.grid.to_image(shape.astype(np.complex128)), share.clip(0, 1))


@kernel
def _cast_votes(
    query_places: Array, counts: Array, first: Array, following: Array, starts: Array, words: Array, places: Array,
    shapes: Array, weight_starts: Array, landmarks: Array, weights: Array, exemplars: Array, shifts: Array,
    agreement: float, scale: float, weighted: bool, maps: Array,
) -> None:  # fmt: skip
    """Each match moves its exemplar's feature-to-landmark offsets to the query, and votes there bilinearly."""
    found, limit, stretch = np.empty(1 << 16, np.uint32), maps.shape[1] - _BORDER - 1, np.float32(scale)
    for rank, exemplar in enumerate(exemplars):
        for feature in found[: matching_features(first, words, starts[exemplar], starts[exemplar + 1], found)]:
            source_x, source_y = np.float32(places[feature, 0]), np.float32(places[feature, 1])
            match = first[words[feature]]
            while match >= 0:
                at_x, at_y = np.float32(query_places[match, 0]), np.float32(query_places[match, 1])
                match = following[match]
                if (at_x - source_x - shifts[rank, 0]) ** 2 + (at_y - source_y - shifts[rank, 1]) ** 2 > agreement**2:
                    continue
                start = np.int64(weight_starts[feature])
                for entry in range(np.int64(weight_starts[feature + 1]) - start if weighted else len(maps)):
                    landmark = np.uint32(landmarks[start + entry] if weighted else entry)
                    weight = np.float32(weights[start + entry] if weighted else 255) * np.float32(1 / 255)
                    x = at_x + stretch * (shapes[exemplar, landmark].real - source_x)
                    y = at_y + stretch * (shapes[exemplar, landmark].imag - source_y)
                    if _BORDER <= x < limit and _BORDER <= y < limit:
                        column, row = np.uint32(x), np.uint32(y)
                        right, lower = x - np.float32(column), weight * (y - np.float32(row))
                        maps[landmark, row, column] += (weight - lower) - (weight - lower) * right
                        maps[landmark, row, column + 1] += (weight - lower) * right
                        maps[landmark, row + 1, column] += lower - lower * right
                        maps[landmark, row + 1, column + 1] += lower * right
