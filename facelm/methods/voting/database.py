"""Database construction (Smith et al. 2014, section 3.2): aligned exemplars and their visual words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, frame_of
from facelm.core.picture import Picture, centred_grid
from facelm.core.settings import DatabaseSettings
from facelm.features.retrieval import ExemplarIndex, Query, grid_places
from facelm.features.sift import CELLS
from facelm.features.vocabulary import MOST_WORDS, Vocabulary, sample_descriptors, train_vocabulary
from facelm.runtime.threads import parallel
from facelm.training.augment import Recipe, render_copy
from facelm.training.faces import FaceSet
from facelm.training.randomness import streams

WINDOW = 1.8  # The side of an exemplar's or a query's patch, in face sizes.
_SPAN = 2
_CENTRE_TOLERANCE = 0.1
_COPIES_A_FACE = 4
_VOCABULARY_FACES, _DESCRIPTORS_A_WORD = 1500, 40


@dataclass(frozen=True)
class Sampler:
    """How a face is cut and turned into words. Exemplars and queries go through the same one."""

    vocabulary: Vocabulary
    face_pixels: int
    mean: Array

    @property
    def side(self) -> int:
        return round(WINDOW * self.face_pixels)

    @property
    def node_count(self) -> int:
        """Words along each side of a patch."""
        return (self.side - 2) // self.vocabulary.stride + 1 - (CELLS - 1) * self.vocabulary.span

    @property
    def face_nodes(self) -> float:
        return self.face_pixels / self.vocabulary.stride

    @property
    def nodes(self) -> Frame:
        """From the word grid to a patch's pixels."""
        return Frame(self.vocabulary.origin, self.vocabulary.stride)

    def cut(self, picture: Picture, frame: Frame) -> tuple[Array, Frame]:
        """A face's patch, and the transform from its word grid to the picture."""
        grid = centred_grid(frame, self.face_pixels, self.side)
        return picture.crop(grid, self.side, self.side), grid.then(self.nodes)

    def query(self, patch: Array) -> Query:
        words = self.vocabulary.quantise(patch)
        return Query.of(words.ravel(), grid_places(words), len(self.vocabulary))


@dataclass(frozen=True)
class Database:
    sampler: Sampler
    index: ExemplarIndex
    images: Array  # (E, side, side) uint8
    shapes: Array  # (E, L) complete, in nodes
    labelled: Array  # (E, L)
    origins: Array  # (E,) The same for copies of one face.


def build_database(
    faces: FaceSet, settings: DatabaseSettings, rng: np.random.Generator, backgrounds: Sequence[Array] = ()
) -> Database:
    if math.prod(settings.branches) > MOST_WORDS:
        raise FacelmError(f"settings: database.branches gives more than {MOST_WORDS} words")
    images, shapes, labelled, origins = _align_exemplars(faces, settings, rng, backgrounds)
    some = rng.permutation(len(images))[:_VOCABULARY_FACES]
    each = min(2000, _DESCRIPTORS_A_WORD * math.prod(settings.branches) // len(some) + 1)
    near = rng.normal(0, settings.face_pixels * settings.reach / 2, (len(some), each, 2)) @ [1, 1j]
    descriptors = np.concatenate([
        sample_descriptors(images[index], rng.choice(shapes[index], each) + offsets, settings.stride_pixels, _SPAN)
        for index, offsets in zip(some, near)
    ])  # fmt: skip
    vocabulary = train_vocabulary(
        descriptors, settings.stride_pixels, _SPAN, settings.branches, int(rng.integers(2**30))
    )
    sampler = Sampler(vocabulary, settings.face_pixels, faces.mean)
    shapes = sampler.nodes.to_face(shapes).astype(np.complex64)

    def features(exemplar: int) -> tuple[Array, Array]:
        words = vocabulary.quantise(images[exemplar])
        places = grid_places(words)
        # Neighbouring descriptors overlap so much that a chequerboard of them does as well as all.
        kept = np.flatnonzero((places[:, 0] + places[:, 1] + exemplar % 2) % 2)
        points = places[kept].astype(np.float32).view(np.complex64)
        kept = kept[abs(points - shapes[exemplar, labelled[exemplar]]).min(1) < settings.reach * sampler.face_nodes]
        return words.ravel()[kept], places[kept]

    words, places = zip(*parallel(features, range(len(images)), "quantising"))
    index = ExemplarIndex.build(words, places, len(vocabulary), _CENTRE_TOLERANCE * sampler.face_nodes)
    return Database(sampler, index, images, shapes, labelled, origins)


def _align_exemplars(
    faces: FaceSet, settings: DatabaseSettings, rng: np.random.Generator, backgrounds: Sequence[Array]
) -> tuple[Array, ...]:
    faces = faces.with_mirrors() if settings.mirror else faces
    count = min(settings.exemplars, len(faces) * (_COPIES_A_FACE if settings.augment else 1))
    chosen = np.sort(rng.choice(len(faces), count, replace=count > len(faces), p=faces.rarity()))
    recipe = Recipe(max(104, settings.face_pixels), covered=0, shaded=0, degraded=0)
    recipe = recipe if settings.augment else replace(recipe, distortion=0, turned=0, nodded=0)
    side, stream = round(WINDOW * settings.face_pixels), streams(rng)

    def align(number: int) -> tuple[Array, Array, Array, int]:
        face = render_copy(faces.faces[chosen[number]], faces, recipe, stream(number), backgrounds).face
        centre, axis = frame_of(face.shape, faces.mean)
        grid = centred_grid(Frame(centre, axis), settings.face_pixels, side)
        return Picture.of(face.pixels).crop(grid, side, side), grid.to_face(face.shape), face.labelled, face.origin

    return tuple(map(np.array, zip(*parallel(align, range(count), "aligning"))))
