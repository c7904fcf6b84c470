"""`build-tables`."""

import logging
from collections.abc import Iterator

from facelm.batch.run import Inputs, Run, RunOptions
from facelm.core.errors import FacelmError
from facelm.core.records import Region
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, file_fingerprint
from facelm.io.photos import open_picture
from facelm.io.quad_trees import Entry, write_tables
from facelm.io.replacement import check_output, unless_artifact_of
from facelm.io.toml import ConfigLike
from facelm.pipeline.chain import Chain
from facelm.pipeline.fitters import GibbsFitter
from facelm.runtime.messages import progress
from facelm.runtime.threads import available_cores

log = logging.getLogger(__name__)


def build_tables(
    inputs: Inputs,
    output: PathLike,
    *,
    model: Paths = (),
    boxes: PathLike | None = None,
    detector: PathLike | None = None,
    min_face: int | None = None,
    config: ConfigLike = None,
    overwrite: bool = False,
) -> int:
    """Store Gibbs sampling's quad-tree sums for `localize(tables=...)`, whose options these are.

    Returns how many photos failed.
    """
    run = Run.prepare(inputs, RunOptions.among(locals() | {"method": "gibbs"}))
    check_output(output, run.sources, overwrite, unless_artifact_of("tables"))
    chain, failed = Chain.of(run.job.model, run.job.config, available_cores()), 0
    sampler = chain.fitters[0]
    assert isinstance(sampler, GibbsFitter)

    def photos() -> Iterator[tuple[Entry, list[Region]]]:
        nonlocal failed
        any_read = False
        for task in progress(run.tasks, "building tables"):
            try:
                if task.refusal:
                    raise FacelmError(task.refusal)
                picture = open_picture(task.image, colour=True)
                regions = [
                    region._replace(tables=sampler.tables(picture, chain.first_start(region)))
                    for region in chain.regions(picture, task.boxes)
                ]
            except FacelmError as error:
                log.error("%s", run.job.failure(task, str(error).removeprefix(f"{task.image}: ")).error)
                failed += 1
            else:
                any_read = True
                yield Entry(task.image, file_fingerprint(task.image), picture.width, picture.height), regions
        if not any_read:
            raise FacelmError(f"{output}: left as it was, since no photo could be read")

    svm = artifacts.read_header(run.job.model.paths["svm"])
    write_tables(output, artifacts.Header("tables", svm.scheme, svm.settings, svm.fingerprint), photos())
    return failed
