"""Worker processes on this machine. Each has one input at a time, so a crash is pinned on that input alone.

They are fresh interpreters: forking is unsafe after faiss or OpenCV have run, and multiprocessing's spawn would
run the user's script again. A worker ends when its pipes close, so none outlives a killed parent.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import LifoQueue
from typing import IO, Any

from facelm.batch.job import Answer, Job, Processor, Task
from facelm.batch.ordering import Work
from facelm.core.errors import FacelmError
from facelm.runtime.messages import show_messages
from facelm.runtime.threads import tune_own_process

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_ATTEMPTS = 2


class _Worker:
    def __init__(self, job: Job, speaks: bool) -> None:
        self._job, self._speaks, self._closed = job, speaks, False
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, task: Task) -> list[Answer]:
        for _ in range(_ATTEMPTS):
            try:
                return self._answers(task)
            except EOFError, OSError, pickle.UnpicklingError:
                self._stop()
        return [self._job.failure(task, "the worker crashed on this file, twice")]

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _answers(self, task: Task) -> list[Answer]:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        _send(task, process.stdin)
        if isinstance(answers := pickle.load(process.stdout), FacelmError):
            raise answers
        return answers

    def _start(self) -> subprocess.Popen[bytes]:
        if self._closed:
            raise EOFError
        # -P keeps the working folder, which may be full of strangers' files, off the import path.
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", "facelm.batch.workers"],
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C is for the parent.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdin
        _send((self._job, self._speaks), process.stdin)
        return process

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()
            with suppress(OSError):
                assert process.stdin
                process.stdin.close()


@contextmanager
def local_workers(job: Job, count: int) -> Iterator[tuple[Work, int]]:
    """Gives the function that does a task, and how many threads should call it. A worker starts when first needed."""
    verbose = logging.getLogger("facelm").isEnabledFor(logging.INFO)
    workers = [_Worker(job, verbose and number == count - 1) for number in range(count)]
    idle: LifoQueue[_Worker] = LifoQueue()
    for worker in workers:
        idle.put(worker)

    def work(task: Task) -> list[Answer]:
        worker = idle.get()
        try:
            return worker(task)
        finally:
            idle.put(worker)

    try:
        yield work, count
    finally:
        for worker in workers:
            worker.close()


def _send(message: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve(tasks: IO[bytes], answers: IO[bytes]) -> None:
    tune_own_process()
    job, speaks = pickle.load(tasks)
    show_messages(speaks)
    try:
        process = Processor(job)
    except FacelmError as error:
        while pickle.load(tasks):
            _send(error, answers)
    while True:
        _send(list(process(pickle.load(tasks))), answers)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must not get among the records.
    with suppress(EOFError, OSError), os.fdopen(os.dup(1), "wb") as own_pipe:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        _serve(sys.stdin.buffer, own_pipe)
