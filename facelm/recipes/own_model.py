"""Every stage of a model, then what it does on photos that it has not learned from."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, face_frame
from facelm.core.head import Head
from facelm.core.records import Record
from facelm.evaluation.checks import find_problems
from facelm.evaluation.scoring import Score, score_records
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, as_path
from facelm.io.photos import open_picture, read_info
from facelm.io.replacement import check_output, unless_trained_on
from facelm.methods.detect.specimens import SpecimenPrior, learn_prior
from facelm.methods.detect.train_word_votes import train_detector
from facelm.methods.refine.train_refiner import train_refiner
from facelm.methods.voting.database import build_database
from facelm.methods.voting.weights import train_weights
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import artifact_paths
from facelm.pipeline.stages import KINDS
from facelm.recipes.borrowing import borrowed_detector, borrowed_network
from facelm.recipes.checkpoints import checkpoints
from facelm.recipes.networks import NetworkTraining
from facelm.recipes.polishing import polisher_for
from facelm.recipes.training_data import FACE_PIXELS, FEWEST_PHOTOS, TrainingData, read_backgrounds
from facelm.runtime.threads import parallel
from facelm.training.faces import FaceSet, held_out_groups
from facelm.training.scenery import made_up_scenery

log = logging.getLogger(__name__)
Stages = dict[str, tuple[artifacts.Header, Any]]  # By the file's name.
_FILES = ("detector", "habits", "network", "weights", "refiner", "polisher")
_ENOUGH_FOR_A_DETECTOR = 2000
_SPECIMEN_PIXELS, _PIXELS_IN_ALL = 480, 2e8  # The largest size that specimens are kept at, within this many pixels.
_SPECIMEN_SAMPLES, _SPECIMEN_SCENES = 800, 100
_MADE_UP = 60
_FINDINGS_SAID = 10


class Choices(NamedTuple):
    """Those of `train`."""

    backgrounds: Paths
    own_detector: bool
    network: bool
    scenes: PathLike | None
    trunk: PathLike | None


def train_model(data: TrainingData, folder: PathLike, choices: Choices, overwrite: bool) -> Score | None:
    """Some photos only test the model. Others choose among its fits and calibrate it, and the rest train it."""
    trained_on = artifacts.fingerprint([data.dataset.shapes, choices.network, choices.own_detector])
    earlier = _earlier_stages(folder)
    for path in {*earlier, *(Path(folder, f"{name}.h5") for name in _FILES)}:
        check_output(path, (), overwrite, unless_trained_on(trained_on))
    data = _checked(data)
    rng, annotations, all_faces = data.rng(), data.dataset.annotations, data.faces(colour=True)
    is_test = _held_out(data, all_faces, np.ones(len(annotations), bool), rng)
    is_validation = _held_out(data, all_faces, ~is_test, rng)
    log.info("holding out %d faces for calibration, and %d for the score", is_validation.sum(), is_test.sum())
    borrowed = borrowed_detector(all_faces.subset(np.flatnonzero(~is_test)))
    if borrowed is None:
        pixels = min(_SPECIMEN_PIXELS, max(FACE_PIXELS, (_PIXELS_IN_ALL / len(annotations)) ** 0.5 / 2))
        all_faces = replace(data.faces(pixels, colour=True), are_faces=False)
    faces, unseen = (all_faces.subset(np.flatnonzero(own)) for own in (~is_test & ~is_validation, is_validation))
    with checkpoints(Path(folder, "model")) as own:
        if choices.network:
            training = NetworkTraining.of(data, choices.backgrounds, choices.scenes, choices.trunk, (faces, unseen))
            stages: Stages = {"detector": training.detector(own)}
            stages["network"] = training.beside(stages["detector"][1], training.landmarks(own))
            stages["polisher"] = polisher_for(_contents(stages), data, faces, unseen, training.backgrounds, rng)
        else:
            borrows = not choices.own_detector and len(annotations) < _ENOUGH_FOR_A_DETECTOR
            known = data.with_faces([face for face, is_held in zip(annotations, is_test) if not is_held])
            stages = _without_pytorch(known, faces, unseen, borrowed if borrows else None, choices.backgrounds, rng)
        _save(stages, folder, trained_on, earlier)
    truth = [face for face, is_held in zip(annotations, is_test) if is_held and face.origin != "model"]
    return _score(stages, data.with_faces(truth))


def _earlier_stages(folder: PathLike) -> list[Path]:
    """Each file in the folder that `localize` would take for a part of the model."""
    if Path(as_path(folder)).exists() and not Path(folder).is_dir():
        raise FacelmError(f"{folder}: a model is a folder, and this is a file")
    paths = []
    for path in artifact_paths(folder) if Path(folder).is_dir() else ():
        with suppress(FacelmError):
            paths += [path] * (path.stem in _FILES or artifacts.read_header(path).kind in KINDS)
    return paths + [path for name in _FILES if (path := Path(folder, f"{name}.h5")).exists() and path not in paths]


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


def _held_out(data: TrainingData, faces: FaceSet, among: Array, rng: np.random.Generator) -> Array:
    """Faces of one photo, and copies of one face, stay on one side. A model's labels are held out only if all are."""
    first: dict[str, int] = {}
    labels = data.dataset.annotations
    groups = np.array([first.setdefault(label.image, face.origin) for label, face in zip(labels, faces.faces)])
    if len(set(groups[among])) < 2:
        raise FacelmError(f"{labels[0].source}: too few of the labelled photos differ from each other")
    by_people = groups[among & [label.origin != "model" for label in labels]]
    candidates = by_people if len(by_people) else groups[among]
    return np.isin(groups, candidates[held_out_groups(candidates, rng)])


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
        stages["habits"] = data.header("habits", faces), _prior(data, faces.mean)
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


def _prior(data: TrainingData, mean: Array) -> SpecimenPrior:
    labels, head = data.dataset.annotations, Head.of(data.dataset.scheme)
    centres, axes = face_frame(np.array([head.complete(label.shape) for label in labels]), mean)
    sizes = [read_info(label.image)[:2] for label in labels]
    return learn_prior([label.image for label in labels], sizes, Frame(centres[:, 0], axes[:, 0]))


def _contents(stages: Stages, *names: str) -> dict[str, Any]:
    return {header.kind: content for name, (header, content) in stages.items() if name in names or not names}


def _save(stages: Stages, folder: PathLike, trained_on: str, earlier: list[Path]) -> None:
    files = {
        Path(folder, f"{name}.h5"): (replace(header, settings=header.settings | {"trained_on": trained_on}), content)
        for name, (header, content) in stages.items()
    }
    artifacts.save_together(files)
    for path in set(earlier) - files.keys():  # It would otherwise run with these.
        path.unlink(missing_ok=True)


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
