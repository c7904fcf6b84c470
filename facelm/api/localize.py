"""`localize`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from facelm.batch.run import Inputs, Run, watcher
from facelm.core.errors import FacelmError
from facelm.core.records import Record, Summary
from facelm.core.settings import Config, Loss
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, as_config
from facelm.pipeline.stages import Method


def localize(
    inputs: Inputs,
    *,
    model: Paths = (),
    method: Method | None = None,
    boxes: PathLike | None = None,
    detector: PathLike | None = None,
    min_face: int | None = None,
    max_faces: int | None = None,
    videos: bool = False,
    every: int = 1,
    jobs: int | None = None,
    scheduler: str | None = None,
    tables: PathLike | None = None,
    loss: Loss | None = None,
    exact: bool | None = None,
    seed: int | None = None,
    config: ConfigLike = None,
) -> Iterator[Record]:
    """A record for each photo or frame among the files and folders, in order, as soon as it is ready.

    model, method, detector, min_face, max_faces, config: As for `Localizer`.
    boxes: A file of face boxes, which replaces detection.
    videos: Also take the videos in folders.
    every: Take only every so many frames of a video.
    jobs: Worker processes. The default is the cores available.
    scheduler: The address of a Dask cluster to run on.
    tables, loss, exact: Gibbs sampling's stored tables, its estimate, and whether to use the exact sampler.
    seed: For the papers' methods, which draw at random.
    """
    run = Run.prepare(
        inputs, _config(config, min_face, max_faces, loss, exact, seed), model=model, method=method, boxes=boxes,
        detector=detector, tables=tables, videos=videos, every=every, jobs=jobs, scheduler=scheduler,
    )  # fmt: skip

    def records() -> Iterator[Record]:
        watched = watcher()
        with closing(run.outcomes()) as outcomes:
            for outcome in outcomes:
                yield from (replace(record, scheme=run.job.model.scheme) for record in watched(outcome))

    return records()


def localize_to(
    output: PathLike,
    inputs: Inputs,
    *,
    resume: bool = False,
    overwrite: bool = False,
    model: Paths = (),
    method: Method | None = None,
    boxes: PathLike | None = None,
    detector: PathLike | None = None,
    min_face: int | None = None,
    max_faces: int | None = None,
    videos: bool = False,
    every: int = 1,
    jobs: int | None = None,
    scheduler: str | None = None,
    tables: PathLike | None = None,
    loss: Loss | None = None,
    exact: bool | None = None,
    seed: int | None = None,
    config: ConfigLike = None,
) -> Summary:
    """Write the records of `localize` to a `.h5`, `.jsonl` or `.csv` file, with a journal beside it until it is whole.

    resume: Keep what the output already holds, and do only what is new, changed or failed.
    overwrite: Replace the output even if it is not the untouched output of a run.
    """
    from facelm.batch.journal import journal_for
    from facelm.io.results.files import check_results_output, write_results

    run = Run.prepare(
        inputs, _config(config, min_face, max_faces, loss, exact, seed), model=model, method=method, boxes=boxes,
        detector=detector, tables=tables, videos=videos, every=every, jobs=jobs, scheduler=scheduler,
    )  # fmt: skip
    job, kind = run.job, check_results_output(output, run.sources, overwrite)
    with journal_for(output, job, resume=resume) as journal:
        watched, counts = watcher(), Counter[str]()
        with closing(run.outcomes(journal.earlier)) as outcomes:
            for outcome in outcomes:
                journal.add(outcome, watched)
        if not journal.any_read and (journal.had_records or Path(output).exists()):
            journal.undo()
            raise FacelmError(f"{output}: left as it was, since no photo could be read")
        check_results_output(output, (), overwrite)  # Someone may have edited it during a long run.
        header = artifacts.Header("results", job.model.scheme, job.settings, job.model.fingerprint, fingerprint=job.run)
        # Corrections that a resumed output may hold must not come to look like untouched output.
        write_results(
            output, Summary.counting(journal.records(), counts), header, kind, sealed=not (resume and overwrite)
        )
    if journal.away:
        raise FacelmError(f"{output}: kept the earlier records of {journal.away} photos that are not there now")
    return Summary(**counts)


def _config(
    config: ConfigLike,
    min_face: int | None,
    max_faces: int | None,
    loss: Loss | None,
    exact: bool | None,
    seed: int | None,
) -> Config:
    detection, sampling = {"min_face": min_face, "max_faces": max_faces}, {"loss": loss, "exact": exact}
    return as_config(config, seed=seed, detection=detection, sampling=sampling)
