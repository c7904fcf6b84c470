"""`train-pose`."""

from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, as_path
from facelm.io.replacement import check_output, unless_artifact_of
from facelm.io.toml import ConfigLike, as_config
from facelm.recipes.pose import pose_for


def train_pose(
    angles: PathLike, output: PathLike, *, model: Paths = (), config: ConfigLike = None, overwrite: bool = False
) -> None:
    """Learn head pose from a `model`'s points. `angles` is CSV with image, x0, y0, x1, y1, yaw, pitch, roll."""
    check_output(output, [as_path(angles)], overwrite, unless_artifact_of("pose"))
    artifacts.save(output, *pose_for(angles, model, as_config(config)))
