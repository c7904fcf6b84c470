"""Writing outputs so that a failure never leaves half of one, and telling later whether anyone has changed them."""

import hashlib
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from facelm.core.errors import FacelmError
from facelm.io.files import FINGERPRINT_DIGITS, PathLike

_BLOCK = 1 << 18


def check_output(output: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Fail now, and not after the work, if the output cannot be written or is one of the inputs."""
    path = Path(output)
    if path.exists() and not path.is_file():
        raise FacelmError(f"{output}: not a regular file; name the file to write")
    if path.exists() and any(os.path.exists(given) and path.samefile(given) for given in inputs):
        raise FacelmError(f"{output}: this is also an input; choose another output")
    folder = next((parent for parent in path.absolute().parents if parent.exists()), path.parent)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise FacelmError(f"{output}: cannot write in {folder}")


@contextmanager
def locked(path: PathLike, output: PathLike) -> Iterator[None]:
    """Keep other runs from a path, which serves this output, until the block ends or this process dies."""
    from filelock import FileLock, Timeout

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    marker = Path(path).with_name(f".{Path(path).name.lstrip('.')}.lock")
    lock = FileLock(marker, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise FacelmError(f"{output}: another run is writing this file") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes it on release instead.
            marker.unlink()
        lock.release()


def create_like(path: PathLike, earlier: PathLike) -> None:
    """Make sure that a file exists, and that nobody may read it who may not read the one that it stands in for."""
    Path(path).touch()
    if os.path.exists(earlier):
        os.chmod(path, os.stat(earlier).st_mode & 0o777 | 0o600)


@contextmanager
def replacing(output: PathLike) -> Iterator[Path]:
    """A hidden path beside the output, which becomes the output when the block succeeds.

    Its name is fixed, so the next run reuses what a killed one left.
    """
    path = Path(os.path.realpath(output))
    partial = path.with_name(f".{path.name}.partial")
    with locked(partial, output):
        try:
            create_like(partial, path)
            yield partial
            with partial.open("ab") as written:
                os.fsync(written.fileno())
            _move_over(partial, path)
        except OSError as error:
            cause = error.filename2 or error.filename or output
            raise FacelmError(f"{cause}: {error.strerror or error}") from None
        finally:
            partial.unlink(missing_ok=True)


def write_small_file(path: str, content: bytes) -> None:
    """Whole or not at all, like `replacing`, but with no lock or sync, which would take longer than the writing."""
    partial = os.path.join(os.path.dirname(path), f".facelm-{os.getpid()}-{threading.get_ident()}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
        _move_over(partial, path)
    except OSError as error:
        Path(partial).unlink(missing_ok=True)
        raise FacelmError(f"{path}: {error.strerror}") from None


@contextmanager
def writing_text(output: PathLike) -> Iterator[TextIO]:
    with replacing(output) as partial, create_text(partial) as file:
        yield file


def create_text(path: PathLike) -> TextIO:
    return open(path, "w", encoding="utf-8", errors="surrogateescape", newline="")


def _move_over(partial: PathLike, path: PathLike) -> None:
    if os.path.exists(path):
        shutil.copymode(path, partial)
    os.replace(partial, path)


class Seal(NamedTuple):
    """How a format ends in a hash of all that comes before it. Any edit breaks it, also a deleted last row."""

    replaced: bytes  # The unsealed file's ending.
    before: bytes
    after: bytes

    def put_on(self, path: PathLike) -> None:
        with open(path, "r+b") as file:
            file.seek(-len(self.replaced), os.SEEK_END)
            file.write(self.before)
            file.write(_digest(file, file.tell()) + self.after)

    def holds(self, path: PathLike) -> bool | None:
        """None if the file has no seal."""
        with open(path, "rb") as file:
            length = file.seek(0, os.SEEK_END) - FINGERPRINT_DIGITS - len(self.after)
            file.seek(max(0, length - len(self.before)))
            ending = file.read()
            if not (length > 0 and ending.startswith(self.before)):
                return None
            return ending == self.before + _digest(file, length) + self.after


def _digest(file: BinaryIO, length: int) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, length, _BLOCK):
        digest.update(file.read(min(_BLOCK, length - start)))
    return digest.hexdigest()[:FINGERPRINT_DIGITS].encode()
