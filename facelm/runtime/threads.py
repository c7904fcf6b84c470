"""How much of the machine a stage uses."""

import gc
import math
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from facelm.runtime.messages import progress

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def available_cores() -> int:
    """A container shows all its host's cores, however small its quota."""
    cores = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # There is no such file, or the quota is "max".
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def tune_own_process() -> None:
    """Settings that a library has no right to change in its caller's process."""
    gc.set_threshold(200_000)  # At its usual rate, the collector takes a fifth of the start-up.
    warnings.filterwarnings("ignore", module=r"PIL\.")  # They are about damaged metadata, which does no harm.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # It warns about its own choice of engine for YuNet.


def single_threaded_blas() -> AbstractContextManager[Any]:
    return _thread_pools().limit(limits=1, user_api="blas")


def parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], label: str = "", *, threads: int | None = None
) -> Iterator[Result]:
    """Map over threads, in order, holding only a few results at a time."""
    total = len(items) if isinstance(items, Sized) else None
    return iter(progress(_in_threads(function, items, threads or available_cores()), label, total))


def _in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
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
