"""Result files in any of their three formats."""

import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from facelm.core.errors import FacelmError
from facelm.core.records import Record, is_a_persons_work
from facelm.core.schemes import Scheme
from facelm.io import artifacts
from facelm.io.files import PathLike, as_path, is_photo, is_video
from facelm.io.moved import MovedPhotos
from facelm.io.outputs import create_text, replacing
from facelm.io.results import csv_rows, jsonl
from facelm.io.results.hdf5 import hdf5_places, read_hdf5, write_hdf5
from facelm.io.results.ordering import Part, is_in_order, joined, sorted_parts
from facelm.io.results.schemes import SchemeNotes

RESULT_FORMATS = {".h5": "h5", ".hdf5": "h5", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}
BY_REVIEW = "r"  # How the note in its seal starts.
SEALS = {"h5": artifacts.SEAL, "jsonl": jsonl.SEAL, "csv": csv_rows.SEAL}


def result_format(path: PathLike) -> str | None:
    return RESULT_FORMATS.get(Path(path).suffix.lower())


def read_results(path: PathLike, root: PathLike | None = None) -> Iterator[Record]:
    """The records of a `.h5`, `.csv` or JSON Lines file; "-" is stdin. `root` is where the photos are now.

    There is one for each photo or frame, and a video's come in order, however the file has been sorted or joined.
    """
    count, moved = None, MovedPhotos(root) if root else None
    if as_path(path) != "-" and edits_of(path).exists():
        raise FacelmError(
            f"{path}: its latest corrections are not in it yet; "
            "end the review with Ctrl-C, after starting it again if it was killed"
        )
    for record in stored_records(path):
        for face in record.faces:
            if len(face.points) != (count := count or len(face.points)):
                raise FacelmError(f"{path}: {record.image} has {len(face.points)} points, but others have {count}")
        yield replace(record, image=moved.find(record.image, record.content)) if moved else record


def stream_results() -> Iterator[Record]:
    """Those on stdin, each as soon as it comes."""
    return jsonl.read_jsonl(sys.stdin.buffer, "stdin", SchemeNotes())


def required_format(output: PathLike) -> str:
    if not (kind := result_format(as_path(output))):
        raise FacelmError(f"{output}: results go to a .h5, .jsonl or .csv file; `facelm export` makes other formats")
    return kind


def write_results(
    output: PathLike, records: Iterable[Record], header: artifacts.Header, kind: str, *, maker: str = ""
) -> None:
    """With a `maker` the file is sealed, so that the next run may replace it.

    If it holds a person's work, only a review seals it, since only a review keeps that work.
    """
    any_written, by_people = kind == "h5", False

    def with_scheme() -> Iterator[Record]:
        nonlocal any_written, by_people
        for record in records:
            any_written = True
            by_people = by_people or is_a_persons_work(record)
            yield record if record.scheme is header.scheme else replace(record, scheme=header.scheme)

    with replacing(output) as partial:
        if kind == "h5":
            write_hdf5(partial, with_scheme(), header)
        elif kind == "csv":
            with create_text(partial) as text:
                csv_rows.write_csv(text, with_scheme(), len(header.scheme))
        else:
            with partial.open("wb") as file:
                file.writelines(jsonl.encode_records(with_scheme()))
        if maker and any_written and (maker.startswith(BY_REVIEW) or not by_people):
            SEALS[kind].put_on(partial, maker)


def print_results(records: Iterable[Record], *, promptly: bool = True) -> None:
    """As JSON Lines on stdout. `promptly`, each is sent as it comes, so that the next command need not wait."""
    for line in jsonl.encode_records(records):
        sys.stdout.buffer.write(line)
        if promptly:
            sys.stdout.buffer.flush()


def plain_header(scheme: Scheme) -> artifacts.Header:
    return artifacts.Header("results", scheme, {}, "")


def edits_of(path: PathLike) -> Path:
    """The log of a review, which exists while it holds changes that the output lacks."""
    return Path(f"{os.fspath(path)}.edits")


def stored_records(path: PathLike) -> Iterator[Record]:
    schemes = SchemeNotes()
    if path != "-" and (not os.path.exists(path) or os.path.isdir(path)):
        raise FacelmError(f"{path}: no such result file")
    if is_photo(path) or is_video(path):
        hint = shlex.join(["facelm", "localize", "-o", "faces.jsonl", "--", os.fspath(path)])
        raise FacelmError(f"{path}: this command takes results; make them first, with: {hint}")
    # A pipe can be read only once, so its order cannot be looked at first.
    in_order = path != "-" and os.path.isfile(path) and is_in_order(places_in(path, schemes))
    parts = _parts(path, schemes)
    yield from joined(parts if in_order else sorted_parts(parts))


def places_in(path: PathLike, schemes: SchemeNotes) -> Iterator[tuple[str, int | None]]:
    """The image and frame of each line or row."""
    if result_format(path) == "h5":
        yield from hdf5_places(path)
    elif result_format(path) == "csv":
        yield from csv_rows.csv_places(path, schemes)
    else:
        with open(path, "rb", buffering=1 << 16) as file:
            yield from jsonl.jsonl_places(file, path, schemes)


def _parts(path: PathLike, schemes: SchemeNotes) -> Iterator[Part]:
    if path == "-":
        yield from zip(repeat(0), stream_results())
    elif result_format(path) == "h5":
        yield from zip(repeat(0), read_hdf5(path))
    elif result_format(path) == "csv":
        yield from csv_rows.read_csv_rows(path, schemes)
    else:
        with open(path, "rb", buffering=1 << 16) as file:
            yield from zip(repeat(0), jsonl.read_jsonl(file, path, schemes))
