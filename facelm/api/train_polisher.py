"""`train-polisher`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from facelm.api.training_data import TrainingData, read_backgrounds
from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture
from facelm.core.records import Estimate, LabelFrame
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, as_list
from facelm.io.toml import ConfigLike, Schemes
from facelm.methods.refine import train_polisher as polishing
from facelm.methods.refine.polish import Polisher
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import resolve_model
from facelm.pipeline.stages import KINDS, Method, kinds_of
from facelm.training.faces import FaceSet
from facelm.training.scenery import made_up_scenery

_MADE_UP = 40


def train_polisher(
    datasets: Paths,
    output: PathLike,
    *,
    model: Paths,
    method: Method | None = None,
    backgrounds: Paths = (),
    scheme: Schemes = (),
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Train the last stages on the errors of a `model`, and calibrate the confidence.

    Give it the datasets and the seed that the model was trained with, so that the same faces are held out.
    """
    data = TrainingData.for_stage(["polisher"], output, overwrite, datasets, scheme, config, label_frame)
    files = resolve_model(model, method, boxes=True)
    if not files.scheme.has_points_of(data.dataset.scheme):
        raise FacelmError(
            f"{as_list(datasets)[0]}: in the scheme {data.dataset.scheme.name}, but the model in {files.scheme.name}"
        )
    stages = {kind: content for kind, (_, content) in files.load().items() if kind != "polisher"}
    colour, rng = "network" in stages or "svm" in stages, data.rng()
    faces, scenery = data.faces(colour=colour), read_backgrounds(backgrounds, colour=colour)
    artifacts.save(output, *polisher_for(stages, data, *faces.split(rng), scenery, rng))


def polisher_for(
    stages: Mapping[str, Any],
    data: TrainingData,
    faces: FaceSet,
    unseen: FaceSet,
    scenery: Sequence[Array],
    rng: np.random.Generator,
) -> tuple[artifacts.Header, Polisher]:
    """`stages` has each earlier artifact's content, by kind."""
    fitters = {kind: stages[kind] for kind in kinds_of("fitter") if kind in stages}
    chain, config = Chain(fitters, faces.scheme, data.config), data.config

    def earlier(picture: Picture, frame: Frame) -> Estimate:
        estimate = chain.follow(picture, frame)
        assert estimate
        return estimate

    header = data.header("polisher", faces, scenery)
    scenery = [*scenery, *made_up_scenery(_MADE_UP, rng, colour=chain.colour)]
    polisher = polishing.train_polisher(
        faces, unseen, earlier, config.polisher, rng, scenery, config.network.reference_datasets
    )
    method = KINDS[next(iter(fitters))].begins or "voting"
    return replace(header, settings=header.settings | {"follows": method}), polisher
