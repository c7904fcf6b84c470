"""Which stage artifacts make up a model. Only their headers are read here."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from facelm.artifacts import Header, file_fingerprint, fingerprint, read_header
from facelm.errors import FacelmError
from facelm.files import PathLike, Paths, as_list
from facelm.schemes import Scheme

log = logging.getLogger(__name__)
Method = Literal["voting", "gibbs"]
BUNDLED = Path(__file__).parent / "data" / "model"
_METHOD_KINDS = {"voting": "weights", "gibbs": "svm"}
_LANDMARK_KINDS = ("weights", "svm", "refiner")
_STAGE_KINDS = (*_LANDMARK_KINDS, "detector")


@dataclass(frozen=True)
class ModelFiles:
    paths: dict[str, Path]  # By kind; "yunet" for OpenCV's detector.
    scheme: Scheme
    fingerprint: str

    def check_unchanged(self) -> None:
        """A worker may start long after its run did, or on another machine."""
        if resolve_model(list(self.paths.values()), boxes=True).fingerprint != self.fingerprint:
            raise FacelmError(f"{next(iter(self.paths.values()))}: the model is not the one that the run began with")


def resolve_model(
    model: Paths = (), method: Method | None = None, detector: PathLike | None = None, *, boxes: bool = False
) -> ModelFiles:
    """Of two artifacts of one kind, the later counts. The bundled model fills in for a missing method or detector."""
    stages = {kind: stage for given in as_list(model) for kind, stage in _stages(given).items()}
    if detector:
        stages |= _stages(BUNDLED / "detector.h5" if detector == "bundled" else detector, "detector")
    if not stages.keys() & set(_LANDMARK_KINDS):
        stages = _stages(BUNDLED) | stages
    if method and _METHOD_KINDS[method] not in stages:
        raise FacelmError(f"--method {method} needs a {_METHOD_KINDS[method]} artifact in --model")
    if {"weights", "svm"} <= stages.keys():
        del stages["weights" if method == "gibbs" else "svm"]
        if not method:
            log.info("the model has both methods; using voting (see --method)")
    if not (boxes or stages.keys() & {"svm", "detector", "yunet"}):
        stages |= _stages(BUNDLED / "detector.h5")
    (first_path, first), *others = (stages[kind] for kind in _LANDMARK_KINDS if kind in stages)
    for path, header in others:
        if not same_points(header.scheme, first.scheme):
            raise FacelmError(f"{path}: made for {header.scheme.name}, but {first_path} for {first.scheme.name}")
    paths = {kind: path.absolute() for kind, (path, _) in stages.items()}
    return ModelFiles(paths, first.scheme, fingerprint(stages[kind][1].fingerprint for kind in sorted(stages)))


def same_points(one: Scheme, other: Scheme) -> bool:
    return (one.name, one.points) == (other.name, other.points)


def artifact_paths(given: PathLike) -> Iterator[Path]:
    """A file itself, or a folder's artifacts."""
    if not Path(given).is_dir():
        yield Path(given)
        return
    for path in sorted(Path(given).iterdir()):
        if path.suffix.lower() in (".h5", ".hdf5") and not path.name.startswith("."):
            yield path


def _stages(given: PathLike, *kinds: str) -> dict[str, tuple[Path, Header]]:
    if Path(given).suffix.lower() == ".onnx":
        return {"yunet": (Path(given), Header("yunet", Scheme.unknown(5), {}, "", fingerprint=file_fingerprint(given)))}
    kinds, stages = kinds or _STAGE_KINDS, dict[str, tuple[Path, Header]]()
    for path in artifact_paths(given):
        header = read_header(path, *(() if Path(given).is_dir() else kinds))
        if header.kind in stages:
            raise FacelmError(f"{given}: holds two {header.kind} artifacts; name {stages[header.kind][0]} or {path}")
        if header.kind in kinds:
            stages[header.kind] = path, header
    if not stages:
        raise FacelmError(f"{given}: holds no {' or '.join(kinds)} artifact")
    return stages
