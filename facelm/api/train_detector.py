"""`train-detector`."""

from facelm.api.networks import NetworkTraining
from facelm.api.training_data import TrainingData, read_backgrounds
from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, Schemes
from facelm.methods.detect import train as detection


def train_detector(
    datasets: Paths,
    output: PathLike,
    *,
    network: bool = False,
    backgrounds: Paths = (),
    scenes: PathLike | None = None,
    trunk: PathLike | None = None,
    scheme: Schemes = (),
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Train a face detector: by visual-word votes, or a `network`, which needs PyTorch.

    backgrounds: Photos without faces.
    scenes, trunk: For a network, as for `train_network`.
    """
    data = TrainingData.for_stage(
        ["detector", "network_detector"], output, overwrite, datasets, scheme, config, label_frame
    )
    if network:
        training = NetworkTraining.of(data, backgrounds, scenes, trunk)
        with training.checkpoint(output) as checkpoint:
            artifacts.save(output, *training.detector(checkpoint))
        return
    if scenes or trunk:
        raise FacelmError("--scenes and --trunk are for --network")
    scenery, faces, rng = read_backgrounds(backgrounds), data.faces(), data.rng()
    detector = detection.train_detector(*faces.split(rng), data.config.detector, rng, scenery)
    artifacts.save(output, data.header("detector", faces, scenery), detector)
