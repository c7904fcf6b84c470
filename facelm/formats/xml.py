"""dlib's imglab XML and CVAT's "for images 1.1" XML."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TextIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec
import numpy as np

from facelm.errors import FacelmError
from facelm.files import PathLike
from facelm.formats.table import parse_numbers
from facelm.geometry import Array, to_complex
from facelm.records import Annotation, Record

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_DECLARATION = '<?xml version="1.0" encoding="utf-8"?>\n'
_MISSING = complex(np.nan, np.nan)


def read_xml_labels(path: PathLike) -> list[Annotation]:
    """Points that have names are put in the natural order of all names in the file; those a face lacks are NaN."""
    faces: list[tuple[Annotation, tuple[str, ...]]] = []
    try:
        for _, element in ElementTree.iterparse(path):
            if element.tag == "image":
                faces += _faces(element, str(path))
                element.clear()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise FacelmError(f"{path}: not valid XML: {error}") from None
    layouts = {names for _, names in faces}
    ordered = sorted({name for names in layouts for name in names}, key=_natural_order)
    places = {names: np.array([ordered.index(name) for name in names]) for names in layouts}
    annotations = []
    for face, names in faces:
        shape = np.full(len(ordered), _MISSING) if names else face.shape
        if names:
            shape[places[names]] = face.shape
        annotations.append(face._replace(shape=shape))
    return annotations


def write_imglab(file: TextIO, records: Iterable[Record], point_count: int) -> None:
    """dlib holds whole pixels, and orders parts by name, so their numbers are padded."""
    file.write(f"{_DECLARATION}<dataset>\n<name>facelm</name>\n<comment>Model-labelled.</comment>\n<images>\n")
    for record in records:
        file.write(f'  <image file={_attribute(record.image)} width="{record.width}" height="{record.height}">\n')
        for face in record.faces:
            left, top, right, bottom = map(round, face.box)
            file.write(f'    <box top="{top}" left="{left}" width="{right - left + 1}" height="{bottom - top + 1}">\n')
            file.write(_parts_template(point_count) % tuple(np.rint(face.points).astype(int).ravel().tolist()))
        file.write("  </image>\n")
    file.write("</images>\n</dataset>\n")


def write_cvat(file: TextIO, records: Iterable[Record], point_count: int) -> None:
    """A face is one `points` shape with the label `face`."""
    label = "<label><name>face</name><type>points</type><attributes/></label>"
    file.write(f"{_DECLARATION}<annotations>\n  <version>1.1</version>\n")
    file.write(f"  <meta><task><mode>annotation</mode><labels>{label}</labels></task></meta>\n")
    for number, record in enumerate(records):
        size = f'width="{record.width}" height="{record.height}"'
        file.write(f'  <image id="{number}" name={_attribute(record.image)} {size}>\n')
        for face in record.faces:
            points = msgspec.json.encode(face.points.tolist())[2:-2].decode().replace("],[", ";")
            file.write(f'    <points label="face" source="auto" occluded="0" points="{points}" z_order="0"/>\n')
        file.write("  </image>\n")
    file.write("</annotations>\n")


def _faces(image: Element, path: str) -> Iterator[tuple[Annotation, tuple[str, ...]]]:
    name = image.get("file") or image.get("name")
    if not name:
        raise FacelmError(f"{path}: an <image> has neither a file nor a name")
    where = f"{path}: {name}"
    width, height = np.nan_to_num(parse_numbers([image.get("width", ""), image.get("height", "")], where))
    for element in image:
        if element.tag == "box" and element.get("ignore", "0") == "0":
            parts = element.findall("part")
            names = tuple(part.get("name", "") for part in parts)
            shape = _shape([part.get(axis, "?") for part in parts for axis in "xy"], where)
        elif element.tag == "skeleton":
            parts = element.findall("points")
            names = tuple(part.get("label", "") for part in parts)
            shape = _shape([cell for part in parts for cell in part.get("points", "?").split(",")], where)
            shape = np.where([part.get("outside") == "1" for part in parts], _MISSING, shape)
        elif element.tag == "points":
            names, shape = (), _shape(re.split("[,;]", element.get("points", "?").strip().rstrip(";")), where)
        else:
            continue
        if len(set(names)) < len(names):
            raise FacelmError(f"{where}: a face has two points of one name")
        if len(shape):
            yield Annotation(name, shape, where, (int(width), int(height))), names


def _shape(cells: list[str], where: str) -> Array:
    if len(cells) % 2:
        raise FacelmError(f"{where}: a point lacks x or y")
    return to_complex(parse_numbers(cells, where).reshape(-1, 2))


def _natural_order(name: str) -> list[int | str]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def _attribute(text: str) -> str:
    if _NOT_IN_XML.search(text):
        raise FacelmError(f"{text!r}: XML cannot hold this name; rename the photo, or export to another format")
    escaped = re.sub("[&<>\n\r\t]", lambda match: _ENTITIES[match[0]], text)
    # dlib decodes no entities in attributes, so use the quote that needs none.
    return f"'{escaped}'" if '"' in text and "'" not in text else '"' + escaped.replace('"', "&quot;") + '"'


@cache
def _parts_template(count: int) -> str:
    digits = max(2, len(str(count - 1)))
    return "".join(f'      <part name="{index:0{digits}}" x="%d" y="%d"/>\n' for index in range(count)) + "    </box>\n"
