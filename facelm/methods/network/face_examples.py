"""Places in photos that teach a network what is a face, though they have no points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array, Frame, rotation
from facelm.core.picture import Picture
from facelm.methods.network.scenes import Scene
from facelm.training.randomness import log_uniform, pick

_FEWEST_PIXELS, _RANDOM_PIXELS = 11, (16, 200)
_FACE_SHARE, _NEAR_A_FACE_SHARE = 0.3, 0.35


class FaceExample(NamedTuple):
    picture: Picture
    frame: Frame
    is_face: bool


def matches(found: Frame, scene: Scene) -> tuple[Array, Array]:
    """For places (N,): the number of the clear face that each is, or -1; and whether it is no face of any kind."""
    distances = abs(found.centre[:, None] - scene.faces.centre) / abs(scene.faces.axis)
    growths = abs(np.log(abs(found.axis[:, None] / scene.faces.axis)))
    is_match = (distances < 0.4) & (growths < 0.5) & scene.clear
    nearest = np.c_[np.where(is_match, distances, np.inf), np.ones(len(distances))].argmin(1)
    return np.where(is_match.any(1), nearest, -1), ~((distances < 0.7) & (growths < 1)).any(1)


def face_examples(scenes: Sequence[Scene], count: int, rng: np.random.Generator) -> list[FaceExample]:
    """The scenes' faces, which are often small and blurred, and places where a tracker might come to rest instead."""
    examples, populated = [], [scene for scene in scenes if scene.clear.any()]
    for _ in range(count):
        chance, scene = rng.random(), pick(scenes, rng)
        centre = complex(*rng.uniform(0, (scene.picture.width, scene.picture.height)))
        frame = Frame(centre, log_uniform(_RANDOM_PIXELS, rng) * rotation(rng.normal(0, rng.choice((15, 120)))))
        if populated and chance < _FACE_SHARE + _NEAR_A_FACE_SHARE:
            scene = pick(populated, rng)
            frame = scene.face(int(rng.choice(np.flatnonzero(scene.clear))))
            if chance > _FACE_SHARE:
                frame = frame.then(Frame(rng.uniform(0.8, 2.5) * rotation(rng.uniform(0, 360)), rng.uniform(0.7, 1.4)))
        (face,), (is_none,) = matches(Frame(*(np.array([field]) for field in frame)), scene)
        if (face >= 0 or is_none) and abs(frame.axis) >= _FEWEST_PIXELS:
            examples.append(FaceExample(scene.picture, frame, not is_none))
    return examples
