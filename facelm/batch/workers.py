"""Worker processes on this machine. Each has one photo at a time, so a crash is pinned on that photo alone.

They are fresh interpreters: forking is unsafe after faiss or OpenCV have run, and multiprocessing's spawn would
run the user's script again. A worker ends when its connection closes, so none outlives a killed parent.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from queue import LifoQueue

from facelm.batch.job import Job, Processor, Task
from facelm.batch.ordering import Pending
from facelm.errors import FacelmError
from facelm.progress import collect_rarely, show_messages
from facelm.records import Record

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_ATTEMPTS = 2


class _Worker:
    def __init__(self, job: Job, speaks: bool) -> None:
        self._job, self._speaks, self._closed = job, speaks, False
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, task: Task) -> Record:
        for _ in range(_ATTEMPTS):
            try:
                if self._process is None:
                    self._start()
                self._connection.send(task)
                answer = self._connection.recv()
            except (EOFError, ConnectionError):
                self._stop()
                continue
            if isinstance(answer, FacelmError):
                raise answer
            return answer
        return self._job.failure(task, "the worker crashed on this photo, twice")

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _start(self) -> None:
        if self._closed:
            raise EOFError
        self._connection, theirs = Pipe()
        with theirs:
            # -P keeps the working folder, which may be full of strangers' files, off the import path.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "facelm.batch.workers", str(theirs.fileno())],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C is for the parent.
            )
        self._connection.send((self._job, self._speaks))

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()


@contextmanager
def local_workers(job: Job, count: int) -> Iterator[Callable[[Task], Pending]]:
    """Gives the function that submits a task. A worker starts when it first gets one."""
    verbose = logging.getLogger("facelm").isEnabledFor(logging.INFO)
    workers = [_Worker(job, verbose and number == count - 1) for number in range(count)]
    idle: LifoQueue[_Worker] = LifoQueue()
    for worker in workers:
        idle.put(worker)

    def run(task: Task) -> Record:
        worker = idle.get()
        try:
            return worker(task)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    try:
        yield lambda task: threads.submit(run, task).result
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()


def _serve(connection: Connection) -> None:
    collect_rarely()
    job, speaks = connection.recv()
    show_messages(speaks)
    try:
        process = Processor(job)
    except FacelmError as error:
        while connection.recv():
            connection.send(error)
    while True:
        connection.send(process(connection.recv()))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
