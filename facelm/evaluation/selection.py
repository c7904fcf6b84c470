"""Choosing faces by their figures."""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from facelm.core.errors import FacelmError, finite_number, whole_number
from facelm.core.geometry import face_size
from facelm.core.records import Face, Record, as_records, shape_of, with_faces

_FIGURES = ("score", "size", "yaw", "pitch", "roll", "sharpness")


def selected(records: Iterable[Record], wanted: Mapping[str, Any]) -> Iterator[Record]:
    """`wanted` has the keywords of `filter_records`."""
    limits = []
    for name in _FIGURES:
        least, most = (wanted.get(f"{end}_{name}") for end in ("min", "max"))
        if (least, most) != (None, None):
            least = -math.inf if least is None else finite_number(f"min_{name}", least)
            limits.append((name, least, math.inf if most is None else finite_number(f"max_{name}", most)))
    if not all(least <= most for _, least, most in limits):
        raise FacelmError("no face can be within these limits")
    tracks, unwanted = (_tracks(name, wanted[name]) for name in ("track", "without_track"))

    def is_wanted(face: Face, record: Record) -> bool:
        is_of_track = face.track not in unwanted and (not tracks or face.track in tracks)
        return is_of_track and all(least <= _figure(face, name, record) <= most for name, least, most in limits)

    narrowed = (
        _with_only(each, [face for face in each.faces if is_wanted(face, each)]) for each in as_records(records)
    )
    if wanted["worst"] is not None:
        return _worst(narrowed, whole_number("worst", wanted["worst"]))
    return (record for record in narrowed if record.faces or not wanted["drop_empty"])


def _tracks(name: str, given: int | Collection[int]) -> set[int]:
    return {whole_number(name, track, 0) for track in (given if isinstance(given, Collection) else [given])}


def _with_only(record: Record, faces: list[Face]) -> Record:
    return record if len(faces) == len(record.faces) else replace(with_faces(record, faces), filtered=True)


def _figure(face: Face, name: str, record: Record) -> float:
    value = getattr(face, name)
    if value is None and name == "size":
        return float(face_size(shape_of(face)))
    if value is None:
        raise FacelmError(f"{record.image}: these results have no {name}; their model or scheme does not supply it")
    return abs(value)


def _worst(records: Iterable[Record], count: int) -> Iterator[Record]:
    faces = (
        (face.score, number, index, record)
        for number, record in enumerate(records)
        for index, face in enumerate(record.faces)
    )
    chosen = sorted(entry[1:] for entry in heapq.nsmallest(count, faces))
    for (_, record), own in groupby(chosen, lambda entry: (entry[0], entry[2])):
        yield _with_only(record, [record.faces[index] for _, index, _ in own])
