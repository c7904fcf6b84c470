"""`info`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py

from facelm.core.errors import FacelmError
from facelm.core.records import Summary
from facelm.io import artifacts
from facelm.io.files import PathLike
from facelm.io.results.files import read_results, result_format
from facelm.io.sources import read_source
from facelm.pipeline.model import BUNDLED, artifact_paths

# For each kind: what to count, and the dataset or group whose length says so.
_COUNTS = {
    "database": {"exemplars": "shapes", "words": "index/rarity", "features": "index/words"},
    "weights": {"exemplars": "shapes", "words": "index/rarity", "features": "index/words", "weights": "weights"},
    "svm": {"poses": "poses"},
    "tables": {"images": "photos"},
    "refiner": {"stages": "stages"},
    "polisher": {"stages": "stages"},
    "detector": {"words": "tables/votes", "exemplars": "exemplars/norms"},
}


def info(path: PathLike | None = None) -> list[dict[str, Any]]:
    """What an artifact, a result file or each artifact of a folder holds. Without a path: the bundled model."""
    if not (described := [_describe(file) for file in artifact_paths(path or BUNDLED)]):
        raise FacelmError(f"{path}: holds no artifact")
    return described


def _describe(path: Path) -> dict[str, Any]:
    if result_format(path) in ("csv", "jsonl") and not h5py.is_hdf5(path):
        scheme = read_source(path)[0]
        return {
            "file": str(path),
            "kind": "results",
            "scheme": scheme.name,
            "points": len(scheme),
            **_count_results(path),
        }
    artifacts.verify(path)
    with artifacts.opening(path) as (header, file):
        counts = {name: len(file.get(source, ())) for name, source in _COUNTS.get(header.kind, {}).items()}
        version = int(file.attrs["format_version"])
    return {
        "file": str(path),
        "kind": header.kind,
        "format_version": version,
        "megabytes": round(path.stat().st_size / 1e6, 2),
        "scheme": header.scheme.name,
        "points": len(header.scheme),
        **(_count_results(path) if header.kind == "results" else counts),
        "training_data": list(header.training_data),
        "licences": list(header.licences),
        "fingerprint": header.fingerprint,
        "inputs": header.inputs,
        "settings": header.settings,
    }


def _count_results(path: Path) -> dict[str, int]:
    summary = Summary.of(read_results(path))
    return {"images": summary.images, **asdict(summary)}
