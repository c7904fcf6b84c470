"""Points that a label file names."""

import re
from collections.abc import Sequence

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import MISSING
from facelm.core.records import Annotation
from facelm.core.schemes import Scheme
from facelm.io.toml import builtin_schemes


def in_one_order(faces: list[Annotation], schemes: Sequence[Scheme]) -> list[Annotation]:
    """Named points take the order of a scheme that has their names, or of their numbers, or else the file's."""
    layouts = {face.names: face for face in faces if face.names}
    if not layouts:
        return faces
    for names, face in layouts.items():
        if len(set(names)) < len(names):
            raise FacelmError(f"{face.source}: a face has two points of one name")
    order = list(dict.fromkeys(name for names in sorted(layouts, key=len, reverse=True) for name in names))
    numbered = [re.fullmatch(r"(\D*)(\d+)", name) for name in order]
    if all(numbered) and len({match[1] for match in numbered if match}) == 1:
        order.sort(key=lambda name: int(re.sub(r"\D", "", name)))
    for scheme in schemes:
        own = {plain_name(name): name for name in order}
        has_them = own.keys() <= set(map(plain_name, scheme.points)) and not order[0].isdecimal()
        if has_them and (len(own) == len(scheme) or scheme.name not in builtin_schemes()):
            order = [own.get(plain_name(name), name) for name in scheme.points]
            break
    places, all_names = {names: [order.index(name) for name in names] for names in layouts}, tuple(order)

    def ordered(face: Annotation) -> Annotation:
        if face.names in ((), all_names):
            return face
        shape, covered = np.full(len(order), MISSING), np.zeros(len(order), bool)
        shape[places[face.names]], covered[places[face.names]] = face.shape, face.covered is not None and face.covered
        return face._replace(shape=shape, names=all_names, covered=None if face.covered is None else covered)

    return list(map(ordered, faces))


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.strip().lower())
