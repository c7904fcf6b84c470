"""CVAT's "for images 1.1" XML."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import TextIO
from xml.etree.ElementTree import Element

import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import MISSING, Array, to_xy
from facelm.core.records import NO_POINTS, Annotation, Face, Origin, Record
from facelm.core.schemes import MIN_POINTS
from facelm.io.files import PathLike, common_folder
from facelm.io.labels.xml_text import DECLARATION, attribute, elements, escaped, parse_shape, stated_size
from facelm.io.marks import mark, origin_of

_PHOTOS = "facelm_photos"  # An element that CVAT ignores: the way from the file to the photos.
_ORIGIN = '<attribute name="origin">{}</attribute>'
_LABEL = (
    "<label><name>face</name><type>points</type><attributes><attribute><name>origin</name><mutable>False</mutable>"
    "<input_type>text</input_type><default_value></default_value><values></values></attribute></attributes></label>"
)


def read_cvat(path: PathLike) -> Iterator[Annotation]:
    """A face is a skeleton, a `points` shape, or the `points` shapes of one group."""
    declared: dict[str, int] = {}
    folder = None
    for element in elements(path):
        if element.tag == "label":
            declared.setdefault(element.findtext("name", ""), len(declared))
        elif element.tag == _PHOTOS:
            folder = element.text or ""
        elif element.tag == "image":
            if not (name := element.get("name")):
                raise FacelmError(f"{path}: an <image> has no name")
            where, place = f"{path}: {name}", (folder or "") + name
            size, frame = stated_size(element, where), None if folder is None else "shown"
            yield (photo := Annotation(place, NO_POINTS, where, size, name, frame=frame))  # type: ignore[arg-type]
            for parts, kind in _objects(element):
                yield _face(photo, sorted(parts, key=lambda part: declared.get(part.get("label", ""), 0)), kind)


def write_cvat(file: TextIO, records: Iterable[Record], start: str) -> None:
    """Records have absolute paths. `start` is the folder of the file.

    CVAT finds a frame by its name within the task, or else by `id`. So names start from the folder that holds all
    the photos, and ids count them in CVAT's order, failed ones too.
    """
    entries: list[tuple[str, int, int]] = []
    with tempfile.TemporaryFile() as spool:
        for record in records:
            shapes = "".join(_shape(face) for face in record.faces)
            text = f' width="{record.width}" height="{record.height}">\n{shapes}  </image>\n'
            entries.append((record.image, spool.tell(), 0 if record.status == "error" else spool.write(text.encode())))
        folder = common_folder([image for image, _, _ in entries])
        way = escaped(relative_path(folder, start) + "/") if folder else ""
        file.write(f"{DECLARATION}<annotations>\n  <version>1.1</version>\n  <meta><task><mode>annotation</mode>")
        file.write(f"<labels>{_LABEL}</labels></task><{_PHOTOS}>{way}</{_PHOTOS}></meta>\n")
        named = sorted((image[len(folder) :].replace(os.sep, "/"), offset, length) for image, offset, length in entries)
        for number, (name, offset, length) in enumerate(named):
            if length:
                spool.seek(offset)
                file.write(f'  <image id="{number}" name={attribute(name)}{spool.read(length).decode()}')
    file.write("</annotations>\n")


def relative_path(folder: str, start: str) -> str:
    """With forward slashes. Between two Windows drives there is none, so it is then absolute."""
    folder, start = os.path.realpath(folder), os.path.realpath(start)
    same_drive = os.path.splitdrive(folder)[0].lower() == os.path.splitdrive(start)[0].lower()
    return (os.path.relpath(folder, start) if same_drive else folder).replace(os.sep, "/")


def _shape(face: Face) -> str:
    points = np.nan_to_num(face.points, nan=-1)
    listed = msgspec.json.encode(points.tolist())[2:-2].decode().replace("],[", ";")
    source, origin = "auto" if face.origin == "model" else "manual", _ORIGIN.format(mark(face.origin, points))
    return f'    <points label="face" source="{source}" occluded="0" points="{listed}" z_order="0">{origin}</points>\n'


def _objects(image: Element) -> Iterator[tuple[list[Element], str]]:
    groups: dict[str, list[Element]] = {}
    for element in image:
        group = element.get("group_id", "0")
        if element.tag == "skeleton":
            yield element.findall("points"), element.get("label", "")
        elif element.tag == "points":
            groups.setdefault(group, []).append(element)
    loose = groups.pop("0", [])
    # Single points of different labels, with nothing else, can only be one object's.
    if len(loose) >= MIN_POINTS and _differ(loose) and not any(";" in each.get("points", "") for each in loose):
        groups["0"], loose = loose, []
    for parts in groups.values():
        if len(parts) > 1 and _differ(parts):
            yield parts, "grouped points"
        else:
            loose += parts
    yield from (([element], element.get("label", "")) for element in loose)


def _differ(parts: list[Element]) -> bool:
    return len({part.get("label") for part in parts}) == len(parts)


def _face(photo: Annotation, parts: list[Element], kind: str) -> Annotation:
    shapes: list[Array] = []
    names: list[str] = []
    covered: list[bool] = []
    for part in parts:
        shape = parse_shape(re.split("[,;]", part.get("points", "?").strip().rstrip(";")), photo.source)
        label = part.get("label", "")
        shapes.append(np.full(len(shape), MISSING) if part.get("outside") == "1" else shape)
        names += [label] if len(shape) == 1 else [f"{label}_{number}" for number in range(len(shape))]
        covered += [part.get("occluded") == "1"] * len(shape)
    if len(parts) != 1:
        shape, flags = np.concatenate([NO_POINTS, *shapes]), np.array(covered) if any(covered) else None
        return photo._replace(shape=shape, names=tuple(names), kind=kind, covered=flags)
    origin: Origin = origin_of(parts[0].findtext("attribute[@name='origin']", ""), to_xy(shapes[0]))
    # CVAT keeps `source` even if the task has no such attribute, and changes it when a person edits the shape.
    is_untouched = origin == "labelled" and parts[0].get("source") == "auto"
    return photo._replace(shape=shapes[0], kind=kind, origin="model" if is_untouched else origin)
