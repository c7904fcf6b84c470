"""COCO keypoints JSON. A point's flag is 0 if it is not labelled, 1 if it is hidden and 2 if it is visible."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import msgspec
import numpy as np

from facelm.errors import FacelmError
from facelm.files import PathLike, read_text
from facelm.geometry import to_complex
from facelm.records import Annotation, Record
from facelm.schemes import Scheme


def read_coco_labels(path: PathLike) -> Iterator[Annotation]:
    try:
        document = json.loads(read_text(path))
        images = {str(image["id"]): image for image in document["images"]}
        if len(images) < len(document["images"]):
            raise FacelmError(f"{path}: two images have the same id")
        for entry in document["annotations"]:
            if entry.get("keypoints") and not float(entry.get("iscrowd") or 0):
                yield from _labelled(entry, images, f"{path}: annotation {entry.get('id')}")
    except json.JSONDecodeError as error:
        raise FacelmError(f"{path}: not valid JSON: {error}") from None
    except KeyError as error:
        raise FacelmError(f"{path}: not COCO keypoints; {error} is missing") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise FacelmError(f"{path}: not COCO keypoints: {error}") from None


def write_coco(file: TextIO, records: Iterable[Record], scheme: Scheme) -> None:
    skeleton = [[one + 1, other + 1] for line in scheme.outlines for one, other in itertools.pairwise(line)]
    category = {"id": 1, "name": "face", "supercategory": "person", "keypoints": scheme.points, "skeleton": skeleton}
    file.write('{"info": {"description": "Model-labelled by facelm"}, "licenses": [],\n')
    file.write(f'"categories": [{json.dumps(category)}],\n"annotations": [')
    images, face_ids = [], itertools.count(1)
    for image_id, record in enumerate(records, 1):
        images.append({"id": image_id, "file_name": record.image, "width": record.width, "height": record.height})
        for face, face_id in zip(record.faces, face_ids):
            x0, y0, x1, y1 = face.box
            keypoints = (face.visible + 1).repeat(3).tolist()
            keypoints[0::3], keypoints[1::3] = face.points.T.tolist()
            entry = {
                "id": face_id,
                "image_id": image_id,
                "category_id": 1,
                "iscrowd": 0,
                "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
                "area": round((x1 - x0) * (y1 - y0), 2),
                "score": face.score,
                "num_keypoints": len(face.points),
                "keypoints": keypoints,
            }
            file.write(f"{',' if face_id > 1 else ''}\n{msgspec.json.encode(entry).decode()}")
    file.write(f'\n],\n"images": {json.dumps(images)}}}\n')


def _labelled(entry: dict[str, Any], images: dict[str, Any], where: str) -> Iterator[Annotation]:
    if str(entry["image_id"]) not in images:
        raise FacelmError(f"{where}: no image has the id {entry['image_id']}")
    if len(entry["keypoints"]) % 3:
        raise FacelmError(f"{where}: {len(entry['keypoints'])} numbers are not triples of x, y and a flag")
    image, triples = images[str(entry["image_id"])], np.array(entry["keypoints"], np.float64).reshape(-1, 3)
    if (triples[:, 2] > 0).any():
        shape = to_complex(np.where(triples[:, 2:] > 0, triples[:, :2], np.nan))
        size = int(image.get("width") or 0), int(image.get("height") or 0)
        yield Annotation(str(image["file_name"]), shape, where, size)
