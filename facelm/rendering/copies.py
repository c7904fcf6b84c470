"""A changed copy of each photo and video: where it goes, what it may replace, and going on when one fails."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from facelm.core.errors import FacelmError
from facelm.core.picture import Picture
from facelm.core.records import Record
from facelm.io.files import PathLike, Paths, as_list, as_path, file_fingerprint, places_in_folder, split_suffix
from facelm.io.originals import check_original, open_original
from facelm.io.pictures import PICTURE_SUFFIXES, VIDEO_CONTAINERS
from facelm.io.replacement import check_output, unless_made_like
from facelm.io.spool import Spool, Stretch
from facelm.io.stamps import Source, Stamp, write_stamped
from facelm.rendering.subjects import Subjects
from facelm.runtime.messages import progress
from facelm.runtime.threads import parallel

if TYPE_CHECKING:
    from facelm.io.video.planes import PlanarPicture
    from facelm.io.video.reading import Video, VideoFrame

log = logging.getLogger(__name__)
type FramePainter = Callable[[VideoFrame], PlanarPicture]


class Renderer(NamedTuple):
    command: str
    photo: Callable[[Record, Picture, str], bytes]  # Gives the file's content, for the name of that file.
    video: Callable[[Iterator[Record], Video], FramePainter]
    takes_broken_videos: bool = True
    ending: str = ""  # For the names of pictures that are not simply copies.


class _Original(NamedTuple):
    image: str
    content: str
    is_video: bool
    records: Stretch


def check_single_target(source: Paths, output: PathLike, command: str, overwrite: bool) -> None:
    """What can be refused before the faces are looked for."""
    sources = as_list(source)
    if os.path.isfile(as_path(output)):
        check_output(output, sources, True, lambda _: None)
        if not overwrite and len(sources) == 1 and os.path.isfile(sources[0]):
            stamp = Stamp.of(command, [Source.of(sources[0], file_fingerprint(sources[0]))])
            check_output(output, (), overwrite, unless_made_like(stamp))


def write_copies(subjects: Subjects, output: PathLike, renderer: Renderer, overwrite: bool, jobs: int | None) -> int:
    """Returns how many files failed."""
    with Spool[Record]() as spool:
        # Names depend on all the photos, so their records wait on disk.
        originals, failed = _spooled(subjects, spool, renderer)
        images = {each.image: each.is_video for each in originals}
        targets = dict(zip(images, _targets(images, output, renderer.ending)))
        inputs = set(map(os.path.realpath, images))

        def stamp(original: _Original) -> Stamp:
            return Stamp.of(renderer.command, [Source.of(original.image, original.content)])

        for each in originals:
            if os.path.realpath(targets[each.image]) in inputs:
                raise FacelmError(f"{targets[each.image]}: this is one of the photos; choose another output")
            check_output(targets[each.image], (), overwrite, unless_made_like(stamp(each)))

        def fails(original: _Original) -> bool:
            write = _write_video if original.is_video else _write_photo
            try:
                write(spool.read(original.records), original, targets[original.image], renderer, stamp(original))
            except FacelmError as error:
                log.error("%s", error)
                return True
            return False

        failed += sum(parallel(fails, [each for each in originals if not each.is_video], "writing", threads=jobs))
        return failed + sum(fails(each) for each in originals if each.is_video)


def _spooled(subjects: Subjects, spool: Spool[Record], renderer: Renderer) -> tuple[list[_Original], int]:
    originals, failed = [], 0
    for image, own in groupby(subjects.records, lambda record: os.path.abspath(record.image)):
        errors: list[Record] = []
        parts = []
        for (content, is_video), records in groupby(_without_errors(own, errors), _file_of):
            parts.append(_Original(image, content, is_video, spool.add(replace(each, scheme=None) for each in records)))
        is_broken = any(error.frame is None for error in errors) and not renderer.takes_broken_videos
        if is_broken and not subjects.are_new:
            log.error("%s; so it gets no copy", errors[-1].error or f"{image}: failed")
        failed += is_broken or (subjects.are_new and bool(errors))
        originals += [] if is_broken else parts
    if not originals and not failed:
        raise FacelmError("there is no photo or video to work on")
    return originals, failed


def _without_errors(records: Iterable[Record], errors: list[Record]) -> Iterator[Record]:
    for record in records:
        if record.status == "error":
            errors.append(record)
        else:
            yield record


def _file_of(record: Record) -> tuple[str, bool]:
    return record.content, record.frame is not None


def _write_photo(records: Iterator[Record], _: _Original, target: str, renderer: Renderer, stamp: Stamp) -> None:
    record = next(records)
    write_stamped(target, renderer.photo(record, open_original(record), target), stamp)


def _write_video(records: Iterator[Record], original: _Original, target: str, renderer: Renderer, stamp: Stamp) -> None:
    from facelm.io.video.reading import Video, VideoFrame
    from facelm.io.video.writing import write_video

    check_original(original.image, original.content)
    video = Video(original.image)
    paint = renderer.video(records, video)
    frames = (frame for frame in video.frames() if isinstance(frame, VideoFrame))
    counted = progress(frames, os.path.basename(target), video.index.count)
    write_video(target, original.image, ((frame.time, paint(frame)) for frame in counted), stamp)


def _targets(images: dict[str, bool], output: PathLike, ending: str) -> list[str]:
    """Each keeps its stem, and its extension if that can be written. Of two that would be one, both keep their name."""
    suffix = split_suffix(os.fspath(output))[1]
    if os.path.isfile(output) or (suffix in PICTURE_SUFFIXES + tuple(VIDEO_CONTAINERS) and not os.path.isdir(output)):
        if len(images) > 1:
            raise FacelmError(
                f"{output}: {len(images)} files need a folder, such as -o {split_suffix(str(output))[0]}/"
            )
        if any(suffix not in _written_as(is_video) for is_video in images.values()):
            kinds = _written_as(any(images.values()))
            raise FacelmError(f"{output}: the name of this copy must end in one of {', '.join(kinds)}")
        return [os.fspath(output)]
    places = places_in_folder(list(images), output, beside=False) if images else []
    renamed = partial(_renamed, ending=ending)
    counts = Counter(name.lower() for name in map(renamed, places, images.values()))
    taken, targets = set(map(str.lower, places)), []
    for place, is_video in zip(places, images.values()):
        if (target := renamed(place, is_video)) != place and counts[target.lower()] > 1:
            target = place
            while (target := target + _written_as(is_video)[0]).lower() in taken:
                continue
        taken.add(target.lower())
        targets.append(target)
    return targets


def _renamed(place: str, is_video: bool, ending: str) -> str:
    stem, suffix = split_suffix(place)
    return place + ending if ending or suffix in _written_as(is_video) else stem + _written_as(is_video)[0]


def _written_as(is_video: bool) -> tuple[str, ...]:
    return tuple(VIDEO_CONTAINERS) if is_video else PICTURE_SUFFIXES
