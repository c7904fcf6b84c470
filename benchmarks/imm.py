"""The IMM benchmark of Vogt et al.: one fold for each person. Usage: python -m benchmarks.imm DATASET FOLDER"""

import io
import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np

import facelm
from benchmarks.imm_figures import SAMPLE_SIZES, error_figure, sample_size_figure, summary, timing_table
from facelm.api.train_svm import SVM_OVERSAMPLING
from facelm.core.geometry import Array
from facelm.core.schemes import mean_shape
from facelm.core.settings import Config, Loss
from facelm.io import artifacts
from facelm.io.files import file_fingerprint
from facelm.io.outputs import write_small_file, writing_text
from facelm.io.photos import open_picture
from facelm.methods.gibbs.localize import estimate_shape, run_chains, scale_reduction
from facelm.methods.gibbs.model import GibbsModel
from facelm.methods.gibbs.train_model import Samples, collect_samples, fit_model
from facelm.methods.gibbs.working_image import tables_of_photo
from facelm.recipes.training_data import TrainingData
from facelm.runtime.messages import show_messages
from facelm.runtime.threads import available_cores
from facelm.training.faces import FaceSet

log = logging.getLogger("facelm")
SETTINGS = {"default": None, "paper": Path(__file__).parents[1] / "configs" / "vogt2015.toml"}


def person_of(image: str) -> int:
    return int(Path(image).name.partition("-")[0])


def fit_photo(image: str, model: GibbsModel, config: Config) -> dict[str, Array]:
    """The estimate under each loss, and the L1 estimate and R-hat after each sample size."""
    tables = tables_of_photo(open_picture(image, colour=True), model, available_cores())
    chains = run_chains(tables, model, config.sampling, config.seed, available_cores())
    shorter = [chains.first(size) for size in SAMPLE_SIZES if size <= config.sampling.samples]
    return {
        "by_loss": tables.grid.to_image(np.array([estimate_shape(chains.agreeing(), loss) for loss in get_args(Loss)])),
        "by_size": tables.grid.to_image(np.array([estimate_shape(some.agreeing(), "l1") for some in shorter])),
        "rhat": np.array([scale_reduction(some.shapes) for some in shorter]),
    }


def cross_validate(data: TrainingData, folder: Path) -> Iterator[dict[str, Array]]:
    """Every fold trains on the same HOG samples, less those of its person. A finished fold is read back."""
    config, annotations = data.config, data.dataset.annotations
    people = [person_of(face.image) for face in annotations]
    source = sorted(Path(facelm.__file__).parent.rglob("*.py"))
    files = map(file_fingerprint, [*source, *(Path(face.image) for face in annotations)])
    key = artifacts.fingerprint([config.recorded("svm", "sampling"), data.dataset.shapes, SAMPLE_SIZES, *files])

    @cache
    def samples() -> Samples:
        faces = data.faces(SVM_OVERSAMPLING * config.svm.face_pixels, colour=True)
        by_person = FaceSet(faces.scheme, [replace(face, origin=person) for face, person in zip(faces.faces, people)])
        return collect_samples(by_person, config.svm, data.rng())

    folder.mkdir(parents=True, exist_ok=True)
    for person in sorted(set(people)):
        path, own = folder / f"{person:02}-{key}.npz", [face for face, who in zip(annotations, people) if who == person]
        if not path.exists():
            log.info("%s: fold %d", folder.name, person)
            others = samples().select(samples().origins != person)
            model = fit_model(others, mean_shape(data.dataset.scheme), config.svm, data.rng())
            fits, buffer = [fit_photo(face.image, model, config) for face in own], io.BytesIO()
            columns = {name: [fit[name] for fit in fits] for name in fits[0]}
            np.savez(buffer, allow_pickle=False, truth=[face.shape for face in own], **columns)
            write_small_file(str(path), buffer.getvalue())
        yield dict(np.load(path))


def main(dataset: Path, folder: Path) -> None:
    show_messages(True)
    lines = []
    for name, config in SETTINGS.items():
        data = TrainingData.read(dataset, config=config)
        folds = list(cross_validate(data, folder / name))
        results = {column: np.concatenate([fold[column] for fold in folds]) for column in folds[0]}
        error_figure(results, data).savefig(folder / f"fig3-{name}.png")
        sample_size_figure(results, data).savefig(folder / f"fig5-{name}.png")
        facelm.train_svm(dataset, folder / name / "svm.h5", config=config)
        model = artifacts.load(folder / name / "svm.h5")[1]
        timings = timing_table([face.image for face in data.dataset.annotations[::40]], model, data.config)
        lines += [f"{name.capitalize()} settings, {len(folds)} folds", *summary(results, data), *timings, ""]
    with writing_text(folder / "summary.txt") as file:
        file.write("\n".join(lines))


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except facelm.FacelmError as error:
        sys.exit(str(error))
