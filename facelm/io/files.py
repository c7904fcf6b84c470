"""Finding input files, and reading text."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from facelm.core.errors import FacelmError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
IMAGE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".pnm", ".heic",
    ".heif", ".avif",
})  # fmt: skip
VIDEO_SUFFIXES = frozenset({
    ".mp4", ".m4v", ".mov", ".qt", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mpe", ".m2v", ".vob", ".mod", ".ts",
    ".mts", ".m2ts", ".m2t", ".wmv", ".flv", ".f4v", ".3gp", ".3g2", ".ogv", ".dv", ".mxf", ".nut", ".y4m",
})  # fmt: skip
FINGERPRINT_DIGITS = 16


def as_path(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FacelmError(f"a file or a folder must be named by a string or a path, not {type(path).__name__}")
    return os.fspath(path)


def as_list(paths: Paths) -> list[PathLike]:
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
    listed: list[Any] = list(paths) if several else [paths]  # type: ignore[arg-type]
    for path in listed:
        as_path(path)
    return listed


def split_suffix(name: str) -> tuple[str, str]:
    """A name without its extension, and the extension in lower case. pathlib is too slow for 100,000 names."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix.lower()) if stem and "/" not in suffix and os.sep not in suffix else (name, "")


def is_photo(path: PathLike) -> bool:
    return split_suffix(os.fspath(path))[1] in IMAGE_SUFFIXES


def is_video(path: PathLike) -> bool:
    return split_suffix(os.fspath(path))[1] in VIDEO_SUFFIXES


def is_utf8(text: str) -> bool:
    """Bytes that are not UTF-8 are kept as surrogates, in text files as in file names."""
    return text.isascii() or not any("\udc80" <= letter <= "\udcff" for letter in text)


def common_folder(paths: Sequence[str]) -> str:
    """What absolute paths share, up to and with the last separator."""
    shared = os.path.commonprefix(paths)
    return shared[: shared.rfind(os.sep) + 1]


def places_in_folder(photos: Sequence[str], folder: PathLike, *, beside: bool = True) -> list[str]:
    """Absolute photo paths, moved into a folder with what tells them apart. With `beside`, those in it stay put."""
    prefix, shared = os.path.join(os.path.abspath(folder), ""), common_folder(photos)
    if beside and shared.startswith(prefix):
        return list(photos)
    if shared:
        return [prefix + photo[len(shared) :] for photo in photos]
    return [prefix + photo.replace(":", "").lstrip(os.sep) for photo in photos]  # They are on several Windows drives.


def walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, list[str]]]:
    """Each folder, ending in a separator, and its files' names, in a stable order. Links are followed, not loops."""
    real, prefix = os.path.realpath(folder), os.path.join(folder.rstrip("/" + os.sep) or folder, "")
    if real in above:
        return
    names: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            is_folder = os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
            (folders if is_folder else names).append(entry.name)
    # macOS leaves "._name" files of metadata, with the photo's extension, on foreign disks and in archives.
    yield prefix, sorted(name for name in names if not name.startswith("._"))
    for name in sorted(folders):
        if os.access(prefix + name, os.R_OK | os.X_OK):
            yield from walk(prefix + name, above | {real})
        else:
            yield prefix, [name + os.sep]


def find_images(inputs: Iterable[PathLike]) -> Iterator[str]:
    """Files as they are named, and the images in folders."""
    for given in map(as_path, inputs):
        if is_readable_folder(given):
            yield from (prefix + name for prefix, names in walk(given) for name in names if is_photo(name))
        else:
            yield given


def is_readable_folder(path: str) -> bool:
    return os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK)


def check_regular(path: PathLike) -> None:
    """Reading a named pipe that nobody writes to would never end."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        raise FacelmError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if not os.path.isfile(path):
        raise FacelmError(f"{path}: not a regular file")


def file_fingerprint(path: PathLike) -> str:
    check_regular(path)
    try:
        with open(path, "rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:FINGERPRINT_DIGITS]
    except OSError as error:
        raise FacelmError(f"{path}: {error.strerror}") from None


def open_text(path: PathLike) -> TextIO:
    return open(path, encoding="utf-8-sig", errors="surrogateescape", newline="")


def read_text(path: PathLike) -> str:
    with open(path, "rb", buffering=0) as file:
        return require_text(file.read().decode("utf-8-sig", "surrogateescape"), path)


def require_text(text: str, path: PathLike) -> str:
    if "\0" in text:
        raise FacelmError(f"{path}: not UTF-8 text; save it as UTF-8")
    return text
