"""COCO keypoints JSON. A point's flag is 0 if it is not labelled, 1 if it is hidden and 2 if it is visible."""

import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import to_complex
from facelm.core.records import NO_POINTS, Annotation, Face, Record
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike, read_text
from facelm.io.marks import mark, origin_of

_DESCRIPTION = "Written by facelm. Each annotation's origin says whether it is model-labelled."
_SCALE_PIXELS = 200  # MMPose's unit for `scale`.


def read_coco(path: PathLike) -> Iterator[Annotation]:
    try:
        yield from _annotations(json.loads(read_text(path)), path)
    except json.JSONDecodeError as error:
        raise FacelmError(f"{path}: not valid JSON: {error}") from None
    except RecursionError:
        raise FacelmError(f"{path}: not COCO keypoints: it is nested too deeply") from None
    except KeyError as error:
        raise FacelmError(f"{path}: not COCO keypoints; {error} is missing") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise FacelmError(f"{path}: not COCO keypoints: {error}") from None


def write_coco(file: TextIO, records: Iterable[Record], scheme: Scheme) -> None:
    skeleton = [[one + 1, other + 1] for line in scheme.outlines for one, other in itertools.pairwise(line)]
    category = {"id": 1, "name": "face", "supercategory": "person", "keypoints": scheme.points, "skeleton": skeleton}
    file.write(f'{{"info": {{"description": "{_DESCRIPTION}"}}, "licenses": [],\n')
    file.write(f'"categories": [{json.dumps(category)}],\n"annotations": [')
    face_ids = itertools.count(1)
    with tempfile.TemporaryFile("w+", encoding="ascii") as images:
        for image_id, record in enumerate(records, 1):
            image = {"id": image_id, "file_name": record.image, "width": record.width, "height": record.height}
            images.write(f"{',' if image_id > 1 else ''}\n{json.dumps(image)}")
            for face, face_id in zip(record.faces, face_ids):
                entry = {"id": face_id, "image_id": image_id, **_entry(face)}
                file.write(f"{',' if face_id > 1 else ''}\n{msgspec.json.encode(entry).decode()}")
        file.write('\n],\n"images": [')
        images.seek(0)
        shutil.copyfileobj(images, file)
    file.write("\n]}\n")


def _entry(face: Face) -> dict[str, Any]:
    x0, y0, x1, y1 = face.box
    known = ~np.isnan(face.points[:, 0])
    in_sight = face.visible if face.covered is None else face.visible & ~face.covered
    keypoints = ((in_sight + 1) * known).repeat(3).tolist()
    keypoints[0::3], keypoints[1::3] = np.where(known, face.points.T, 0).tolist()
    return {
        "category_id": 1,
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
            name, NO_POINTS, f"{path}: {name}", size, frame="shown" if is_ours else None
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
                names=tuple(map(str, names)) if len(names) == len(points) else (),
                kind=str(category.get("name", "")),
                origin=origin_of(str(entry.get("origin", "")), points),
                covered=triples[:, 2] == 1 if (triples[:, 2] == 2).any() and (triples[:, 2] == 1).any() else None,
            )
