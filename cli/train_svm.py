from typing import Any

from facelm_cli import options

import facelm


@options.command("train-svm", "facelm train-svm labelled/ -o svm.h5")
@options.training
@options.output("The model, such as svm.h5.")
def command(**arguments: Any) -> None:
    """Gibbs sampling: train the classifiers and shape models.

    DATASETS are folders of photos with their labels, or annotation files.
    """
    facelm.train_svm(**arguments)
