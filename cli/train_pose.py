from typing import Any

import click
from facelm_cli import options

import facelm


@options.command("train-pose", "facelm train-pose angles.csv -o pose.h5")
@click.argument("angles")
@options.model
@options.config
@options.output("The pose model, such as pose.h5.")
def command(**arguments: Any) -> None:
    """Learn head pose from a model's points.

    ANGLES is a CSV file with the columns image, x0, y0, x1, y1, yaw, pitch and roll.
    """
    facelm.train_pose(**arguments)
