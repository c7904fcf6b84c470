"""The journal beside an output: finished records as JSON Lines, from which a broken run resumes."""

import logging
import os
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import TracebackType

import msgspec

from facelm.batch.job import Job, Task
from facelm.errors import FacelmError
from facelm.files import PathLike, lock
from facelm.formats.jsonl import decode_record, encode_record
from facelm.formats.results import read_results
from facelm.records import Record

log = logging.getLogger(__name__)
Span = tuple[int, int]  # A line's offset and length.


class Journal:
    """It is removed when its block ends well, or if it holds nothing."""

    def __init__(self, output: PathLike, job: Job, *, resume: bool) -> None:
        self._output, self._job, self._resume = Path(output), job, resume
        self._path = self._output.with_name(self._output.name + ".journal")
        self._earlier: dict[str, Span] = {}
        self._spans = array("q")  # This run's records, in input order.

    def __enter__(self) -> "Journal":
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("a+b", buffering=0)
        try:
            lock(self._file, self._output)
        except FacelmError:
            self._file.close()
            raise
        try:
            self._take_stock()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        with self._file:
            if error is None or not self._path.stat().st_size:
                self._path.unlink()

    def earlier(self, task: Task) -> Record | None:
        """The photo's record from before, unless its boxes have changed."""
        if task.refusal or task.image not in self._earlier:
            return None
        record = self._read(*self._earlier[task.image])
        boxes = {face.box for face in record.faces}
        wanted = min(len(task.boxes or ()), self._job.config.detection.max_faces or len(task.boxes or ()))
        return record if task.boxes is None or (boxes <= set(task.boxes) and len(boxes) == wanted) else None

    def add(self, record: Record) -> Record:
        line, span = encode_record(record), self._earlier.get(record.image)
        is_there = span and os.pread(self._file.fileno(), span[1], span[0]) == line
        self._spans.extend(span if span and is_there else self._append(line))
        return record

    def records(self) -> Iterator[Record]:
        return map(self._read, self._spans[::2], self._spans[1::2])

    def _take_stock(self) -> None:
        status = self._path.stat()
        if status.st_size and not b'{"image":'.startswith(os.pread(self._file.fileno(), 9, 0)):
            raise FacelmError(f"{self._path}: exists and is not a journal; move it, or choose another output")
        if not self._resume:
            if status.st_size:
                log.info("starting over; --resume would have continued the unfinished run")
            self._file.truncate(0)
        elif status.st_size:
            for record, span in self._whole_lines():
                self._check(record, self._path)
                if self._still_holds(record, status.st_mtime):
                    self._earlier[record.image] = span
        elif self._output.exists() and (status := self._output.stat()).st_size:
            for record in read_results(self._output):
                self._check(record, self._output)
                if self._still_holds(record, status.st_mtime):
                    self._earlier[record.image] = self._append(encode_record(record))
        if self._earlier:
            log.info("resuming: %d photos are done", len(self._earlier))

    def _whole_lines(self) -> Iterator[tuple[Record, Span]]:
        """What follows the last whole record was torn by the break, and is cut off."""
        offset = 0
        with self._path.open("rb") as lines, suppress(msgspec.DecodeError, ValueError):
            for line in lines:
                if line.endswith(b"\n"):
                    yield decode_record(line), (offset, len(line))
                    offset += len(line)
        self._file.truncate(offset)

    def _check(self, record: Record, source: Path) -> None:
        if record.run != self._job.run:
            raise FacelmError(f"{source}: made with another model or other settings; use those, or drop --resume")

    def _still_holds(self, record: Record, written: float) -> bool:
        """Errors are tried again, as are photos that have changed since."""
        photo = Path(self._job.locate(Task(record.image)))
        return record.status != "error" and photo.exists() and photo.stat().st_mtime <= written

    def _append(self, line: bytes) -> Span:
        span, rest = (self._file.seek(0, os.SEEK_END), len(line)), memoryview(line)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise FacelmError(f"{self._path}: {error.strerror}; make room, then pass --resume") from None
        return span

    def _read(self, offset: int, length: int) -> Record:
        return decode_record(os.pread(self._file.fileno(), length, offset))
