"""`crop`."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, to_xy
from facelm.core.picture import Picture
from facelm.core.records import Face, Record, shape_of
from facelm.core.schemes import Scheme
from facelm.faces.crops import MARGIN, SIZES, Style, check_style, crop_grid, cut_crop
from facelm.io.artifacts import fingerprint
from facelm.io.datasets import recognise
from facelm.io.files import PathLike, split_suffix
from facelm.io.outputs import check_output, replacing, write_small_file
from facelm.io.photos import Photo, open_picture
from facelm.io.sources import read_source
from facelm.io.toml import SchemeLike, load_scheme
from facelm.io.video import Pictures
from facelm.runtime.threads import parallel

log = logging.getLogger(__name__)
INDEX = "index.jsonl"
_SIDES = range(8, 4097)
_LONGEST_STEM = 40


class _Crop(NamedTuple):
    name: str
    grid: Frame
    line: bytes  # Of the index.


class _Listed(msgspec.Struct):
    crop: str


def crop_face(
    image: Photo,
    face: Face,
    style: Style = "box",
    *,
    size: int | None = None,
    margin: float = MARGIN,
    scheme: SchemeLike | None = None,
) -> Array:
    """One face of an image as uint8 RGB (size, size, 3). The options are those of `crop`.

    scheme: Needed unless the points are in a built-in one; a `Localizer` and a `Record` each have theirs.
    """
    shape = shape_of(face)
    found = load_scheme(scheme) if scheme else recognise([shape], lenient=True)
    size = _checked_size(found, style, size, margin)
    if len(found) != len(shape):
        raise FacelmError(f"the face has {len(shape)} points, but the scheme {found.name} has {len(found)}")
    return cut_crop(open_picture(image, colour=True), crop_grid(shape, found, style, size, margin), size, style)


def crop(
    results: PathLike,
    output: PathLike,
    *,
    style: Style = "box",
    size: int | None = None,
    margin: float = MARGIN,
    format: Literal["png", "jpg"] = "png",
    jobs: int | None = None,
    root: PathLike | None = None,
    scheme: SchemeLike | None = None,
) -> int:
    """Write each face of results or labels into a folder, aligned, and list them in its `index.jsonl`.

    A crop's name is made from all that decides its pixels, so one that exists is not made again, and none is replaced.
    Returns how many photos failed.

    size: The side in pixels. The default is 112 for `arcface`, and else 256.
    margin: For `box`: face sizes on each side.
    jobs: Threads. The default is the cores available.
    """
    index = Path(output, INDEX)
    check_output(index, [results])
    found, records = read_source(results, scheme, root, with_mean=True)
    side, pictures, folder = _checked_size(found, style, size, margin), Pictures(), os.path.abspath(output)
    listed: set[str] = set()
    failed = 0

    def plans() -> Iterator[tuple[Record, list[_Crop], Callable[[], Picture] | None]]:
        nonlocal failed
        for record in records:
            try:
                crops = [
                    _plan(record, number, found, style, side, margin, format) for number in range(len(record.faces))
                ]
            except FacelmError as error:
                log.error("%s: %s", record.image, error)
                failed += 1
                continue
            is_done = all(os.path.exists(os.path.join(folder, each.name)) for each in crops)
            yield record, crops, None if is_done else pictures.opener(record)

    def write(plan: tuple[Record, list[_Crop], Callable[[], Picture] | None]) -> list[_Crop] | None:
        _, crops, opener = plan
        try:
            picture = opener() if opener else None
            missing = [each for each in crops if not os.path.exists(os.path.join(folder, each.name))]
            patches = [cut_crop(picture, each.grid, side, style) for each in missing] if picture else []
        except FacelmError as error:
            log.error("%s", error)
            return None
        for each, patch in zip(missing, patches):
            encoded = cv2.imencode(f".{format}", cv2.cvtColor(patch, cv2.COLOR_RGB2BGR))[1]
            write_small_file(os.path.join(folder, each.name), encoded.tobytes())
        return crops

    with replacing(index) as partial, partial.open("wb") as file:
        for name, line in _earlier_lines(index):
            listed.add(name)
            file.write(line)
        for crops in parallel(write, plans(), "cropping", threads=jobs):
            failed += crops is None
            for each in crops or ():
                if each.name not in listed:
                    listed.add(each.name)
                    file.write(each.line)
    log.info("%s holds %d crops", output, len(listed))
    return failed


def _checked_size(scheme: Scheme, style: Style, size: int | None, margin: float) -> int:
    check_style(scheme, style)
    if (size is not None and size not in _SIDES) or not 0 <= margin <= 5:
        raise FacelmError(f"a crop's size is {_SIDES[0]} to {_SIDES[-1]} pixels, and its margin 0 to 5")
    return size or SIZES[style]


def _plan(record: Record, number: int, scheme: Scheme, style: Style, side: int, margin: float, ending: str) -> _Crop:
    face = record.faces[number]
    grid = crop_grid(shape_of(face), scheme, style, side, margin)
    if not 0 < abs(grid.axis) < 1e5:
        raise FacelmError("a face's points do not span a crop")
    source = os.path.abspath(record.image)
    identity = fingerprint([ascii(source), record.content, record.frame, style, side, np.array(grid)])
    stem = re.sub(r"[^\w-]", "_", split_suffix(os.path.basename(source))[0], flags=re.ASCII)[:_LONGEST_STEM].lstrip("-")
    name = f"{stem}{'' if record.frame is None else f'_{record.frame:06}'}_{identity}.{ending}"
    step, origin = 1 / grid.axis, grid.to_face(0)
    entry = {
        "crop": name,
        "image": msgspec.Raw(json.dumps(record.image).encode()),
        **({} if record.frame is None else {"frame": record.frame, "time": record.time, "track": face.track}),
        "style": style,
        "score": face.score,
        "transform": [[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]],
        "points": to_xy(grid.to_face(shape_of(face))).round(2).tolist(),
    }
    return _Crop(name, grid, msgspec.json.encode(entry) + b"\n")


def _earlier_lines(index: Path) -> Iterator[tuple[str, bytes]]:
    """Those of crops that are still there."""
    if not index.exists():
        return
    with index.open("rb") as lines:
        for line in (line for line in lines if line.strip()):
            try:
                name = msgspec.json.decode(line, type=_Listed).crop
            except (msgspec.DecodeError, RecursionError):
                raise FacelmError(f"{index}: exists and is not an index of crops; choose another folder") from None
            if os.path.exists(os.path.join(index.parent, name)):
                yield name, line.rstrip() + b"\n"
