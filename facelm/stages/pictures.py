"""`draw`."""

import logging
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from facelm import artifacts
from facelm.drawing import heat_tile, overlay, sheet, spread_landmarks
from facelm.errors import FacelmError
from facelm.files import PathLike, Paths, absolute, places_in_folder, split_suffix
from facelm.formats.pictures import check_picture_output, encode_picture, write_picture
from facelm.formats.results import read_with_scheme, result_format
from facelm.formats.toml import ConfigLike, as_config
from facelm.geometry import Array, Frame, face_frame
from facelm.images import open_picture
from facelm.model_files import resolve_model
from facelm.picture import Picture
from facelm.progress import parallel
from facelm.records import Record
from facelm.settings import SearchSettings
from facelm.voting.database import Database
from facelm.voting.localize import voting_maps
from facelm.voting.weights import WeightStore

log = logging.getLogger(__name__)
_LANDMARKS_SHOWN, _EXEMPLARS_SHOWN = 7, 5
_GAPS = np.ones((2, 2))  # Features lie on a chequerboard; dilating by this fills it.


def draw(
    source: PathLike,
    output: PathLike,
    *,
    maps: bool = False,
    model: Paths = (),
    config: ConfigLike = None,
    database: PathLike | None = None,
    root: PathLike | None = None,
    scheme: PathLike | None = None,
    overwrite: bool = False,
) -> int:
    """Draw results into a folder, or a weights artifact into one picture. Returns how many photos failed."""
    if result_format(source) == "h5" and artifacts.read_header(source, "results", "weights").kind == "weights":
        _draw_weights(source, database, output, overwrite)
        return 0
    found, all_records = read_with_scheme(source, scheme, root)
    records = list(
        {
            absolute(each.image): each for each in all_records if each.faces or (each.status == "no_face" and not maps)
        }.values()
    )
    store = artifacts.load(resolve_model(model, "voting", boxes=True).paths["weights"])[1] if maps else None
    if store and store.shapes.shape[1] != len(found):
        raise FacelmError(
            f"{source}: {len(found)} points a face, but the model has {store.shapes.shape[1]}; see --model"
        )
    search, targets = as_config(config).search, _targets(records, output, ".maps.jpg" if maps else "")
    photos = {Path(record.image).resolve() for record in records}
    for target in targets:
        if Path(target).resolve() in photos:
            raise FacelmError(f"{target}: this is one of the photos; draw into another folder")
        check_picture_output(target, overwrite)

    def draw_one(number: int) -> bool:
        record = records[number]
        try:
            picture = open_picture(record.image, colour=True)
            if record.width and (picture.width, picture.height) != (record.width, record.height):
                raise FacelmError(f"{record.image}: not the {record.width}×{record.height} photo of these results")
            if store:
                pixels = sheet(
                    [list(_map_tiles(picture.grey(), face.shape, store, search, found.points)) for face in record.faces]
                )
            else:
                pixels = overlay(picture, record.faces, found)
        except FacelmError as error:
            log.error("%s%s", error, "" if Path(record.image).exists() else " (see --root)")
            return False
        write_picture(targets[number], encode_picture(pixels, targets[number]))
        return True

    return sum(not drawn for drawn in parallel(draw_one, range(len(records)), "drawing"))


def _targets(records: list[Record], output: PathLike, ending: str) -> list[str]:
    """A JPEG or PNG keeps its name; others gain `.jpg`, until no two are the same."""
    if Path(output).is_file() or (
        split_suffix(str(output))[1] in (".jpg", ".jpeg", ".png") and not Path(output).is_dir()
    ):
        if len(records) != 1:
            raise FacelmError(f"{output}: {len(records)} pictures need a folder")
        return [str(output)]
    places = places_in_folder([absolute(record.image) for record in records], output, beside=False)
    taken, targets = set(places), []
    for place in places:
        if ending or split_suffix(place)[1] not in (".jpg", ".jpeg", ".png"):
            while (place := place + (ending or ".jpg")) in taken:
                continue
            taken.add(place)
        targets.append(place)
    return targets


def _map_tiles(
    picture: Picture, shape: Array, store: WeightStore, search: SearchSettings, names: tuple[str, ...]
) -> Iterator[Array]:
    (centre,), (axis,) = face_frame(shape, store.sampler.mean)
    voted = voting_maps(picture, Frame(centre, axis), store, search)
    scaled, points = voted.maps / (voted.heights[:, None, None] + 1e-9), voted.view.grid.to_face(shape)
    yield heat_tile(voted.view.patch, store.sampler.nodes, scaled.max(0) ** 3, -99, "all")
    for landmark in spread_landmarks(store.sampler.mean, _LANDMARKS_SHOWN):
        yield heat_tile(voted.view.patch, store.sampler.nodes, scaled[landmark], points[landmark], names[landmark])


def _draw_weights(source: PathLike, database: PathLike | None, output: PathLike, overwrite: bool) -> None:
    """As Fig. 2 of Smith et al.: for a few exemplars, each feature's weight for a few landmarks."""
    check_picture_output(output, overwrite)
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
    write_picture(output, encode_picture(sheet(rows), output))
