"""One record for each photo or frame, however a file has been sorted, or joined to others."""

import os
import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import face_size
from facelm.core.records import Face, Record, shape_of

type Part = tuple[int, Record]  # Some of a record's faces, and the number of the first.
_SAME_FACE = 0.2  # The mean distance between two versions of a face, in face sizes.
_RANKS = {"model": 0, "labelled": 1, "accepted": 1, "corrected": 2}
_LAST = 1 << 62  # Where a record without a frame goes among a video's.


def is_in_order(places: Iterable[tuple[str, int | None]]) -> bool:
    """Whether each image's records are together, and its frames rise. It reads all of them."""
    seen, in_order = set[int](), True
    for image, own in groupby(places, lambda place: place[0]):
        key, last = hash(os.path.abspath(image)), -1
        in_order &= key not in seen
        seen.add(key)
        for _, frame in own:
            in_order &= last <= (last := _LAST if frame is None else frame)
    return in_order


def sorted_parts(parts: Iterable[Part]) -> Iterator[Part]:
    """By where each image is first named, then by frame. They wait on disk."""
    images, keys = dict[str, int](), array("q")
    with tempfile.TemporaryFile() as spool:
        schemes = {}
        for number, record in parts:
            image = images.setdefault(os.path.abspath(record.image), len(images))
            keys.extend((spool.tell(), _LAST if record.frame is None else record.frame, image))
            schemes[id(record.scheme)] = record.scheme
            spool.write(pickle.dumps((number, id(record.scheme), replace(record, scheme=None))))
        table = np.array(keys).reshape(-1, 3)
        for offset in table[np.lexsort(table.T), 0]:
            spool.seek(offset)
            number, scheme, record = pickle.load(spool)
            yield number, replace(record, scheme=schemes[scheme])


def joined(parts: Iterable[Part]) -> Iterator[Record]:
    """Neighbours of one photo or frame become one record. Another photo under the same name stays apart."""
    for _, group in groupby(parts, lambda part: (os.path.abspath(part[1].image), part[1].frame)):
        if len(own := list(group)) == 1:
            yield own[0][1]
            continue
        own = [part for part in own if part[1].status != "error"] or own[:1]
        contents = list(dict.fromkeys(record.content for _, record in own if record.content)) or [""]
        for content in contents:
            yield _merged([part for part in own if (part[1].content or contents[0]) == content])


def _merged(parts: list[Part]) -> Record:
    kept: list[tuple[int, str, Face]] = []
    exact: set[tuple[object, ...]] = set()
    makers = {(record.run, face.origin) for _, record in parts for face in record.faces}
    is_mixed = len(makers) > 1 or any(origin == "corrected" for _, origin in makers)
    for first, record in parts:
        earlier, earlier_keys = len(kept), set(exact)
        for number, face in enumerate(record.faces, first):
            if (key := (face.points.tobytes(), face.box, face.origin)) in earlier_keys:
                continue
            exact.add(key)
            twin = _other_version(face, record.run, kept[:earlier]) if is_mixed else None
            if twin is None:
                kept.append((number, record.run, face))
            elif _RANKS[face.origin] > _RANKS[kept[twin][2].origin]:
                kept[twin] = kept[twin][0], record.run, face
            elif face.origin == kept[twin][2].origin == "corrected":
                raise FacelmError(f"{record.image}: one face has two different corrections; delete one of them")
    records = [record for _, record in parts]
    base = next((record for record in records if record.faces), records[0])
    return replace(
        base,
        faces=tuple(face for _, _, face in sorted(kept, key=lambda entry: (entry[0], -entry[2].score))),
        reviewed=any(record.reviewed for record in records),
        edited=any(record.edited for record in records),
        filtered=all(record.filtered for record in records),
    )


def _other_version(face: Face, run: str, kept: list[tuple[int, str, Face]]) -> int | None:
    """One run gives a face only once, so what it gave at the same place is another face, unless a person changed it."""
    shape = shape_of(face)
    for place, (_, other_run, other) in enumerate(kept):
        may_be = (run, face.origin) != (other_run, other.origin) or face.origin == "corrected"
        distances = abs(shape - shape_of(other)) if may_be and len(other.points) == len(shape) else np.full(1, np.nan)
        if not np.isnan(distances).all() and np.nanmean(distances) < _SAME_FACE * face_size(shape):
            return place
    return None
