"""Results as a table: a row for each face, or for an image without any."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.fields import Field, fields_of
from facelm.core.records import Face, Record

# What people read comes first.
_LEADING = (
    "image", "frame", "time", "track", "score", "yaw", "pitch", "roll", "size", "sharpness", "eye_openness",
    "eyes_closed", "mouth_openness", "pupils", "status", "face", "origin", "error", "width", "height",
)  # fmt: skip
FACE_NUMBER = Field("whole", (), "", True, False, (), "", False, "", "face")


class Group(NamedTuple):
    """One field's columns."""

    field: Field
    of_face: bool
    names: list[str]


def column_groups(point_count: int) -> list[Group]:
    owned = [(each, False) for each in fields_of(Record)] + [(each, True) for each in (FACE_NUMBER, *fields_of(Face))]
    owned.sort(key=lambda pair: (*_LEADING, pair[0].name).index(pair[0].name))
    last = ("run", "content", "orientation", "reviewed", "edited", "confirmed", "filtered", "notes")
    owned.sort(key=lambda pair: pair[0].name in last)
    return [Group(field, of_face, field.columns(point_count)) for field, of_face in owned]


def rows_of(record: Record, groups: Sequence[Group]) -> Iterator[list[Any]]:
    """Under the groups' names, with None for what is missing. Flags are 0 and 1."""
    for number, face in enumerate(record.faces or (None,)):
        row: list[Any] = []
        for field, of_face, names in groups:
            if of_face and face is None:
                value: Any = None
            else:
                value = number if field is FACE_NUMBER else getattr(face if of_face else record, field.name)
            if value is None:
                row += [None] * len(names)
            elif field.per_point:
                row += _point_cells(value, field)
            else:
                row += field.flat(int(value) if field.kind == "flag" else value)
        yield row


def chosen_columns(wanted: Sequence[str], groups: Sequence[Group]) -> list[int]:
    """The places of columns that are named themselves or by their field."""
    names = [name for group in groups for name in group.names]
    known = {name: [name] for name in names} | {group.field.name: group.names for group in groups}
    if unknown := [name for name in wanted if name.strip().lower() not in known]:
        fields = ", ".join(dict.fromkeys(group.field.name for group in groups))
        raise FacelmError(f"no column is called {unknown[0]!r}; name one such as x_0, or a field: {fields}")
    return list(dict.fromkeys(names.index(own) for name in wanted for own in known[name.strip().lower()]))


def _point_cells(values: np.ndarray, field: Field) -> list[Any]:
    if field.listed:
        return [" ".join(map(str, np.flatnonzero(values).tolist()))]
    if field.kind == "flag":
        return values.view(np.uint8).tolist()
    cells = values.ravel().tolist()
    return [None if cell != cell else cell for cell in cells] if field.gaps and np.isnan(values).any() else cells
