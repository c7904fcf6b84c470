"""The records under review. A change goes to a log first, and into the output as soon as there is time."""

import os
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike
from facelm.io.outputs import create_like, locked
from facelm.io.results.files import edits_of, plain_header, stored_records, write_results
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
    offset: int = -1


class _FaceOutline(msgspec.Struct, gc=False):
    score: float
    origin: str = "model"


class _Outline(msgspec.Struct, gc=False):
    """Decoding no more than this is what lets 100,000 records open quickly."""

    image: str
    faces: list[_FaceOutline] = []
    reviewed: bool = False
    frame: int | None = None


def _entry(record: Record | _Outline, offset: int = -1) -> Entry:
    if record.frame is not None:
        raise FacelmError(f"{record.image}: frames of a video cannot be reviewed; crop them first")
    is_done = record.reviewed and all(face.origin in ("accepted", "corrected") for face in record.faces)
    return Entry(record.image, min((face.score for face in record.faces), default=None), is_done, offset)


class Store(ExitStack):
    """Use it in a `with` block. Threads may share it."""

    def __init__(
        self, source: Path | Iterable[Record], scheme: Scheme, output: PathLike, kind: str, overwrite: bool
    ) -> None:
        """`source` is a JSON Lines file, which is only read, or records."""
        super().__init__()
        self.scheme, self.output, self._kind = scheme, Path(output), kind
        self._lock, self._writing = threading.RLock(), threading.Lock()
        self._changed: dict[int, Record] = {}
        self._versions: dict[int, int] = {}
        self._changes = self._written = 0
        self._last_change, self._closing = 0.0, threading.Event()
        self.failure = ""
        with ExitStack() as opened:
            opened.enter_context(locked(edits_of(output), output))
            self._file = opened.enter_context(
                source.open("rb") if isinstance(source, Path) else tempfile.TemporaryFile()  # noqa: SIM115
            )
            if not isinstance(source, Path):
                self._file.writelines(map(encode_record, source))
            self.entries = list(self._index(source))
            self._take_in(self._earlier_work(overwrite))
            self.push(opened.pop_all())
        self.callback(self._close)
        threading.Thread(target=self._write_in_pauses, daemon=True).start()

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
            create_like(edits_of(self.output), self.output)
            with edits_of(self.output).open("ab") as log:
                log.write(b"\n" + encode_record(record))  # A torn line before it stays one of its own.
                log.flush()
                os.fsync(log.fileno())
            self._set(number, record)
            self._versions[number], self._last_change = version + 1, time.monotonic()
        if len(self.entries) <= _WRITTEN_AT_ONCE:
            self._try_writing()
        return version + 1

    def records(self) -> Iterator[Record]:
        return (self.get(number)[0] for number in range(len(self.entries)))

    def _set(self, number: int, record: Record) -> None:
        self._changed[number], self.entries[number] = record, _entry(record)
        self._changes += 1

    def _index(self, source: object) -> Iterator[Entry]:
        decoder, offset = msgspec.json.Decoder(_Outline, strict=False), self._file.seek(0)
        for number, line in enumerate(self._file, 1):
            try:
                if b"\\udc" in line or line.startswith(b"\xef"):
                    yield _entry(decode_record(line.removeprefix(b"\xef\xbb\xbf")), offset)
                elif not line.isspace():
                    yield _entry(decoder.decode(line), offset)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                raise FacelmError(f"{source}: line {number} is not one result record: {error}") from None
            offset += len(line)

    def _earlier_work(self, overwrite: bool) -> list[Record]:
        """What a person has touched: in the output, and then in the log that a killed review left."""
        work: list[Record] = []
        if self.output.exists() and self.output.stat().st_size and not overwrite:
            work = [
                each
                for each in stored_records(self.output)
                if each.reviewed or any(face.origin == "corrected" for face in each.faces)
            ]
            if not any(record.reviewed for record in work) and not edits_of(self.output).exists():
                raise FacelmError(
                    f"{self.output}: exists and is not a review's output; choose another or pass --overwrite"
                )
        if edits_of(self.output).exists():
            for line in edits_of(self.output).read_bytes().splitlines():
                with suppress(ValueError):  # A change that the kill tore was never shown as saved.
                    work.append(decode_record(line))
        return work

    def _take_in(self, work: list[Record]) -> None:
        numbers = {os.path.abspath(entry.image): number for number, entry in enumerate(self.entries)} if work else {}
        for record in work:
            if any(len(face.points) != len(self.scheme) for face in record.faces):
                raise FacelmError(f"{self.output}: holds faces of another scheme; choose another output")
            number = numbers.setdefault(os.path.abspath(record.image), len(self.entries))
            if number == len(self.entries):
                self.entries.append(_entry(record))
            self._set(number, replace(record, scheme=None))
        if not edits_of(self.output).exists():
            self._written = self._changes

    def _write(self) -> None:
        with self._writing:
            if (changes := self._changes) == self._written:
                return
            write_results(self.output, self.records(), plain_header(self.scheme), self._kind)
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
            if time.monotonic() - self._last_change > pause and (self._last_change or len(self.entries) < 10_000):
                self._try_writing()

    def _close(self) -> None:
        self._closing.set()
        self._write()
