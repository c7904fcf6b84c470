"""What `make model` runs."""

import shutil
from pathlib import Path

import click

from facelm.core.errors import FacelmError
from facelm.io.toml import load_config
from facelm.recipes.bundle.recipe import Teachers, build_bundle
from facelm.recipes.bundle.steps import Steps
from facelm.recipes.bundle.teachers import mediapipe_teacher, yunet_teacher
from facelm.runtime.messages import show_messages

_PATH = click.Path(path_type=Path)


@click.command()
@click.option("--data", type=_PATH, required=True, help="The datasets, and YuNet as yunet.onnx.")
@click.option("--work", type=_PATH, required=True, help="Where the stages are made, and where a killed run continues.")
@click.option("--model", type=_PATH, required=True, help="Where they are copied once all are there.")
@click.option("--config", type=_PATH, required=True)
@click.option("--mediapipe", type=_PATH, required=True, help="A Python that has MediaPipe.")
@click.argument("only", nargs=-1)
def main(data: Path, work: Path, model: Path, config: Path, mediapipe: Path, only: tuple[str, ...]) -> None:
    """Build the bundled model, or ONLY some of its files."""
    show_messages(True)
    try:
        teachers = Teachers(yunet_teacher(data / "yunet.onnx"), mediapipe_teacher(mediapipe))
        stages = build_bundle(data, Steps(work, list(only)), load_config(config), teachers)
    except (FacelmError, OSError) as error:
        raise click.ClickException(str(error)) from None
    for stage in () if only else stages:
        model.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(stage, model / stage.name)


main()
