"""Keeping many tasks in flight, and giving their answers in the tasks' order."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Semaphore, Thread

from facelm.batch.job import Answer, Task

type Work = Callable[[Task], list[Answer]]
_IN_FLIGHT = 16  # Photos for each worker, so that one slow photo does not leave the others idle.
_SEGMENTS_IN_FLIGHT = 2  # What is done but not yet passed on is lost in a kill.


def in_order[Other](
    items: Iterable[Task | Other], work: Work, workers: int
) -> Generator[tuple[Task | Other, list[Answer]]]:
    """Each item, and for a task its answers. Items are read in a thread, so a pause on stdin holds back no answer."""
    pending: Queue[tuple[Task | Other, Future[list[Answer]] | None] | BaseException | None] = Queue(
        _IN_FLIGHT * workers
    )
    stopped, threads, segments = Event(), ThreadPoolExecutor(workers), Semaphore(_SEGMENTS_IN_FLIGHT * workers)

    def feed() -> None:
        try:
            for item in items:
                if isinstance(item, Task) and item.segment:
                    segments.acquire()
                if stopped.is_set():
                    return
                pending.put((item, threads.submit(work, item) if isinstance(item, Task) else None))
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    Thread(target=feed, daemon=True).start()
    try:
        while (entry := pending.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            item, future = entry
            while future and not future.done():
                wait([future], 1)  # On Windows, Ctrl-C cannot interrupt an endless wait.
            yield item, future.result() if future else []
            if isinstance(item, Task) and item.segment:
                segments.release()
    finally:
        stopped.set()
        segments.release()
        threads.shutdown(wait=False, cancel_futures=True)
        with suppress(Empty):
            while True:
                pending.get_nowait()
