"""Workers on a Dask cluster whose machines share a file system."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from uuid import uuid4

from facelm.batch.job import Job, Processor, Task
from facelm.batch.ordering import Pending
from facelm.errors import FacelmError
from facelm.records import Record

log = logging.getLogger(__name__)
_CONNECT_SECONDS = 10
_loaded: dict[tuple[object, ...], Processor] = {}
_loading = Lock()


@contextmanager
def cluster_workers(job: Job, address: str) -> Iterator[tuple[Callable[[Task], Pending], int]]:
    """Gives the function that submits a task, and the cluster's threads. Dask reruns what a dead worker held."""
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError:
        raise FacelmError("--scheduler needs Dask: pip install 'facelm[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise FacelmError(f"{address}: no Dask scheduler answers there") from None

    def submit(task: Task) -> Pending:
        future = client.submit(_Call(job, task), key=f"localize-{uuid4().hex}")

        def wait() -> Record:
            try:
                return future.result()
            except KilledWorker:
                return job.failure(task, "workers crashed on this photo, again and again")
            except (FutureCancelledError, OSError):
                raise FacelmError(f"{address}: lost the scheduler; --resume continues a run with -o") from None

        return wait

    with client:
        if not client.nthreads():
            log.info("waiting for a worker to join %s", address)
            client.wait_for_workers(1)
        yield submit, sum(client.nthreads().values())


class _Call:
    """One photo's work. Dask would take plain arguments apart in search of its own keys."""

    def __init__(self, job: Job, task: Task) -> None:
        self._job, self._task = job, task

    def __call__(self) -> Record:
        key = self._job.run, self._job.folder, self._job.tables
        with _loading:
            if key not in _loaded:
                _loaded.clear()
                _loaded[key] = Processor(self._job)
            process = _loaded[key]
        return process(self._task)
