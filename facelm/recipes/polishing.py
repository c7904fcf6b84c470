"""A polisher for the stages that a model has so far."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture
from facelm.core.records import Estimate
from facelm.io import artifacts
from facelm.methods.refine import train_polisher as polishing
from facelm.methods.refine.polish import Polisher
from facelm.pipeline.chain import Chain
from facelm.pipeline.stages import KINDS, kinds_of
from facelm.recipes.training_data import TrainingData
from facelm.training.faces import FaceSet
from facelm.training.scenery import made_up_scenery

_MADE_UP = 40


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
    is_borrowed = "network" in stages and len(stages["network"].mapping) > 0
    polisher = polishing.train_polisher(
        faces,
        unseen,
        earlier,
        config.polisher,
        rng,
        scenery,
        config.network.reference_datasets,
        is_borrowed=is_borrowed,
    )
    method = KINDS[next(iter(fitters))].begins or "voting"
    return replace(header, settings=header.settings | {"follows": method}), polisher
