"""The journal beside an output: finished records as JSON Lines, from which a broken run continues.

A video's frames are followed by an empty line once they are all there.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

from facelm.batch.job import Job, Task
from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.io.files import PathLike, file_fingerprint, is_video
from facelm.io.outputs import create_like, locked
from facelm.io.results.files import read_results
from facelm.io.results.jsonl import decode_record, encode_record

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    """One input's records."""

    start: int
    end: int
    content: str  # Empty if it failed.
    any_read: bool


@dataclass(frozen=True)
class _Done:
    """Stands in a run's stream for records that the journal already has."""

    journal: "Journal"
    image: str
    entry: _Entry

    def __iter__(self) -> Iterator[Record]:
        return self.journal.read(self.image, self.entry)


@contextmanager
def journal_for(output: PathLike, job: Job, *, resume: bool) -> Iterator["Journal"]:
    """The file is removed when the block ends well, or if it holds nothing."""
    path = Path(output).with_name(Path(output).name + ".journal")
    with locked(path, output):
        create_like(path, output)
        try:
            with path.open("a+b", buffering=0) as writer, path.open("rb") as reader:
                yield Journal(path, writer, reader, job, output if resume else None)
        except BaseException:
            if not path.stat().st_size:
                path.unlink()
            raise
        path.unlink()


class Journal:
    def __init__(self, path: Path, writer: BinaryIO, reader: BinaryIO, job: Job, resumed: PathLike | None) -> None:
        self._path, self._writer, self._reader, self._job = path, writer, reader, job
        self._earlier: dict[str, tuple[str, _Entry]] = {}  # By absolute path: the name as given, and its records.
        self._listed: list[tuple[str, _Entry]] = []  # This run's inputs, in order.
        self.any_read, self.away = False, 0  # Whether any input could be read; how many kept their records unread.
        if not b'{"image":'.startswith(reader.read(9)):
            raise FacelmError(f"{path}: exists and is not a journal; move it, or choose another output")
        unfinished = self._take_stock(strict=bool(resumed))
        self._length = os.fstat(writer.fileno()).st_size
        if resumed and os.path.exists(resumed) and os.path.getsize(resumed):
            try:
                for image, records in groupby(read_results(resumed), lambda record: record.image):
                    self._earlier[self._key(image)] = self._append(self._checked(each, resumed) for each in records)
            except FacelmError:
                self.undo()
                raise
        self._earlier |= unfinished
        self.had_records = bool(self._length)
        if done := sum(bool(entry.content) for _, entry in self._earlier.values()):
            log.info(
                "%s: %d photos are done, unless they have changed",
                "resuming" if resumed else "continuing the unfinished run",
                done,
            )

    def earlier(self, task: Task) -> Iterable[Record] | None:
        """The input's records from before, if its content and its boxes are the same."""
        _, entry = self._earlier.get(self._key(task.image), ("", None))
        if task.refusal or not entry or not entry.content:
            return None
        with suppress(FacelmError):
            if file_fingerprint(self._job.locate(task.image)) == entry.content and self._has_boxes(task, entry):
                return _Done(self, task.image, entry)
        return None

    def add(self, records: Iterable[Record], watched: Callable[[Iterable[Record]], Iterable[Record]]) -> None:
        """Take in one input's records. New ones pass through `watched`."""
        image, entry = (records.image, records.entry) if isinstance(records, _Done) else self._append(watched(records))
        self.any_read |= entry.any_read
        _, before = self._earlier.get(self._key(image), ("", None))
        # A photo that is not there now, as on a drive that is not mounted, keeps what was found in it.
        is_away = not entry.any_read and not os.path.exists(self._job.locate(image))
        if is_away and before and before.any_read:
            entry, self.away = before, self.away + 1
        self._listed.append((image, entry))

    def records(self) -> Iterator[Record]:
        """This run's, in its order. Earlier ones that it did not list stay behind the photo that they followed."""
        listed, leader = {self._key(image) for image, _ in self._listed}, None
        followers: dict[str | None, list[tuple[str, _Entry]]] = {}
        for key, (image, entry) in self._earlier.items():
            if key in listed:
                leader = key
            else:
                followers.setdefault(leader, []).append((image, entry))
        for image, entry in followers.get(None, ()):
            yield from self.read(image, entry)
        for own in self._listed:
            for image, entry in (own, *followers.pop(self._key(own[0]), ())):
                yield from self.read(image, entry)

    def read(self, image: str, entry: _Entry) -> Iterator[Record]:
        self._reader.seek(entry.start)
        while self._reader.tell() < entry.end:
            record = decode_record(self._reader.readline())
            yield record if record.image == image else replace(record, image=image)

    def undo(self) -> None:
        """Leave the file as this run found it."""
        self._writer.truncate(self._length)

    def _key(self, image: str) -> str:
        return os.path.normcase(os.path.normpath(self._job.locate(image)))

    def _has_boxes(self, task: Task, entry: _Entry) -> bool:
        if task.boxes is None:
            return True
        with self._path.open("rb") as file:  # This runs in another thread than `read` does.
            file.seek(entry.start)
            boxes = [face.box for face in decode_record(file.readline()).faces]
        wanted = min(len(task.boxes), self._job.config.detection.max_faces or len(task.boxes))
        return len(boxes) == wanted and boxes == [box for box in task.boxes if box in boxes]

    def _take_stock(self, strict: bool) -> dict[str, tuple[str, _Entry]]:
        """Another run's records stay in the file until this one ends. A line that the break tore is cut off."""
        found: dict[str, tuple[str, _Entry]] = {}
        start = end = self._reader.seek(0)
        record, stranger = None, None
        for line in self._reader:
            if not line.endswith(b"\n"):
                break
            if line != b"\n":
                try:
                    record = decode_record(line)
                except ValueError:
                    break
                start = start if record.frame else end
                if record.run != self._job.run:
                    stranger = record
            is_whole = record and (line == b"\n" or not is_video(record.image))
            if record and is_whole and record.run == self._job.run and record.status != "error":
                entry = _Entry(start, end + len(line) * (line != b"\n"), record.content, True)
                found[self._key(record.image)] = record.image, entry
            end += len(line)
        self._writer.truncate(end)
        if strict and stranger and not found:
            self._checked(stranger, self._path)
        return found

    def _checked(self, record: Record, source: PathLike) -> Record:
        if record.run != self._job.run:
            raise FacelmError(f"{source}: made with another model or other settings; use those, or drop --resume")
        return record

    def _append(self, records: Iterable[Record]) -> tuple[str, _Entry]:
        start, any_read = self._writer.seek(0, os.SEEK_END), False
        for record in records:
            self._write(encode_record(record))
            any_read |= record.status != "error"
        entry = _Entry(start, self._writer.tell(), record.content, any_read)
        if is_video(record.image):
            self._write(b"\n")
        return record.image, entry

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[self._writer.write(rest) :]
        except OSError as error:
            raise FacelmError(f"{self._path}: {error.strerror}; make room, then run again with --resume") from None
