"""`train-network`."""

from facelm.core.records import LabelFrame
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, Schemes
from facelm.recipes.checkpoints import checkpoints
from facelm.recipes.networks import NetworkTraining
from facelm.recipes.training_data import TrainingData


def train_network(
    datasets: Paths,
    output: PathLike,
    *,
    backgrounds: Paths = (),
    scenes: PathLike | None = None,
    detector: PathLike | None = None,
    covered: PathLike | None = None,
    trunk: PathLike | None = None,
    scheme: Schemes = (),
    root: PathLike | None = None,
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Train the landmark network, which needs PyTorch. A run that was killed continues.

    backgrounds: Photos without faces.
    scenes: A CSV file with a box for every face of its photos.
    detector: A network detector, with whose odds of a face its own are weighed.
    covered: A CSV file with the columns image and covered_points.
    trunk: A `.safetensors` file of the pretrained trunk, or "none". The default is to download it.
    """
    data = TrainingData.for_stage(["network"], output, overwrite, datasets, scheme, config, label_frame, root)
    finder = artifacts.load(detector, "network_detector")[1] if detector else None
    training = NetworkTraining.of(data.with_covered(covered), backgrounds, scenes, trunk)
    with checkpoints(output) as checkpoint:
        stage = training.landmarks(checkpoint)
        artifacts.save(output, *(training.beside(finder, stage) if finder else stage))
