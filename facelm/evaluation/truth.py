"""The labels that results are scored against."""

import logging
from dataclasses import replace

from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame
from facelm.core.schemes import Scheme
from facelm.io.datasets import Dataset, check_photos, load_datasets
from facelm.io.files import Paths, as_list
from facelm.io.toml import Schemes, builtin_schemes

log = logging.getLogger(__name__)


def load_truth(paths: Paths, schemes: Schemes, results: Scheme, label_frame: LabelFrame | None) -> Dataset:
    truth = load_datasets(
        as_list(paths), schemes, label_frame=label_frame, point_count=len(results), known=results, compact=True
    )
    if truth.scheme.name == Scheme.unknown(len(results)).name and results.name not in builtin_schemes():
        truth = replace(truth, scheme=results)
    by_people = [face for face in truth.annotations if face.origin != "model"]
    if not truth.annotations:
        raise FacelmError(f"{as_list(paths)[0]}: no landmarks")
    if not by_people:
        log.warning("the truth is all model-labelled, so these figures show agreement, not accuracy")
    elif len(by_people) < len(truth.annotations):
        log.info("%d model-labelled faces do not count as truth", len(truth.annotations) - len(by_people))
        truth = replace(
            truth, annotations=by_people, set_aside=[face for face in truth.annotations if face.origin == "model"]
        )
    return check_photos(truth, label_frame) if label_frame == "stored" else truth
