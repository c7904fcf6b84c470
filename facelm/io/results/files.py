"""Result files in any of their three formats."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath, PureWindowsPath

from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.core.schemes import Scheme
from facelm.io import artifacts
from facelm.io.files import PathLike, file_fingerprint
from facelm.io.matching import contradict
from facelm.io.outputs import check_output, create_text, replacing
from facelm.io.results import csv_rows, jsonl
from facelm.io.results.hdf5 import read_hdf5, write_hdf5

RESULT_FORMATS = {".h5": "h5", ".hdf5": "h5", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}
_SEALS = {"h5": artifacts.SEAL, "jsonl": jsonl.SEAL, "csv": csv_rows.SEAL}


def result_format(path: PathLike) -> str | None:
    return RESULT_FORMATS.get(Path(path).suffix.lower())


def read_results(path: PathLike, root: PathLike | None = None) -> Iterator[Record]:
    """The records of a `.h5`, `.csv` or JSON Lines file; "-" is stdin. `root` is where the photos are now."""
    count, moved = None, MovedPhotos(root) if root else None
    if path != "-" and edits_of(path).exists():
        raise FacelmError(
            f"{path}: its latest corrections are not in it yet; "
            "end the review with Ctrl-C, after starting it again if it was killed"
        )
    for record in stored_records(path):
        for face in record.faces:
            if len(face.points) != (count := count or len(face.points)):
                raise FacelmError(f"{path}: {record.image} has {len(face.points)} points, but others have {count}")
        yield replace(record, image=moved.find(record.image, record.content)) if moved else record


def check_results_output(output: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> str:
    """The output's format. Unasked, it replaces only results that are, byte for byte, as a run wrote them."""
    if not (kind := result_format(output)):
        raise FacelmError(f"{output}: results go to a .h5, .jsonl or .csv file; `facelm export` makes other formats")
    check_output(output, inputs)
    if overwrite or not Path(output).exists() or not Path(output).stat().st_size:
        return kind
    if not _SEALS[kind].holds(output) or (kind == "h5" and artifacts.read_header(output).kind != "results"):
        raise FacelmError(
            f"{output}: exists, and is not the untouched output of a run, so it may hold someone's corrections; "
            "choose another output or pass --overwrite"
        )
    return kind


def write_results(
    output: PathLike, records: Iterable[Record], header: artifacts.Header, kind: str, *, sealed: bool = False
) -> None:
    """A `sealed` file is one that the next run may replace. One that holds a person's work never is."""
    any_written, by_people = kind == "h5", False

    def with_scheme() -> Iterator[Record]:
        nonlocal any_written, by_people
        for record in records:
            any_written, by_people = (
                True,
                by_people or record.reviewed or any(face.origin != "model" for face in record.faces),
            )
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
        if sealed and any_written and not by_people:
            _SEALS[kind].put_on(partial)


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
    if path == "-":
        yield from jsonl.read_jsonl(sys.stdin.buffer, "stdin")
    elif not os.path.exists(path) or os.path.isdir(path):
        raise FacelmError(f"{path}: no such result file")
    elif result_format(path) == "h5":
        yield from read_hdf5(path)
    elif result_format(path) == "csv":
        yield from csv_rows.read_csv_records(path)
    else:
        with open(path, "rb", buffering=1 << 16) as file:
            yield from jsonl.read_jsonl(file, path)


class MovedPhotos:
    """Finds photos under `root`, which may stand for any of their leading folders, and never takes a namesake."""

    def __init__(self, root: PathLike) -> None:
        self._root = os.fspath(root)
        self._replaced: set[tuple[str, ...]] = set()  # The leading folders that the root has proved to stand for.

    def find(self, image: str, content: str = "") -> str:
        path = PurePath(image) if os.path.exists(image) else PureWindowsPath(image)  # It may be from another system.
        for start in range(bool(path.anchor), len(path.parts)):
            candidate, leading = os.path.join(self._root, *path.parts[start:]), path.parts[:start]
            if os.path.isfile(candidate) and (leading in self._replaced or self._is(candidate, image, content, start)):
                self._replaced.add(leading)
                return candidate
        return image if os.path.exists(image) else os.path.join(self._root, image)

    def _is(self, candidate: str, image: str, content: str, dropped: int) -> bool:
        if not contradict(os.path.abspath(candidate), image) or not dropped:
            return True
        if content or os.path.isfile(image):
            return file_fingerprint(candidate) == (content or file_fingerprint(image))
        return not self._replaced
