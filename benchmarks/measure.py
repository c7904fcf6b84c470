"""Clocks, and the folders that benchmarks work in."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2

from facelm.core.records import Box
from facelm.io.boxes import read_boxes
from facelm.io.files import file_fingerprint, find_images
from facelm.io.matching import match_names
from facelm.runtime.threads import single_threaded_blas

ROOT = Path(__file__).parents[1]
FACELM = Path(sys.executable).with_name("facelm")
TEST_SETS = {"LFPW": "lfpw/testset", "AFW": "afw", "IBUG": "ibug"}
Rows = Iterator[tuple[str, str]]  # What was measured, and the figure.
# A child inherits its parent's peak memory, so commands are started from a small process, which reports on them.
_LAUNCHER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # The peak of its largest process.

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def seconds(work: Callable[[], object], repeats: int = 2) -> float:
    """The quickest of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run(*words: object, repeats: int = 1, **environment: str) -> Cost:
    """A command from start to exit."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as messages:
            command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=messages, env=os.environ | environment)
            if done.returncode:
                messages.seek(0)
                sys.exit(messages.read())
        elapsed, kilobytes = map(float, done.stdout.split())
        costs.append(Cost(elapsed, kilobytes / 1024))
    return min(costs)


@contextmanager
def one_core() -> Iterator[None]:
    """For this process and the commands that it starts."""
    cores, threads = os.sched_getaffinity(0), cv2.getNumThreads()
    os.sched_setaffinity(0, [max(cores)])
    cv2.setNumThreads(1)
    try:
        with single_threaded_blas():
            yield
    finally:
        os.sched_setaffinity(0, cores)
        cv2.setNumThreads(threads)


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path

    @property
    def training(self) -> list[Path]:
        return [self.data / "300w/lfpw/trainset", self.data / "300w/helen/trainset"]

    @property
    def yunet(self) -> str | None:
        return str(path) if (path := self.data / "yunet.onnx").exists() else None

    def folder(self, name: str) -> Path:
        return self.data / "300w" / TEST_SETS.get(name, name)

    def box_file(self, name: str) -> Path:
        folder = "Bounding Boxes" if (self.data / "300w/Bounding Boxes").is_dir() else "bounding_boxes"
        return self.data / f"300w/{folder}/bounding_boxes_{TEST_SETS.get(name, name).replace('/', '_')}.mat"

    def boxes(self, name: str) -> dict[str, Box]:
        boxes = read_boxes(self.box_file(name))
        return {
            photo: boxes[own][0] for photo, own in match_names(find_images([self.folder(name)]), boxes).names.items()
        }

    @cached_property
    def afw_photos(self) -> list[str]:
        """AFW repeats a photo for each of its faces; these are the distinct ones."""
        return list({file_fingerprint(photo): photo for photo in find_images([self.folder("AFW")])}.values())
