"""Landmarks drawn on photos and videos."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from facelm.core.errors import FacelmError
from facelm.core.picture import Picture
from facelm.core.records import Record
from facelm.evaluation.drawing import Painter
from facelm.io.originals import check_size
from facelm.io.pictures import encode_picture
from facelm.rendering.copies import FramePainter, Renderer

if TYPE_CHECKING:
    from facelm.io.video.planes import PlanarPicture
    from facelm.io.video.reading import Video, VideoFrame

_LONGEST_HOLD = 1.0  # Seconds for which a frame's faces stand in for frames that have no record.


def overlay_renderer(paint: Painter, ending: str = "") -> Renderer:
    def photo(record: Record, picture: Picture, target: str) -> bytes:
        return encode_picture(paint(picture, record.faces), target)

    def video(records: Iterator[Record], original: Video) -> FramePainter:
        from facelm.io.video.writing import from_rgb

        if ending:
            raise FacelmError(f"{original.path}: voting maps are drawn for photos, and this is a video")
        current, coming = None, next(records, None)

        def painted(frame: VideoFrame) -> PlanarPicture:
            nonlocal current, coming
            while coming and _number(coming) <= frame.number:
                current, coming = coming, next(records, None)
            picture = frame.picture()
            if current and current.frame == frame.number:
                check_size(current, picture.width, picture.height)
            elif current and _number(coming or frame) - _number(current) > _LONGEST_HOLD * original.index.rate:
                current = None
            return from_rgb(paint(picture, current.faces if current else ()))

        return painted

    return Renderer("draw", photo, video, ending=ending)


def _number(frame: Record | VideoFrame) -> int:
    return (frame.frame or 0) if isinstance(frame, Record) else frame.number
