"""Head pose, learned from a model's points on faces whose angles are known."""

import logging
from pathlib import Path

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, face_frame
from facelm.core.records import Region
from facelm.core.settings import Config
from facelm.faces.pose import PoseModel, fit_pose_model
from facelm.io import artifacts
from facelm.io.boxes import photo_of_row, read_posed_boxes
from facelm.io.files import PathLike, Paths
from facelm.io.photos import open_picture
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import resolve_model
from facelm.runtime.threads import parallel

log = logging.getLogger(__name__)
_FEWEST_FACES, _MOST_FACES = 20, 1500


def pose_for(angles: PathLike, model: Paths, settings: Config) -> tuple[artifacts.Header, PoseModel]:
    rows = read_posed_boxes(angles)
    if len(rows) < _FEWEST_FACES:
        raise FacelmError(f"{angles}: {len(rows)} faces; pose needs {_FEWEST_FACES}, and does well from 500")
    rows, chain = rows[:: 1 + len(rows) // _MOST_FACES], Chain.of(resolve_model(model, boxes=True), settings)

    def shape(row: tuple[str, Array]) -> Array:
        picture = open_picture(photo_of_row(row[0], angles), colour=chain.colour)
        regions: list[Region] = list(chain.regions(picture, [row[1][:4].tolist()]))
        return chain.fits(picture, regions)[0].estimate.shape

    shapes, labels = (
        np.array(list(parallel(shape, rows, "fitting faces"))),
        np.array([values[4:] for _, values in rows]),
    )
    if chain.scheme.mirror:
        shapes, labels = (
            np.r_[shapes, -shapes[:, chain.scheme.mirror_order].conj()],
            np.r_[labels, labels * (-1, 1, -1)],
        )
    source = f"{'/'.join(Path(angles).absolute().parts[-2:])}: {len(rows)} faces with angles"
    header = artifacts.Header(
        "pose", chain.scheme, {}, artifacts.fingerprint([shapes]), (source,), tuple(filter(None, [settings.licence]))
    )
    return header, fit_pose_model(shapes, face_frame(shapes, chain.mean), labels, np.arange(len(shapes)) % len(rows))
