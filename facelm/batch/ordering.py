"""Keeping many inputs in flight, and giving their records in input order."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, Queue
from tempfile import TemporaryFile
from threading import Condition, Event, Thread
from typing import IO

from facelm.batch.job import Task
from facelm.core.records import Record

Work = Callable[[Task], Iterable[Record]]
_IN_FLIGHT = 16  # Inputs for each worker, so that one slow photo does not leave the others idle.
_HELD = 32  # Records of one video; more wait on disk.


class _Spool:
    """One input's records, from the thread that gets them to the one that passes them on."""

    def __init__(self) -> None:
        self._changed, self._held = Condition(), deque[Record]()
        self._file: IO[bytes] | None = None
        self._read = self._written = 0
        self._ending: BaseException | bool = False

    def fill(self, work: Work, task: Task, stopped: Event) -> None:
        ending: BaseException | bool = True
        try:
            for record in work(task):
                with self._changed:
                    self._put(record)
                    self._changed.notify()
                if stopped.is_set():
                    break
        except BaseException as error:
            ending = error
        with self._changed:
            self._ending = ending
            self._changed.notify()

    def __iter__(self) -> Iterator[Record]:
        while record := self._take():
            yield record
        if self._file:
            self._file.close()
        if isinstance(self._ending, BaseException):
            raise self._ending

    def _put(self, record: Record) -> None:
        if len(self._held) < _HELD and self._read == self._written:
            self._held.append(record)
            return
        self._file = self._file or TemporaryFile()  # noqa: SIM115
        self._file.seek(self._written)
        self._written += self._file.write(pickle.dumps(record))

    def _take(self) -> Record | None:
        with self._changed:
            while not (self._held or self._read < self._written or self._ending):
                self._changed.wait(1)  # On Windows, Ctrl-C cannot interrupt an endless wait.
            if self._held:
                return self._held.popleft()
            if not self._file or self._read == self._written:
                return None
            self._file.seek(self._read)
            record, self._read = pickle.load(self._file), self._file.tell()
            return record


def in_order(
    tasks: Iterable[Task], work: Work, workers: int, earlier: Callable[[Task], Iterable[Record] | None]
) -> Generator[Iterable[Record], None, None]:
    """Each task's records. Tasks are read in a thread, so that a pause on stdin holds back no record that is ready."""
    pending: Queue[Iterable[Record] | BaseException | None] = Queue(_IN_FLIGHT * workers)
    stopped, threads = Event(), ThreadPoolExecutor(workers)

    def feed() -> None:
        try:
            for task in tasks:
                if (records := earlier(task)) is None:
                    records = spool = _Spool()
                    threads.submit(spool.fill, work, task, stopped)
                pending.put(records)
                if stopped.is_set():
                    return
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    Thread(target=feed, daemon=True).start()
    try:
        while (entry := pending.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry
    finally:
        stopped.set()
        threads.shutdown(wait=False, cancel_futures=True)
        with suppress(Empty):
            while True:
                pending.get_nowait()
