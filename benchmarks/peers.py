"""The peers' results as facelm records, so that `facelm evaluate` scores them on the same faces."""

import json
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import ROOT, Bench
from facelm.core.geometry import Array, Frame, fit_similarity, to_complex
from facelm.core.records import Record, plain_face
from facelm.io.labels.pts import read_pts
from facelm.io.photos import read_info
from facelm.io.results.jsonl import encode_record

_RIDGES = np.logspace(-3, 2, 11)


class Meshes(NamedTuple):
    decoding: float  # Seconds, as is the next.
    fitting: float
    meshes: list[list[Array]]  # For each photo or frame, and each face: (M, 3).


def write_shapes(path: Path, shapes: Mapping[str, Iterable[Array]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for photo, own in shapes.items():
            faces, (width, height) = tuple(map(plain_face, own)), read_info(photo)[:2]
            file.write(encode_record(Record(photo, "ok" if faces else "no_face", width, height, faces)))
    return path


def run_mediapipe(*, refined: bool = False, **request: Any) -> Meshes:
    """Its `refined` model is the more precise, and the plain one the faster."""
    command = [ROOT / ".venv-mediapipe/bin/python", ROOT / "benchmarks/mediapipe_peer.py"]
    done = subprocess.run(
        command, input=json.dumps(request | {"refined": refined}), capture_output=True, text=True, check=True
    )
    answer = json.loads(done.stdout)
    return Meshes(answer["decoding"], answer["fitting"], [list(map(np.array, own)) for own in answer["meshes"]])


class MeshToPoints:
    """From MediaPipe's refined mesh to the 68 points, by ridge regression on the training faces."""

    def __init__(self, bench: Bench) -> None:
        photos = [*bench.boxes("lfpw/trainset").items(), *bench.boxes("helen/trainset").items()]
        labels = (read_pts(str(Path(photo).with_suffix(".pts"))) for photo, _ in photos)
        pairs = [
            (mesh, label)
            for own, label in zip(run_mediapipe(photos=photos, refined=True).meshes, labels)
            for mesh in own
        ]
        pairs = [
            (mesh, label)
            for mesh, label in pairs
            if abs(to_complex(mesh[:, :2]).mean() - label.mean()) < 0.4 * label.std()
        ]
        meshes, shapes = map(np.array, zip(*pairs))
        first = to_complex(meshes[0, :, :2])
        self._reference = (first - first.mean()) / first.std()
        frame, inputs = self._inputs(meshes)
        targets, held = frame.to_face(shapes), np.arange(len(shapes)) % 5 == 0

        def fit(rows: Array | slice, ridge: float) -> Array:
            # Weighting by the error, again and again, keeps MediaPipe's failures from spoiling the map.
            weights = np.ones(len(inputs[rows]))
            for _ in range(3):
                weighted = inputs[rows].T * weights
                solution = np.linalg.solve(
                    weighted @ inputs[rows] + ridge * np.eye(len(weighted)), weighted @ targets[rows]
                )
                errors = abs(inputs[rows] @ solution - targets[rows]).mean(1)
                weights = np.minimum(1, np.median(errors) / errors) ** 2
            return solution

        best = min(_RIDGES, key=lambda ridge: abs(inputs[held] @ fit(~held, ridge) - targets[held]).mean())
        self._weights = fit(slice(None), best)

    def __call__(self, mesh: Array) -> Array:
        frame, inputs = self._inputs(mesh[None])
        return frame.to_image(inputs @ self._weights)[0]

    def _inputs(self, meshes: Array) -> tuple[Frame, Array]:
        flat = to_complex(meshes[..., :2])
        frame = fit_similarity(self._reference, flat)
        return frame, np.c_[frame.to_face(flat).view(float), meshes[..., 2] / abs(frame.axis), np.ones(len(meshes))]
