"""A folder of aligned faces, and its index."""

import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Frame, face_size, to_xy
from facelm.core.picture import Picture
from facelm.core.records import Face, Record, shape_of
from facelm.core.schemes import Scheme
from facelm.faces.crops import Style, crop_grid, cut_crop
from facelm.io.artifacts import fingerprint
from facelm.io.files import FINGERPRINT_DIGITS, PathLike, split_suffix
from facelm.io.inputs import CROP_INDEX
from facelm.io.nesting import check_nesting
from facelm.io.originals import Originals, check_original
from facelm.io.outputs import replacing, write_small_file
from facelm.io.stamps import Source
from facelm.rendering.subjects import Subjects
from facelm.runtime.messages import counted
from facelm.runtime.threads import parallel

log = logging.getLogger(__name__)
_LONGEST_STEM = 40
_SAME_FACE = 0.25  # Between the middles of two versions of a face, in face sizes.


class Cut(NamedTuple):
    style: Style
    size: int
    margin: float
    format: Literal["png", "jpg"]


class _Line(msgspec.Struct, omit_defaults=True, kw_only=True):
    """Of the index."""

    crop: str
    image: msgspec.Raw = msgspec.Raw(b'""')
    frame: int | None = None
    time: float | None = None
    track: int | None = None
    style: str
    score: float
    transform: tuple[tuple[float, float, float], tuple[float, float, float]]
    points: msgspec.Raw
    cut: str = ""  # The size, margin and format.
    source: str = ""  # Short hashes of the photo's place and content.
    check: str = ""  # A hash of the crop's file.


class _Listed(NamedTuple):
    """What is kept in memory of a line."""

    name: str
    cut: tuple[str, str]
    content: str
    middle: complex
    size: float
    check: str


type _Plan = tuple[Record, list[tuple[_Line, Frame]], Callable[[], Picture] | None]


def write_crops(subjects: Subjects, folder: PathLike, cut: Cut, jobs: int | None) -> int:
    """Returns how many photos failed."""
    index, originals, failed = Path(folder, CROP_INDEX), Originals(), set[str]()
    earlier: dict[tuple[str, int | None], list[_Listed]] = {}
    for line, _ in _lines(index):
        earlier.setdefault(_photo_of(line), []).append(_listed(line))
    there = {each.name for own in earlier.values() for each in own}
    listed, outdated = set(there), dict[str, str]()

    def plans() -> Iterator[_Plan]:
        for record in subjects.records:
            try:
                crops = [_planned(record, face, subjects.scheme, cut) for face in record.faces]
                is_done = all(os.path.exists(os.path.join(folder, line.crop)) for line, _ in crops)
                if crops and is_done:
                    check_original(record.image, record.content)
            except FacelmError as error:
                fail(record, error)
                continue
            if record.status != "error":
                yield record, crops, None if is_done else originals.opener(record)
            elif subjects.are_new:
                failed.add(record.image)

    def fail(record: Record, error: FacelmError) -> None:
        if record.image not in failed:  # A video's frames all fail alike.
            log.error("%s", error if record.image in str(error) else f"{record.image}: {error}")
        failed.add(record.image)

    def write(plan: _Plan) -> tuple[Record, list[_Line]] | None:
        record, crops, opener = plan
        try:
            picture = opener() if opener else None
            for line, grid in crops:
                if picture and not os.path.exists(path := os.path.join(folder, line.crop)):
                    pixels = cv2.cvtColor(cut_crop(picture, grid, cut.size, cut.style), cv2.COLOR_RGB2BGR)
                    write_small_file(
                        os.path.abspath(path), content := cv2.imencode(f".{cut.format}", pixels)[1].tobytes()
                    )
                    line.check = _check(content)
        except FacelmError as error:
            fail(record, error)
            return None
        return record, [line for line, _ in crops]

    with replacing(index) as partial, partial.open("w+b") as file, tempfile.TemporaryFile() as added:
        for record, lines in filter(None, parallel(write, plans(), "cropping", threads=jobs)):
            own = earlier.get((Source.of(record.image).place, record.frame), [])
            outdated |= {old.name: old.check for old in own if _is_outdated(old, record, lines, cut)}
            added.writelines(msgspec.json.encode(line) + b"\n" for line in lines if line.crop not in listed)
            listed.update(line.crop for line in lines)
        file.writelines(text for line, text in _lines(index) if line.crop in there and line.crop not in outdated)
        added.seek(0)
        shutil.copyfileobj(added, file)
    for name, check in outdated.items():
        if check in ("", _check(Path(folder, name).read_bytes())):  # One that someone has retouched stays.
            Path(folder, name).unlink()
    log.info("%s holds %s", folder, counted(len(listed) - len(outdated), "crop"))
    return len(failed)


def _planned(record: Record, face: Face, scheme: Scheme, cut: Cut) -> tuple[_Line, Frame]:
    """A crop's name is made from all that decides its pixels."""
    grid = crop_grid(shape_of(face), scheme, cut.style, cut.size, cut.margin)
    if not 0 < abs(grid.axis) < 1e5:
        raise FacelmError("a face's points do not span a crop")
    source = os.path.abspath(record.image)
    identity = fingerprint([ascii(source), record.content, record.frame, cut.style, cut.size, np.array(grid)])
    stem = re.sub(r"[^\w-]", "_", split_suffix(os.path.basename(source))[0], flags=re.ASCII)[:_LONGEST_STEM].lstrip("-")
    step, origin = complex(1 / grid.axis), complex(grid.to_face(0))
    line = _Line(
        crop=f"{stem}{'' if record.frame is None else f'_{record.frame:06}'}_{identity}.{cut.format}",
        image=msgspec.Raw(json.dumps(record.image).encode()),
        frame=record.frame,
        time=record.time,
        track=face.track,
        style=cut.style,
        score=face.score,
        transform=((step.real, -step.imag, origin.real), (step.imag, step.real, origin.imag)),
        points=msgspec.Raw(msgspec.json.encode(to_xy(grid.to_face(shape_of(face))).round(2).tolist())),
        cut=_described(cut),
        source="".join(Source.of(record.image, record.content)),
    )
    return line, grid


def _is_outdated(old: _Listed, record: Record, lines: list[_Line], cut: Cut) -> bool:
    """Of a face that has since been corrected or removed, or of a photo that has been replaced."""
    if old.cut not in ((cut.style, _described(cut)), (cut.style, "")) or any(line.crop == old.name for line in lines):
        return False
    is_replaced = bool(record.content) and old.content not in ("", Source.of(record.image, record.content).content)
    is_redone = any(abs(old.middle - new.middle) < _SAME_FACE * new.size for new in map(_listed, lines))
    return is_replaced or is_redone or ((record.reviewed or record.edited) and not record.filtered)


def _described(cut: Cut) -> str:
    return f"{cut.size} {cut.margin:g} {cut.format}"


def _photo_of(line: _Line) -> tuple[str, int | None]:
    return line.source[:8] or Source.of(json.loads(bytes(line.image))).place, line.frame


def _listed(line: _Line) -> _Listed:
    (cos, _, x), (sin, _, y) = line.transform
    shape = (np.array(json.loads(bytes(line.points)), float) @ (1, 1j) - complex(x, y)) / complex(cos, sin)
    content = line.source[8:] * (line.source[8:] != line.source[:8])
    return _Listed(line.crop, (line.style, line.cut), content, complex(np.nanmean(shape)), face_size(shape), line.check)


def _check(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:FINGERPRINT_DIGITS]


def _lines(index: Path) -> Iterator[tuple[_Line, bytes]]:
    """Those of crops that are still there."""
    if not index.exists():
        return
    with index.open("rb") as texts:
        for text in (text for text in texts if text.strip()):
            try:
                check_nesting(text)
                line = msgspec.json.decode(text, type=_Line)
            except ValueError, msgspec.DecodeError:
                raise FacelmError(f"{index}: exists and is not an index of crops; choose another folder") from None
            if os.path.basename(line.crop) == line.crop and os.path.exists(os.path.join(index.parent, line.crop)):
                yield line, text.rstrip() + b"\n"
