"""What `train` can borrow from the bundled model when a scheme's points are on faces."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from facelm.core.geometry import Array, Frame, face_size, frame_of
from facelm.core.picture import Picture
from facelm.core.settings import Config
from facelm.io import artifacts
from facelm.methods.network.landmarks import LandmarkNetwork, fit_mapping
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import BUNDLED, resolve_model
from facelm.runtime.threads import parallel
from facelm.training.faces import FaceSet, TrainingFace

log = logging.getLogger(__name__)
_MOST_FACES, _SHARE_NEEDED = 300, 0.7
_WITHIN, _SIZES = 0.6, (0.2, 2.0)  # In units of a face: how far off and how large the scheme's points may be.
_TOLERATED_RATIO = (
    1.35  # The network carries over to other photos far better than voting, so it may be this much worse.
)


def borrowed_detector(faces: FaceSet) -> tuple[artifacts.Header, Any] | None:
    """The bundled detector, with where the scheme's points sit in its faces. None if they are not on faces."""
    found = _on_faces(faces)
    if len(found) < _SHARE_NEEDED * len(_some(faces)):
        log.info("the bundled model sees no faces under these points, so they are taken for specimens")
        return None
    header, detector = artifacts.load(BUNDLED / "detector.h5")
    placed = np.array([placement for _, _, placement in found])
    placement = np.median(placed.real, axis=0) + 1j * np.median(placed.imag, axis=0)
    return replace(header, scheme=faces.scheme, inputs=header.fingerprint), replace(detector, placement=placement)


def borrowed_network(
    faces: FaceSet, unseen: FaceSet, own: Mapping[str, Any], config: Config
) -> tuple[artifacts.Header, LandmarkNetwork] | None:
    """The bundled network, with its points mapped to the scheme's. None if the `own` stages fit plainly better."""
    header, network = artifacts.load(BUNDLED / "network.h5")
    if not (found := _on_faces(faces.with_mirrors())):
        return None
    labels = np.array([np.where(face.labelled, face.shape, np.nan) for face, _, _ in found])
    network = replace(network, mapping=fit_mapping(np.array([shape for _, shape, _ in found]), labels, network.mean))
    by_voting = _error({kind: own[kind] for kind in ("weights", "refiner")}, unseen, config)
    by_network = _error({"network": network}, unseen, config)
    log.info(
        "held-out error: %.2f%% of size by voting, %.2f%% from the bundled network", 100 * by_voting, 100 * by_network
    )
    if by_network > _TOLERATED_RATIO * by_voting:
        return None
    return replace(header, scheme=faces.scheme, inputs=header.fingerprint), network


def _some(faces: FaceSet) -> list[TrainingFace]:
    return list(faces.faces[:: 1 + len(faces) // _MOST_FACES])


def _on_faces(faces: FaceSet) -> list[tuple[TrainingFace, Array, Frame]]:
    """Those under whose points the bundled model finds a face: its points, and the scheme's frame within it."""
    chain = Chain.of(resolve_model([BUNDLED / "detector.h5", BUNDLED / "network.h5"]), Config())

    def match(face: TrainingFace) -> tuple[TrainingFace, Array, Frame] | None:
        picture, own = Picture.of(face.pixels), frame_of(face.shape, faces.mean)
        for fit in chain.fits(picture, chain.regions(picture)):
            placement = Frame(fit.frame.to_face(own.centre), own.axis / fit.frame.axis)
            if abs(placement.centre) < _WITHIN and _SIZES[0] < abs(placement.axis) < _SIZES[1]:
                return face, fit.estimate.shape, placement
        return None

    return list(filter(None, parallel(match, _some(faces), "looking for faces")))


def _error(stages: Mapping[str, Any], faces: FaceSet, config: Config) -> float:
    chain = Chain(stages, faces.scheme, config)

    def error(face: TrainingFace) -> float:
        estimate = chain.follow(Picture.of(face.pixels), frame_of(face.shape, faces.mean))
        assert estimate
        return float(abs(estimate.shape - face.shape)[face.labelled].mean() / face_size(face.shape))

    return float(np.mean(list(parallel(error, _some(faces)))))
