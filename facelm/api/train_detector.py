"""`train-detector`."""

from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, Schemes
from facelm.methods.detect import train_word_votes as detection
from facelm.recipes.checkpoints import checkpoints
from facelm.recipes.networks import NetworkTraining
from facelm.recipes.training_data import TrainingData, read_backgrounds


def train_detector(
    datasets: Paths,
    output: PathLike,
    *,
    network: bool = False,
    backgrounds: Paths = (),
    scenes: PathLike | None = None,
    trunk: PathLike | None = None,
    scheme: Schemes = (),
    root: PathLike | None = None,
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Train a face detector: by visual-word votes, or a `network`, which needs PyTorch.

    backgrounds: Photos without faces.
    scenes, trunk: For a network, as for `train_network`.
    """
    data = TrainingData.for_stage(
        ["detector", "network_detector"], output, overwrite, datasets, scheme, config, label_frame, root
    )
    if network:
        training = NetworkTraining.of(data, backgrounds, scenes, trunk)
        with checkpoints(output) as checkpoint:
            artifacts.save(output, *training.detector(checkpoint))
        return
    if scenes or trunk:
        raise FacelmError("--scenes and --trunk are for --network")
    scenery, faces, rng = read_backgrounds(backgrounds), data.faces(), data.rng()
    detector = detection.train_detector(*faces.split(rng), data.config.detector, rng, scenery)
    artifacts.save(output, data.header("detector", faces, scenery), detector)
