"""What `draw`, `crop` and `blur` work on: results or labels, or else photos and videos whose faces are found first."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from facelm.batch.run import Run, RunOptions
from facelm.batch.videos import is_moving
from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame, Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike, Paths, as_list, is_photo
from facelm.io.labels.reading import LABEL_SUFFIXES, holds_labels
from facelm.io.photos import read_info
from facelm.io.results.files import result_format
from facelm.io.sources import read_source
from facelm.io.toml import SchemeLike


class Subjects(NamedTuple):
    scheme: Scheme
    records: Iterator[Record]
    are_new: bool  # Their errors are this command's, and have been said.


def is_unlabelled(source: Paths) -> bool:
    """Whether it is photos and videos, as against results or a dataset."""
    first, *others = [os.fspath(path) for path in as_list(source)] or [""]
    if not first:
        raise FacelmError("name a photo, a video, a folder or a result file")
    if others or is_photo(first):
        return True
    if os.path.isdir(first):
        return not holds_labels(first)
    if first == "-" or result_format(first) or first.lower().endswith(LABEL_SUFFIXES):
        return False
    try:
        return is_moving(first) or bool(read_info(first))
    except FacelmError:
        return False


def subjects_of(
    source: Paths,
    options: RunOptions,
    scheme: SchemeLike | None,
    root: PathLike | None,
    label_frame: LabelFrame | None = None,
    *,
    outlines_only: bool = False,
) -> Subjects:
    paths = as_list(source)
    if is_unlabelled(paths):
        if scheme or root or label_frame:
            raise FacelmError("--scheme, --root and --label-frame are for results and labels, and these are photos")
        run = Run.prepare(paths, options, outlines_only=outlines_only)
        return Subjects(run.job.model.scheme, run.records(), True)
    defaults = vars(replace(RunOptions(), jobs=options.jobs))
    if given := [name for name, value in vars(options).items() if value != defaults[name] and value != []]:
        option = "--no-smoothing" if given[0] == "smoothing" else f"--{given[0].replace('_', '-')}"
        raise FacelmError(f"{paths[0]}: already has its faces, so {option} would have no effect; leave it out")
    return Subjects(*read_source(paths[0], scheme, root, label_frame, with_mean=True), False)
