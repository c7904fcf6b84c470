"""`train`: every stage of a model, then what it does on photos that it has not learned from."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facelm.api.borrowing import borrowed_detector, borrowed_network
from facelm.api.networks import NetworkTraining, require_pytorch
from facelm.api.train_polisher import polisher_for
from facelm.api.training_data import FACE_PIXELS, FEWEST_PHOTOS, TrainingData, read_backgrounds
from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, face_frame
from facelm.core.head import Head
from facelm.core.records import LabelFrame, Record
from facelm.evaluation.checks import find_problems
from facelm.evaluation.scoring import Score, score_records
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, as_list
from facelm.io.photos import open_picture, read_info
from facelm.io.toml import ConfigLike, Schemes, as_config
from facelm.methods.detect.habits import Habits, learn_habits
from facelm.methods.detect.train import train_detector
from facelm.methods.refine.train import train_refiner
from facelm.methods.voting.database import build_database
from facelm.methods.voting.weights import train_weights
from facelm.pipeline.chain import Chain
from facelm.runtime.threads import parallel
from facelm.training.faces import FaceSet, held_out_groups
from facelm.training.scenery import made_up_scenery

log = logging.getLogger(__name__)
Stages = dict[str, tuple[artifacts.Header, Any]]  # By the file's name.
# A model's files, and the kinds of artifact that each may be.
_FILES = {"detector": ("detector", "network_detector")} | {
    kind: (kind,) for kind in ("habits", "network", "weights", "refiner", "polisher")
}
_ENOUGH_FOR_A_DETECTOR = 2000
_SPECIMEN_PIXELS, _PIXELS_IN_ALL = 480, 2e8  # The largest size that specimens are kept at, within this many pixels.
_SPECIMEN_SAMPLES, _SPECIMEN_SCENES = 800, 100
_MADE_UP = 60
_FINDINGS_SAID = 10


def train(
    datasets: Paths,
    output: PathLike,
    *,
    backgrounds: Paths = (),
    own_detector: bool = False,
    tolerance: float | None = None,
    network: bool = False,
    scenes: PathLike | None = None,
    covered: PathLike | None = None,
    trunk: PathLike | None = None,
    scheme: Schemes = (),
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> Score | None:
    """Train a complete model into a folder.

    Returns its score, from whole photos, on the faces held out; None if all labels are a model's, and so no truth.

    backgrounds: Photos without faces or specimens.
    own_detector: Borrow nothing from the bundled model, nor its licence limit.
    tolerance: In percent of a face's size: how near its label a point counts as right. The default is 5.
    network: Train both networks, which needs PyTorch. `scenes`, `covered` and `trunk` are as for `train_network`.
    """
    if Path(output).exists() and not Path(output).is_dir():
        raise FacelmError(f"{output}: a model is a folder, and this is a file")
    if network:
        require_pytorch()
    elif scenes or covered or trunk:
        raise FacelmError("--scenes, --covered and --trunk are for --network")
    for name, kinds in _FILES.items():
        artifacts.check_replaceable(Path(output, f"{name}.h5"), kinds, as_list(datasets), overwrite)
    settings = as_config(config, polisher={"tolerance": None if tolerance is None else tolerance / 100})
    data = _checked(TrainingData.read(datasets, scheme, settings, label_frame).with_covered(covered))
    rng, annotations = data.rng(), data.dataset.annotations
    all_faces = data.faces(colour=True)
    held = _held_out(data, all_faces, rng)
    log.info("holding out %d faces", held.sum())

    def split(faces: FaceSet) -> tuple[FaceSet, FaceSet]:
        return faces.subset(np.flatnonzero(~held)), faces.subset(np.flatnonzero(held))

    borrowed = borrowed_detector(all_faces)
    if borrowed is None:
        pixels = min(_SPECIMEN_PIXELS, max(FACE_PIXELS, (_PIXELS_IN_ALL / len(annotations)) ** 0.5 / 2))
        all_faces = replace(data.faces(pixels, colour=True), are_faces=False)
    if network:
        training = NetworkTraining.of(data, backgrounds, scenes, trunk, split(all_faces))
        with (
            training.checkpoint(Path(output, "detector.h5")) as one,
            training.checkpoint(Path(output, "network.h5")) as other,
        ):
            stages: Stages = {"detector": training.detector(one)}
            stages["network"] = training.landmarks(other, stages["detector"][1])
            stages["polisher"] = polisher_for(_contents(stages), data, *split(all_faces), training.backgrounds, rng)
            _save(stages, output)
    else:
        borrows = not own_detector and len(annotations) < _ENOUGH_FOR_A_DETECTOR
        stages = _without_pytorch(data, *split(all_faces), borrowed if borrows else None, backgrounds, rng)
        _save(stages, output)
    return _score(
        stages,
        data.with_faces([face for face, is_held in zip(annotations, held) if is_held and face.origin != "model"]),
    )


def _checked(data: TrainingData) -> TrainingData:
    """Without the faces whose points are plainly out of order, which would spoil every stage."""
    faces = data.dataset.annotations
    findings = find_problems(faces, data.dataset.scheme, {face.image: read_info(face.image)[:2] for face in faces})
    wrong = {finding.face for finding in findings if finding.problem in ("swapped", "mirrored")}
    if len(faces) - len(wrong) < FEWEST_PHOTOS:
        wrong = set()
    for finding in findings[:_FINDINGS_SAID]:
        log.warning("%s: %s%s", finding.source, finding.detail, "; left out" * (finding.face in wrong))
    if len(findings) > _FINDINGS_SAID:
        log.warning(
            "`facelm check` lists %d more doubtful labels; %d faces are left out in all",
            len(findings) - _FINDINGS_SAID,
            len(wrong),
        )
    return (
        data.with_faces([face for number, face in enumerate(faces) if number not in wrong]).with_own_mean()
        if wrong
        else data
    )


def _held_out(data: TrainingData, faces: FaceSet, rng: np.random.Generator) -> Array:
    """Faces of one photo, and copies of one face, stay on one side. A model's labels are held out only if all are."""
    first: dict[str, int] = {}
    labels = data.dataset.annotations
    groups = np.array([first.setdefault(label.image, face.origin) for label, face in zip(labels, faces.faces)])
    by_people = groups[[label.origin != "model" for label in labels]]
    if not len(by_people):
        return held_out_groups(groups, rng)
    return np.isin(groups, by_people[held_out_groups(by_people, rng)])


def _without_pytorch(
    data: TrainingData,
    faces: FaceSet,
    unseen: FaceSet,
    borrowed: tuple[artifacts.Header, Any] | None,
    backgrounds: Paths,
    rng: np.random.Generator,
) -> Stages:
    config, given = data.config, read_backgrounds(backgrounds)
    grey, unseen_grey = faces.in_grey(), unseen.in_grey()
    scenery = given if faces.are_faces else [*given, *made_up_scenery(_MADE_UP, rng, colour=False)]
    # Only the polisher gains from more pixels than a face has.
    small, unseen_small = grey.reduced(FACE_PIXELS), unseen_grey.reduced(FACE_PIXELS)
    stages: Stages = {"detector": borrowed or _own_detector(data, small, unseen_small, given, scenery)}
    if not faces.are_faces:
        stages["habits"] = data.header("habits", faces), _habits(data, faces.mean)
    log.info("training the voting weights")
    header = data.header("weights", faces)
    store = train_weights(build_database(small, config.database, rng, scenery), config.weights)
    stages["weights"] = replace(header, settings=config.recorded("database") | header.settings), store
    log.info("training the refiner")
    stages["refiner"] = (
        data.header("refiner", faces, given),
        train_refiner(small, unseen_small, config.refiner, rng, scenery),
    )
    log.info("training the polisher")
    if borrowed and (mapped := borrowed_network(faces, unseen, _contents(stages), config)):
        stages["network"] = mapped
        stages["polisher"] = polisher_for(
            {"network": mapped[1]}, data, faces, unseen, read_backgrounds(backgrounds, colour=True), rng
        )
    else:
        stages["polisher"] = polisher_for(_contents(stages, "weights", "refiner"), data, grey, unseen_grey, given, rng)
    if borrowed:
        log.info("this model borrows from the bundled one, whose terms bind it: %s", " ".join(borrowed[0].licences))
    return stages


def _own_detector(
    data: TrainingData, faces: FaceSet, unseen: FaceSet, given: Sequence[Array], scenery: Sequence[Array]
) -> tuple[artifacts.Header, Any]:
    log.info("training the detector")
    settings = data.config.detector
    if not faces.are_faces:  # It only has to propose places; the polisher's likeness decides among them.
        settings = replace(
            settings, samples=min(settings.samples, _SPECIMEN_SAMPLES), scenes=min(settings.scenes, _SPECIMEN_SCENES)
        )
    return data.header("detector", faces, given), train_detector(faces, unseen, settings, data.rng(), scenery)


def _habits(data: TrainingData, mean: Array) -> Habits:
    labels, head = data.dataset.annotations, Head.of(data.dataset.scheme)
    centres, axes = face_frame(np.array([head.complete(label.shape) for label in labels]), mean)
    sizes = [read_info(label.image)[:2] for label in labels]
    return learn_habits([label.image for label in labels], sizes, Frame(centres[:, 0], axes[:, 0]))


def _contents(stages: Stages, *names: str) -> dict[str, Any]:
    return {header.kind: content for name, (header, content) in stages.items() if name in names or not names}


def _save(stages: Stages, folder: PathLike) -> None:
    artifacts.save_together({Path(folder, f"{name}.h5"): stage for name, stage in stages.items()})
    for name in _FILES.keys() - stages.keys():  # An earlier model's stage would otherwise run with these.
        Path(folder, f"{name}.h5").unlink(missing_ok=True)


def _score(stages: Stages, truth: TrainingData) -> Score | None:
    if not truth.dataset.annotations:
        return None
    others = ("weights", "refiner") if "network" in stages else ()
    chain = Chain(_contents(stages, *(stages.keys() - others)), truth.dataset.scheme, truth.config)

    def record(photo: str) -> Record:
        picture = open_picture(photo, colour=chain.colour)
        return Record(photo, "ok", faces=chain.faces(picture, chain.regions(picture)))

    photos = list(dict.fromkeys(face.image for face in truth.dataset.annotations))
    return score_records("held out", parallel(record, photos, "scoring"), truth.dataset)
