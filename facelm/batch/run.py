"""A run: from inputs and options to tasks, and from tasks to records."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from facelm.batch.job import Answer, Job, Processor, Segment, Task
from facelm.batch.videos import Checkpoint, is_moving, segment_tasks, stitched
from facelm.core.errors import FacelmError, whole_number
from facelm.core.records import Record
from facelm.core.settings import Config, Loss
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, as_list, as_path, is_photo, is_utf8
from facelm.io.inputs import find_inputs
from facelm.io.toml import ConfigLike, as_config
from facelm.pipeline.model import check_settings, resolve_model
from facelm.pipeline.stages import Method
from facelm.runtime.messages import Meter
from facelm.runtime.threads import available_cores
from facelm.tracking.stitching import Stitcher

if TYPE_CHECKING:
    from facelm.batch.journal import Earlier, Journal

log = logging.getLogger(__name__)
type Inputs = PathLike | Iterable[PathLike]
type _Planned = Task | Earlier | _Video


@dataclass(frozen=True)
class RunOptions:
    """Those of `localize`, which every command that finds faces has."""

    model: Paths = ()
    method: Method | None = None
    boxes: PathLike | None = None
    detector: PathLike | None = None
    min_face: int | None = None
    max_faces: int | None = None
    videos: bool = False
    every: int = 1
    smoothing: bool | None = None
    jobs: int | None = None
    scheduler: str | None = None
    tables: PathLike | None = None
    loss: Loss | None = None
    exact: bool | None = None
    seed: int | None = None
    config: ConfigLike = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> RunOptions:
        """From the `locals()` of a function that has some of them as keywords."""
        return cls(**{name: arguments[name] for name in cls.__dataclass_fields__ if name in arguments})

    def settings(self) -> Config:
        return as_config(
            self.config,
            seed=self.seed,
            detection={"min_face": self.min_face, "max_faces": self.max_faces},
            sampling={"loss": self.loss, "exact": self.exact},
            tracking={"smoothing": self.smoothing},
        )


class _Video(NamedTuple):
    """Comes before its segments' tasks."""

    image: str
    segments: int
    earlier: Earlier | None


@dataclass(frozen=True)
class Run:
    job: Job
    tasks: Iterator[Task]
    named: list[PathLike]  # The inputs, unless they are a stream.
    sources: list[PathLike]  # Every file that it is known to read.
    jobs: int
    scheduler: str | None

    @classmethod
    def prepare(cls, inputs: Inputs, options: RunOptions, *, outlines_only: bool = False) -> Run:
        """Whatever can be wrong with the options, the model or the boxes is found here, before anything is written."""
        boxes, tables, config = options.boxes, options.tables, options.settings()
        every = whole_number("every", options.every)
        jobs = available_cores() if options.jobs is None else whole_number("jobs", options.jobs)
        if not isinstance(inputs, str | os.PathLike | Iterable) or isinstance(inputs, bytes) or hasattr(inputs, "ndim"):
            raise FacelmError(f"inputs are files and folders, not {type(inputs).__name__}; a Localizer takes images")
        method = options.method or ("gibbs" if tables else None)
        files = resolve_model(options.model, method, options.detector, boxes=bool(boxes))
        check_settings(config, files, boxes=bool(boxes))
        if tables:
            _check_tables(tables, files.paths.get("svm"), bool(boxes))
            inputs = _stored_photos(tables) if inputs in ((), []) else inputs
        stored = Path(tables).absolute() if tables else None
        job = Job(files, config, bool(boxes), stored, os.getcwd(), every, outlines_only)
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        named = as_list(inputs) if isinstance(inputs, list | tuple) else []
        images = find_inputs(inputs, videos=options.videos)
        sources = [*files.paths.values(), *named, *filter(None, (boxes, tables))]
        tasks = _boxed_tasks(list(_tasks(images)), as_path(boxes)) if boxes else _tasks(images)
        return cls(job, tasks, named, sources, jobs, options.scheduler)

    def records(self) -> Generator[Record]:
        with closing(self.outcomes()) as outcomes:
            for item in chain.from_iterable(outcomes):
                if isinstance(item, Record):
                    yield replace(item, scheme=self.job.model.scheme)

    def outcomes(self, journal: Journal | None = None) -> Generator[Iterable[Record | Checkpoint]]:
        """Each input's records, in order. Take them before asking for the next."""
        with self._answers(self._planned(journal)) as answers, Meter("localizing", "photos") as photos:
            for item, own in answers:
                if isinstance(item, _Video):
                    yield self._video(item, islice(answers, item.segments))
                else:
                    photos.advance()
                    yield _said(own) if isinstance(item, Task) else item

    @contextmanager
    def _answers(self, items: Iterable[_Planned]) -> Iterator[Iterator[tuple[_Planned, list[Answer]]]]:
        if len(self.named) == 1 and is_photo(self.named[0]) and not (os.path.isdir(self.named[0]) or self.scheduler):
            # Starting a worker would take longer than the photo, and a crash has no other photo to lose.
            yield (
                (item, list(Processor(self.job, self.jobs)(item)) if isinstance(item, Task) else []) for item in items
            )
            return
        from facelm.batch.cluster import cluster_workers
        from facelm.batch.ordering import in_order
        from facelm.batch.workers import local_workers

        pool = cluster_workers(self.job, self.scheduler) if self.scheduler else local_workers(self.job, self.jobs)
        with pool as (work, threads), closing(in_order(items, work, threads)) as answers:
            yield answers

    def _planned(self, journal: Journal | None) -> Iterator[_Planned]:
        for task in self.tasks:
            earlier, location = journal.earlier(task) if journal else None, self.job.locate(task.image)
            checkpoint = earlier.entry.checkpoint if earlier else None
            if earlier and not checkpoint:
                yield earlier
            elif task.refusal or self.job.tables or not is_moving(location):
                yield task
            else:
                try:
                    segments = segment_tasks(task, location, checkpoint.next_frame if checkpoint else 0)
                except FacelmError as error:
                    yield task._replace(refusal=str(error))
                else:
                    yield _Video(task.image, len(segments), earlier)
                    yield from segments

    def _video(self, video: _Video, answers: Iterable[tuple[Any, list[Answer]]]) -> Iterator[Record | Checkpoint]:
        stitcher = Stitcher()
        if video.earlier and (checkpoint := video.earlier.entry.checkpoint):
            log.info("%s: continuing from frame %d", video.image, checkpoint.next_frame)
            yield from chain(video.earlier, [checkpoint])
            stitcher = checkpoint.stitcher
        with Meter(os.path.basename(video.image), "frames") as frames:

            def segments() -> Iterator[tuple[Segment, list[Answer]]]:
                for task, own in answers:
                    frames.reach(task.segment.first, task.segment.stop, task.segment.frame_count)
                    yield task.segment, own

            yield from _said(stitched(segments(), stitcher))


def _said(items: Iterable[Any]) -> Iterator[Any]:
    """Pass them on, and say their errors."""
    for item in items:
        if isinstance(item, Record) and item.error:
            log.error("%s", item.error)
        yield item


def _check_tables(tables: PathLike, svm: Path | None, with_boxes: bool) -> None:
    if with_boxes or not svm:
        raise FacelmError(f"{tables}: tables are for Gibbs sampling, and hold their own boxes")
    artifacts.verify(tables)
    if artifacts.read_header(tables, "tables").inputs != artifacts.read_header(svm).fingerprint:
        raise FacelmError(f"{tables}: built with another model than {svm}")


def _stored_photos(tables: PathLike) -> list[PathLike]:
    from facelm.io.quad_trees import StoredTables

    return [entry.image for entry in StoredTables(tables).entries]


def _tasks(files: Iterable[str]) -> Iterator[Task]:
    """A TPS file stands for the photos that it lists."""
    for file in files:
        if file.lower().endswith(".tps") and os.path.isfile(file):
            from facelm.io.labels.reading import listed_photos

            yield from (Task(image, notes=notes) for image, notes in listed_photos(file).items())
        else:
            yield Task(file)


def _boxed_tasks(tasks: list[Task], box_file: PathLike) -> Iterator[Task]:
    from facelm.io.boxes import read_boxes
    from facelm.io.matching import match_names

    boxes, photos = read_boxes(box_file), [(task, os.path.abspath(task.image)) for task in tasks]
    matches = match_names((path for _, path in photos), boxes)
    garbled = {name for name in boxes if not is_utf8(name)} - set(matches.names.values())
    if garbled and len(matches.names) < len(photos):
        raise FacelmError(f"{box_file}: the name {min(garbled)} is not UTF-8 text; save the file as UTF-8")

    def boxed(task: Task, path: str) -> Task:
        if path in matches.names:
            return task._replace(boxes=boxes[matches.names[path]])
        namesake = (
            f", only for {matches.elsewhere[path]}, which is in another folder" if path in matches.elsewhere else ""
        )
        return task._replace(refusal=f"{matches.ambiguous.get(path, 'no box')} in {box_file}{namesake}")

    return (boxed(task, path) for task, path in photos)
