"""Copies of photos and videos with their faces hidden."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, get_args

from PIL import ImageColor

from facelm.batch.run import RunOptions
from facelm.core.errors import FacelmError
from facelm.core.geometry import Frame
from facelm.core.picture import Picture
from facelm.core.records import Record
from facelm.core.schemes import Scheme
from facelm.core.settings import DetectionSettings
from facelm.io.originals import check_size
from facelm.io.photos import colour_profile
from facelm.io.pictures import encode_picture
from facelm.io.toml import as_config
from facelm.rendering.copies import FramePainter, Renderer
from facelm.rendering.masks import Mask, Paint, head_frame, hide
from facelm.rendering.paths import SURE_SCORE, Sweep, paths_of
from facelm.runtime.messages import counted

if TYPE_CHECKING:
    from facelm.io.video.planes import PlanarPicture
    from facelm.io.video.reading import Video, VideoFrame

log = logging.getLogger(__name__)
_SMALLEST_FACE, _LEAST_CHANCE = 12, 0.03
_NAMES_SAID = 20


def favouring_recall(options: RunOptions) -> RunOptions:
    """A face that is missed is a leak, while a false one only smudges the picture."""
    own = options.settings().detection
    chance = _LEAST_CHANCE if own.min_chance == DetectionSettings().min_chance else own.min_chance
    detection = {} if options.boxes else {"min_face": own.min_face or _SMALLEST_FACE, "min_chance": chance}
    return replace(options, config=as_config(options.config, detection=detection), videos=True)


def paint_of(mask: Mask, colour: str | None) -> Paint:
    if mask not in get_args(Mask):
        raise FacelmError(f"the mask is one of {', '.join(get_args(Mask))}, not {mask!r}")
    if colour is not None and mask != "solid":
        raise FacelmError("--colour is for --mask solid")
    try:
        red, green, blue, *_ = ImageColor.getrgb(colour or "black")
    except ValueError, TypeError, AttributeError:
        raise FacelmError(f"{colour!r} is not a colour; give a name such as black, or #rrggbb") from None
    return Paint(mask, (red, green, blue))


class Hider:
    def __init__(self, scheme: Scheme, paint: Paint, *, with_doubtful: bool) -> None:
        """`with_doubtful` says that most of the places with a low score will be no faces."""
        self._scheme, self._paint = scheme, paint
        self._with_doubtful = with_doubtful
        self._counts: dict[str, tuple[int, int]] = {}  # Of the faces in each file, and of its doubtful places.
        self.renderer = Renderer("blur", self._photo, self._video, takes_broken_videos=False)

    def say_what_was_hidden(self) -> None:
        empty = sorted(name for name, counts in self._counts.items() if not any(counts))
        faces, doubtful = (sum(counts[kind] for counts in self._counts.values()) for kind in (0, 1))
        besides = f", and {counted(doubtful, 'doubtful place')}" if doubtful else ""
        log.info("hid %s in %s%s", counted(faces, "face"), counted(len(self._counts) - len(empty), "file"), besides)
        if empty:
            more = f" and {len(empty) - _NAMES_SAID} more" * (len(empty) > _NAMES_SAID)
            log.warning("no face in %d, so check them yourself: %s%s", len(empty), ", ".join(empty[:_NAMES_SAID]), more)

    def _count(self, image: str, are_sure: list[bool]) -> None:
        doubtful = are_sure.count(False) if self._with_doubtful else 0
        self._counts[image] = len(are_sure) - doubtful, doubtful

    def _photo(self, record: Record, picture: Picture, target: str) -> bytes:
        pixels = picture.level(1).pixels.copy()
        hide(pixels, [head_frame(face, self._scheme) for face in record.faces], *self._paint)  # type: ignore[arg-type]
        self._count(record.image, [face.score >= SURE_SCORE for face in record.faces])
        return encode_picture(pixels, target, is_drawing=False, profile=colour_profile(record.image))

    def _video(self, records: Iterator[Record], video: Video) -> FramePainter:
        from facelm.io.video.planes import PlanarPicture

        first = next(records)
        paths = paths_of((each for own in ([first], records) for each in own), self._scheme, video.index.rate)
        sweep = Sweep(paths, video.index.rate)
        self._count(first.image, [path.is_mostly_sure for path in paths])

        def painted(frame: VideoFrame) -> PlanarPicture:
            picture, frames = frame.picture(), list(sweep(frame.number))
            if frame.number == first.frame:
                check_size(first, picture.width, picture.height)
            if not frames:
                return picture
            # The decoder still needs its own pixels, for the frames that follow.
            planes, colour = [plane.copy() for plane in picture.planes], picture.colours.from_rgb(self._paint.colour)
            halved = [Frame((centre - (0.5 + 0.5j)) / 2, axis / 2) for centre, axis in frames]
            for plane, own, level in zip(planes, (frames, halved, halved), colour.round().clip(0).tolist()):
                hide(plane, own, self._paint.mask, min(level, (1 << picture.colours.bits) - 1))
            return PlanarPicture(planes, picture.colours)

        return painted
