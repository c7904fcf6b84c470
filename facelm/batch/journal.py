"""The journal beside an output: finished records as JSON Lines, from which a broken run continues.

A video's segments each end in a line that says where it continues, and its last frame in an empty line.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from facelm.batch.job import Job, Task
from facelm.batch.videos import Checkpoint
from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.io.files import PathLike, file_fingerprint
from facelm.io.outputs import create_like, locked
from facelm.io.results.files import read_results
from facelm.io.results.jsonl import decode_record, encode_record
from facelm.tracking.stitching import Stitcher

log = logging.getLogger(__name__)
_CONTINUES = b"continues "


class _Entry(NamedTuple):
    """One input's records."""

    image: str
    start: int
    end: int
    content: str  # Empty if it has to be done again.
    any_read: bool
    checkpoint: Checkpoint | None = None  # If it is an unfinished video.


@dataclass(frozen=True)
class Earlier:
    """Stands in a run's stream for records that the journal already has."""

    journal: Journal
    entry: _Entry

    def __iter__(self) -> Iterator[Record]:
        return self.journal.read(self.entry)


@contextmanager
def journal_for(output: PathLike, job: Job, *, resume: bool) -> Iterator[Journal]:
    """The file is removed when the block ends well, or if it holds nothing."""
    path = Path(output).with_name(Path(output).name + ".journal")
    with locked(path, output):
        create_like(path, output)
        try:
            with path.open("a+b", buffering=0) as writer:
                yield Journal(path, writer, job, output if resume else None)
        except BaseException:
            if not path.stat().st_size:
                path.unlink()
            raise
        path.unlink()


class Journal:
    def __init__(self, path: Path, writer: BinaryIO, job: Job, resumed: PathLike | None) -> None:
        self._path, self._writer, self._job = path, writer, job
        self._earlier: dict[str, _Entry] = {}  # By absolute path.
        self._listed: list[_Entry] = []  # This run's inputs, in order.
        self.any_read, self.away = False, 0  # Whether any input could be read; how many kept their records unread.
        self._unfinished: dict[str, _Entry] = {}
        finished = self._take_stock(strict=bool(resumed))
        self._length = os.fstat(writer.fileno()).st_size
        if resumed and os.path.exists(resumed) and os.path.getsize(resumed):
            try:
                for image, records in groupby(read_results(resumed), lambda record: record.image):
                    self._earlier[self._key(image)] = self._append(self._checked(each, resumed) for each in records)
            except FacelmError:
                self.undo()
                raise
        self._earlier |= finished
        self.had_records = bool(self._length)
        if done := sum(bool(entry.content) for entry in self._earlier.values()):
            verb = "resuming" if resumed else "continuing the unfinished run"
            log.info("%s: %d photos are done, unless they have changed", verb, done)

    def earlier(self, task: Task) -> Earlier | None:
        """The input's records from before, all or the first of them, if its content and its boxes are the same."""
        for entries in (self._earlier, self._unfinished):
            entry = entries.get(self._key(task.image))
            if entry and entry.content and not task.refusal:
                with suppress(FacelmError):
                    if file_fingerprint(self._job.locate(task.image)) == entry.content and self._fits(task, entry):
                        return Earlier(self, entry._replace(image=task.image))
        return None

    def add(self, outcome: Iterable[Record | Checkpoint]) -> None:
        """Take in one input's records."""
        entry = outcome.entry if isinstance(outcome, Earlier) else self._append(outcome)
        self.any_read |= entry.any_read
        before = self._earlier.get(self._key(entry.image))
        # A photo that is not there now, as on a drive that is not mounted, keeps what was found in it.
        is_away = not entry.any_read and not os.path.exists(self._job.locate(entry.image))
        if is_away and before and before.any_read:
            entry, self.away = before._replace(image=entry.image), self.away + 1
        self._listed.append(entry)

    def photos_read(self) -> list[str]:
        return [entry.image for entry in self._listed if entry.any_read]

    def records(self) -> Iterator[Record]:
        """This run's, in its order. Earlier ones that it did not list stay behind the photo that they followed."""
        listed, leader = {self._key(entry.image) for entry in self._listed}, None
        followers: dict[str | None, list[_Entry]] = {}
        for key, entry in self._earlier.items():
            if key in listed:
                leader = key
            else:
                followers.setdefault(leader, []).append(entry)
        in_order = followers.get(None, [])
        for entry in self._listed:
            in_order += [entry, *followers.pop(self._key(entry.image), ())]
        return self.read(*in_order)

    def read(self, *entries: _Entry) -> Iterator[Record]:
        with self._path.open("rb") as reader:
            for entry in entries:
                reader.seek(entry.start)
                while reader.tell() < entry.end:
                    if not (line := reader.readline()).startswith(_CONTINUES):
                        record = decode_record(line)
                        yield record if record.image == entry.image else replace(record, image=entry.image)

    def undo(self) -> None:
        """Leave the file as this run found it."""
        self._writer.truncate(self._length)

    def _key(self, image: str) -> str:
        return os.path.normcase(os.path.normpath(self._job.locate(image)))

    def _fits(self, task: Task, entry: _Entry) -> bool:
        if task.boxes is None:
            return task.notes is None or task.notes == next(self.read(entry)).notes
        boxes = [face.box for face in next(self.read(entry)).faces]
        wanted = min(len(task.boxes), self._job.config.detection.max_faces or len(task.boxes))
        return len(boxes) == wanted and boxes == [box for box in task.boxes if box in boxes]

    def _take_stock(self, strict: bool) -> dict[str, _Entry]:
        """Another run's records stay in the file until this one ends. A line that the break tore is cut off."""
        found: dict[str, _Entry] = {}
        start = end = 0
        record: Record | None = None
        stranger = None
        with self._path.open("rb") as reader:
            if not b'{"image":'.startswith(reader.peek(9)[:9]):
                raise FacelmError(f"{self._path}: exists and is not a journal; move it, or choose another output")
            for line in reader:
                earlier, checkpoint, ends_video = record, None, line == b"\n"
                try:
                    if not line.endswith(b"\n"):
                        break
                    if line.startswith(_CONTINUES):
                        _, frame, state = line.split(b" ", 2)
                        checkpoint = Checkpoint(int(frame), Stitcher.from_json(state))
                    elif not ends_video:
                        record = decode_record(line)
                        start = start if _follows(record, earlier) else end
                except ValueError, msgspec.DecodeError:
                    break
                if record and record.run != self._job.run:
                    stranger = record
                elif record and _is_done(record):
                    entry = _Entry(
                        record.image, start, end + len(line) * (not ends_video), record.content, True, checkpoint
                    )
                    if checkpoint:
                        self._note_unfinished(entry, checkpoint)
                    elif ends_video or record.frame is None:
                        found[self._key(record.image)] = entry
                end += len(line)
        self._writer.truncate(end)
        if strict and stranger and not (found or self._unfinished):
            self._checked(stranger, self._path)
        return found

    def _note_unfinished(self, entry: _Entry, checkpoint: Checkpoint) -> None:
        rival = self._unfinished.get(key := self._key(entry.image))
        if not (rival and rival.checkpoint and rival.content == entry.content and rival.checkpoint[0] > checkpoint[0]):
            self._unfinished[key] = entry

    def _checked(self, record: Record, source: PathLike) -> Record:
        if record.run != self._job.run:
            raise FacelmError(
                f"{source}: made with another release, another model or other settings; "
                "use those, or run again with --overwrite in place of --resume"
            )
        return record

    def _append(self, items: Iterable[Record | Checkpoint]) -> _Entry:
        start, any_read, is_done, is_video = self._writer.seek(0, os.SEEK_END), False, True, False
        for item in items:
            if isinstance(item, Checkpoint):
                self._write(b"%s%d %s\n" % (_CONTINUES, item.next_frame, item.stitcher.to_json()))
                continue
            self._write(encode_record(record := item))
            any_read |= record.status != "error"
            is_done &= _is_done(record)
            is_video |= record.frame is not None
        entry = _Entry(record.image, start, self._writer.tell(), record.content * is_done, any_read)
        if is_video:
            self._write(b"\n")
        return entry

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[self._writer.write(rest) :]
        except OSError as error:
            raise FacelmError(f"{self._path}: {error.strerror}; make room, then run again with --resume") from None


def _is_done(record: Record) -> bool:
    """A gap in a video would be there again."""
    return not record.filtered and (record.status != "error" or record.frame is not None)


def _follows(record: Record, earlier: Record | None) -> bool:
    if not earlier or earlier.image != record.image or None in (earlier.frame, record.frame):
        return False
    return (earlier.frame or 0) < (record.frame or 0)
