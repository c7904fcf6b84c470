"""HDF5 artifacts: a header of attributes, and a stage's content as `layouts` declares it."""

import hashlib
import io
import mmap
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.schemes import Scheme
from facelm.io.files import FINGERPRINT_DIGITS, PathLike
from facelm.io.layouts import LAYOUTS, build, leaves
from facelm.io.migrations import added_since
from facelm.io.outputs import Seal, replacing

FORMAT_VERSION = 3
SEAL = Seal(b"", b"facelm check ", b"\n")  # HDF5 ignores what follows its data, and drops it when it edits a file.
# The root attributes, in the order of the fields of `Header`. All but text are stored as JSON.
_ATTRIBUTES: dict[str, Any] = {
    "kind": str,
    "scheme": Scheme,
    "settings": dict[str, Any],
    "inputs": str,
    "training_data": tuple[str, ...],
    "licences": tuple[str, ...],
    "fingerprint": str,
}
_DAMAGED = "truncated or damaged; copy it again, or make it again"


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
        is_array = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part).data if is_array else msgspec.json.encode(part, order="sorted"))
    return digest.hexdigest()[:FINGERPRINT_DIGITS]


def save(output: PathLike, header: Header, content: Any) -> None:
    save_together({output: (header, content)})


def save_together(stages: Mapping[Any, tuple[Header, Any]]) -> None:
    """No path is replaced until all are written, so a full disk does not leave a mixture of two models."""
    with ExitStack() as stack:
        for output, (header, content) in stages.items():
            path, datasets = stack.enter_context(replacing(output)), dict(leaves(content, LAYOUTS[header.kind]))
            with writing(path, replace(header, fingerprint=fingerprint(datasets.values()))) as file:
                file.update(datasets)
            SEAL.put_on(path)


def check_seal(path: PathLike) -> bool:
    """Whether an artifact has a seal. A broken one is refused, before HDF5 can stumble over the damage."""
    sealed = SEAL.read(path) if Path(path).is_file() else None
    if sealed and not sealed.is_whole:
        raise FacelmError(f"{path}: {_DAMAGED}")
    return bool(sealed)


def verify(path: PathLike) -> None:
    """Refuse a damaged artifact: by its seal, or else by its layout and its content's fingerprint."""
    if not check_seal(path) and read_header(path).kind in LAYOUTS:
        header, content = load(path, verified=True)
        with opening(path) as (_, file):
            stored = [array for name, array in leaves(content, LAYOUTS[header.kind]) if name in file]
        if fingerprint(stored) != header.fingerprint:
            raise FacelmError(f"{path}: {_DAMAGED}")


def load(path: PathLike, *kinds: str, verified: bool = False) -> tuple[Header, Any]:
    """Arrays are mapped, not read, so processes share one copy of a model."""
    if not verified:
        verify(path)
    with opening(path, *(kinds or LAYOUTS)) as (header, file), Path(path).open("rb") as raw:
        # Copy-on-write makes arrays writable like any other, so each kernel is compiled once.
        mapped = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_COPY)
        entries = ChainMap[str, Any](file, added_since(header.kind, int(file.attrs["format_version"])))
        try:
            return header, build(entries, LAYOUTS[header.kind], {"L": len(header.scheme)}, partial(_read, mapped))
        except FacelmError as error:
            raise FacelmError(f"{path}: {error}") from None


def read_header(path: PathLike, *kinds: str) -> Header:
    with opening(path, *kinds) as (header, _):
        return header


@contextmanager
def writing(path: Path, header: Header) -> Iterator[h5py.File]:
    with _PatientFile(path, "w+") as raw:
        with h5py.File(raw, "w", alignment_threshold=1024, alignment_interval=64) as file:
            file.attrs["format_version"] = FORMAT_VERSION
            for name, value in zip(_ATTRIBUTES, vars(header).values(), strict=True):
                file.attrs[name] = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            yield file
        if raw.failure:
            raise raw.failure


@contextmanager
def opening(path: PathLike, *kinds: str) -> Iterator[tuple[Header, h5py.File]]:
    if not Path(path).is_file():
        raise FacelmError(f"{path}: no such file")
    try:
        with reading(path) as file:
            yield _parse_header(path, dict(file.attrs), kinds), file
    except BrokenPipeError, PermissionError:
        raise
    # h5py reports damage in many ways.
    except OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError, OverflowError, msgspec.DecodeError:
        cause = _DAMAGED if h5py.is_hdf5(path) else "not a facelm artifact (HDF5)"
        raise FacelmError(f"{path}: {cause}") from None


def reading(path: PathLike) -> h5py.File:
    """HDF5 refuses a file that the caller has open with other locking, so both kinds are tried."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError:
        return h5py.File(path, "r")


def _parse_header(path: PathLike, attributes: dict[str, Any], kinds: tuple[str, ...]) -> Header:
    if not {"format_version", "kind"} <= attributes.keys():
        raise FacelmError(f"{path}: an HDF5 file, but not a facelm artifact")
    version, kind = attributes["format_version"], attributes["kind"]
    if version > FORMAT_VERSION:
        raise FacelmError(f"{path}: format version {version} is newer than this facelm's {FORMAT_VERSION}; upgrade")
    if kinds and kind not in kinds:
        raise FacelmError(f"{path}: a {kind} artifact, where {' or '.join(kinds)} is needed")
    values: list[Any] = [
        attributes[name] if hint is str else msgspec.json.decode(attributes[name], type=hint)
        for name, hint in _ATTRIBUTES.items()
    ]
    return Header(*values)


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


def _read(mapped: mmap.mmap, dataset: h5py.Dataset | np.ndarray) -> Any:
    if isinstance(dataset, np.ndarray):
        return dataset
    if not dataset.shape:
        return dataset[()].item()
    offset = dataset.id.get_offset()
    return dataset[()] if offset is None or offset % 16 else np.ndarray(dataset.shape, dataset.dtype, mapped, offset)
