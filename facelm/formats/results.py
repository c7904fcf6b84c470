"""Result files in any of their three formats."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from facelm import artifacts
from facelm.datasets import recognise
from facelm.errors import FacelmError
from facelm.files import PathLike, replacing, writing_text
from facelm.formats.csv_faces import is_unedited, read_csv_records, write_csv
from facelm.formats.hdf5_results import read_hdf5, write_hdf5
from facelm.formats.jsonl import encode_record, read_jsonl
from facelm.formats.toml import builtin_schemes, load_scheme
from facelm.records import Record
from facelm.schemes import Scheme

RESULT_FORMATS = {".h5": "h5", ".hdf5": "h5", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}
_SCHEME_SAMPLE = 50


def result_format(path: PathLike) -> str | None:
    return RESULT_FORMATS.get(Path(path).suffix.lower())


def read_results(path: PathLike, root: PathLike | None = None) -> Iterator[Record]:
    """The records of a `.h5`, `.csv` or JSON Lines file; "-" is stdin. `root` is put before relative photo paths."""
    count = None
    for record in _records(path):
        for face in record.faces:
            if len(face.points) != (count := count or len(face.points)):
                raise FacelmError(f"{path}: {record.image} has {len(face.points)} points, but others have {count}")
        yield replace(record, image=_under(root, record.image)) if root else record


def read_with_scheme(
    path: PathLike, scheme: PathLike | None = None, root: PathLike | None = None
) -> tuple[Scheme, Iterator[Record]]:
    """The scheme that is named, or stored in the file, or that the first faces fit."""
    records, first, shapes = read_results(path, root), [], []
    for record in records:
        first.append(record)
        shapes += [face.shape for face in record.faces]
        if len(shapes) >= _SCHEME_SAMPLE:
            break
    if scheme:
        found = load_scheme(scheme)
    elif result_format(path) == "h5":
        found = artifacts.read_header(path).scheme
    else:
        found = recognise(shapes) if shapes else builtin_schemes()["ibug68"]
    if shapes and len(shapes[0]) != len(found):
        raise FacelmError(f"{path}: {len(shapes[0])} points a face, but the scheme {found.name} has {len(found)}")
    return found, chain(first, records)


def write_results(output: PathLike, records: Iterable[Record], header: artifacts.Header, kind: str | None) -> None:
    if kind == "h5":
        write_hdf5(output, records, header)
    elif kind == "csv":
        with writing_text(output) as text:
            write_csv(text, records, len(header.scheme))
    else:
        with replacing(output) as partial, partial.open("wb") as file:
            file.writelines(map(encode_record, records))


def holds_only_results(path: PathLike) -> bool:
    """Whether a text file is as `localize` wrote it, as far as its format can tell."""
    try:
        return is_unedited(path) if result_format(path) == "csv" else all(record.run for record in _records(path))
    except FacelmError:
        return False


def _records(path: PathLike) -> Iterator[Record]:
    if path == "-":
        yield from read_jsonl(sys.stdin.buffer, "stdin")
    elif not Path(path).exists() or Path(path).is_dir():
        raise FacelmError(f"{path}: no such result file")
    elif result_format(path) == "h5":
        yield from read_hdf5(path)
    elif result_format(path) == "csv":
        yield from read_csv_records(path)
    else:
        with Path(path).open("rb", buffering=1 << 16) as file:
            yield from read_jsonl(file, path)


def _under(root: PathLike, image: str) -> str:
    """An absolute path from another machine is tried without its leading folders."""
    parts = Path(image).parts
    tails = range(1, len(parts)) if Path(image).is_absolute() else range(len(parts))
    tries = (Path(root, *parts[start:]) for start in tails)
    return str(next(filter(Path.is_file, tries), Path(root, image)))
