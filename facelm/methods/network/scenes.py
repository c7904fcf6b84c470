"""What the network detector learns from: crops of photos with every face boxed, and labelled faces among them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, face_frame, rotation
from facelm.core.picture import Picture, centred_grid
from facelm.methods.network.detector import BORDER_LEVEL, warped
from facelm.methods.network.landmarks import stretched
from facelm.training import photometry
from facelm.training.faces import FaceSet, TrainingFace
from facelm.training.randomness import log_uniform, pick

SIDE = 128
_MIDDLE = (SIDE - 1) * (0.5 + 0.5j)
_KINDS = {
    "mosaic": 0.4,
    "boxed": 0.25,
    "mistake": 0.06,
    "anywhere": 0.05,
    "afar": 0.02,
    "pasted": 0.1,
    "labelled": 0.09,
    "close": 0.03,
}
_TILE, _TILE_KINDS = SIDE // 2, {"boxed": 0.66, "mistake": 0.22, "afar": 0.12}
_TILED_PIXELS, _FACE_PIXELS, _BOXED_PIXELS, _CLOSE_UP_PIXELS = (8, 32), (9, 72), (13, 76), (70, 300)
_UNSEEN_PIXELS = 5  # A smaller face is mere texture, and no excuse for finding one.
_MOST_ENLARGEMENT, _FEWEST_PHOTO_PIXELS = 2.0, 44
_GUESSED_ROLL_WEIGHT = 0.1  # A box does not give the roll, but most faces are about upright.
_MOST_MISTAKES = 6000
_MASKED_SHARE, _NEIGHBOUR_SHARE, _EDGE_SHARE = 0.25, 0.4, 0.1


class Scene(NamedTuple):
    """A photo in RGB, and every face in it."""

    picture: Picture
    faces: Frame = Frame(np.zeros(0, complex), np.zeros(0, complex))  # Fields are (N,).
    clear: Array = np.zeros(0, bool)  # (N,) The others may be found or not.
    has_roll: Array = np.zeros(0, bool)

    def face(self, number: int) -> Frame:
        return Frame(complex(self.faces.centre[number]), complex(self.faces.axis[number]))


class View(NamedTuple):
    """A square crop of a scene."""

    scene: Scene
    centre: complex
    step: complex  # In the scene, from one pixel of the crop to the next.
    side: int

    @property
    def grid(self) -> Frame:
        return centred_grid(Frame(self.centre, self.step), 1, self.side)


class Sample(NamedTuple):
    pixels: Array
    faces: Frame  # Fields are (N,), in the sample's pixels.
    clear: Array
    roll_weights: Array
    views: tuple[View, ...]  # The one that it shows, or a mosaic's four by rows; none if anything has been added.
    known_within: float = np.inf  # Farther than this from the first face there may be faces without a label.


@dataclass
class SceneSampler:
    """Makes samples, and shows the places of earlier mistakes again."""

    faces: FaceSet
    scenes: Sequence[Scene]

    def __post_init__(self) -> None:
        self._mistakes: list[View] = []
        # A crop of a crowd shows several of its faces, so a crowd is drawn less often than its numbers suggest.
        self._totals = np.cumsum([scene.clear.sum() ** 0.6 for scene in self.scenes])

    def remember(self, sample: Sample, place: complex, rng: np.random.Generator) -> None:
        """Note that a place in a sample was taken for a face."""
        if sample.views:
            side = sample.views[0].side
            column, row = int(place.real // side), int(place.imag // side)
            view = sample.views[2 * row + column]
            self._mistakes.append(view._replace(centre=view.grid.to_image(place - side * complex(column, row))))
        if len(self._mistakes) > _MOST_MISTAKES:
            del self._mistakes[rng.integers(_MOST_MISTAKES // 2)]

    def boxed_face(self, rng: np.random.Generator) -> tuple[Scene, int]:
        """A scene and the number of a clear face in it; a labelled face in its own photo, if no scene has one."""
        if not self._totals[-1]:
            return self.labelled_face(rng), 0
        scene = self.scenes[self._totals.searchsorted(rng.random() * self._totals[-1], "right")]
        return scene, pick(np.flatnonzero(scene.clear).tolist(), rng)

    def labelled_face(self, rng: np.random.Generator) -> Scene:
        """Other faces in it have no box."""
        face = pick(self.faces.faces, rng)
        scene = scene_of(face, self.faces.mean)
        if self.faces.are_faces and rng.random() < _MASKED_SHARE:
            masked = photometry.mask(face.pixels, face.shape, scene.face(0), face.pixels[::-1], rng)[0]
            return scene._replace(picture=Picture.of(masked))
        return scene

    def sample(self, rng: np.random.Generator) -> Sample:
        kind = _kind(_KINDS, rng)
        if kind == "mosaic" and self._totals[-1]:
            sample = _mosaic([self._view(_kind(_TILE_KINDS, rng), _TILE, rng) for _ in range(4)])
        elif kind in ("labelled", "close"):  # From close by, an ear or a mouth is no face.
            pixels = _FACE_PIXELS if kind == "labelled" else _CLOSE_UP_PIXELS
            sample = _shoot(_around(self.labelled_face(rng), 0, pixels, 0.4, SIDE, rng))
            sample = sample._replace(views=(), known_within=0.85 * abs(sample.faces.axis).sum())
        else:
            sample = _shoot(self._view(kind, SIDE, rng))
        if kind == "pasted" or (kind in ("boxed", "mosaic") and not self._totals[-1]):
            for _ in range(rng.integers(2, 5)):
                sample = self._paste(sample, rng)
        if len(sample.clear) and len(sample.views) < 2 and rng.random() < _EDGE_SHARE:
            sample = _with_edge(sample, rng)
        return sample._replace(pixels=exposed(sample.pixels, rng))

    def _view(self, kind: str, side: int, rng: np.random.Generator) -> View:
        if kind == "mistake" and len(self._mistakes) > _MOST_MISTAKES / 60:
            scene, centre, step, _ = pick(self._mistakes, rng)
            step *= np.exp(rng.normal(0, 0.12)) * rotation(rng.normal(0, 10))
            return _within_photo(View(scene, centre + step * side * _anywhere(rng), step, side))
        if kind == "boxed" and self._totals[-1]:
            if side == _TILE:
                return _around(*self.boxed_face(rng), _TILED_PIXELS, 0.1, side, rng)
            # A tight portrait would leave most of a whole sample empty.
            face = max((self.boxed_face(rng) for _ in range(2)), key=lambda face: face[0].picture.width)
            return _around(*face, _BOXED_PIXELS, 0.1, side, rng)
        return self._from_afar(side, rng) if kind == "afar" else self._somewhere(side, rng)

    def _from_afar(self, side: int, rng: np.random.Generator) -> View:
        """A whole photo in its border, as in a pyramid's last level. Not only portraits may be seen so."""
        scene = pick(self.scenes, rng)
        width, height = scene.picture.width, scene.picture.height
        step = min(width, height) / log_uniform((0.3 * side, 0.9 * side), rng) * 1j ** pick((0, 0, 0, 0, 1, 3), rng)
        return View(scene, complex(width, height) / 2 + 0.3 * step * side * _anywhere(rng), step, side)

    def _somewhere(self, side: int, rng: np.random.Generator) -> View:
        scene = max((pick(self.scenes, rng) for _ in range(2)), key=lambda scene: scene.picture.width)
        centre = complex(scene.picture.width * rng.uniform(0.1, 0.9), scene.picture.height * rng.uniform(0.1, 0.9))
        step = log_uniform((0.8, max(1, scene.picture.width / side)), rng)
        return _within_photo(View(scene, centre, step * random_roll(rng, 0.15), side))

    def _paste(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """Add a face, or something else with the same seam: cheek to cheek with the last, or where it hides none."""
        frame = Frame(_MIDDLE + 1.1 * SIDE * _anywhere(rng), log_uniform(_FACE_PIXELS, rng) * random_roll(rng, 0.3))
        is_neighbour = not sample.views and rng.random() < _NEIGHBOUR_SHARE and len(sample.clear) > 0
        if is_neighbour:
            offset = rng.choice((-1, 1)) * rng.uniform(0.58, 1.0) * rotation(rng.normal(0, 20))
            last = Frame(sample.faces.centre[-1], sample.faces.axis[-1])
            frame = last.then(Frame(offset, np.exp(rng.normal(0, 0.1)) * rotation(rng.normal(0, 10))))
        others = slice(-1 if is_neighbour else None)
        distances = abs(sample.faces.centre[others] - frame.centre)
        if (distances < 0.5 * abs(sample.faces.axis[others]) + 0.8 * abs(frame.axis)).any():
            return sample
        opacity = oval(frame, (1.1, 1.4), (1.7, 2.0), SIDE, rng)
        if is_neighbour:
            towards = (np.arange(SIDE) + 1j * np.arange(SIDE)[:, None] - last.centre) / (frame.centre - last.centre)
            opacity *= towards.real > 0.5
        opacity = cv2.blur(opacity, (1 + 2 * int(abs(frame.axis) * rng.uniform(0, 0.08)),) * 2)
        if is_neighbour or rng.random() < 0.8:
            patch = portrait(self.labelled_face(rng), frame, SIDE)
            faces = Frame(np.r_[sample.faces.centre, frame.centre], np.r_[sample.faces.axis, frame.axis])
            sample = Sample(sample.pixels, faces, np.r_[sample.clear, True], np.r_[sample.roll_weights, 1], ())
        elif len((other := _shoot(self._somewhere(SIDE, rng))).clear):
            return sample
        else:
            patch = other.pixels
        return sample._replace(pixels=inlaid(sample.pixels, patch, opacity), views=())


def oval(
    frame: Frame, least: tuple[float, float], most: tuple[float, float], side: int, rng: np.random.Generator
) -> Array:
    """An opacity around a face, of a width and height between those given, in face sizes."""
    middle, axes = frame.to_image(-0.08j), abs(frame.axis) * rng.uniform(least, most)
    box = (middle.real, middle.imag), tuple(axes), np.angle(frame.axis, deg=True)
    return cv2.ellipse(np.zeros((side, side), np.float32), box, 1, -1)


def portrait(scene: Scene, frame: Frame, side: int) -> Array:
    """A square in which the scene's first face lies in `frame`."""
    return warped(scene.picture, scene.face(0).then(Frame(frame.to_face(0), 1 / frame.axis)), side)


def inlaid(pixels: Array, patch: Array, opacity: Array) -> Array:
    return cv2.blendLinear(patch, pixels, opacity, 1 - opacity)


def scene_of(face: TrainingFace, mean: Array) -> Scene:
    one = np.ones(1, bool)
    return Scene(Picture.of(face.pixels), face_frame(face.shape, mean), one, one)


def searches(scenes: Sequence[Scene], rng: np.random.Generator) -> Iterator[tuple[Scene, float]]:
    """What to calibrate on: each scene with a smallest face to look for, and some of them on their side as well."""
    for scene in scenes:
        yield from ((scene, smallest) for smallest in (12, 24))
        if rng.random() < 0.15:
            yield _turned(scene, int(rng.integers(1, 4))), 24


def _turned(scene: Scene, quarter_turns: int) -> Scene:
    pixels, turn = np.ascontiguousarray(np.rot90(scene.picture.level(1).pixels, quarter_turns)), (-1j) ** quarter_turns
    before, after = (
        complex(*sides) / 2 - (0.5 + 0.5j)
        for sides in ((scene.picture.width, scene.picture.height), pixels.shape[1::-1])
    )
    faces = Frame(after + turn * (scene.faces.centre - before), turn * scene.faces.axis)
    return scene._replace(picture=Picture.of(pixels), faces=faces)


def exposed(pixels: Array, rng: np.random.Generator) -> Array:
    """In another light, or through a worse camera."""
    change = rng.random()
    if change < 0.6:
        pixels = photometry.recolour(pixels, rng)
    if change < 0.05:
        return stretched(photometry.dim(pixels, rng, noise_share=rng.uniform(0.2, 1)))
    if change < 0.1:
        return photometry.degrade(pixels, 32, rng)
    if 0.45 < change < 0.75:
        gain = rng.uniform(0.4, 1.25)
        return cv2.convertScaleAbs(pixels, alpha=gain, beta=rng.uniform(0, max(0, 255 * (1 - gain))))
    return pixels


def random_roll(rng: np.random.Generator, turned_share: float) -> complex:
    """Mostly about upright; else turned by right angles, or by any."""
    chance = rng.random()
    turn = 0 if chance > turned_share else 90 * rng.integers(1, 4) if chance < turned_share / 2 else rng.uniform(0, 360)
    return complex(rotation(turn + rng.normal(0, 7)))


def _around(
    scene: Scene, number: int, pixels: tuple[float, float], turned_share: float, side: int, rng: np.random.Generator
) -> View:
    face = scene.face(number)
    step = abs(face.axis) / log_uniform(pixels, rng)
    if pixels != _CLOSE_UP_PIXELS:
        step = max(step, rng.uniform(1 / _MOST_ENLARGEMENT, 1))
    step = min(step, scene.picture.width / _FEWEST_PHOTO_PIXELS) * random_roll(rng, turned_share)
    return _within_photo(View(scene, face.centre + step * side * _anywhere(rng), step, side))


def _within_photo(view: View) -> View:
    """Moved until little of the crop is spent on what lies beyond the photo."""
    picture, reach = view.scene.picture, 0.42 * view.side * abs(view.step)
    x, y = (
        min(max(at, min(reach, side / 2)), max(side - reach, side / 2))
        for at, side in ((view.centre.real, picture.width), (view.centre.imag, picture.height))
    )
    return view._replace(centre=complex(x, y))


def _shoot(view: View) -> Sample:
    grid, scene = view.grid, view.scene
    centres, axes = grid.to_face(scene.faces.centre), scene.faces.axis / grid.axis
    offsets = centres - (view.side - 1) * (0.5 + 0.5j)
    beyond = np.maximum(abs(offsets.real), abs(offsets.imag)) - view.side / 2
    near = (beyond < 0.6 * abs(axes)) & (abs(axes) > _UNSEEN_PIXELS)
    weights = np.where(scene.has_roll[near], 1, _GUESSED_ROLL_WEIGHT)
    clear = scene.clear & (beyond < 0) if view.side < SIDE else scene.clear  # Beyond a tile lies another photo.
    return Sample(
        warped(scene.picture, grid, view.side), Frame(centres[near], axes[near]), clear[near], weights, (view,)
    )


def _mosaic(views: Sequence[View]) -> Sample:
    """Small faces need little room, so four scenes can teach at the cost of one."""
    pixels, faces, clear, weights, *_ = zip(*map(_shoot, views))
    centres = [own.centre + _TILE * corner for own, corner in zip(faces, (0, 1, 1j, 1 + 1j))]
    frames = Frame(np.concatenate(centres), np.concatenate([own.axis for own in faces]))
    whole = np.vstack([np.hstack(pixels[:2]), np.hstack(pixels[2:])])
    return Sample(whole, frames, np.concatenate(clear), np.concatenate(weights), tuple(views))


def _kind(shares: Mapping[str, float], rng: np.random.Generator) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def _with_edge(sample: Sample, rng: np.random.Generator) -> Sample:
    """As if the photo ended within one of its faces."""
    number, direction = rng.integers(len(sample.clear)), 1j ** int(rng.integers(4))
    inward = ((sample.faces.centre - _MIDDLE) / direction).real
    edge = inward[number] - rng.uniform(0.05, 0.5) * abs(sample.faces.axis[number])
    places = np.arange(SIDE) - _MIDDLE.real
    is_beyond = places * (direction.real + direction.imag) < edge
    pixels = sample.pixels.copy()
    (pixels if direction.imag else pixels.swapaxes(0, 1))[is_beyond] = BORDER_LEVEL
    return sample._replace(pixels=pixels, clear=sample.clear & (inward > edge), views=())


def _anywhere(rng: np.random.Generator) -> complex:
    return complex(rng.random() - 0.5, rng.random() - 0.5) * 0.9
