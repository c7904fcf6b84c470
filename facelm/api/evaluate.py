"""`evaluate`."""

import logging
from dataclasses import replace

from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame
from facelm.core.schemes import Scheme
from facelm.evaluation.metrics import Normaliser
from facelm.evaluation.scoring import FAILURE_THRESHOLD, Metric, Score, score_records
from facelm.io.boxes import read_boxes
from facelm.io.datasets import Dataset, check_photos, load_datasets
from facelm.io.drawn import check_picture_output, write_picture
from facelm.io.files import PathLike, Paths, as_list
from facelm.io.sources import read_source
from facelm.io.toml import Schemes, builtin_schemes

log = logging.getLogger(__name__)


def evaluate(
    results: Paths,
    truth: Paths,
    *,
    normaliser: Normaliser | None = None,
    subset: str = "all",
    threshold: float = FAILURE_THRESHOLD,
    scheme: Schemes = (),
    label_frame: LabelFrame | None = None,
    other_faces: PathLike | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
) -> list[Score]:
    """Score each result or label file against the labelled datasets, and plot their error curves if asked."""
    if plot:
        from facelm.evaluation.plots import curves_figure, plot_format, render

        kind = plot_format(plot)
        check_picture_output(plot, overwrite)
    metric, others = Metric(normaliser, subset, threshold), read_boxes(other_faces) if other_faces else None
    scores, datasets = [], dict[tuple[str, ...], Dataset]()
    for path in as_list(results):
        found, records = read_source(path)
        if found.points not in datasets:
            datasets[found.points] = load_truth(truth, scheme, found, label_frame)
        name = "stdin" if path == "-" else str(path)
        scores.append(
            score_records(name, records, datasets[found.points], metric, label_frame=label_frame, other_faces=others)
        )
    if plot:
        write_picture(plot, render(curves_figure(scores), kind))
    return scores


def load_truth(paths: Paths, schemes: Schemes, results: Scheme, label_frame: LabelFrame | None) -> Dataset:
    truth = load_datasets(as_list(paths), schemes, label_frame=label_frame, point_count=len(results), known=results)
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
