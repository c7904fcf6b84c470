"""`train-polisher`."""

from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, as_list
from facelm.io.toml import ConfigLike, Schemes
from facelm.pipeline.model import resolve_model
from facelm.pipeline.stages import Method
from facelm.recipes.polishing import polisher_for
from facelm.recipes.training_data import TrainingData, read_backgrounds


def train_polisher(
    datasets: Paths,
    output: PathLike,
    *,
    model: Paths,
    method: Method | None = None,
    backgrounds: Paths = (),
    scheme: Schemes = (),
    root: PathLike | None = None,
    config: ConfigLike = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Train the last stages on the errors of a `model`, and calibrate the confidence.

    Give it the datasets and the seed that the model was trained with, so that the same faces are held out.
    """
    data = TrainingData.for_stage(["polisher"], output, overwrite, datasets, scheme, config, label_frame, root)
    files = resolve_model(model, method, boxes=True)
    if not files.scheme.has_points_of(data.dataset.scheme):
        raise FacelmError(
            f"{as_list(datasets)[0]}: in the scheme {data.dataset.scheme.name}, but the model in {files.scheme.name}"
        )
    stages = {kind: content for kind, (_, content) in files.load().items() if kind not in ("polisher", "eyes")}
    colour, rng = "network" in stages or "svm" in stages, data.rng()
    faces, scenery = data.faces(colour=colour), read_backgrounds(backgrounds, colour=colour)
    artifacts.save(output, *polisher_for(stages, data, *faces.split(rng), scenery, rng))
