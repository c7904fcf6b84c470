"""`build-db`."""

from facelm.core.records import LabelFrame
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, Schemes
from facelm.methods.voting.database import build_database
from facelm.recipes.training_data import TrainingData


def build_db(
    datasets: Paths,
    output: PathLike,
    *,
    scheme: Schemes = (),
    root: PathLike | None = None,
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Align the faces as exemplars, train a vocabulary and store each exemplar's visual words."""
    data = TrainingData.for_stage(["database"], output, overwrite, datasets, scheme, config, label_frame, root)
    faces = data.faces()
    artifacts.save(output, data.header("database", faces), build_database(faces, data.config.database, data.rng()))
