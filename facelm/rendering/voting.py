"""The pictures of exemplar voting that `draw` makes: voting maps, and weights."""

import logging
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, frame_of
from facelm.core.picture import Picture
from facelm.core.records import Face, shape_of
from facelm.core.schemes import Scheme
from facelm.core.settings import SearchSettings
from facelm.evaluation.drawing import Painter, heat_tile, sheet, spread_landmarks
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths
from facelm.io.pictures import encode_picture
from facelm.io.replacement import check_output, unless_made_like
from facelm.io.stamps import Source, Stamp, write_stamped
from facelm.io.toml import ConfigLike, as_config
from facelm.methods.voting.database import Database
from facelm.methods.voting.localize import voting_maps
from facelm.methods.voting.weights import WeightStore
from facelm.pipeline.model import resolve_model

log = logging.getLogger(__name__)
_LANDMARKS_SHOWN, _EXEMPLARS_SHOWN = 7, 5
_GAPS = np.ones((2, 2))  # Features lie on a chequerboard; dilating by this fills it.


def map_painter(source: PathLike, model: Paths, config: ConfigLike, scheme: Scheme) -> Painter:
    store = artifacts.load(resolve_model(model, "voting", boxes=True).paths["weights"], verified=True)[1]
    if store.shapes.shape[1] != len(scheme):
        raise FacelmError(
            f"{source}: {len(scheme)} points a face, but the model has {store.shapes.shape[1]}; see --model"
        )
    search = as_config(config).search

    def paint(picture: Picture, faces: Sequence[Face]) -> Array:
        shapes = (shape_of(face) for face in faces)
        whole = [shape for shape in shapes if not np.isnan(shape).any()]
        if not whole:
            raise FacelmError(f"{source}: voting maps need faces with all their points")
        return sheet([list(_map_tiles(picture.grey(), shape, store, search, scheme.points)) for shape in whole])

    return paint


def _map_tiles(
    picture: Picture, shape: Array, store: WeightStore, search: SearchSettings, names: tuple[str, ...]
) -> Iterator[Array]:
    voted = voting_maps(picture, frame_of(shape, store.sampler.mean), store, search)
    scaled, points = voted.maps / (voted.heights[:, None, None] + 1e-9), voted.view.grid.to_face(shape)
    yield heat_tile(voted.view.patch, store.sampler.nodes, scaled.max(0) ** 3, -99, "all")
    for landmark in spread_landmarks(store.sampler.mean, _LANDMARKS_SHOWN):
        yield heat_tile(voted.view.patch, store.sampler.nodes, scaled[landmark], points[landmark], names[landmark])


def draw_weights(source: PathLike, database: PathLike | None, output: PathLike, overwrite: bool) -> None:
    """As Fig. 2 of Smith et al.: for a few exemplars, each feature's weight for a few landmarks."""
    stamp = Stamp.of("draw", [Source.of(source)])
    check_output(output, [source], overwrite, unless_made_like(stamp))
    store: WeightStore
    header, store = artifacts.load(source, "weights")
    images = None
    if database:
        exemplars: Database
        database_header, exemplars = artifacts.load(database, "database")
        if database_header.fingerprint != header.inputs:
            raise FacelmError(f"{database}: {source} was not trained from this database")
        images = exemplars.images
    else:
        log.info("weights hold no photos; --database puts the exemplars' faces behind them")
    sampler, rows = store.sampler, []
    for exemplar in np.unique(np.linspace(0, len(store.index) - 1, _EXEMPLARS_SHOWN).astype(int)):
        patch = np.full((sampler.side,) * 2, 60, np.uint8) if images is None else images[exemplar]
        planes, shape, names = store.weight_planes(exemplar), store.shapes[exemplar], header.scheme.points
        planes /= planes.max((1, 2), keepdims=True) + 1e-9
        rows.append([
            heat_tile(patch, sampler.nodes, cv2.dilate(planes[landmark], _GAPS), shape[landmark], names[landmark])
            for landmark in spread_landmarks(sampler.mean, _LANDMARKS_SHOWN)
        ])  # fmt: skip
    write_stamped(output, encode_picture(sheet(rows), output), stamp)
