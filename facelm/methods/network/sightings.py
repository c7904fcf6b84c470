"""Places in photos that teach the landmark network what is a face, though they have no points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array, Frame, rotation
from facelm.core.picture import Picture
from facelm.methods.network.detector import NetworkDetector, detect
from facelm.methods.network.scenes import Scene
from facelm.runtime.threads import parallel
from facelm.training.randomness import pick, streams

_SMALLEST_FACES = ((9, 13), (14, 22))  # Each scene is searched twice, from sizes in these ranges.
_LEAST_LOGIT, _MOST_FALSE = -2.6, 5
_FEWEST_PIXELS = 11
_FACE_SHARE = 0.3
_RANDOM_PIXELS = (16, 150)


class Sighting(NamedTuple):
    pixels: Array
    frame: Frame
    is_face: bool


def random_sightings(scenes: Sequence[Scene], count: int, rng: np.random.Generator) -> list[Sighting]:
    """The scenes have no faces."""

    def one(pixels: Array) -> Sighting:
        centre = complex(*rng.uniform(0, pixels.shape[1::-1]))
        return Sighting(
            pixels, Frame(centre, np.exp(rng.uniform(*np.log(_RANDOM_PIXELS))) * rotation(rng.uniform(0, 360))), False
        )

    return [one(pick(scenes, rng).pixels) for _ in range(count)]


def mined_sightings(scenes: Sequence[Scene], detector: NetworkDetector, rng: np.random.Generator) -> list[Sighting]:
    """What the detector takes for faces, wrongly and rightly. Small, blurred faces are only to be seen here."""
    stream = streams(rng)

    def search(number: int) -> list[Sighting]:
        scene, sightings = scenes[number], []
        for sizes in _SMALLEST_FACES:
            found = detect(Picture.of(scene.pixels), detector, stream(number).uniform(*sizes), _LEAST_LOGIT)
            found = found.select(abs(found.axes) >= _FEWEST_PIXELS)
            distances = abs(found.centres[:, None] - scene.faces.centre) / abs(scene.faces.axis)
            growths = abs(np.log(abs(found.axes[:, None] / scene.faces.axis)))
            is_face = ((distances < 0.3) & (growths < 0.4) & scene.clear).any(1)
            is_none = ~((distances < 0.8) & (growths < 1)).any(1)
            sightings += [Sighting(scene.pixels, frame, True) for frame in found.select(is_face).frames()]
            sightings += [
                Sighting(scene.pixels, frame, False) for frame in found.select(is_none).frames()[:_MOST_FALSE]
            ]
        return sightings

    found = [sighting for own in parallel(search, range(len(scenes)), "mining false faces") for sighting in own]
    faces, others = ([sighting for sighting in found if sighting.is_face == wanted] for wanted in (True, False))
    repeated = others * max(1, round(len(faces) * (1 / _FACE_SHARE - 1) / max(len(others), 1)))
    return faces + repeated
