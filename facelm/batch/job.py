"""A run's description, and the one function that turns a photo into a record wherever it runs."""

import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from facelm.artifacts import fingerprint
from facelm.errors import FacelmError
from facelm.model_files import ModelFiles
from facelm.records import Box, Face, Record
from facelm.settings import Config

if TYPE_CHECKING:
    from facelm.formats.stored_tables import StoredTables


class Task(NamedTuple):
    image: str
    boxes: list[Box] | None = None
    refusal: str = ""  # Why the photo gets an error record without being opened.


@dataclass(frozen=True)
class Job:
    model: ModelFiles
    config: Config
    with_boxes: bool
    tables: Path | None
    folder: str  # What relative photo paths start from.

    @cached_property
    def run(self) -> str:
        """Whatever decides a photo's record, besides the photo and its boxes."""
        return fingerprint([self.model.fingerprint, self.with_boxes, self.settings])

    @property
    def settings(self) -> dict[str, Any]:
        return self.config.recorded("search", "sampling", "detection")

    def failure(self, task: Task, cause: str) -> Record:
        location = self.locate(task)
        return Record(task.image, "error", error=f"{task.image}: {cause.removeprefix(f'{location}: ')}", run=self.run)

    def locate(self, task: Task) -> str:
        return os.path.join(self.folder, task.image)  # noqa: PTH118


class Processor:
    """A job's model, loaded. The heavy imports wait until here, so that a run's parent process skips them."""

    def __init__(self, job: Job, threads: int = 1) -> None:
        from facelm.formats.stored_tables import StoredTables
        from facelm.pipeline import Localizer

        self._job = job
        self._localizer = Localizer(job.model, config=job.config, threads=threads)
        self._stored = StoredTables(job.tables) if job.tables else None
        job.model.check_unchanged()

    def __call__(self, task: Task) -> Record:
        if task.refusal:
            return self._job.failure(task, task.refusal)
        try:
            width, height, faces = self._sample_stored(task, self._stored) if self._stored else self._localize(task)
        except FacelmError as error:
            return self._job.failure(task, str(error))
        except Exception as error:  # One odd photo must not end a long run.
            return self._job.failure(task, getattr(error, "strerror", None) or " ".join(repr(error).split()))
        return Record(task.image, "ok" if faces else "no_face", width, height, faces, run=self._job.run)

    def _localize(self, task: Task) -> tuple[int, int, tuple[Face, ...]]:
        picture = self._localizer.open(self._job.locate(task))
        faces = self._localizer.faces(picture, self._localizer.regions(picture, task.boxes))
        picture.verify()
        return picture.width, picture.height, faces

    def _sample_stored(self, task: Task, stored: "StoredTables") -> tuple[int, int, tuple[Face, ...]]:
        from facelm.picture import Picture

        location = self._job.locate(task)
        photo = stored.find(task.image, location)
        _, _, width, height = stored.entries[photo]
        # Only a refiner needs the pixels.
        picture = Picture(width, height, lambda wanted: self._localizer.open(location).decode(wanted))
        return width, height, self._localizer.faces(picture, stored.regions(photo), partial(stored.tables, photo))
