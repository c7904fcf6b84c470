"""Items that wait on disk, for a command that has to see all of them before it can write the first."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from threading import Lock
from typing import NamedTuple, Self


class Stretch(NamedTuple):
    start: int
    end: int


class Spool[Item]:
    """Use it in a `with` block."""

    def __enter__(self) -> Self:
        self._file, self._end, self._lock = tempfile.TemporaryFile(), 0, Lock()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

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
