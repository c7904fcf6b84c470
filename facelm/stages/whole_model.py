"""`train`: every stage of a model, then its error on photos that it has not learned from."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from facelm import artifacts
from facelm.detect.detector import Detector
from facelm.detect.placement import learn_placement
from facelm.detect.train import train_detector
from facelm.errors import FacelmError
from facelm.evaluation.scoring import Score, score_records
from facelm.files import PathLike, Paths, as_list
from facelm.geometry import Array
from facelm.model_files import BUNDLED
from facelm.pipeline import Localizer
from facelm.progress import parallel
from facelm.records import Record
from facelm.refine.train import train_refiner
from facelm.stages.training_data import TrainingData, TrainingOptions, read_backgrounds
from facelm.training.faces import FaceSet, held_out_groups
from facelm.voting.database import build_database
from facelm.voting.weights import train_weights

log = logging.getLogger(__name__)
_KINDS = ("weights", "refiner", "detector")
_ENOUGH_FOR_A_DETECTOR = 2000


def train(
    datasets: Paths,
    output: PathLike,
    *,
    backgrounds: Paths = (),
    own_detector: bool = False,
    **options: Unpack[TrainingOptions],
) -> Score:
    """Train a complete model into a folder. Returns its score, from whole photos, on the faces held out."""
    if Path(output).exists() and not Path(output).is_dir():
        raise FacelmError(f"{output}: a model is a folder, and this is a file")
    paths = {kind: Path(output, f"{kind}.h5") for kind in _KINDS}
    for kind, path in paths.items():
        artifacts.check_replaceable(path, kind, as_list(datasets), options.get("overwrite", False))
    everything, scenery = TrainingData.read(datasets, options), read_backgrounds(backgrounds)
    config, rng, annotations, all_faces = (
        everything.config,
        everything.rng(),
        everything.dataset.annotations,
        everything.faces(),
    )
    held = held_out_groups(_groups([face.image for face in annotations], all_faces), rng)
    faces, unseen = all_faces.subset(np.flatnonzero(~held)), all_faces.subset(np.flatnonzero(held))
    log.info("holding out %d faces", len(unseen))

    borrowed = None if own_detector or len(faces) >= _ENOUGH_FOR_A_DETECTOR else _borrow_detector(faces)
    stages: dict[str, tuple[artifacts.Header, object]] = {
        "detector": borrowed or _own_detector(everything, faces, unseen, scenery)
    }
    log.info("training the voting weights")
    header = everything.header("weights", "weights", faces)
    store = train_weights(build_database(faces, config.database, rng, scenery), config.weights)
    stages["weights"] = replace(header, settings=config.recorded("database") | header.settings), store
    log.info("training the refiner")
    refiner = train_refiner(faces, unseen, config.refiner, rng, scenery)
    stages["refiner"] = everything.header("refiner", "refiner", faces, scenery), refiner
    artifacts.save_together({paths[kind]: stage for kind, stage in stages.items()})

    truth = replace(everything.dataset, annotations=[face for face, is_held in zip(annotations, held) if is_held])
    localizer = Localizer(list(paths.values()), config=config)
    photos = list(dict.fromkeys(face.image for face in truth.annotations))
    records = parallel(lambda photo: Record(photo, "ok", faces=localizer(photo)), photos, "scoring")
    return score_records("held out", records, truth)


def _groups(photos: list[str], faces: FaceSet) -> Array:
    """Faces of one photo, and copies of one face, stay on the same side."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(photo, face.origin) for photo, face in zip(photos, faces.faces)])


def _own_detector(
    data: TrainingData, faces: FaceSet, unseen: FaceSet, scenery: Sequence[Array]
) -> tuple[artifacts.Header, Detector]:
    log.info("training the detector")
    detector = train_detector(faces, unseen, data.config.detector, data.rng(), scenery)
    return data.header("detector", "detector", faces, scenery), detector


def _borrow_detector(faces: FaceSet) -> tuple[artifacts.Header, Detector] | None:
    header, detector = artifacts.load(BUNDLED / "detector.h5")
    if (placement := learn_placement(detector, faces)) is None:
        log.info("the bundled detector finds too few of these faces")
        return None
    log.info("borrowing the bundled detector, whose terms then bind this model: %s", " ".join(header.licences))
    return replace(header, scheme=faces.scheme, inputs=header.fingerprint), replace(detector, placement=placement)
