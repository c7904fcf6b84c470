"""`filter`."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from facelm.core.errors import FacelmError
from facelm.core.geometry import face_size
from facelm.core.records import Face, Record, shape_of
from facelm.io.files import PathLike
from facelm.io.results.files import check_results_output, plain_header, print_results, write_results
from facelm.io.sources import read_source


def filter_records(
    records: Iterable[Record],
    *,
    min_score: float | None = None,
    max_score: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    max_yaw: float | None = None,
    max_pitch: float | None = None,
    max_roll: float | None = None,
    min_sharpness: float | None = None,
    worst: int | None = None,
    drop_empty: bool = False,
) -> Iterator[Record]:
    """The records, with only the faces within these limits. Sizes are in pixels; angles in degrees, either way.

    worst: Of those faces, keep only so many with the lowest scores, and only their records.
    drop_empty: Leave out records that have no face left, which otherwise become `no_face`.
    """
    given = {
        "score": (min_score, max_score),
        "size": (min_size, max_size),
        "yaw": (None, max_yaw),
        "pitch": (None, max_pitch),
        "roll": (None, max_roll),
        "sharpness": (min_sharpness, None),
    }
    limits = [
        (name, -math.inf if least is None else least, math.inf if most is None else most)
        for name, (least, most) in given.items()
        if (least, most) != (None, None)
    ]
    if (worst is not None and worst < 1) or not all(least <= most for _, least, most in limits):
        raise FacelmError("no face can be within these limits")

    def narrowed(record: Record) -> Record:
        kept = [
            face
            for face in record.faces
            if all(least <= _figure(face, name, record) <= most for name, least, most in limits)
        ]
        return record if len(kept) == len(record.faces) else _with_faces(record, kept)

    if worst:
        return _worst(map(narrowed, records), worst)
    return (record for record in map(narrowed, records) if record.faces or not drop_empty)


def filter(
    results: PathLike,
    output: PathLike = "-",
    *,
    min_score: float | None = None,
    max_score: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    max_yaw: float | None = None,
    max_pitch: float | None = None,
    max_roll: float | None = None,
    min_sharpness: float | None = None,
    worst: int | None = None,
    drop_empty: bool = False,
    overwrite: bool = False,
) -> None:
    """Apply `filter_records` from one result file to another. "-" is stdin, or stdout."""
    kind = None if output == "-" else check_results_output(output, [results], overwrite)
    scheme, records = read_source(results)
    kept = filter_records(
        records, min_score=min_score, max_score=max_score, min_size=min_size, max_size=max_size, max_yaw=max_yaw,
        max_pitch=max_pitch, max_roll=max_roll, min_sharpness=min_sharpness, worst=worst, drop_empty=drop_empty,
    )  # fmt: skip
    if kind:
        write_results(output, kept, plain_header(scheme), kind, sealed=True)
    else:
        print_results(kept, promptly=results == "-")


def _figure(face: Face, name: str, record: Record) -> float:
    value = getattr(face, name)
    if value is None and name == "size":
        return float(face_size(shape_of(face)))
    if value is None:
        raise FacelmError(f"{record.image}: these results have no {name}; their model or scheme does not supply it")
    return abs(value)


def _with_faces(record: Record, faces: list[Face]) -> Record:
    return replace(record, faces=tuple(faces), status="ok" if faces else "no_face")


def _worst(records: Iterable[Record], count: int) -> Iterator[Record]:
    faces = (
        (face.score, number, index, record)
        for number, record in enumerate(records)
        for index, face in enumerate(record.faces)
    )
    chosen = sorted(entry[1:] for entry in heapq.nsmallest(count, faces))
    for (_, record), own in groupby(chosen, lambda entry: (entry[0], entry[2])):
        yield _with_faces(record, [record.faces[index] for _, index, _ in own])
