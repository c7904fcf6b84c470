"""A run: from inputs and options to tasks, and from tasks to records."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from facelm.batch.job import Job, Processor, Task
from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.core.settings import Config
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, find_images, is_utf8, is_video
from facelm.pipeline.model import resolve_model
from facelm.pipeline.stages import Method
from facelm.runtime.messages import counter
from facelm.runtime.threads import available_cores

log = logging.getLogger(__name__)
Inputs = PathLike | Iterable[PathLike]


@dataclass(frozen=True)
class Run:
    job: Job
    tasks: Iterator[Task]
    named: list[PathLike]  # The inputs, unless they are a stream.
    sources: list[PathLike]  # Every file that it is known to read.
    jobs: int
    scheduler: str | None

    @classmethod
    def prepare(
        cls,
        inputs: Inputs,
        config: Config,
        *,
        model: Paths = (),
        method: Method | None = None,
        boxes: PathLike | None = None,
        detector: PathLike | None = None,
        tables: PathLike | None = None,
        videos: bool = False,
        every: int = 1,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> "Run":
        """Whatever can be wrong with the options, the model or the boxes is found here, before anything is written."""
        if every < 1 or (jobs is not None and jobs < 1):
            raise FacelmError("every and jobs must be 1 or more")
        if not isinstance(inputs, str | os.PathLike | Iterable) or isinstance(inputs, bytes):
            raise FacelmError(f"inputs are files and folders, not {type(inputs).__name__}; a Localizer takes images")
        files = resolve_model(model, method or ("gibbs" if tables else None), detector, boxes=bool(boxes))
        if tables:
            _check_tables(tables, files.paths.get("svm"), bool(boxes))
            inputs = _stored_photos(tables) if inputs in ((), []) else inputs
        job = Job(files, config, bool(boxes), Path(tables).absolute() if tables else None, os.getcwd(), every)
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        named, images = list(inputs) if isinstance(inputs, list | tuple) else [], find_images(inputs, videos=videos)
        sources = [*files.paths.values(), *named, *filter(None, (boxes, tables))]
        tasks = _boxed_tasks(images, boxes) if boxes else map(Task, images)
        return cls(job, tasks, named, sources, jobs or available_cores(), scheduler)

    def outcomes(
        self, earlier: Callable[[Task], Iterable[Record] | None] = lambda _: None
    ) -> Generator[Iterable[Record], None, None]:
        """Each input's records, in order. Take them before asking for the next."""
        if len(self.named) == 1 and not (os.path.isdir(self.named[0]) or is_video(self.named[0]) or self.scheduler):
            # Starting a worker would take longer than the photo, and a crash has no other photo to lose.
            yield from (earlier(task) or Processor(self.job, self.jobs)(task) for task in self.tasks)
            return
        from facelm.batch.cluster import cluster_workers
        from facelm.batch.ordering import in_order
        from facelm.batch.workers import local_workers

        pool = cluster_workers(self.job, self.scheduler) if self.scheduler else local_workers(self.job, self.jobs)
        with pool as (work, threads), closing(in_order(self.tasks, work, threads, earlier)) as outcomes:
            yield from outcomes


def watcher() -> Callable[[Iterable[Record]], Iterator[Record]]:
    """A filter that counts records on a progress bar, and says their errors."""
    count = counter("localizing")

    def watched(records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            count()
            if record.error:
                log.error("%s", record.error)
            yield record

    return watched


def _check_tables(tables: PathLike, svm: Path | None, with_boxes: bool) -> None:
    if with_boxes or not svm:
        raise FacelmError(f"{tables}: tables are for Gibbs sampling, and hold their own boxes")
    artifacts.verify(tables)
    if artifacts.read_header(tables, "tables").inputs != artifacts.read_header(svm).fingerprint:
        raise FacelmError(f"{tables}: built with another model than {svm}")


def _stored_photos(tables: PathLike) -> list[PathLike]:
    from facelm.io.quad_trees import StoredTables

    return [entry.image for entry in StoredTables(tables).entries]


def _boxed_tasks(images: Iterable[str], box_file: PathLike) -> Iterator[Task]:
    from facelm.io.boxes import read_boxes
    from facelm.io.matching import match_names

    boxes, photos = read_boxes(box_file), [(image, os.path.abspath(image)) for image in images]
    matches = match_names((path for _, path in photos), boxes)
    garbled = {name for name in boxes if not is_utf8(name)} - set(matches.names.values())
    if garbled and len(matches.names) < len(photos):
        raise FacelmError(f"{box_file}: the name {min(garbled)} is not UTF-8 text; save the file as UTF-8")

    def task(image: str, path: str) -> Task:
        if path in matches.names:
            return Task(image, boxes[matches.names[path]])
        namesake = (
            f", only for {matches.elsewhere[path]}, which is in another folder" if path in matches.elsewhere else ""
        )
        return Task(image, refusal=f"{matches.ambiguous.get(path, 'no box')} in {box_file}{namesake}")

    return (task(image, path) for image, path in photos)
