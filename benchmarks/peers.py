"""The peers' results as facelm records, so that `facelm evaluate` scores them on the same faces."""

import json
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.measure import ROOT, Bench
from facelm.core.geometry import Array, Frame, fit_similarity, to_complex
from facelm.core.records import Box, Face, Record
from facelm.io.labels.pts import read_pts
from facelm.io.photos import read_header
from facelm.io.results.jsonl import encode_record

_RIDGES = np.logspace(-3, 2, 11)


def write_shapes(path: Path, shapes: Mapping[str, Iterable[Array]]) -> Path:
    with path.open("wb") as file:
        for photo, own in shapes.items():
            faces = tuple(map(Face.of_shape, own))
            file.write(encode_record(Record(photo, "ok" if faces else "no_face", *read_header(photo)[:2], faces)))
    return path


def run_mediapipe(requests: Sequence[tuple[str, Box | None]]) -> tuple[float, list[list[Array]]]:
    """The seconds that it took, decoding included, and each photo's meshes."""
    command = [ROOT / ".venv-mediapipe/bin/python", ROOT / "benchmarks/mediapipe_peer.py"]
    answer = json.loads(
        subprocess.run(command, input=json.dumps(requests), capture_output=True, text=True, check=True).stdout
    )
    return answer["seconds"], [list(map(to_complex, meshes)) for meshes in answer["meshes"]]


class MeshToPoints:
    """From MediaPipe's mesh to the 68 points, by ridge regression on the training faces."""

    def __init__(self, bench: Bench) -> None:
        requests = [*bench.boxes("lfpw/trainset").items(), *bench.boxes("helen/trainset").items()]
        labels = (read_pts(str(Path(photo).with_suffix(".pts"))) for photo, _ in requests)
        pairs = [(mesh, label) for meshes, label in zip(run_mediapipe(requests)[1], labels) for mesh in meshes]
        meshes, shapes = map(
            np.array, zip(*(pair for pair in pairs if abs(pair[0].mean() - pair[1].mean()) < 0.4 * pair[1].std()))
        )
        self._reference = (meshes[0] - meshes[0].mean()) / meshes[0].std()
        frame, inputs = self._inputs(meshes)
        targets, held = frame.to_face(shapes), np.arange(len(shapes)) % 5 == 0

        def fit(rows: Array | slice, ridge: float) -> Array:
            gram = inputs[rows].T @ inputs[rows]
            return np.linalg.solve(gram + ridge * np.eye(len(gram)), inputs[rows].T @ targets[rows])

        best = min(_RIDGES, key=lambda ridge: abs(inputs[held] @ fit(~held, ridge) - targets[held]).mean())
        self._weights = fit(slice(None), best)

    def __call__(self, mesh: Array) -> Array:
        frame, inputs = self._inputs(mesh[None])
        return frame.to_image(inputs @ self._weights)[0]

    def _inputs(self, meshes: Array) -> tuple[Frame, Array]:
        frame = fit_similarity(self._reference, meshes)
        return frame, np.c_[frame.to_face(meshes).view(float), np.ones(len(meshes))]
