"""A run's description, and the one function that turns a photo or a video into records wherever it runs."""

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from facelm.core.errors import FacelmError
from facelm.core.records import Box, Face, Record
from facelm.core.settings import Config
from facelm.io.artifacts import FORMAT_VERSION, fingerprint
from facelm.io.files import file_fingerprint
from facelm.pipeline.model import ModelFiles
from facelm.tracking.stitching import Ends

if TYPE_CHECKING:
    from facelm.core.picture import Picture
    from facelm.io.quad_trees import StoredTables


type Answer = Record | Ends  # A segment's records are followed by its ends.


class Segment(NamedTuple):
    first: int
    stop: int | None
    frame_count: int  # Of the whole video, as is the next.
    content: str


class Task(NamedTuple):
    image: str
    boxes: list[Box] | None = None
    refusal: str = ""  # Why the photo gets an error record without being opened.
    segment: Segment | None = None
    notes: dict[str, str] | None = None  # From the TPS file that lists the photo.


@dataclass(frozen=True)
class Job:
    model: ModelFiles
    config: Config
    with_boxes: bool
    tables: Path | None
    folder: str  # What relative photo paths start from.
    every: int = 1  # Of a video's frames.
    outlines_only: bool = False  # Doubtful faces count too, and none is measured or tracked.

    @cached_property
    def run(self) -> str:
        """Whatever decides a photo's record, besides the photo and its boxes."""
        return fingerprint([FORMAT_VERSION, self.model.fingerprint, self.with_boxes, self.settings, self.every])

    @property
    def settings(self) -> dict[str, Any]:
        return self.config.recorded("search", "sampling", "detection", "tracking")

    def failure(self, task: Task, cause: str) -> Record:
        message = f"{task.image}: {cause.removeprefix(f'{self.locate(task.image)}: ')}"
        return Record(task.image, "error", error=message, run=self.run)

    def locate(self, image: str) -> str:
        return os.path.join(self.folder, image)


class Processor:
    """A job's model, loaded. The heavy imports wait until here, so that a run's parent process skips them."""

    def __init__(self, job: Job, threads: int = 1) -> None:
        from facelm.pipeline.chain import Chain

        self._job, self._chain, self._stored = job, Chain.of(job.model, job.config, threads), None
        self._reading = threading.local()  # Each thread's video stays open, so that its next segment follows on.
        if job.tables:
            from facelm.io.quad_trees import StoredTables

            self._stored = StoredTables(job.tables)

    def __call__(self, task: Task) -> Iterator[Answer]:
        try:
            if task.refusal:
                raise FacelmError(task.refusal)
            if self._stored:
                yield self._sample_stored(task, self._stored)
            elif task.segment:
                yield from self._track(task, task.segment)
            else:
                yield self._localize(task)
        except FacelmError as error:
            yield self._job.failure(task, str(error))
        except Exception as error:  # One odd photo must not end a long run.
            yield self._job.failure(task, getattr(error, "strerror", None) or " ".join(repr(error).split()))

    def _localize(self, task: Task) -> Record:
        from facelm.io.photos import open_picture

        location = self._job.locate(task.image)
        picture = open_picture(
            location, colour=self._chain.colour if task.boxes is None else self._chain.fits_in_colour
        )
        content = file_fingerprint(location)
        if self._job.outlines_only:
            faces = self._outlines(picture)
        else:
            faces = self._chain.faces(picture, self._chain.regions(picture, task.boxes))
        picture.verify()
        return self._record(task, picture, faces, content)

    def _outlines(self, picture: Picture) -> tuple[Face, ...]:
        from facelm.pipeline.outlines import outlines

        return tuple(outlines(self._chain, picture))

    def _track(self, task: Task, segment: Segment) -> Iterator[Answer]:
        from facelm.io.video.reading import Gap, Video
        from facelm.tracking.following import Following

        location, following, job = self._job.locate(task.image), Following(self._chain), self._job
        if getattr(self._reading, "file", None) != (location, segment.content):
            self._reading.file, self._reading.video = None, Video(location)
            self._reading.file = location, segment.content
        video, count = self._reading.video, segment.first
        for frame in video.frames(segment.first, segment.stop):
            if isinstance(frame, Gap):
                lost = f"frames {frame.first} to {frame.last}" if frame.last > frame.first else f"frame {frame.first}"
                failure = job.failure(task, f"{lost} cannot be decoded")
                yield replace(failure, content=segment.content, frame=frame.first, time=frame.time)
                continue
            picture, count = frame.picture(), frame.number + 1
            if frame.number % job.every == 0:
                faces = self._outlines(picture) if job.outlines_only else following(picture, frame.time)
                yield self._record(task, picture, faces, segment.content, frame.number, frame.time)
            elif not job.outlines_only:
                following.watch(picture)
        if ends := following.ends():
            yield ends
        if segment.stop is None and (video.index.is_truncated or not count):
            raise FacelmError(f"truncated or damaged after {count} frames")

    def _sample_stored(self, task: Task, stored: StoredTables) -> Record:
        from facelm.core.picture import Picture
        from facelm.io.photos import open_picture

        location = self._job.locate(task.image)
        photo = stored.find(task.image, location)
        _, content, width, height = stored.entries[photo]
        if os.path.exists(location) or len(self._chain.fitters) > 1:
            picture = open_picture(location, colour=True)
        else:
            picture = Picture.absent(width, height)
        return self._record(task, picture, self._chain.faces(picture, stored.regions(photo)), content)

    def _record(
        self,
        task: Task,
        picture: Picture,
        faces: tuple[Face, ...],
        content: str,
        frame: int | None = None,
        time: float | None = None,
    ) -> Record:
        size = picture.width, picture.height
        return Record(
            task.image,
            "ok" if faces else "no_face",
            *size,
            faces,
            "",
            self._job.run,
            content,
            frame,
            time,
            picture.orientation,
            notes=task.notes,
        )
