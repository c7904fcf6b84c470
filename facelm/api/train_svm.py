"""`train-svm`."""

from facelm.core.records import LabelFrame
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, Schemes
from facelm.methods.gibbs import train_model as gibbs
from facelm.recipes.training_data import TrainingData

SVM_OVERSAMPLING = 1.4  # Training photos keep this many pixels for each one of the working image.


def train_svm(
    datasets: Paths,
    output: PathLike,
    *,
    scheme: Schemes = (),
    root: PathLike | None = None,
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Train the classifiers and shape models of Gibbs sampling."""
    data = TrainingData.for_stage(["svm"], output, overwrite, datasets, scheme, config, label_frame, root)
    faces = data.faces(SVM_OVERSAMPLING * data.config.svm.face_pixels, colour=True)
    artifacts.save(output, data.header("svm", faces), gibbs.train_svm(faces, data.config.svm, data.rng()))
