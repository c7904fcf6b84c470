"""Writing outputs so that a failure never leaves half of one, and telling later whether anyone has changed them."""

import hashlib
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from facelm.core.errors import FacelmError
from facelm.io.files import FINGERPRINT_DIGITS, PathLike

SEAL_BYTES = 600  # At most, with its note.
_BLOCK = 1 << 18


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
        # Only the holder removes the file, and filelock refuses a lock that it got on a removed file, so two runs
        # never hold one at once. Windows removes it on release instead.
        with suppress(OSError):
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


class Sealed(NamedTuple):
    is_whole: bool
    note: str


class Seal(NamedTuple):
    """How a format ends in a note and a hash of all before it. Any edit breaks it, even a deleted last row."""

    replaced: bytes  # The unsealed file's ending.
    before: bytes
    after: bytes

    def put_on(self, path: PathLike, note: str = "") -> None:
        with open(path, "r+b") as file:
            file.seek(-len(self.replaced), os.SEEK_END)
            file.write(self.before + note.encode())
            file.write(digest(file, file.tell()) + self.after)

    def read(self, path: PathLike) -> Sealed | None:
        return read_seal(path, re.escape(self.before), rb"(?=.{%d}\Z)%s" % (len(self.after), re.escape(self.after)))


def read_seal(path: PathLike, before: bytes, after: bytes) -> Sealed | None:
    """`before` and `after` are patterns. None if the file has no seal."""
    with open(path, "rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - SEAL_BYTES))
        found = re.match(rb"(?s).*%s([\w:]*)(.{%d})%s" % (before, FINGERPRINT_DIGITS, after), file.read())
        return found and Sealed(found[2] == digest(file, start + found.start(2)), found[1].decode())


def digest(file: BinaryIO, length: int) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, length, _BLOCK):
        digest.update(file.read(min(_BLOCK, length - start)))
    return digest.hexdigest()[:FINGERPRINT_DIGITS].encode()
