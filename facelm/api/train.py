"""`train`."""

from facelm.core.errors import FacelmError, finite_number
from facelm.core.records import LabelFrame
from facelm.evaluation.scoring import Score
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, Schemes, as_config
from facelm.recipes.networks import require_pytorch
from facelm.recipes.own_model import Choices, train_model
from facelm.recipes.training_data import TrainingData


def train(
    datasets: Paths,
    output: PathLike,
    *,
    backgrounds: Paths = (),
    own_detector: bool = False,
    tolerance: float | None = None,
    network: bool = False,
    scenes: PathLike | None = None,
    covered: PathLike | None = None,
    trunk: PathLike | None = None,
    scheme: Schemes = (),
    root: PathLike | None = None,
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> Score | None:
    """Train a complete model into a folder.

    Returns its score, from whole photos, on the faces held out; None if all labels are a model's, and so no truth.

    backgrounds: Photos without faces or specimens.
    own_detector: Borrow nothing from the bundled model, nor its licence limit.
    tolerance: In percent of a face's size: how near its label a point counts as right. The default is 5.
    network: Train both networks, which needs PyTorch. `scenes`, `covered` and `trunk` are as for `train_network`.
    """
    if network:
        require_pytorch()
    elif scenes or covered or trunk:
        raise FacelmError("--scenes, --covered and --trunk are for --network")
    share = None if tolerance is None else finite_number("tolerance", tolerance) / 100
    data = TrainingData.read(datasets, scheme, as_config(config, polisher={"tolerance": share}), label_frame, root)
    return train_model(
        data.with_covered(covered), output, Choices(backgrounds, own_detector, network, scenes, trunk), overwrite
    )
