"""What training the networks needs from files: scenes and the pretrained trunk."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, box_frame, rotation
from facelm.core.picture import Picture
from facelm.io import artifacts
from facelm.io.boxes import SceneBoxes, photo_of_row, read_scene_boxes
from facelm.io.files import PathLike, Paths
from facelm.io.photos import open_picture
from facelm.methods.detect.candidates import FACE_IN_BOX
from facelm.methods.network.detector import NetworkDetector
from facelm.methods.network.face_examples import face_examples
from facelm.methods.network.landmarks import LandmarkNetwork
from facelm.methods.network.scenes import Scene, SceneSampler, scene_of
from facelm.recipes.calibration import with_confidence, with_presence
from facelm.recipes.checkpoints import Checkpoints
from facelm.recipes.training_data import TrainingData, read_backgrounds
from facelm.runtime.threads import parallel
from facelm.training.faces import FaceSet
from facelm.training.scenery import made_up_scenery

type LandmarkStage = tuple[artifacts.Header, LandmarkNetwork]
log = logging.getLogger(__name__)
TRUNK = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_NEEDED = ("torch", "onnx", "onnxscript", "safetensors", "huggingface_hub")
_SCENE_PIXELS, _ENOUGH_FACE_PIXELS = 1280, 80  # A scene is reduced until it or its smallest face is this large.
_MADE_UP, _HELD_OUT_EVERY, _EXAMPLES_A_SCENE = 150, 10, 8
_SMALLEST_BOX = 9


@dataclass(frozen=True)
class NetworkTraining:
    data: TrainingData
    faces: FaceSet
    unseen: FaceSet
    backgrounds: list[Array]
    scenes: list[Scene]  # The backgrounds are among them.
    unseen_scenes: list[Scene]
    pretrained: Mapping[str, Array] | None
    sources: tuple[str, ...] = ()  # What the scenes are, for the artifacts to say.

    @classmethod
    def of(
        cls,
        data: TrainingData,
        backgrounds: Paths,
        scenes: PathLike | None,
        trunk: PathLike | None,
        split: tuple[FaceSet, FaceSet] | None = None,
    ) -> NetworkTraining:
        require_pytorch()
        pretrained, (boxed, unseen_boxed) = _pretrained(trunk), read_scenes(scenes) if scenes else ([], [])
        faces, unseen = split or data.faces(colour=True).split(data.rng())
        empty = read_backgrounds(backgrounds, colour=True) or made_up_scenery(_MADE_UP, data.rng(), colour=True)
        seen_empty, unseen_empty = _split([Scene(Picture.of(pixels)) for pixels in empty])
        return cls(data, faces, unseen, empty, boxed + seen_empty, unseen_boxed + unseen_empty, pretrained)

    def detector(self, checkpoints: Checkpoints) -> tuple[artifacts.Header, NetworkDetector]:
        from facelm.methods.network.train_detector import train_proposer
        from facelm.methods.network.train_verifier import calibration, train_verifier

        header, config = self._header("network_detector"), self.data.config
        samplers = SceneSampler(self.faces, self.scenes), SceneSampler(self.unseen, self.unseen_scenes)
        checkpoint = checkpoints.of("proposer", *self._made_from("network_detector"))
        proposer = train_proposer(*samplers, config.network_detector, config.seed, checkpoint, self.pretrained)
        checkpoint = checkpoints.of("verifier", *self._made_from("network_detector", "verifier"))
        verifier = train_verifier(*samplers, proposer, config.verifier, config.seed, checkpoint, self.pretrained)
        weights = calibration(self.scenes_to_calibrate_on, proposer, verifier, self.data.rng())
        header = replace(header, settings=config.recorded("network_detector", "verifier"))
        return header, NetworkDetector(proposer, np.array([0j, 1]), (verifier,), weights)

    @property
    def scenes_to_calibrate_on(self) -> list[Scene]:
        """Those held out. If none of them has a boxed face, labelled faces have to stand in."""
        if any(scene.clear.any() for scene in self.unseen_scenes):
            return self.unseen_scenes
        return [*self.unseen_scenes, *(scene_of(face, self.unseen.mean) for face in self.unseen.faces)]

    def landmarks(self, checkpoints: Checkpoints) -> LandmarkStage:
        from facelm.methods.network.train_landmarks import train_landmarks

        config = self.data.config
        examples = face_examples(self.scenes, _EXAMPLES_A_SCENE * len(self.scenes), self.data.rng())
        checkpoint = checkpoints.of("landmarks", *self._made_from("network"))
        network = train_landmarks(
            self.faces,
            self.unseen,
            config.network,
            config.seed,
            checkpoint,
            self.pretrained,
            self.backgrounds,
            examples,
        )
        network = with_confidence(network, self.unseen, self.backgrounds, config.polisher.tolerance, self.data.rng())
        return self._header("network"), network

    def beside(self, detector: NetworkDetector, stage: LandmarkStage) -> LandmarkStage:
        """The landmark network, calibrated to judge that detector's faces."""
        header, network = stage
        return header, with_presence(network, detector, header.scheme, self.scenes_to_calibrate_on, self.data.rng())

    def _made_from(self, *tables: str) -> list[Any]:
        boxes = np.concatenate([np.concatenate(scene.faces) for scene in self.scenes])
        inputs = self.data.header("network", self.faces, self.backgrounds).inputs
        return [inputs, boxes, bool(self.pretrained), self.data.config.recorded(*tables)]

    def _header(self, kind: str) -> artifacts.Header:
        sources = [f"{len(self.scenes)} photos with every face boxed, or with none", *self.sources]
        sources += [f"the pretrained trunk {TRUNK} (Apache 2.0, trained on ImageNet)"] if self.pretrained else []
        return self.data.header(kind, self.faces, (), *sources)


def require_pytorch() -> None:
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        raise FacelmError(
            f"training a network needs PyTorch, and {missing[0]} is missing: facelm[network] has it. "
            "In facelm's folder, run: make install EXTRAS=network"
        )


def read_scenes(path: PathLike, *, only_held_out: bool = False) -> tuple[list[Scene], list[Scene]]:
    """Those to train on, and those that the file marks as held out; if it marks none, every tenth."""

    def read(name: str) -> Scene:
        return _scene(open_picture(photo_of_row(name, path), colour=True), boxes[name])

    boxes = read_scene_boxes(path)
    seen, unseen = ([name for name in boxes if boxes[name].held_out == wanted] for wanted in (False, True))
    if not unseen:
        seen, unseen = _split(seen)
    return [] if only_held_out else list(parallel(read, seen, "reading scenes")), list(parallel(read, unseen))


def _scene(picture: Picture, boxes: SceneBoxes) -> Scene:
    centres, sizes = box_frame(boxes.corners)
    smallest = sizes.min() if len(sizes) else 0
    pixels, grid = picture.resized(
        max(1, max(picture.width, picture.height) / _SCENE_PIXELS, smallest // _ENOUGH_FACE_PIXELS)
    )
    axes = sizes / grid.axis * rotation(np.nan_to_num(boxes.rolls))
    faces = Frame(grid.to_face(centres), axes).then(FACE_IN_BOX)
    return Scene(Picture.of(pixels), faces, boxes.clear & (abs(axes) >= _SMALLEST_BOX), ~np.isnan(boxes.rolls))


def _split[Item](items: list[Item]) -> tuple[list[Item], list[Item]]:
    kept = [item for number, item in enumerate(items) if number % _HELD_OUT_EVERY]
    return kept or items, items[::_HELD_OUT_EVERY]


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
    except OSError, SafetensorError, KeyError, RuntimeError:
        raise FacelmError(f"{path}: not the model.safetensors of {TRUNK}") from None
    return weights
