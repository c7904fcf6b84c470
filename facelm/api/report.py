"""`report`."""

from collections.abc import Iterable
from pathlib import Path

from facelm.api.evaluate import load_truth
from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame, Record
from facelm.evaluation.report import MARK, report_page
from facelm.evaluation.scoring import score_records
from facelm.io.files import PathLike, Paths, as_list
from facelm.io.outputs import check_output, writing_text
from facelm.io.sources import read_source
from facelm.io.toml import SchemeLike


def report(
    results: PathLike,
    output: PathLike,
    *,
    truth: Paths = (),
    faces: int = 200,
    root: PathLike | None = None,
    scheme: SchemeLike | None = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Write one HTML page with counts, failed files and the least confident `faces`; given truth, the errors too."""
    check_output(output, [results, *as_list(truth)])
    if not overwrite and Path(output).exists():
        with Path(output).open("rb") as earlier:
            if (start := earlier.read(200)) and MARK.encode() not in start:
                raise FacelmError(f"{output}: exists and is not a report; choose another output or pass --overwrite")
    records: Iterable[Record]
    found, records = read_source(results, scheme, root, label_frame)
    name, scored = "stdin" if results == "-" else str(results), None
    if truth:
        records, dataset = list(records), load_truth(truth, scheme or (), found, label_frame)
        scored = score_records(name, records, dataset, label_frame=label_frame), dataset
    with writing_text(output) as page:
        page.write(report_page(f"facelm report: {name}", records, found, faces, scored))
