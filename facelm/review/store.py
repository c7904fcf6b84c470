"""The records under review. A change goes to a log first, and into the output as soon as there is time."""

import os
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike, file_fingerprint
from facelm.io.outputs import create_like, locked
from facelm.io.replacement import results_maker
from facelm.io.results.files import edits_of, plain_header, required_format, stored_records, write_results
from facelm.io.results.jsonl import decode_record, encode_record

_WRITTEN_AT_ONCE = 200  # Records. A larger output is rewritten when the person pauses...
_SECONDS_A_RECORD, _LEAST_PAUSE = 0.003, 1.0  # ...for this long.


class Stale(Exception):
    """The record has changed since the page read it."""


class Entry(NamedTuple):
    """What the queue needs of a record."""

    image: str
    score: float | None  # The lowest of its faces.
    done: bool
    content: str
    is_begun: bool  # A person has worked on it.
    offset: int = -1


class _FaceOutline(msgspec.Struct, gc=False):
    score: float
    origin: str = "model"


class _Outline(msgspec.Struct, gc=False):
    """Decoding no more than this is what lets 100,000 records open quickly."""

    image: str
    faces: list[_FaceOutline] = []
    reviewed: bool = False
    edited: bool = False
    content: str = ""
    frame: int | None = None


def _entry(record: Record | _Outline, offset: int = -1) -> Entry:
    if record.frame is not None:
        raise FacelmError(f"{record.image}: frames of a video cannot be reviewed; crop them first")
    is_done = record.reviewed and all(face.origin != "model" for face in record.faces)
    return Entry(
        record.image,
        min((face.score for face in record.faces), default=None),
        is_done,
        record.content,
        record.edited,
        offset,
    )


class Store(ExitStack):
    """Use it in a `with` block. Threads may share it."""

    def __init__(
        self, records: Iterable[Record], lines: Path | None, scheme: Scheme, output: PathLike, overwrite: bool
    ) -> None:
        """If the records are those of a JSON Lines file, `lines`, that is only indexed, which is much quicker."""
        super().__init__()
        self.scheme, self.output, self._kind = scheme, Path(output), required_format(output)
        self._lock, self._writing = threading.RLock(), threading.Lock()
        self._changed: dict[int, Record] = {}
        self._versions: dict[int, int] = {}
        self._changes, self._written = 0, -1  # Even with no change, the output is written at the end.
        self._last_change, self._closing = 0.0, threading.Event()
        self.failure = ""
        with ExitStack() as opened:
            opened.enter_context(locked(edits_of(output), output))
            self.entries: list[Entry] = []
            if lines:
                self._file: IO[bytes] = opened.enter_context(lines.open("rb"))
                with suppress(ValueError, msgspec.DecodeError, RecursionError):  # Reading the records says why.
                    self.entries = list(self._index())
            if not self.entries or len({os.path.abspath(entry.image) for entry in self.entries}) < len(self.entries):
                self._file = opened.enter_context(tempfile.TemporaryFile())
                self._file.writelines(map(encode_record, records))
                self.entries = list(self._index())
            self._take_in(self._earlier_work(overwrite))
            self.push(opened.pop_all())
        self._writer = threading.Thread(target=self._write_in_pauses, daemon=True)
        self._writer.start()
        self.callback(self._close)

    def get(self, number: int) -> tuple[Record, int]:
        """A record and its version."""
        with self._lock:
            if number not in self._changed:
                self._file.seek(self.entries[number].offset)
            record = self._changed.get(number) or decode_record(self._file.readline().removeprefix(b"\xef\xbb\xbf"))
            return record, self._versions.get(number, 0)

    def put(self, number: int, record: Record, version: int) -> int:
        """Returns the new version, once the change is on disk."""
        with self._lock:
            if version != self._versions.get(number, 0):
                raise Stale
            self._log(record)
            self._set(number, record)
            self._versions[number], self._last_change = version + 1, time.monotonic()
        if len(self.entries) <= _WRITTEN_AT_ONCE:
            self._try_writing()
        return version + 1

    def records(self) -> Iterator[Record]:
        return (self.get(number)[0] for number in range(len(self.entries)))

    def _log(self, record: Record) -> None:
        path = edits_of(self.output)
        try:
            create_like(path, self.output)
            with path.open("ab") as log:
                log.write(b"\n" + encode_record(record))  # A torn line before it stays one of its own.
                log.flush()
                os.fsync(log.fileno())
        except OSError as error:
            if self._written == self._changes or not self._changes:  # It would only keep others from the output.
                with suppress(OSError):
                    path.unlink()
            raise FacelmError(f"{self.output} cannot be written: {error.strerror}.") from None

    def _set(self, number: int, record: Record) -> None:
        self._changed[number], self.entries[number] = record, _entry(record)
        self._changes += 1

    def _index(self) -> Iterator[Entry]:
        decoder, offset = msgspec.json.Decoder(_Outline, strict=False), self._file.seek(0)
        for line in self._file:
            if b"\\udc" in line or line.startswith(b"\xef"):
                yield _entry(decode_record(line.removeprefix(b"\xef\xbb\xbf")), offset)
            elif not line.isspace():
                yield _entry(decoder.decode(line), offset)
            offset += len(line)

    def _earlier_work(self, overwrite: bool) -> list[Record]:
        """What a person has touched: in the output, and then in the log that a killed review left."""
        work: list[Record] = []
        if self.output.exists() and self.output.stat().st_size and not overwrite:
            work = [each for each in stored_records(self.output) if each.reviewed or each.edited]
        if edits_of(self.output).exists():
            for line in edits_of(self.output).read_bytes().splitlines():
                with suppress(ValueError):  # A change that the kill tore was never shown as saved.
                    work.append(decode_record(line))
        return work

    def _take_in(self, work: list[Record]) -> None:
        namesakes: dict[str, list[int]] = {}
        for place, entry in enumerate(self.entries if work else ()):
            namesakes.setdefault(os.path.basename(entry.image), []).append(place)
        for record in work:
            if any(len(face.points) != len(self.scheme) for face in record.faces):
                raise FacelmError(f"{self.output}: holds faces of another scheme; choose another output")
            own = namesakes.setdefault(os.path.basename(record.image), [])
            if (number := self._place_of(record, own)) is None:
                own.append(number := len(self.entries))
                self.entries.append(_entry(record))
            self._set(number, replace(record, image=self.entries[number].image, scheme=None))

    def _place_of(self, record: Record, namesakes: list[int]) -> int | None:
        """By its content, since the review may have begun in another folder, where the same names are other files."""
        places = {os.path.abspath(os.path.join(start, record.image)) for start in ("", self.output.parent)}
        for number in sorted(namesakes, key=lambda number: os.path.abspath(self.entries[number].image) not in places):
            image, content = self.entries[number].image, self.entries[number].content
            if record.content and not content and os.path.isfile(image):
                content = file_fingerprint(image)
            is_in_place = os.path.abspath(image) in places
            # A copy of a photo that is still in its own place is another entry.
            if (
                (content == record.content and (is_in_place or not os.path.exists(record.image)))
                if content and record.content
                else is_in_place
            ):
                return number
        return None

    def _write(self) -> None:
        with self._writing:
            if (changes := self._changes) == self._written:
                return
            write_results(
                self.output,
                self.records(),
                plain_header(self.scheme),
                self._kind,
                maker=results_maker("review", self.output),
            )
            with self._lock:
                self._written = changes
                if changes == self._changes:
                    edits_of(self.output).unlink(missing_ok=True)

    def _try_writing(self) -> None:
        """The log still has every change if this fails, as it does on Windows while a spreadsheet holds the output."""
        try:
            self._write()
            self.failure = ""
        except (FacelmError, OSError) as error:
            self.failure = str(error)

    def _write_in_pauses(self) -> None:
        pause = max(_LEAST_PAUSE, _SECONDS_A_RECORD * len(self.entries))
        while not self._closing.wait(_LEAST_PAUSE):
            if time.monotonic() - self._last_change > pause and (self._last_change or edits_of(self.output).exists()):
                self._try_writing()

    def _close(self) -> None:
        self._closing.set()
        self._writer.join()
        if self.entries:
            self._write()
