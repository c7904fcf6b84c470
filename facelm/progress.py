"""Messages, progress bars and thread pools for long stages."""

import gc
import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def collect_rarely() -> None:
    """For our own processes: at Python's usual rate, the garbage collector takes a fifth of the start-up."""
    gc.set_threshold(200_000)


def show_messages(verbose: bool) -> None:
    """Send facelm's messages to stderr: all of them, or only warnings and errors."""
    handler, logger = logging.StreamHandler(), logging.getLogger("facelm")
    handler.setFormatter(_OneLine("facelm: %(message)s"))
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO if verbose else logging.WARNING)


def printable(text: str) -> str:
    """File names may hold line breaks, terminal escapes and bytes that are not text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar while iterating, if stderr is a terminal and facelm's messages are on."""
    if not (label and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, leave=False, delay=0.5)


def single_threaded_blas() -> AbstractContextManager[Any]:
    return _thread_pools().limit(limits=1, user_api="blas")


def parallel(
    function: Callable[[Item], Result], items: Sequence[Item], label: str = "", *, threads: int | None = None
) -> Iterator[Result]:
    """Map over threads, in order, holding only a few results at a time."""
    return iter(progress(_in_threads(function, items, threads or available_cores()), label, len(items)))


def _in_threads(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 8 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
