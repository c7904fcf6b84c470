"""COCO keypoints JSON. A point's flag is 0 if it is not labelled, 1 if it is hidden and 2 if it is visible."""

import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TextIO

import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import to_complex
from facelm.core.records import NO_POINTS, Annotation, Face, Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike
from facelm.io.labels.json_text import expecting
from facelm.io.marks import mark, origin_of
from facelm.io.spool import Spool

_DESCRIPTION = "Written by facelm. Each annotation's origin says whether it is model-labelled."
_ID, _CATEGORY = "coco_id", "coco_category"  # Notes.
_SCALE_PIXELS = 200  # MMPose's unit for `scale`.


def read_coco(document: dict[str, Any], path: PathLike) -> list[Annotation]:
    with expecting("COCO keypoints", path):
        return list(_annotations(document, path))


def write_coco(file: TextIO, records: Iterable[Record], scheme: Scheme) -> None:
    """Ids that a COCO file gave stay, and the others get ones that are free."""
    skeleton = [[one + 1, other + 1] for line in scheme.outlines for one, other in itertools.pairwise(line)]
    image_ids, face_ids, categories = _Ids(), _Ids(), dict[Any, str]()

    def noted(record: Record) -> Record:
        image_ids.reserve(record.notes)
        for face in record.faces:
            face_ids.reserve(face.notes)
            categories.setdefault(*_category(face, categories))
        return replace(record, scheme=None)

    with Spool[Record]() as spool, tempfile.TemporaryFile("w+", encoding="ascii") as images:
        stretch, face_count = spool.add(map(noted, records)), 0
        described = [
            {"id": number, "name": name, "supercategory": "person", "keypoints": scheme.points, "skeleton": skeleton}
            for number, name in (categories or {1: "face"}).items()
        ]
        file.write(f'{{"info": {{"description": "{_DESCRIPTION}"}}, "licenses": [],\n')
        file.write(f'"categories": {json.dumps(described)},\n"annotations": [')
        for number, record in enumerate(spool.read(stretch)):
            image_id = image_ids.take(record.notes)
            image = {"id": image_id, "file_name": record.image, "width": record.width, "height": record.height}
            images.write(f"{',' * bool(number)}\n{json.dumps(image)}")
            for face in record.faces:
                ids = {
                    "id": face_ids.take(face.notes),
                    "image_id": image_id,
                    "category_id": _category(face, categories)[0],
                }
                file.write(f"{',' * bool(face_count)}\n{msgspec.json.encode(ids | _entry(face)).decode()}")
                face_count += 1
        file.write('\n],\n"images": [')
        images.seek(0)
        shutil.copyfileobj(images, file)
    file.write("\n]}\n")


class _Ids:
    def __init__(self) -> None:
        self._reserved, self._taken, self._fresh = set[str](), set[str](), itertools.count(1)

    def reserve(self, notes: dict[str, str] | None) -> None:
        if notes and _ID in notes:
            self._reserved.add(notes[_ID])

    def take(self, notes: dict[str, str] | None) -> int | str:
        if notes and _ID in notes and notes[_ID] not in self._taken:
            self._taken.add(notes[_ID])
            return _as_id(notes[_ID])
        return next(number for number in self._fresh if str(number) not in self._reserved)


def _as_id(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdecimal() and str(int(text)) == text else text


def _category(face: Face, known: dict[Any, str]) -> tuple[int | str, str]:
    """A face that has none joins the first."""
    if face.notes and _CATEGORY in face.notes:
        number, _, name = face.notes[_CATEGORY].partition(" ")
        return _as_id(number), name or "face"
    return next(iter(known.items()), (1, "face"))


def _entry(face: Face) -> dict[str, Any]:
    x0, y0, x1, y1 = face.box
    known = ~np.isnan(face.points[:, 0])
    in_sight = face.visible if face.covered is None else face.visible & ~face.covered
    keypoints = ((in_sight + 1) * known).repeat(3).tolist()
    keypoints[0::3], keypoints[1::3] = np.where(known, face.points.T, 0).tolist()
    return {
        "iscrowd": 0,
        "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
        "area": round((x1 - x0) * (y1 - y0), 2),
        "center": [round((x0 + x1) / 2, 2), round((y0 + y1) / 2, 2)],
        "scale": round(max(x1 - x0, y1 - y0) / _SCALE_PIXELS, 4),
        "score": face.score,
        "num_keypoints": int(known.sum()),
        "keypoints": keypoints,
        "origin": mark(face.origin, face.points),
    }


def _annotations(document: dict[str, Any], path: PathLike) -> Iterator[Annotation]:
    is_ours = "facelm" in str(document.get("info"))
    photos = {}
    for image in document["images"]:
        name, size = str(image["file_name"]), (int(image.get("width") or 0), int(image.get("height") or 0))
        photos[str(image["id"])] = Annotation(
            name, NO_POINTS, f"{path}: {name}", size, frame="shown" if is_ours else None, notes={_ID: str(image["id"])}
        )
    if len(photos) < len(document["images"]):
        raise FacelmError(f"{path}: two images have the same id")
    yield from photos.values()
    categories = {str(category.get("id")): category for category in document.get("categories") or ()}
    # COCO-WholeBody has the body's joints under the usual key.
    key = "face_kpts" if any("face_kpts" in entry for entry in document["annotations"]) else "keypoints"
    for entry in document["annotations"]:
        if (
            not entry.get(key)
            or float(entry.get("iscrowd") or 0)
            or (key == "face_kpts" and entry.get("face_valid") is False)
        ):
            continue
        where, category = f"{path}: annotation {entry.get('id')}", categories.get(str(entry.get("category_id")), {})
        if str(entry["image_id"]) not in photos:
            raise FacelmError(f"{where}: no image has the id {entry['image_id']}")
        if len(entry[key]) % 3:
            raise FacelmError(f"{where}: {len(entry[key])} numbers are not triples of x, y and a flag")
        triples, names = np.array(entry[key], np.float64).reshape(-1, 3), category.get("keypoints") or ()
        points = np.where(triples[:, 2:] > 0, triples[:, :2], np.nan)
        if not np.isnan(points).all():
            yield photos[str(entry["image_id"])]._replace(
                shape=to_complex(points),
                source=where,
                notes=({_ID: str(entry["id"])} if "id" in entry else {})
                | {_CATEGORY: f"{entry.get('category_id', 1)} {category.get('name', '')}"},
                names=tuple(map(str, names)) if len(names) == len(points) else (),
                kind=str(category.get("name", "")),
                origin=origin_of(str(entry.get("origin", "")), points),
                covered=triples[:, 2] == 1 if (triples[:, 2] == 2).any() and (triples[:, 2] == 1).any() else None,
            )
