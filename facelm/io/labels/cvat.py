"""CVAT's XML, for images and for video. Its coordinates count from a pixel's corner."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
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
from facelm.io.spreadsheet import parse_numbers

_PHOTOS = "facelm_photos"  # An element that CVAT ignores: the way from the file to the photos.
_HALF = 0.5 + 0.5j
# A task without the attribute `origin` drops it and calls every shape's source "file", but keeps the layer.
_LAYERS: tuple[Origin, ...] = ("model", "labelled", "accepted", "corrected")
_ORIGIN = '<attribute name="origin">{}</attribute>'
_LABEL = (
    "<label><name>face</name><type>points</type><attributes><attribute><name>origin</name><mutable>False</mutable>"
    "<input_type>text</input_type><default_value></default_value><values></values></attribute></attributes></label>"
)


def read_cvat(path: PathLike) -> Iterator[Annotation]:
    """A face is a skeleton, a `points` shape, or the `points` shapes of one group."""
    declared: dict[str, int] = {}
    folder, video, size, is_shifted = None, "", (0, 0), True

    def in_order(parts: list[Element]) -> list[Element]:
        return sorted(parts, key=lambda part: declared.get(part.get("label", ""), 0))

    for element in elements(path):
        if element.tag == "label":
            declared.setdefault(element.findtext("name", ""), len(declared))
        elif element.tag == _PHOTOS:
            folder, is_shifted = (
                element.text or "",
                element.get("from") == "corner",
            )  # Format 2's count from the middle.
        elif element.tag == "source":
            video = element.text or ""
        elif element.tag == "original_size":
            size = stated_size(
                Element("", {side: element.findtext(side, "") for side in ("width", "height")}), str(path)
            )
        elif element.tag == "track":
            for photo, shapes in _frames(element, path, video, size):
                yield photo
                yield from (_face(photo, in_order(parts), kind, is_shifted) for parts, kind in _objects(shapes))
            element.clear()
        elif element.tag == "image":
            if not (name := element.get("name")):
                raise FacelmError(f"{path}: an <image> has no name")
            where, place = f"{path}: {name}", (folder or "") + name
            frame = None if folder is None else "shown"
            yield (photo := Annotation(place, NO_POINTS, where, stated_size(element, where), name, frame=frame))  # type: ignore[arg-type]
            for parts, kind in _objects(element):
                yield _face(photo, in_order(parts), kind, is_shifted)


def _frames(track: Element, path: PathLike, video: str, size: tuple[int, int]) -> Iterator[tuple[Annotation, Element]]:
    """Each frame in which a track is in view, and its shape there. An export with images has them beside it."""
    by_frame: dict[int, Element] = {}
    # A skeleton's points are tracks of their own in some versions.
    for part in (track, *track.iterfind("track")):
        for shape in (each for each in part if each.tag in ("points", "skeleton") and each.get("outside") != "1"):
            shape.set("label", part.get("label", ""))
            shape.set("source", part.get("source", ""))
            number = int(np.nan_to_num(parse_numbers([shape.get("frame", "0")], path)[0]))
            by_frame.setdefault(number, Element("image")).append(shape)
    for number, shapes in sorted(by_frame.items()):
        stills = (f"frame_{number:06}.{ending}" for ending in ("PNG", "png", "jpg"))
        still = next((name for name in stills if Path(path).parent.joinpath("images", name).is_file()), None)
        photo = Annotation(still or video or "video", NO_POINTS, f"{path}: frame {number}", size, frame="shown")
        own = track.get("id", "")
        yield photo._replace(video_frame=None if still else number, track=int(own) if own.isdecimal() else None), shapes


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
        file.write(f"<labels>{_LABEL}</labels></task><{_PHOTOS} from='corner'>{way}</{_PHOTOS}></meta>\n")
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
    listed = msgspec.json.encode(np.nan_to_num(face.points + 0.5, nan=-1).round(2).tolist())[2:-2].decode()
    source, layer = "auto" if face.origin == "model" else "manual", _LAYERS.index(face.origin)
    origin = _ORIGIN.format(mark(face.origin, np.nan_to_num(face.points, nan=-1).round(2)) or "labelled")
    start = f'    <points label="face" source="{source}" occluded="0" points="{listed.replace("],[", ";")}"'
    return f'{start} z_order="{layer}">{origin}</points>\n'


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


def _face(photo: Annotation, parts: list[Element], kind: str, is_shifted: bool) -> Annotation:
    shapes: list[Array] = []
    names: list[str] = []
    covered: list[bool] = []
    for part in parts:
        shape = parse_shape(re.split("[,;]", part.get("points", "?").strip().rstrip(";")), photo.source)
        label = part.get("label", "")
        shapes.append(np.full(len(shape), MISSING) if part.get("outside") == "1" else shape)
        names += [label] if len(shape) == 1 else [f"{label}_{number}" for number in range(len(shape))]
        covered += [part.get("occluded") == "1"] * len(shape)
    stated = np.concatenate([NO_POINTS, *shapes])
    shape = np.where(stated == -1 - 1j, stated, (stated - _HALF * is_shifted).round(5))
    if len(parts) != 1:
        return photo._replace(
            shape=shape, names=tuple(names), kind=kind, covered=np.array(covered) if any(covered) else None
        )
    text = parts[0].findtext("attribute[@name='origin']", "")
    if origin_of(text, to_xy(stated)) == "model":  # An export of format 2, which has been through CVAT.
        return photo._replace(shape=stated, kind=kind, origin="model")
    return photo._replace(shape=shape, kind=kind, origin=origin_of(text, to_xy(shape), _unmarked_origin(parts[0])))


def _unmarked_origin(shape: Element) -> Origin:
    """CVAT changes `source` when a person edits a shape. Of one that was only imported, it does not know the maker."""
    source, layer = shape.get("source"), shape.get("z_order", "0")
    if source == "file":
        return _LAYERS[int(layer)] if layer in ("1", "2", "3") else "model"
    return "model" if source == "auto" else "corrected" if source == "semi-auto" else "labelled"
