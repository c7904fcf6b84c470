"""Label Studio's JSON export, whose key points are percentages of the photo's width and height."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from facelm.core.records import NO_POINTS, Annotation
from facelm.io.files import PathLike
from facelm.io.labels.json_text import expecting
from facelm.io.labels.named_points import NamedPoint, objects_of

_UPLOADED = re.compile(r"^/data/upload/\d+/(?:[0-9a-f]{8}-)?|^/data/local-files/\?d=|^\w+://.*/")


def read_label_studio(tasks: list[Any], path: PathLike) -> list[Annotation]:
    with expecting("COCO, LabelMe, or Label Studio's full JSON export (JSON-MIN is not read)", path):
        return [annotation for task in tasks for annotation in _annotations(task, path)]


def _annotations(task: dict[str, Any], path: PathLike) -> Iterator[Annotation]:
    address = next(task["data"][key] for key in ("image", "img", *task["data"], "image") if key in task["data"])
    name = unquote(_UPLOADED.sub("", address))
    yield (photo := Annotation(name, NO_POINTS, f"{path}: {name}", frame="shown"))
    finished = [each for each in task["annotations"] if not each.get("was_cancelled")]
    points = []
    for result in finished[-1]["result"] if finished else ():
        if result["type"] == "keypointlabels":
            value, size = result["value"], (int(result["original_width"]), int(result["original_height"]))
            place = complex(value["x"] * size[0], value["y"] * size[1]) / 100 - (0.5 + 0.5j)
            points.append(NamedPoint(result.get("parentID"), str(value["keypointlabels"][0]), place))
            photo = photo._replace(size=size)
    yield from (face for _, face in objects_of(photo, points))
