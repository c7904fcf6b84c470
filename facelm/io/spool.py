"""Items that wait on disk, for a command that has to see all of them before it can write the first."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import IO, NamedTuple


class Stretch(NamedTuple):
    start: int
    end: int


class Spool[Item]:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end, self._lock = file, 0, Lock()

    def add(self, items: Iterable[Item]) -> Stretch:
        start = self._file.seek(self._end)
        for item in items:
            self._end += self._file.write(pickle.dumps(item))
        return Stretch(start, self._end)

    def read(self, stretch: Stretch) -> Iterator[Item]:
        place = stretch.start
        while place < stretch.end:
            with self._lock:
                self._file.seek(place)
                item, place = pickle.load(self._file), self._file.tell()
            yield item


@contextmanager
def spooling[Item]() -> Iterator[Spool[Item]]:
    with tempfile.TemporaryFile() as file:
        yield Spool(file)
