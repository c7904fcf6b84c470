"""Which photo a record means. A record with `content` means that content, and no other file of that name."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from facelm.core.errors import FacelmError
from facelm.core.picture import Picture
from facelm.core.records import Record
from facelm.io.files import file_fingerprint
from facelm.io.photos import open_picture

if TYPE_CHECKING:
    from facelm.io.video.reading import Video


class PhotoGone(FacelmError):
    """As against one that has been replaced."""


def check_original(image: str, content: str) -> None:
    try:
        status = os.stat(image)
    except OSError, ValueError:
        raise PhotoGone(f"{image}: no such file; if the photos have moved, name their folder with --root") from None
    if content and _fingerprint(image, status.st_ino, status.st_size, status.st_ctime_ns) != content:
        raise FacelmError(
            f"{image}: not the file that these results were made from; "
            "name the right one's folder with --root, or run `facelm localize` again with --resume"
        )


def open_original(record: Record) -> Picture:
    """A photo in RGB."""
    check_original(record.image, record.content)
    return _of_recorded_size(open_picture(record.image, colour=True), record)


class Originals:
    """The photos and frames that records stand for. Frames are quickest to get in their order."""

    def __init__(self) -> None:
        self._video: Video | None = None

    def opener(self, record: Record) -> Callable[[], Picture]:
        """Call this in order; what it returns may be called from any thread, and raises if there is no picture."""
        if record.frame is None:
            return partial(open_original, record)
        from facelm.io.video.reading import Video

        try:
            check_original(record.image, record.content)
            if not self._video or self._video.path != record.image:
                self._video = Video(record.image)
            return partial(_of_recorded_size, self._video.frame(record.frame).picture(), record)
        except FacelmError as error:
            return partial(_raise, error)


def _of_recorded_size(picture: Picture, record: Record) -> Picture:
    check_size(record, picture.width, picture.height)
    return picture


def check_size(record: Record, width: int, height: int) -> None:
    if record.height and (width, height) != (record.width, record.height):
        raise FacelmError(f"{record.image}: not the {record.width}×{record.height} photo of these results")


def _raise(error: FacelmError) -> Picture:
    raise error


@lru_cache(8)
def _fingerprint(image: str, *version: int) -> str:
    """A video is asked for once for each of its frames."""
    return file_fingerprint(image)
