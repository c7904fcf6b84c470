"""`train-weights`."""

from dataclasses import replace

from facelm.io import artifacts
from facelm.io.files import PathLike
from facelm.io.replacement import check_output, unless_artifact_of
from facelm.io.toml import ConfigLike, as_config
from facelm.methods.voting import weights as weighting


def train_weights(database: PathLike, output: PathLike, *, config: ConfigLike = None, overwrite: bool = False) -> None:
    """Learn the exemplars' vote weights. The output is all that voting needs."""
    check_output(output, [database], overwrite, unless_artifact_of("weights"))
    settings, (header, exemplars) = as_config(config), artifacts.load(database, "database")
    merged = settings.recorded("weights") | header.settings
    header = replace(header, kind="weights", settings=merged, inputs=header.fingerprint)
    artifacts.save(output, header, weighting.train_weights(exemplars, settings.weights))
