from typing import Any

from facelm_cli import options

import facelm


@options.command("train-refiner", "facelm train-refiner labelled/ -o refiner.h5")
@options.training
@options.backgrounds
@options.output("The refiner, such as refiner.h5.")
def command(**arguments: Any) -> None:
    """Train the cascaded regression that follows either method.

    DATASETS are folders of photos with their labels, or annotation files.
    """
    facelm.train_refiner(**arguments)
