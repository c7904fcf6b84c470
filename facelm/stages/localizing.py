"""`localize` and `build-tables`."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypedDict, Unpack

from facelm import artifacts
from facelm.batch.job import Job, Processor, Task
from facelm.errors import FacelmError
from facelm.files import PathLike, absolute, check_output, find_images
from facelm.formats.toml import ConfigLike, as_config
from facelm.model_files import Method, resolve_model
from facelm.progress import available_cores, progress
from facelm.records import Record, Summary

log = logging.getLogger(__name__)
Inputs = PathLike | Iterable[PathLike]
_IN_FLIGHT = 16  # Photos for each worker, so that one slow photo does not leave the others idle.


class ModelOptions(TypedDict, total=False):
    model: PathLike | list[PathLike] | tuple[PathLike, ...]
    boxes: PathLike | None
    detector: PathLike | None
    config: ConfigLike


class RunOptions(ModelOptions, total=False):
    method: Method | None
    tables: PathLike | None
    jobs: int | None
    scheduler: str | None


def localize(inputs: Inputs, **options: Unpack[RunOptions]) -> Iterator[Record]:
    """A record for each photo among the files and folders, in order, as soon as it is ready."""
    return _records(_job(options), inputs, options, lambda _: None)


def localize_to(
    output: PathLike, inputs: Inputs, *, resume: bool = False, overwrite: bool = False, **options: Unpack[RunOptions]
) -> Summary:
    """Write the records to a `.h5`, `.jsonl` or `.csv` file, keeping a journal beside it until it is whole."""
    from facelm.batch.journal import Journal
    from facelm.formats.results import holds_only_results, result_format, write_results

    if not (kind := result_format(output)):
        raise FacelmError(f"{output}: results go to a .h5, .jsonl or .csv file; `facelm export` makes other formats")
    job = _job(options)
    sources = [*job.model.paths.values(), *_named(inputs), *filter(None, (options.get("boxes"), job.tables))]
    if kind == "h5":
        artifacts.check_replaceable(output, "results", sources, overwrite)
    else:
        check_output(output, sources)
        if not overwrite and Path(output).exists() and Path(output).stat().st_size and not holds_only_results(output):
            raise FacelmError(f"{output}: exists and holds more than facelm's results; rename it or pass --overwrite")
    with (
        Journal(output, job, resume=resume) as journal,
        closing(_records(job, inputs, options, journal.earlier)) as made,
    ):
        summary = Summary.of(map(journal.add, made))
        header = artifacts.Header("results", job.model.scheme, job.settings, job.model.fingerprint, fingerprint=job.run)
        write_results(output, journal.records(), header, kind)
    return summary


def build_tables(inputs: Inputs, output: PathLike, *, overwrite: bool = False, **options: Unpack[ModelOptions]) -> int:
    """Store Gibbs sampling's quad-tree sums for `localize(tables=...)`. Returns how many photos failed."""
    from facelm.formats.stored_tables import Entry, write_tables
    from facelm.pipeline import Localizer

    job = _job({**options, "method": "gibbs"})
    artifacts.check_replaceable(output, "tables", [*job.model.paths.values(), *_named(inputs)], overwrite)
    localizer, failed = Localizer(job.model, config=job.config, threads=available_cores()), 0

    def photos() -> Iterator[tuple[Entry, list[Any]]]:
        nonlocal failed
        for task in progress(_tasks(inputs, options.get("boxes")), "building tables"):
            try:
                if task.refusal:
                    raise FacelmError(task.refusal)
                picture = localizer.open(job.locate(task))
                regions = [
                    (region, localizer.tables(picture, region)) for region in localizer.regions(picture, task.boxes)
                ]
            except FacelmError as error:
                log.error("%s", job.failure(task, str(error)).error)
                failed += 1
            else:
                yield Entry(task.image, artifacts.file_fingerprint(task.image), picture.width, picture.height), regions

    svm = artifacts.read_header(job.model.paths["svm"])
    write_tables(output, artifacts.Header("tables", svm.scheme, svm.settings, svm.fingerprint), photos())
    return failed


def _job(options: RunOptions) -> Job:
    tables, with_boxes = options.get("tables"), bool(options.get("boxes"))
    method = options.get("method") or ("gibbs" if tables else None)
    model = resolve_model(options.get("model", ()), method, options.get("detector"), boxes=with_boxes)
    if tables and (with_boxes or method != "gibbs"):
        raise FacelmError(f"{tables}: tables are for Gibbs sampling, and hold their own boxes")
    if (
        tables
        and artifacts.read_header(tables, "tables").inputs != artifacts.read_header(model.paths["svm"]).fingerprint
    ):
        raise FacelmError(f"{tables}: built with another model than {model.paths['svm']}")
    stored = Path(tables).absolute() if tables else None
    return Job(model, as_config(options.get("config")), with_boxes, stored, str(Path.cwd()))


def _named(inputs: Inputs) -> list[PathLike]:
    """The inputs, unless they are a stream."""
    if isinstance(inputs, str | os.PathLike):
        return [inputs]
    return list(inputs) if isinstance(inputs, list | tuple) else []


def _tasks(inputs: Inputs, box_file: PathLike | None) -> Iterator[Task]:
    images = find_images([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    if not box_file:
        return map(Task, images)
    from facelm.formats.boxes import read_boxes
    from facelm.matching import match_names

    boxes, photos = read_boxes(box_file), [(image, absolute(image)) for image in images]
    names, ambiguous = match_names((path for _, path in photos), boxes)
    return (
        Task(image, boxes[names[path]])
        if path in names
        else Task(image, refusal=f"{ambiguous.get(path, 'no box')} in {box_file}")
        for image, path in photos
    )


def _records(
    job: Job, inputs: Inputs, options: RunOptions, earlier: Callable[[Task], Record | None]
) -> Generator[Record, None, None]:
    if job.tables and inputs in ((), []):
        from facelm.formats.stored_tables import StoredTables

        inputs = [entry.image for entry in StoredTables(job.tables).entries]
    tasks, jobs = _tasks(inputs, options.get("boxes")), options.get("jobs") or available_cores()
    scheduler, named = options.get("scheduler"), _named(inputs)
    with ExitStack() as stack:
        if len(named) == 1 and not Path(named[0]).is_dir() and not scheduler:
            # Starting a worker would take longer than the photo, and a crash has no other photo to lose.
            records: Iterable[Record] = [earlier(task) or Processor(job, jobs)(task) for task in tasks]
        else:
            from facelm.batch.cluster import cluster_workers
            from facelm.batch.ordering import Pending, in_order
            from facelm.batch.workers import local_workers

            if scheduler:
                submit, jobs = stack.enter_context(cluster_workers(job, scheduler))
            else:
                submit = stack.enter_context(local_workers(job, jobs))

            def start(task: Task) -> Pending:
                if (done := earlier(task)) is None:
                    return submit(task)
                return lambda: done

            records = stack.enter_context(closing(in_order(tasks, start, _IN_FLIGHT * jobs)))
        for record in progress(records, "localizing"):
            if record.error:
                log.error("%s", record.error)
            yield record
