"""LabelMe: a JSON file for each photo. A face is the points of one group, each with its name for a label."""

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from facelm.core.geometry import MISSING, to_complex, to_xy
from facelm.core.records import NO_POINTS, Annotation, Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike
from facelm.io.labels.json_text import expecting
from facelm.io.labels.named_points import NamedPoint, objects_of
from facelm.io.marks import mark, origin_of

_VERSION = "5.8.1"  # Of the format, as LabelMe states it.
_HEAD_BYTES = 4096


def is_labelme(path: str) -> bool:
    """Photo libraries, too, keep a JSON file beside each photo."""
    if not (path.lower().endswith(".json") and os.path.isfile(path)):
        return False
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    return b'"shapes"' in head or b'"imageData"' in head


def read_labelme(document: dict[str, Any], path: PathLike) -> list[Annotation]:
    with expecting("a LabelMe file", path):
        return list(_annotations(document, path))


def format_labelme(record: Record, scheme: Scheme) -> bytes:
    """The record's image is the way from the file to the photo."""
    shapes = []
    for number, face in enumerate(record.faces):
        known = np.flatnonzero(~np.isnan(face.points[:, 0])).tolist()
        for point in known:
            shapes.append({
                "label": scheme.points[point],
                "points": [face.points[point].tolist()],
                "group_id": number,
                "description": mark(face.origin, face.points[known]) if point == known[0] else "",
                "shape_type": "point",
                "flags": {"covered": True} if face.covered is not None and face.covered[point] else {},
            })  # fmt: skip
    photo = {"imagePath": record.image, "imageData": None, "imageHeight": record.height, "imageWidth": record.width}
    return json.dumps({"version": _VERSION, "flags": {}, "shapes": shapes, **photo}).encode()


def _annotations(document: dict[str, Any], path: PathLike) -> Iterator[Annotation]:
    size = int(document.get("imageWidth") or 0), int(document.get("imageHeight") or 0)
    yield (photo := Annotation(document["imagePath"].replace("\\", "/"), NO_POINTS, str(path), size, frame="shown"))
    points, marks = [], dict[Any, str]()
    for shape in document["shapes"]:
        group, label = shape.get("group_id"), str(shape["label"])
        if shape.get("shape_type") == "point":
            place = MISSING if not shape["points"] else complex(*shape["points"][0])
            points.append(NamedPoint(group, label, place, bool((shape.get("flags") or {}).get("covered"))))
            marks[group] = marks.get(group) or str(shape.get("description") or "")
        elif shape.get("shape_type") == "points":
            yield photo._replace(shape=to_complex(shape["points"]), kind=label)
    for group, face in objects_of(photo, points):
        yield face._replace(origin=origin_of(marks[group], to_xy(face.shape)))
