"""HDF5 artifacts: a header of attributes, and a stage's dataclass as groups and datasets."""

import dataclasses
import hashlib
import io
import mmap
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import h5py
import msgspec
import numpy as np

from facelm.errors import FacelmError
from facelm.files import PathLike, check_output, replacing
from facelm.schemes import Scheme

FORMAT_VERSION = 1
_CONTENT_TYPES = {
    "database": "facelm.voting.database:Database",
    "weights": "facelm.voting.weights:WeightStore",
    "svm": "facelm.gibbs.model:GibbsModel",
    "refiner": "facelm.refine.cascade:Refiner",
    "detector": "facelm.detect.detector:Detector",
}


@dataclass(frozen=True)
class Header:
    kind: str
    scheme: Scheme
    settings: dict[str, Any]
    inputs: str  # A fingerprint of what it was made from.
    training_data: tuple[str, ...] = ()
    licences: tuple[str, ...] = ()
    fingerprint: str = ""  # Of the content; set on saving.


def fingerprint(parts: Iterable[Any]) -> str:
    """A short hash of arrays and of anything that JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            np.ascontiguousarray(part).data
            if isinstance(part, np.ndarray)
            else msgspec.json.encode(part, order="sorted")
        )
    return digest.hexdigest()[:16]


def file_fingerprint(path: PathLike) -> str:
    if not Path(path).is_file():
        raise FacelmError(f"{path}: no such file")
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def check_replaceable(output: PathLike, kind: str, inputs: Iterable[PathLike], overwrite: bool = False) -> None:
    """Unasked, a stage replaces only an earlier artifact of its own kind, whole or damaged."""
    check_output(output, inputs)
    if overwrite or not Path(output).exists() or not Path(output).stat().st_size:
        return
    try:
        with h5py.File(output, "r", locking=False) as file:
            own = file.attrs.get("kind") == kind
    except OSError:
        own = h5py.is_hdf5(output)
    if not own:
        raise FacelmError(f"{output}: exists and is not a {kind} artifact; choose another output or pass --overwrite")


def save(output: PathLike, header: Header, content: Any) -> None:
    save_together({output: (header, content)})


def save_together(stages: Mapping[Any, tuple[Header, Any]]) -> None:
    """No path is replaced until all are written, so a full disk does not leave a mixture of two models."""
    with ExitStack() as stack:
        for output, (header, content) in stages.items():
            leaves = dict(_leaves("", content))
            header = dataclasses.replace(header, fingerprint=fingerprint(leaves.values()))
            with _writing(stack.enter_context(replacing(output)), header) as file:
                file.update(leaves)


def load(path: PathLike, *kinds: str) -> tuple[Header, Any]:
    """Arrays are mapped, not read, so a model opens at once and processes share one copy of it."""
    with opening(path, *kinds) as (header, file), Path(path).open("rb") as raw:
        # Copy-on-write makes arrays writable like any other, so each kernel is compiled once.
        mapped = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_COPY)
        return header, _read(file, resolve_name(_CONTENT_TYPES[header.kind]), mapped)


def read_header(path: PathLike, *kinds: str) -> Header:
    with opening(path, *kinds) as (header, _):
        return header


@contextmanager
def creating(output: PathLike, header: Header) -> Iterator[h5py.File]:
    with replacing(output) as partial, _writing(partial, header) as file:
        yield file


@contextmanager
def _writing(path: Path, header: Header) -> Iterator[h5py.File]:
    with _PatientFile(path, "w+") as raw:
        with h5py.File(raw, "w", alignment_threshold=1024, alignment_interval=64) as file:
            file.attrs["format_version"] = FORMAT_VERSION
            for name, value in msgspec.to_builtins(header).items():
                file.attrs[name] = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            yield file
        if raw.failure:
            raise raw.failure


@contextmanager
def opening(path: PathLike, *kinds: str) -> Iterator[tuple[Header, h5py.File]]:
    if not Path(path).is_file():
        raise FacelmError(f"{path}: no such file")
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield _parse_header(path, dict(file.attrs), kinds), file
    except (OSError, KeyError, msgspec.DecodeError) as error:
        if isinstance(error, BrokenPipeError):
            raise
        damaged = "truncated or damaged; make it again"
        raise FacelmError(f"{path}: {damaged if h5py.is_hdf5(path) else 'not a facelm artifact (HDF5)'}") from None


def _parse_header(path: PathLike, attributes: dict[str, Any], kinds: tuple[str, ...]) -> Header:
    if not {"format_version", "kind"} <= attributes.keys():
        raise FacelmError(f"{path}: an HDF5 file, but not a facelm artifact")
    version, kind = attributes["format_version"], attributes["kind"]
    if version > FORMAT_VERSION:
        raise FacelmError(f"{path}: format version {version} is newer than this facelm's {FORMAT_VERSION}; upgrade")
    if kinds and kind not in kinds:
        raise FacelmError(f"{path}: a {kind} artifact, where {' or '.join(kinds)} is needed")
    return Header(**{
        name: attributes[name] if hint is str else msgspec.json.decode(attributes[name], type=hint)
        for name, hint in typing.get_type_hints(Header).items()
    })  # fmt: skip


class _PatientFile(io.FileIO):
    """Keeps a write error for later. HDF5 cannot close a file once a write has failed, and may crash trying."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _leaves(f"{name}/{field.name}", getattr(value, field.name))
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _leaves(f"{name}/{index}", item)
    else:
        yield name, np.asarray(value)


def _read(node: Any, hint: Any, mapped: mmap.mmap) -> Any:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return hint(**{name: _read(node[name], inner, mapped) for name, inner in typing.get_type_hints(hint).items()})
    if typing.get_origin(hint) is tuple:
        return tuple(_read(node[str(index)], typing.get_args(hint)[0], mapped) for index in range(len(node)))
    offset = node.id.get_offset()
    if offset is None or not node.shape or offset % 16:
        return node[()] if node.shape else node[()].item()
    return np.ndarray(node.shape, node.dtype, mapped, offset)
