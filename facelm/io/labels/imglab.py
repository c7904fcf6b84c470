"""dlib's imglab XML. dlib loads a photo's stored pixels, whatever its EXIF says."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import TextIO

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, bounding_box, to_complex, to_xy
from facelm.core.records import NO_POINTS, Annotation, Origin, Record, shape_of
from facelm.io.files import PathLike
from facelm.io.labels.xml_text import DECLARATION, attribute, elements, parse_shape, stated_size
from facelm.io.marks import mark, origin_of
from facelm.io.photos import PhotoInfo

_COMMENT = "Written by facelm. Coordinates are those of the stored pixels."
_FIRST_RELEASE_COMMENT = "Model-labelled."  # Its exports were in the frame that a viewer shows.


def read_imglab(path: PathLike) -> Iterator[Annotation]:
    with open(path, "rb") as file:
        says_latin = b"ISO-8859-1" in file.readline(200).upper()
    comment = ""
    for element in elements(path):
        if element.tag == "comment":
            comment = element.text or ""
        if element.tag != "image":
            continue
        name = _as_meant(element.get("file", ""), says_latin)
        if not name:
            raise FacelmError(f"{path}: an <image> has no file")
        where = f"{path}: {name}"
        photo = Annotation(name, NO_POINTS, where, stated_size(element, where), frame="probably stored")
        if comment in (_COMMENT, _FIRST_RELEASE_COMMENT):
            photo = photo._replace(frame="stored" if comment == _COMMENT else "shown")
        yield photo
        for box in element.iterfind("box"):
            parts = box.findall("part")
            if parts and box.get("ignore", "0") == "0":
                shape = parse_shape([part.get(axis, "?") for part in parts for axis in "xy"], where)
                names = tuple(_as_meant(part.get("name", ""), says_latin) for part in parts)
                yield photo._replace(
                    shape=shape, names=names, origin=origin_of(box.findtext("label", ""), to_xy(shape))
                )


def write_imglab(file: TextIO, records: Iterable[Record]) -> None:
    """dlib holds whole pixels, and orders parts by name, so their numbers are padded."""
    file.write(f"{DECLARATION}<dataset>\n<name>facelm</name>\n<comment>{_COMMENT}</comment>\n<images>\n")
    for record in records:
        photo = PhotoInfo(record.width, record.height, record.orientation)
        width, height = photo.stored_size
        file.write(f'  <image file={attribute(record.image)} width="{width}" height="{height}">\n')
        for face in record.faces:
            box, points = face.box, face.points
            if record.orientation != 1:
                box = tuple(bounding_box(photo.to_stored(to_complex(np.reshape(box, (2, 2))))).tolist())
                points = to_xy(photo.to_stored(shape_of(face)))
            left, top, right, bottom = map(round, box)
            file.write(f'    <box top="{top}" left="{left}" width="{right - left + 1}" height="{bottom - top + 1}">\n')
            file.write(_parts(np.rint(points), face.origin))
        file.write("  </image>\n")
    file.write("</images>\n</dataset>\n")


def _parts(points: Array, origin: Origin) -> str:
    known = ~np.isnan(points[:, 0])
    label = mark(origin, points := points[known])
    template = _template(known.tobytes()) % tuple(points.astype(int).ravel().tolist())
    return (f"      <label>{label}</label>\n" if label else "") + template


@cache
def _template(known: bytes) -> str:
    digits = max(2, len(str(len(known) - 1)))
    lines = (f'      <part name="{index:0{digits}}" x="%d" y="%d"/>\n' for index, has in enumerate(known) if has)
    return "".join(lines) + "    </box>\n"


def _as_meant(text: str, says_latin: bool) -> str:
    """dlib declares ISO-8859-1, and writes the bytes of names as they are."""
    if says_latin:
        with suppress(UnicodeError):
            return text.encode("latin-1").decode()
    return text
