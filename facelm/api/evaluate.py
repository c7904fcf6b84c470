"""`evaluate`."""

from typing import get_args

from facelm.core.errors import FacelmError, finite_number
from facelm.core.records import LabelFrame
from facelm.evaluation.metrics import Normaliser
from facelm.evaluation.scoring import FAILURE_THRESHOLD, Metric, Score, score_records
from facelm.evaluation.truth import load_truth
from facelm.io.boxes import read_boxes
from facelm.io.datasets import Dataset
from facelm.io.files import PathLike, Paths, as_list
from facelm.io.replacement import check_output, unless_made_like
from facelm.io.sources import read_source
from facelm.io.stamps import Source, Stamp, write_stamped
from facelm.io.toml import Schemes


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

        kind, stamp = plot_format(plot), Stamp.of("evaluate", map(Source.of, as_list(results)))
        check_output(plot, (), overwrite, unless_made_like(stamp))
    if normaliser not in (None, *get_args(Normaliser)):
        raise FacelmError(f"the normaliser is one of {', '.join(get_args(Normaliser))}, not {normaliser!r}")
    metric, others = (
        Metric(normaliser, subset, finite_number("threshold", threshold)),
        read_boxes(other_faces) if other_faces else None,
    )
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
        write_stamped(plot, render(curves_figure(scores), kind), stamp)
    return scores
