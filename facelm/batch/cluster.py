"""Workers on a Dask cluster whose machines share a file system."""

import logging
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from threading import Lock
from typing import Any, NamedTuple
from uuid import uuid4

from facelm.batch.job import Answer, Job, Processor, Task
from facelm.batch.ordering import Work
from facelm.core.errors import FacelmError

log = logging.getLogger(__name__)
_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 60  # With no worker, before the run gives up.
_loaded: dict[tuple[object, ...], Processor] = {}
_loading = Lock()


@contextmanager
def cluster_workers(job: Job, address: str) -> Iterator[tuple[Work, int]]:
    """Gives the function that does a task, and how many threads should call it. Dask reruns what a dead worker held."""
    if not find_spec("distributed"):
        raise FacelmError(
            "--scheduler needs Dask, which facelm[dask] has. In facelm's folder, run: make install EXTRAS=dask"
        )
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise FacelmError(f"{address}: no Dask scheduler answers there") from None
    with client:
        cluster = _Cluster(client, job, address)
        if not client.nthreads():
            log.warning("waiting for a worker to join %s", address)
            client.wait_for_workers(1)
        lacking = [worker for worker, found in client.run(find_spec, "facelm").items() if found is None]
        if lacking:
            raise FacelmError(f"{address}: the worker {lacking[0]} lacks facelm; install it there")
        yield cluster.work, 8 + 4 * sum(client.nthreads().values())


class _Cluster:
    def __init__(self, client: Any, job: Job, address: str) -> None:
        self._client, self._job, self._address = client, job, address
        self._deserted: float | None = None  # Since when there has been no worker.
        self._watching = Lock()

    def work(self, task: Task) -> list[Answer]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        try:
            # The call travels as bytes, so that a scheduler or a worker without facelm fails plainly, or not at all.
            call, key = pickle.dumps(_Call(self._job, task)), f"localize-{uuid4().hex}"
            future = self._client.submit(_call_from_bytes(), call, key=key)
            while not self._wait(future):
                continue
            return pickle.loads(future.result())
        except KilledWorker:
            return [self._job.failure(task, "workers crashed on this file, again and again")]
        except ImportError as error:
            raise FacelmError(f"{self._address}: a worker lacks facelm or what it needs: {error}") from None
        except FutureCancelledError, OSError:
            raise FacelmError(f"{self._address}: lost the scheduler; run again to continue a run with -o") from None

    def _wait(self, future: Any) -> bool:
        """Whether it ends within a second."""
        with suppress(TimeoutError):
            future.exception(timeout=1)
            return True
        with self._watching:
            if self._client.nthreads():
                self._deserted = None
            elif self._deserted is None:
                self._deserted = time.monotonic()
                log.warning("%s has no worker left; waiting %d s for one", self._address, _PATIENCE_SECONDS)
            elif time.monotonic() > self._deserted + _PATIENCE_SECONDS:
                raise FacelmError(
                    f"{self._address}: no worker is left; start one, and run again to continue a run with -o"
                )
        return False


def _call_from_bytes() -> Any:
    """A local function is pickled whole, and needs no import of facelm to be unpickled."""
    return lambda call: pickle.loads(call)()


class _Call(NamedTuple):
    job: Job
    task: Task

    def __call__(self) -> bytes:
        key = self.job.run, self.job.folder, self.job.tables, self.job.outlines_only
        with _loading:
            if key not in _loaded:
                _loaded.clear()
                _loaded[key] = Processor(self.job)
            process = _loaded[key]
        return pickle.dumps(list(process(self.task)))
