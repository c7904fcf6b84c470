"""Keeping many photos in flight, and giving their records in input order."""

from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Thread

from facelm.batch.job import Task
from facelm.records import Record

Pending = Callable[[], Record]  # Waits for a record.


def in_order(tasks: Iterable[Task], submit: Callable[[Task], Pending], window: int) -> Generator[Record, None, None]:
    """Tasks are read in a thread, so that a pause on stdin does not hold back the records that are ready."""
    pending: Queue[Pending | BaseException | None] = Queue(window)
    stopped = Event()

    def feed() -> None:
        try:
            for task in tasks:
                pending.put(submit(task))
                if stopped.is_set():
                    return
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    Thread(target=feed, daemon=True).start()
    try:
        while entry := pending.get():
            if isinstance(entry, BaseException):
                raise entry
            yield entry()
    finally:
        stopped.set()
        with suppress(Empty):
            while True:
                pending.get_nowait()
