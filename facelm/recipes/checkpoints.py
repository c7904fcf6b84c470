"""Where the training of a network is kept until its artifact is saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from facelm.io.artifacts import fingerprint
from facelm.io.files import PathLike
from facelm.io.outputs import locked, write_small_file


@dataclass(frozen=True)
class CheckpointFile:
    path: Path
    key: bytes  # What is being trained, on what.

    def read(self) -> bytes | None:
        stored = self.path.read_bytes() if self.path.exists() else b""
        return stored.removeprefix(self.key) if stored.startswith(self.key) else None

    def write(self, state: bytes) -> None:
        write_small_file(str(self.path.absolute()), self.key + state)


class Checkpoints:
    """Hidden files beside an output, one for each network in it."""

    def __init__(self, output: PathLike) -> None:
        self._output, self.files = Path(output), list[CheckpointFile]()

    def of(self, network: str, *made_from: Any) -> CheckpointFile:
        path = self._output.with_name(f".{self._output.name}.{network}.checkpoint")
        self.files.append(CheckpointFile(path, fingerprint(made_from).encode()))
        return self.files[-1]


@contextmanager
def checkpoints(output: PathLike) -> Iterator[Checkpoints]:
    """They are removed when the block ends well."""
    with locked(Path(output).with_name(f".{Path(output).name}.checkpoint"), output):
        yield (own := Checkpoints(output))
        for file in own.files:
            file.path.unlink(missing_ok=True)
