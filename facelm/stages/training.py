"""The training stages. Each checks its output's place first, and writes it whole or not at all."""

from dataclasses import replace
from typing import Unpack

from facelm import artifacts
from facelm.detect import train as detection
from facelm.files import PathLike, Paths, as_list
from facelm.formats.toml import ConfigLike, as_config
from facelm.gibbs import train as gibbs
from facelm.refine import train as refinement
from facelm.stages.training_data import TrainingData, TrainingOptions, read_backgrounds
from facelm.voting import weights as weighting
from facelm.voting.database import build_database

SVM_OVERSAMPLING = 1.4  # Training photos keep this many pixels for each one of the working image.


def build_db(datasets: Paths, output: PathLike, **options: Unpack[TrainingOptions]) -> None:
    """Align the faces as exemplars, train a vocabulary and store each exemplar's visual words."""
    data = _begin("database", datasets, output, options)
    faces = data.faces()
    artifacts.save(
        output, data.header("database", "database", faces), build_database(faces, data.config.database, data.rng())
    )


def train_weights(database: PathLike, output: PathLike, *, config: ConfigLike = None, overwrite: bool = False) -> None:
    """Learn the exemplars' vote weights. The output is all that voting needs."""
    artifacts.check_replaceable(output, "weights", [database], overwrite)
    settings, (header, exemplars) = as_config(config), artifacts.load(database, "database")
    merged = settings.recorded("weights") | header.settings
    header = replace(header, kind="weights", settings=merged, inputs=header.fingerprint)
    artifacts.save(output, header, weighting.train_weights(exemplars, settings.weights))


def train_svm(datasets: Paths, output: PathLike, **options: Unpack[TrainingOptions]) -> None:
    """Train the classifiers and shape models of Gibbs sampling."""
    data = _begin("svm", datasets, output, options)
    faces = data.faces(SVM_OVERSAMPLING * data.config.svm.face_pixels, colour=True)
    artifacts.save(output, data.header("svm", "svm", faces), gibbs.train_svm(faces, data.config.svm, data.rng()))


def train_refiner(
    datasets: Paths, output: PathLike, *, backgrounds: Paths = (), **options: Unpack[TrainingOptions]
) -> None:
    """Train the cascade that follows either method, and calibrate its confidence."""
    data = _begin("refiner", datasets, output, options)
    scenery, faces, rng = read_backgrounds(backgrounds), data.faces(), data.rng()
    refiner = refinement.train_refiner(*faces.split(rng), data.config.refiner, rng, scenery)
    artifacts.save(output, data.header("refiner", "refiner", faces, scenery), refiner)


def train_detector(
    datasets: Paths, output: PathLike, *, backgrounds: Paths = (), **options: Unpack[TrainingOptions]
) -> None:
    """Train a face detector. `backgrounds` are photos without faces."""
    data = _begin("detector", datasets, output, options)
    scenery, faces, rng = read_backgrounds(backgrounds), data.faces(), data.rng()
    detector = detection.train_detector(*faces.split(rng), data.config.detector, rng, scenery)
    artifacts.save(output, data.header("detector", "detector", faces, scenery), detector)


def _begin(kind: str, datasets: Paths, output: PathLike, options: TrainingOptions) -> TrainingData:
    artifacts.check_replaceable(output, kind, as_list(datasets), options.get("overwrite", False))
    return TrainingData.read(datasets, options)
