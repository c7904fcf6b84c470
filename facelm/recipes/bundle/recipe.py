"""From the datasets to every stage of the bundled model. A run that was killed continues."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from facelm.core.settings import Config
from facelm.io import artifacts
from facelm.io.toml import load_scheme
from facelm.methods.refine.train_refiner import train_refiner
from facelm.methods.voting.database import build_database
from facelm.methods.voting.weights import train_weights
from facelm.recipes.bundle import published
from facelm.recipes.bundle.eye_labels import EyeTeacher, cut_eyes, read_eye_table, write_eye_table
from facelm.recipes.bundle.scene_labels import FaceTeacher, write_scene_table
from facelm.recipes.bundle.steps import Steps
from facelm.recipes.checkpoints import Checkpoints, checkpoints
from facelm.recipes.networks import NetworkTraining
from facelm.recipes.pose import pose_for
from facelm.recipes.training_data import TrainingData, read_backgrounds

type Stage = tuple[artifacts.Header, Any]
_SCENE_SOURCES = (
    "WIDER FACE's training boxes; FairFace's boxes, and all rolls, model-labelled by YuNet",
    "ImageNet's photos, as negatives",
)
_EYE_SOURCES = (
    "MUCT's pupils, CEW's shut eyes and MERL-RAV's covered points",
    "300-W's and FairFace's training faces, with pupils and shut eyes model-labelled by MediaPipe",
)


class Teachers(NamedTuple):
    faces: FaceTeacher
    eyes: EyeTeacher


def build_bundle(data: Path, steps: Steps, config: Config, teachers: Teachers, trunk: str | None = None) -> list[Path]:
    """Returns the stages' files."""
    profiles, (turned, covered), angles = _profiles(data, steps), _turned_faces(data, steps), _angles(data, steps)
    precise = [data / "300w" / name / "trainset" for name in ("lfpw", "helen")]
    backgrounds, portraits = data / "backgrounds", data / "fairface/train"

    def stage(name: str, inputs: list[Path], tables: list[str], train: Callable[[Checkpoints], Stage]) -> Path:
        def work(output: Path) -> None:
            output.parent.mkdir(parents=True, exist_ok=True)
            with checkpoints(output) as own:
                artifacts.save(output, *train(own))

        return steps.make(name, inputs, [config.recorded(*tables), config.licence, trunk], work)

    photos = [data / "WIDER_train/images", data / "wider_face_split/wider_face_train.mat", portraits, data / "imagenet"]
    scenes = steps.make(
        "scenes.csv", photos, str(data.absolute()), lambda output: write_scene_table(data, teachers.faces, output)
    )

    @cache
    def networks() -> NetworkTraining:
        faces = TrainingData.read([*precise, turned, profiles], (), config).with_covered(covered)
        return replace(NetworkTraining.of(faces, backgrounds, scenes, trunk), sources=_SCENE_SOURCES)

    seen = [*precise, turned.parent, covered, profiles, backgrounds, scenes, *photos]
    detector = stage("detector.h5", seen, ["network_detector", "verifier"], lambda own: networks().detector(own))
    # The longest stage does not wait for the detector. It is no part of the model, so it has a folder of its own.
    alone = stage("parts/landmarks.h5", seen, ["network"], lambda own: networks().landmarks(own))
    network = stage(
        "network.h5",
        [*seen, detector, alone],
        [],
        lambda _: networks().beside(artifacts.load(detector)[1], artifacts.load(alone)),
    )
    networks.cache_clear()

    def label_eyes(output: Path) -> None:
        write_eye_table(data, TrainingData.read(turned, (), config).with_covered(covered), teachers.eyes, output)

    shown = [*precise, turned.parent, covered, portraits, data / "muct", data / "cew"]
    eye_table = steps.make("eyes.csv", shown, str(data.absolute()), label_eyes)
    eyes = stage("eyes.h5", [eye_table, *shown], ["eyes"], lambda own: _eyes(eye_table, config, own))
    pose = stage("pose.h5", [angles, network], [], lambda _: pose_for(angles, network, config))

    for_voting = [*precise, profiles]
    weights = stage("weights.h5", for_voting, ["database", "weights"], lambda _: _weights(for_voting, config))
    refiner = stage(
        "refiner.h5", [*for_voting, backgrounds], ["refiner"], lambda _: _refiner(for_voting, backgrounds, config)
    )
    return [detector, network, eyes, pose, weights, refiner]


def _profiles(data: Path, steps: Steps) -> Path:
    """Here and below, a copy that has already been converted is taken as it is."""
    if (converted := data / "cfp_profile/train").exists():
        return converted
    download = data / "cfp-dataset"
    return steps.make("cfp/labels.csv", [download], None, lambda output: published.convert_cfp(download, output))


def _turned_faces(data: Path, steps: Steps) -> tuple[Path, Path]:
    """The labels, and which points are covered."""
    if (converted := data / "merl_rav/train/labels.csv").exists():
        return converted, data / "merl_rav/train_attributes.csv"
    sources = data / "merl_rav_labels", data / "aflw"
    table = steps.make(
        "merl_rav/labels.csv", sources, None, lambda output: published.convert_merl_rav(*sources, output)
    )
    return table, table


def _angles(data: Path, steps: Steps) -> Path:
    if (converted := data / "head_pose/tune.csv").exists():
        return converted
    download = data / "AFLW2000"
    return steps.make(
        "aflw2000/tune.csv", [download], None, lambda output: published.convert_aflw2000(download, output)
    )


def _eyes(table: Path, config: Config, own: Checkpoints) -> Stage:
    from facelm.methods.network.train_eyes import train_eyes

    labels, settings = read_eye_table(table), config.recorded("eyes")
    seen, unseen = (list(cut_eyes([each for each in labels if each.held_out == wanted])) for wanted in (False, True))
    eyes = [eye for face in seen for eye in face]
    inputs = artifacts.fingerprint([eye.pixels for eye in eyes] + [repr([eye[1:] for eye in eyes])])
    header = artifacts.Header("eyes", load_scheme("ibug68"), settings, inputs, _EYE_SOURCES, (config.licence,))
    return header, train_eyes(seen, unseen, config.eyes, config.seed, own.of("eyes", inputs, settings))


def _weights(datasets: list[Path], config: Config) -> Stage:
    faces = (data := TrainingData.read(datasets, (), config)).faces()
    store = train_weights(build_database(faces, config.database, data.rng()), config.weights)
    return replace(data.header("weights", faces), settings=config.recorded("database", "weights")), store


def _refiner(datasets: list[Path], backgrounds: Path, config: Config) -> Stage:
    data, scenery = TrainingData.read(datasets, (), config), read_backgrounds(backgrounds)
    faces, rng = data.faces(), data.rng()
    return data.header("refiner", faces, scenery), train_refiner(*faces.split(rng), config.refiner, rng, scenery)
