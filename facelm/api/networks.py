"""What training the two networks needs from files: scenes, the pretrained trunk, and checkpoints."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from facelm.api.training_data import TrainingData, read_backgrounds
from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, box_frame
from facelm.io import artifacts
from facelm.io.boxes import photo_of_row, read_scene_boxes
from facelm.io.files import PathLike, Paths
from facelm.io.outputs import locked, write_small_file
from facelm.io.photos import open_picture
from facelm.methods.network.detector import NetworkDetector
from facelm.methods.network.landmarks import LandmarkNetwork
from facelm.methods.network.scenes import Scene, Studio
from facelm.methods.network.sightings import mined_sightings, random_sightings
from facelm.runtime.threads import parallel
from facelm.training.faces import FaceSet
from facelm.training.scenery import made_up_scenery

if TYPE_CHECKING:
    from facelm.methods.network.descent import Checkpoint

log = logging.getLogger(__name__)
TRUNK = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_NEEDED = ("torch", "onnx", "safetensors", "huggingface_hub")
_SCENE_PIXELS, _MADE_UP, _HELD_OUT_EVERY = 1024, 150, 10
# A box takes in the forehead. The landmarks' centre and size within it:
_BOX_DROP, _BOX_SIZE = 0.13, 0.84
_SMALLEST_BOX = 9


@dataclass(frozen=True)
class _CheckpointFile:
    path: Path
    key: bytes = b""  # What is being trained, on what.

    def of(self, header: artifacts.Header) -> "Checkpoint":
        return replace(
            self,
            key=artifacts.fingerprint([header.kind, header.inputs, header.settings, header.training_data]).encode(),
        )

    def read(self) -> bytes | None:
        stored = self.path.read_bytes() if self.path.exists() else b""
        return stored.removeprefix(self.key) if stored.startswith(self.key) else None

    def write(self, state: bytes) -> None:
        write_small_file(str(self.path.absolute()), self.key + state)


@dataclass(frozen=True)
class NetworkTraining:
    data: TrainingData
    faces: FaceSet
    unseen: FaceSet
    backgrounds: list[Array]
    scenes: list[Scene]
    pretrained: Mapping[str, Array] | None

    @classmethod
    def of(
        cls,
        data: TrainingData,
        backgrounds: Paths,
        scenes: PathLike | None,
        trunk: PathLike | None,
        split: tuple[FaceSet, FaceSet] | None = None,
    ) -> "NetworkTraining":
        require_pytorch()
        pretrained, boxed = _pretrained(trunk), _read_scenes(scenes) if scenes else []
        faces, unseen = split or data.faces(colour=True).split(data.rng())
        return cls(data, faces, unseen, read_backgrounds(backgrounds, colour=True), boxed, pretrained)

    @contextmanager
    def checkpoint(self, output: PathLike) -> Iterator[_CheckpointFile]:
        """A hidden file beside the output, which is removed when the block ends well."""
        path = Path(output).with_name(f".{Path(output).name}.checkpoint")
        with locked(path, output):
            yield _CheckpointFile(path)
            path.unlink(missing_ok=True)

    def detector(self, checkpoint: _CheckpointFile) -> tuple[artifacts.Header, NetworkDetector]:
        from facelm.methods.network.train_detector import train_detector

        header, config = self._header("network_detector"), self.data.config
        (scenes, held_scenes), (empty, held_empty) = map(_split, (self.scenes, self._empty_scenes()))
        studios = Studio(self.faces, scenes, empty), Studio(self.unseen, held_scenes, held_empty)
        return header, train_detector(
            *studios, config.network_detector, config.seed, checkpoint.of(header), self.pretrained
        )

    def landmarks(
        self, checkpoint: _CheckpointFile, detector: NetworkDetector | None
    ) -> tuple[artifacts.Header, LandmarkNetwork]:
        from facelm.methods.network.train_landmarks import train_landmarks

        header, config, empty = self._header("network"), self.data.config, self._empty_scenes()
        scenes, rng = [*_split(self.scenes)[0], *_split(empty)[0]], self.data.rng()
        sightings = mined_sightings(scenes, detector, rng) if detector else []
        sightings += random_sightings(empty, max(2000, len(sightings) // 8), rng)
        textures = [scene.pixels for scene in empty]
        network = train_landmarks(
            self.faces,
            self.unseen,
            config.network,
            config.seed,
            checkpoint.of(header),
            self.pretrained,
            textures,
            sightings,
        )
        return header, network

    def _empty_scenes(self) -> list[Scene]:
        return [Scene(pixels) for pixels in self.backgrounds or made_up_scenery(_MADE_UP, self.data.rng(), colour=True)]

    def _header(self, kind: str) -> artifacts.Header:
        sources = [f"{len(self.scenes)} photos with every face boxed"] if self.scenes else []
        sources += [f"the pretrained trunk {TRUNK} (Apache 2.0, trained on ImageNet)"] if self.pretrained else []
        return self.data.header(kind, self.faces, self.backgrounds, *sources)


def require_pytorch() -> None:
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        raise FacelmError(
            f"training a network needs PyTorch, and {missing[0]} is missing: pip install 'facelm[network]'"
        )


def _split(scenes: list[Scene]) -> tuple[list[Scene], list[Scene]]:
    kept = [scene for number, scene in enumerate(scenes) if number % _HELD_OUT_EVERY]
    return kept or scenes, scenes[::_HELD_OUT_EVERY]


def _pretrained(trunk: PathLike | None) -> Mapping[str, Array] | None:
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from facelm.methods.network.trunk import Trunk

    if trunk == "none":
        return None
    try:
        path = trunk or hf_hub_download(TRUNK, "model.safetensors")
    except Exception as error:  # Each way of being offline has an error of its own.
        raise FacelmError(
            f"{TRUNK}: cannot be downloaded ({type(error).__name__}); give its model.safetensors with --trunk"
        ) from None
    try:
        Trunk(weights := load_file(path), deep=True)
    except (OSError, SafetensorError, KeyError, RuntimeError):
        raise FacelmError(f"{path}: not the model.safetensors of {TRUNK}") from None
    return weights


def _read_scenes(path: PathLike) -> list[Scene]:
    def read(entry: tuple[str, list[tuple[Array, bool]]]) -> Scene:
        name, boxes = entry
        picture = open_picture(photo_of_row(name, path), colour=True)
        pixels, grid = picture.reduced(max(1, max(picture.width, picture.height) / _SCENE_PIXELS))
        centres, sizes = box_frame(np.array([box for box, _ in boxes]))
        centres, sizes = grid.to_face(centres), sizes / grid.axis
        is_clear = np.array([clear for _, clear in boxes]) & (abs(sizes) >= _SMALLEST_BOX)
        return Scene(pixels, Frame(centres + 1j * _BOX_DROP * sizes, _BOX_SIZE * sizes), is_clear)

    return list(parallel(read, read_scene_boxes(path).items(), "reading scenes"))
