"""`evaluate` and `report`."""

from collections.abc import Iterable
from pathlib import Path

from facelm.datasets import Dataset, LabelFrame, check_photos, load_datasets
from facelm.errors import FacelmError
from facelm.evaluation.metrics import Normaliser
from facelm.evaluation.scoring import FAILURE_THRESHOLD, Metric, Score, score_records
from facelm.files import PathLike, Paths, as_list, check_output, writing_text
from facelm.formats.boxes import read_boxes
from facelm.formats.pictures import check_picture_output, write_picture
from facelm.formats.results import read_with_scheme
from facelm.records import Record
from facelm.schemes import Scheme


def evaluate(
    results: Paths,
    truth: Paths,
    *,
    normaliser: Normaliser | None = None,
    subset: str = "all",
    threshold: float = FAILURE_THRESHOLD,
    scheme: Paths = (),
    label_frame: LabelFrame | None = None,
    other_faces: PathLike | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
) -> list[Score]:
    """Score each result file against the labelled datasets, and plot their cumulative error curves if asked."""
    if plot:
        from facelm.evaluation.plots import curves_figure, plot_format, render

        kind = plot_format(plot)
        check_picture_output(plot, overwrite)
    metric, others = Metric(normaliser, subset, threshold), read_boxes(other_faces) if other_faces else None
    scores, datasets = [], dict[int, Dataset]()
    for path in as_list(results):
        found, records = read_with_scheme(path)
        if len(found) not in datasets:
            datasets[len(found)] = _load_truth(truth, scheme, found, label_frame)
        name = "stdin" if path == "-" else str(path)
        scores.append(
            score_records(name, records, datasets[len(found)], metric, label_frame=label_frame, other_faces=others)
        )
    if plot:
        write_picture(plot, render(curves_figure(scores), kind))
    return scores


def report(
    results: PathLike,
    output: PathLike,
    *,
    truth: Paths = (),
    faces: int = 200,
    root: PathLike | None = None,
    scheme: PathLike | None = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Write one HTML page with counts, failed files and the least confident `faces`; given truth, the errors too."""
    from facelm.evaluation.report import MARK, report_page

    check_output(output, [results, *as_list(truth)])
    if not overwrite and Path(output).exists():
        with Path(output).open("rb") as earlier:
            if (start := earlier.read(200)) and MARK.encode() not in start:
                raise FacelmError(f"{output}: exists and is not a report; choose another output or pass --overwrite")
    records: Iterable[Record]
    found, records = read_with_scheme(results, scheme, root)
    name, scored = "stdin" if results == "-" else str(results), None
    if truth:
        records, dataset = list(records), _load_truth(truth, scheme or (), found, label_frame)
        scored = score_records(name, records, dataset, label_frame=label_frame), dataset
    with writing_text(output) as page:
        page.writelines(report_page(f"facelm report: {name}", records, found, faces, scored))


def _load_truth(paths: Paths, schemes: Paths, results: Scheme, label_frame: LabelFrame | None) -> Dataset:
    truth = load_datasets(as_list(paths), as_list(schemes), keep=len(results))
    return check_photos(truth, label_frame) if label_frame == "stored" else truth
