"""Finding input files, and writing outputs so that a failure never leaves half of one."""

import fcntl
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

from facelm.errors import FacelmError

log = logging.getLogger(__name__)
PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
IMAGE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".pnm", ".heic",
    ".heif", ".avif",
})  # fmt: skip


def as_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def split_suffix(name: str) -> tuple[str, str]:
    """A name without its extension, and the extension in lower case. pathlib is too slow for 100,000 names."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix.lower()) if stem and "/" not in suffix else (name, "")


def absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100


def places_in_folder(photos: Sequence[str], folder: PathLike, *, beside: bool = True) -> list[str]:
    """Absolute photo paths, moved into a folder with what tells them apart. With `beside`, those in it stay put."""
    prefix = absolute(os.fspath(folder)).rstrip("/") + "/"
    shared = os.path.commonprefix(photos)
    if beside and shared.startswith(prefix):
        return list(photos)
    return [prefix + photo[shared.rfind("/") + 1 :] for photo in photos]


def walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, list[str]]]:
    """Each folder, with a slash at its end, and its files' names, in a stable order. Links are followed, not loops."""
    real, prefix = os.path.realpath(folder), folder.rstrip("/") + "/"
    if real in above:
        return
    names: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            (folders if entry.is_dir() else names).append(entry.name)
    # macOS leaves "._name" files of metadata, with the photo's extension, on foreign disks and in archives.
    yield prefix, sorted(name for name in names if not name.startswith("._"))
    for name in sorted(folders):
        if os.access(prefix + name, os.R_OK | os.X_OK):
            yield from walk(prefix + name, above | {real})
        else:
            yield prefix, [name + "/"]


def find_images(inputs: Iterable[PathLike]) -> Iterator[str]:
    """Files as they are named, and the images in folders. A folder that cannot be read is passed on to fail."""
    others = 0
    for given in (os.fspath(path) for path in inputs):
        if not (Path(given).is_dir() and os.access(given, os.R_OK | os.X_OK)):
            yield given
            continue
        for prefix, names in walk(given):
            for name in names:
                if split_suffix(name)[1] in IMAGE_SUFFIXES or name.endswith("/"):
                    yield prefix + name
                else:
                    others += 1
    if others:
        log.info("passed over %d files without an image extension", others)


def open_text(path: PathLike | int) -> TextIO:
    """Bytes that are not UTF-8 are kept, as they are in file names."""
    return open(path, encoding="utf-8-sig", errors="surrogateescape", newline="")  # noqa: PTH123


def read_text(path: PathLike) -> str:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return require_text(file.read().decode("utf-8-sig", "surrogateescape"), path)


def require_text(text: str, path: PathLike) -> str:
    if "\0" in text:
        raise FacelmError(f"{path}: not UTF-8 text; save it as UTF-8")
    return text


def check_output(output: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Fail now, and not after the work, if the output cannot be written or is one of the inputs."""
    path = Path(output)
    if path.exists() and not path.is_file():
        raise FacelmError(f"{output}: not a regular file; name the file to write")
    if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
        raise FacelmError(f"{output}: this is also an input; choose another output")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise FacelmError(f"{output}: cannot write in {folder}")


def lock(file: IO[bytes], output: PathLike) -> None:
    """Hold a file until it is closed or its process dies."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise FacelmError(f"{output}: another run is writing this file") from None


@contextmanager
def replacing(output: PathLike) -> Iterator[Path]:
    """A hidden path beside the output, which becomes the output when the block succeeds.

    Its name is fixed, so the next run reuses what a killed one left.
    """
    path = Path(output).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("ab") as held:
        lock(held, output)
        try:
            yield partial
            os.fsync(held.fileno())
            partial.replace(path)
        except OSError as error:
            raise FacelmError(f"{error.filename or output}: {error.strerror or error}") from None
        finally:
            partial.unlink(missing_ok=True)


def write_small_file(path: str, content: bytes) -> None:
    """Whole or not at all, like `replacing`, but with no lock or sync, which would take longer than the writing."""
    partial = f"{path.rpartition('/')[0]}/.facelm-{os.getpid()}-{threading.get_ident()}.partial"
    try:
        with open(partial, "wb") as file:  # noqa: PTH123
            file.write(content)
        os.replace(partial, path)  # noqa: PTH105
    except OSError as error:
        Path(partial).unlink(missing_ok=True)
        raise FacelmError(f"{path}: {error.strerror}") from None


@contextmanager
def writing_text(output: PathLike) -> Iterator[TextIO]:
    with (
        replacing(output) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        yield file
