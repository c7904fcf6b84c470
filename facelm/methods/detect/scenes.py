"""Photos to search for hard negatives. Training photos may hold faces that nobody labelled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from facelm.core.geometry import Array, Frame, frame_of
from facelm.core.picture import Picture
from facelm.methods.detect.candidates import Candidates
from facelm.runtime.threads import parallel
from facelm.training.faces import FaceSet
from facelm.training.randomness import pick, streams

Found = TypeVar("Found")
_BACKGROUND_SHARE = 0.35


class Scene(NamedTuple):
    picture: Picture
    smallest: float  # The face size to search from. It varies, so that no two scenes give the same windows.
    face: Frame | None  # None: nothing in it is an upright face.

    def negatives(self, candidates: Candidates, cleared: Array | bool = False) -> Array:
        """Which are surely no face: wrong parts of the labelled one, and those elsewhere that were `cleared`."""
        if self.face is None:
            return np.ones(len(candidates.scores), bool)
        offset, growth = abs(self.face.to_face(candidates.centres)), abs(np.log(abs(candidates.axes / self.face.axis)))
        return ((offset > 0.35) | (growth > 0.55)) & ((offset < 0.6) | cleared)


@dataclass(frozen=True)
class Scenes:
    faces: FaceSet
    backgrounds: Sequence[Array]
    rng: np.random.Generator

    def search(self, function: Callable[[Scene], Found], count: int) -> Iterator[Found]:
        """Apply a function to `count` new scenes."""
        stream = streams(self.rng)
        return parallel(lambda number: function(self._draw(stream(number))), range(count), "mining negatives")

    def _draw(self, rng: np.random.Generator) -> Scene:
        if self.backgrounds and rng.random() < _BACKGROUND_SHARE:
            pixels = pick(self.backgrounds, rng)
            turned = np.rot90(pixels[:, :: rng.choice((-1, 1))], rng.choice((0, 0, 1, 2, 3)))
            return Scene(Picture.of(np.ascontiguousarray(turned)), rng.uniform(22, 40), None)
        face = pick(self.faces.faces, rng)
        if self.faces.are_faces and rng.random() < 0.4:
            return Scene(Picture.of(np.ascontiguousarray(face.pixels[::-1])), rng.uniform(22, 40), None)
        centre, axis = frame_of(face.shape, self.faces.mean)
        return Scene(Picture.of(face.pixels), rng.uniform(22, 40), Frame(centre, axis))
