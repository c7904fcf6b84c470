"""`train-refiner`."""

from facelm.core.records import LabelFrame
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, Schemes
from facelm.methods.refine import train_refiner as refinement
from facelm.recipes.training_data import TrainingData, read_backgrounds


def train_refiner(
    datasets: Paths,
    output: PathLike,
    *,
    backgrounds: Paths = (),
    scheme: Schemes = (),
    root: PathLike | None = None,
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Train the cascade that follows voting or Gibbs sampling, and calibrate its confidence."""
    data = TrainingData.for_stage(["refiner"], output, overwrite, datasets, scheme, config, label_frame, root)
    scenery, faces, rng = read_backgrounds(backgrounds), data.faces(), data.rng()
    refiner = refinement.train_refiner(*faces.split(rng), data.config.refiner, rng, scenery)
    artifacts.save(output, data.header("refiner", faces, scenery), refiner)
