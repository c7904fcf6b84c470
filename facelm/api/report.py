"""`report`."""

from collections.abc import Iterable

from facelm.core.errors import whole_number
from facelm.core.records import LabelFrame, Record
from facelm.evaluation.report import report_page
from facelm.evaluation.scoring import score_records
from facelm.evaluation.truth import load_truth
from facelm.io.files import PathLike, Paths, as_list, as_path
from facelm.io.replacement import check_output, unless_made_like
from facelm.io.sources import read_source
from facelm.io.stamps import Source, Stamp, write_stamped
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
) -> int:
    """Write one HTML page with counts, failed files and the least confident `faces`; given truth, the errors too.

    Returns how many photos could not be shown.
    """
    inputs = [as_path(results), *as_list(truth)]
    stamp = Stamp.of("report", map(Source.of, inputs[:1]))
    check_output(output, inputs, overwrite, unless_made_like(stamp))
    records: Iterable[Record]
    found, records = read_source(results, scheme, root, label_frame)
    name, scored = "stdin" if results == "-" else str(results), None
    if truth:
        records, dataset = list(records), load_truth(truth, scheme or (), found, label_frame)
        scored = score_records(name, records, dataset, label_frame=label_frame), dataset
    page, unread = report_page(f"facelm report: {name}", records, found, whole_number("faces", faces), scored)
    write_stamped(output, page.encode(errors="replace"), stamp)
    return unread
