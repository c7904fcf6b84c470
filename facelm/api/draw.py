"""`draw`."""

import logging
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from facelm.core.errors import FacelmError
from facelm.core.records import LabelFrame, Record
from facelm.evaluation.drawing import Painter, overlay
from facelm.io import artifacts
from facelm.io.drawn import check_picture_output, encode_picture, write_picture
from facelm.io.files import PathLike, Paths, is_video, places_in_folder, split_suffix
from facelm.io.outputs import replacing
from facelm.io.results.files import result_format
from facelm.io.sources import read_source
from facelm.io.toml import ConfigLike, SchemeLike
from facelm.io.video import Pictures, write_video
from facelm.runtime.messages import progress
from facelm.runtime.threads import parallel

log = logging.getLogger(__name__)
_WRITTEN = (".jpg", ".jpeg", ".png", ".mp4")


def draw(
    source: PathLike,
    output: PathLike,
    *,
    numbers: bool = False,
    pose: bool = False,
    maps: bool = False,
    model: Paths = (),
    config: ConfigLike = None,
    database: PathLike | None = None,
    root: PathLike | None = None,
    scheme: SchemeLike | None = None,
    label_frame: LabelFrame | None = None,
    overwrite: bool = False,
) -> int:
    """Draw results or labels into a folder, or a weights artifact into one picture. Returns how many photos failed.

    numbers, pose: Add each point's number, or the head's axes.
    maps: Draw each face's voting maps instead, with `model` and `config`.
    database: For weights, the database whose faces go behind them.
    """
    if result_format(source) == "h5" and artifacts.read_header(source, "results", "weights").kind == "weights":
        from facelm.api.draw_voting import draw_weights

        draw_weights(source, database, output, overwrite)
        return 0
    found, all_records = read_source(source, scheme, root, label_frame)
    paint: Painter = partial(overlay, scheme=found, numbers=numbers, pose=pose)
    if maps:
        from facelm.api.draw_voting import map_painter

        paint = map_painter(source, model, config, found)
    with tempfile.TemporaryFile() as spool:
        # Names depend on all the photos, so their records wait on disk.
        inputs: dict[str, tuple[int, int]] = {}
        for image, own in groupby(all_records, lambda record: os.path.abspath(record.image)):
            start, drawable = (
                spool.tell(),
                (each for each in own if each.faces or (each.status == "no_face" and not maps)),
            )
            if count := sum(bool(spool.write(pickle.dumps(each))) for each in drawable):
                inputs[image] = start, count
        if maps and any(map(is_video, inputs)):
            raise FacelmError(f"{source}: voting maps are drawn for photos, and this holds a video")
        targets, photos = (
            _targets(list(inputs), output, ".maps.jpg" if maps else ""),
            set(map(os.path.realpath, inputs)),
        )
        for target in targets:
            if os.path.realpath(target) in photos:
                raise FacelmError(f"{target}: this is one of the photos; draw into another folder")
            check_picture_output(target, overwrite)

        def records_of(image: str) -> Iterator[Record]:
            spool.seek(inputs[image][0])
            return (pickle.load(spool) for _ in range(inputs[image][1]))

        places = dict(zip(inputs, targets))
        stills = ((next(records_of(image)), places[image]) for image in inputs if not is_video(image))
        failed = sum(parallel(lambda still: _fails(partial(_draw_photo, *still, paint)), stills, "drawing"))
        return failed + sum(
            _fails(partial(_draw_video, records_of(image), places[image], paint)) for image in filter(is_video, inputs)
        )


def _fails(drawing: Callable[[], None]) -> bool:
    try:
        drawing()
    except FacelmError as error:
        log.error("%s", error)
        return True
    return False


def _draw_photo(record: Record, target: str, paint: Painter) -> None:
    write_picture(target, encode_picture(paint(Pictures().opener(record)(), record.faces), target))


def _draw_video(records: Iterator[Record], target: str, paint: Painter) -> None:
    pictures = Pictures()
    frames = (
        (record.time or 0.0, paint(pictures.opener(record)(), record.faces)) for record in progress(records, "drawing")
    )
    with replacing(target) as partial_file:
        write_video(partial_file, frames)


def _targets(images: list[str], output: PathLike, ending: str) -> list[str]:
    """A JPEG, PNG or MP4 keeps its name; others gain `.jpg` or `.mp4`, until no two are the same."""
    suffix = split_suffix(str(output))[1]
    if os.path.isfile(output) or (suffix in _WRITTEN and not os.path.isdir(output)):
        if len(images) != 1:
            raise FacelmError(f"{output}: {len(images)} pictures need a folder")
        if is_video(images[0]) != (suffix == ".mp4"):
            raise FacelmError(f"{output}: a video is drawn as .mp4, and a photo as .jpg or .png")
        return [str(output)]
    places = places_in_folder(images, output, beside=False)
    taken, targets = set(places), []
    for place in places:
        if ending or split_suffix(place)[1] not in _WRITTEN:
            added = ending or (".mp4" if is_video(place) else ".jpg")
            while (place := place + added) in taken:
                continue
            taken.add(place)
        targets.append(place)
    return targets
