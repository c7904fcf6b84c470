"""What the two XML formats share."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, to_complex
from facelm.io.files import PathLike
from facelm.io.spreadsheet import parse_numbers

DECLARATION = '<?xml version="1.0" encoding="utf-8"?>\n'
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}


def elements(path: PathLike) -> Iterator[Element]:
    """Each element as it ends. An image is emptied afterwards, so memory does not grow with the file."""
    try:
        with open(path, "rb") as file:
            for _, element in ElementTree.iterparse(file):
                yield element
                if element.tag == "image":
                    element.clear()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise FacelmError(f"{path}: not valid XML: {error}") from None


def stated_size(image: Element, where: str) -> tuple[int, int]:
    width, height = np.nan_to_num(parse_numbers([image.get("width", ""), image.get("height", "")], where))
    return int(width), int(height)


def parse_shape(cells: list[str], where: str) -> Array:
    if len(cells) % 2:
        raise FacelmError(f"{where}: a point lacks x or y")
    return to_complex(parse_numbers(cells, where).reshape(-1, 2))


def escaped(text: str) -> str:
    if _NOT_IN_XML.search(text):
        raise FacelmError(f"{text!r}: XML cannot hold this name; rename the photo, or export to another format")
    return re.sub("[&<>\n\r\t]", lambda match: _ENTITIES[match[0]], text)


def attribute(text: str) -> str:
    # dlib decodes no entities in attributes, so use the quote that needs none.
    quoted = escaped(text)
    return f"'{quoted}'" if '"' in text and "'" not in text else '"' + quoted.replace('"', "&quot;") + '"'
