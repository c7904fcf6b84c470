"""Which stage artifacts make up a model. They are verified here, once for a run, and loaded where it runs."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

from facelm.core.errors import FacelmError
from facelm.core.schemes import Scheme
from facelm.core.settings import Config
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, as_list, file_fingerprint
from facelm.io.toml import completed
from facelm.pipeline.stages import KINDS, Method, kinds_of

log = logging.getLogger(__name__)
BUNDLED = Path(__file__).parents[1] / "data" / "model"
Loaded = dict[str, tuple[artifacts.Header, Any]]


class _File(NamedTuple):
    path: Path
    header: artifacts.Header


@dataclass(frozen=True)
class ModelFiles:
    paths: dict[str, Path]  # By kind.
    scheme: Scheme
    fingerprint: str

    def load(self) -> Loaded:
        loaded = {kind: _load(kind, path) for kind, path in self.paths.items()}
        # A worker may start long after its run did, or on another machine.
        if artifacts.fingerprint(loaded[kind][0].fingerprint for kind in sorted(loaded)) != self.fingerprint:
            raise FacelmError(f"{next(iter(self.paths.values()))}: the model is not the one that the run began with")
        return loaded


def resolve_model(
    model: Paths = (), method: Method | None = None, detector: PathLike | None = None, *, boxes: bool = False
) -> ModelFiles:
    """Of two artifacts of one kind, the later counts. The bundled model fills in for a missing method or detector."""
    if method not in (None, *get_args(Method)):
        raise FacelmError(f"the method is one of {', '.join(get_args(Method))}, not {method!r}")
    if boxes and detector:
        raise FacelmError("--detector would have no effect with --boxes; leave one of them out")
    stages: dict[str, _File] = {}
    for given in as_list(model):
        stages = _merged(stages, _files(given))
    if detector:
        stages = _merged(
            stages, _files(BUNDLED / "detector.h5" if detector == "bundled" else detector, *kinds_of("detector"))
        )
    if not stages.keys() & set(kinds_of("fitter")):
        stages = _merged(_files(BUNDLED), stages)
    stages = _of_method(stages, method)
    if not (boxes or stages.keys() & {"svm", *kinds_of("detector")}):
        stages |= _files(BUNDLED / "detector.h5")
    if "detector" not in stages:
        stages.pop("habits", None)
    first, *others = (stages[kind] for kind in kinds_of("fitter", "measure") if kind in stages)
    if stranger := next(
        (other for other in others if not other.header.scheme.has_points_of(first.header.scheme)), None
    ):
        raise FacelmError(
            f"{stranger.path}: made for {stranger.header.scheme.name}, but {first.path} for {first.header.scheme.name}"
        )
    for kind, file in stages.items():
        if kind != "yunet":
            artifacts.verify(file.path)
    paths = {kind: file.path.absolute() for kind, file in stages.items()}
    fingerprint = artifacts.fingerprint(stages[kind].header.fingerprint for kind in sorted(stages))
    return ModelFiles(paths, completed(first.header.scheme), fingerprint)


def check_settings(config: Config, model: ModelFiles, *, boxes: bool = False) -> None:
    """Refuse a setting that nothing in this run would act on."""
    read = {name for kind in model.paths for name in KINDS[kind].reads} | {"detection.max_faces"}
    read |= set() if boxes else {"detection.min_face"}
    read |= set() if boxes or not model.paths.keys() & set(kinds_of("detector")) else {"detection.min_chance"}
    for table in ("search", "sampling", "detection"):
        for key, value in vars(getattr(config, table)).items():
            names = {table, f"{table}.{key}"}
            if value != getattr(getattr(Config(), table), key) and not names & read:
                methods = " or ".join(kind.begins for kind in KINDS.values() if kind.begins and names & set(kind.reads))
                use = f"--method {methods}" if methods else "a detector, without --boxes"
                raise FacelmError(f"[{table}] {key} would have no effect here: it is for {use}; leave it out")


def artifact_paths(given: PathLike) -> Iterator[Path]:
    """A file itself, or a folder's artifacts."""
    if not Path(given).is_dir():
        yield Path(given)
        return
    for path in sorted(Path(given).iterdir()):
        if path.suffix.lower() in (".h5", ".hdf5") and not path.name.startswith("."):
            yield path


def _merged(earlier: dict[str, _File], later: dict[str, _File]) -> dict[str, _File]:
    replaced = kinds_of("detector", "finder") if later.keys() & set(kinds_of("detector")) else ()
    return {kind: file for kind, file in earlier.items() if kind not in replaced} | later


def _of_method(stages: dict[str, _File], method: Method | None) -> dict[str, _File]:
    offered = [begins for kind in KINDS if kind in stages and (begins := KINDS[kind].begins)]
    if method and method not in offered:
        needed = next(name for name, kind in KINDS.items() if kind.begins == method)
        raise FacelmError(f"--method {method} needs a {needed} artifact in --model")
    if not method and {"voting", "gibbs"} <= set(offered):
        log.info("the model has several methods; using %s (see --method)", offered[0])
    method = method or (offered[0] if offered else "voting")  # A refiner alone starts from the mean shape.
    kept = {kind: file for kind, file in stages.items() if method in KINDS[kind].methods}
    # A polisher knows the errors of one method only.
    if "polisher" in kept and kept["polisher"].header.settings.get("follows") != method:
        del kept["polisher"]
    if not kept.keys() & set(kinds_of("fitter")):
        raise FacelmError(f"{stages['polisher'].path}: a polisher needs the stages that it follows in --model too")
    return kept


def _files(given: PathLike, *kinds: str) -> dict[str, _File]:
    if Path(given).suffix.lower() == ".onnx":
        return {"yunet": _File(Path(given), _yunet_header(given))}
    wanted = "a detector" if kinds else "weights, a network or another stage of a model"
    kinds, stages = kinds or tuple(kind for kind in KINDS if kind != "yunet"), dict[str, _File]()
    for path in artifact_paths(given):
        artifacts.check_seal(path)
        header = artifacts.read_header(path)
        if header.kind not in kinds and not Path(given).is_dir():
            raise FacelmError(f"{path}: a {header.kind} artifact, where {wanted} is needed")
        rivals = kinds_of("detector") if header.kind in kinds_of("detector") else [header.kind]
        if rival := next((stages[kind] for kind in rivals if kind in stages), None):
            raise FacelmError(f"{given}: holds two {rivals[0]} artifacts; name {rival.path} or {path}")
        if header.kind in kinds:
            stages[header.kind] = _File(path, header)
    if not stages:
        raise FacelmError(f"{given}: holds no artifact, where {wanted} is needed")
    return stages


def _yunet_header(path: PathLike) -> artifacts.Header:
    return artifacts.Header("yunet", Scheme.unknown(5), {}, "", fingerprint=file_fingerprint(path))


def _load(kind: str, path: Path) -> tuple[artifacts.Header, Any]:
    if kind != "yunet":
        return artifacts.load(path, verified=True)
    from facelm.methods.detect.yunet import YuNet

    return _yunet_header(path), YuNet(path.read_bytes(), str(path))
