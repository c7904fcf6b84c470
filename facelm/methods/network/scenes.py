"""What the network detector learns from: crops of photos with every face boxed, and faces pasted into them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, face_frame, rotation
from facelm.core.picture import centred_grid
from facelm.methods.network.detector import BORDER_LEVEL
from facelm.methods.network.landmarks import stretched
from facelm.training import photometry
from facelm.training.augment import Recipe, render_copy
from facelm.training.faces import FaceSet
from facelm.training.randomness import pick

SIDE = 160
_PASTED = Recipe(face_pixels=56, reach=1.1, turned=0, nodded=0, covered=0.2, masked=0.12, shaded=0.15, degraded=0.15)
_FACE_PIXELS = (10, 80)
_BOXED_FACE_PIXELS = (9.5, 56)
_CLOSE_UP_PIXELS = (45, 300)
_MOST_ENLARGEMENT = 2.2
_BOXED_ROLL_WEIGHT = 0.15  # A box does not give the roll, but most faces are about upright.
_MOST_MISTAKES = 4000


class Scene(NamedTuple):
    """A photo in RGB, and every face in it."""

    pixels: Array
    faces: Frame = Frame(np.zeros(0, complex), np.zeros(0, complex))  # Fields are (N,).
    clear: Array = np.zeros(0, bool)  # (N,) The others may be found or not.


class View(NamedTuple):
    """A square crop of a scene."""

    scene: Scene
    centre: complex
    step: complex  # In the scene, from one pixel of the crop to the next.


class Sample(NamedTuple):
    pixels: Array
    faces: Frame  # Fields are (N,), in the sample's pixels.
    clear: Array
    roll_weights: Array
    known: Array  # (SIDE, SIDE) uint8: where an unlabelled face cannot be.
    view: View | None  # If the sample shows a scene and nothing else.


@dataclass
class Studio:
    """Makes samples, and shows the places of earlier mistakes again."""

    faces: FaceSet
    scenes: Sequence[Scene]  # With boxed faces.
    backgrounds: Sequence[Scene]

    def __post_init__(self) -> None:
        self._chances = self.faces.rarity(for_points=False)
        self._textures = [scene.pixels for scene in self.backgrounds]
        self._populated = [scene for scene in self.scenes if scene.clear.any()]
        self._mistakes: list[View] = []

    def remember(self, sample: Sample, place: complex, rng: np.random.Generator) -> None:
        """Note that a place in a sample was taken for a face."""
        if view := sample.view:
            self._mistakes.append(view._replace(centre=_grid(view).to_image(place)))
        if len(self._mistakes) > _MOST_MISTAKES:
            del self._mistakes[rng.integers(_MOST_MISTAKES // 2)]

    def sample(self, rng: np.random.Generator) -> Sample:
        kind = rng.choice(("boxed", "mistake", "empty", "pasted", "close"), p=(0.34, 0.14, 0.1, 0.32, 0.1))
        if kind == "mistake" and len(self._mistakes) > _MOST_MISTAKES / 40:
            scene, centre, step = pick(self._mistakes, rng)
            step *= np.exp(rng.normal(0, 0.12)) * rotation(rng.normal(0, 10))
            sample = _shoot(View(scene, centre + step * _anywhere(rng), step))
        elif kind == "boxed" and self._populated:
            sample = _shoot(self._around_a_face(rng))
        elif kind == "close" or not (self.scenes or self.backgrounds):
            sample = self._close_up(rng)
        else:
            sample = _shoot(self._somewhere(rng))
        if kind == "pasted" or (kind == "boxed" and not self._populated):
            for _ in range(rng.integers(2, 6)):
                sample = self._paste(sample, rng)
        return sample._replace(pixels=_expose(sample.pixels, rng))

    def _around_a_face(self, rng: np.random.Generator) -> View:
        scene = pick(self._populated, rng)
        face = rng.choice(np.flatnonzero(scene.clear))
        step = max(abs(scene.faces.axis[face]) / _log_uniform(_BOXED_FACE_PIXELS, rng), 1 / _MOST_ENLARGEMENT)
        turned = step * _roll(rng, 0.2)
        return View(scene, scene.faces.centre[face] + turned * _anywhere(rng), turned)

    def _somewhere(self, rng: np.random.Generator) -> View:
        scene = pick(
            self.scenes if self.scenes and (rng.random() < 0.6 or not self.backgrounds) else self.backgrounds, rng
        )
        height, width = scene.pixels.shape[:2]
        centre = complex(width * rng.uniform(0.15, 0.85), height * rng.uniform(0.15, 0.85))
        return View(scene, centre, _log_uniform((0.6, 3.2), rng) * _roll(rng, 0.3))

    def _close_up(self, rng: np.random.Generator) -> Sample:
        """A labelled face in its own photo: an ear or a mouth is no face. Farther out there may be others."""
        face = pick(self.faces.faces, rng)
        frame = face_frame(face.shape, self.faces.mean)
        step = abs(frame.axis[0]) / _log_uniform(_CLOSE_UP_PIXELS, rng) * _roll(rng, 0.5)
        centre = frame.centre[0] + _anywhere(rng) * step
        sample = _shoot(View(Scene(face.pixels, frame, np.ones(1, bool)), centre, step))
        known, middle = np.zeros_like(sample.known), sample.faces.centre[0]
        cv2.circle(known, (round(middle.real), round(middle.imag)), round(0.85 * abs(sample.faces.axis[0])), 1, -1)
        return sample._replace(roll_weights=np.ones(1), known=known, view=None)

    def _paste(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """Add a face, or something else with the same seam, where it hides no face."""
        size, centre = _log_uniform(_FACE_PIXELS, rng), (SIDE - 1) * (0.5 + 0.5j) + 1.15 * _anywhere(rng)
        if (abs(sample.faces.centre - centre) < 0.5 * abs(sample.faces.axis) + 0.9 * size).any():
            return sample
        face = self.faces.faces[rng.choice(len(self.faces), p=self._chances)]
        copy = render_copy(face, self.faces, _PASTED, rng, self._textures).face
        patch, is_face = copy.pixels, rng.random() < 0.75 or not self._textures
        if not is_face:
            other = _shoot(self._somewhere(rng))
            if len(other.clear):
                return sample
            patch = cv2.resize(other.pixels, patch.shape[:2])
        frame = Frame(centre, size * _roll(rng, 0.6))
        grid = centred_grid(frame, _PASTED.face_pixels, len(patch))
        pixels = _inlay(sample.pixels, patch, grid, rng)
        if not is_face:
            return sample._replace(pixels=pixels, view=None)
        own = grid.then(face_frame(copy.shape, self.faces.mean))
        faces = Frame(np.r_[sample.faces.centre, own.centre], np.r_[sample.faces.axis, own.axis])
        return Sample(pixels, faces, np.r_[sample.clear, True], np.r_[sample.roll_weights, 1], sample.known, None)


def _grid(view: View) -> Frame:
    return centred_grid(Frame(view.centre, view.step), 1, SIDE)


def _warp(pixels: Array, grid: Frame, border: int) -> Array:
    """The sample's pixel z shows `grid.to_image(z)`. Reduction is by area first, so nothing aliases."""
    if (step := abs(grid.axis)) > 1.3:
        reach = step * SIDE * 0.75
        middle = grid.to_image((SIDE - 1) * (0.5 + 0.5j))
        left, top = (
            int(np.clip(at - reach, 0, side - 2)) for at, side in zip((middle.real, middle.imag), pixels.shape[1::-1])
        )
        part = pixels[top : top + int(2 * reach), left : left + int(2 * reach)]
        pixels = cv2.blur(part, (round(step) | 1,) * 2) if step > 2.2 else cv2.GaussianBlur(part, (3, 3), 0.36 * step)
        grid = Frame(grid.centre - complex(left, top), grid.axis)
    origin, step = grid
    matrix = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, (SIDE, SIDE), flags=flags, borderValue=(border,) * 3)


def _shoot(view: View) -> Sample:
    grid, scene = _grid(view), view.scene
    centres, axes = grid.to_face(scene.faces.centre), scene.faces.axis / grid.axis
    offsets = centres - (SIDE - 1) * (0.5 + 0.5j)
    near = np.maximum(abs(offsets.real), abs(offsets.imag)) < SIDE / 2 + 0.6 * abs(axes)
    weights, known = np.full(near.sum(), _BOXED_ROLL_WEIGHT), np.ones((SIDE, SIDE), np.uint8)
    pixels = _warp(scene.pixels, grid, BORDER_LEVEL)
    return Sample(pixels, Frame(centres[near], axes[near]), scene.clear[near], weights, known, view)


def _inlay(pixels: Array, patch: Array, grid: Frame, rng: np.random.Generator) -> Array:
    """`grid` leads from the patch's pixels to the sample's. The seam is a soft oval, or the edge of a tight photo."""
    side, opacity = len(patch), np.zeros(patch.shape[:2], np.float32)
    if rng.random() < 0.7:
        axes = tuple(side * rng.uniform((0.6, 0.7), (0.9, 0.92)))
        opacity = cv2.blur(cv2.ellipse(opacity, ((side / 2, side * 0.47), axes, 0), 1, -1), (7, 7))
    else:
        top, bottom, left, right = (side * rng.uniform(0.05, 0.33, 4)).astype(int)
        if rng.random() < 0.6:  # As a thumbnail or a face at the photo's edge is seen.
            framed = np.full_like(patch, BORDER_LEVEL)
            framed[top:-bottom, left:-right] = patch[top:-bottom, left:-right]
            patch, opacity[:] = framed, 1
        opacity[top:-bottom, left:-right] = 1
    inverse = Frame(grid.to_face(0), 1 / grid.axis)
    opacity = _warp(opacity, inverse, 0)
    return cv2.blendLinear(_warp(patch, inverse, 0), pixels, opacity, 1 - opacity)


def _expose(pixels: Array, rng: np.random.Generator) -> Array:
    pixels, change = photometry.recolour(pixels, rng), rng.random()
    if change < 0.07:
        return stretched(photometry.dim(pixels, rng, noise_share=rng.uniform(0.2, 1)))
    if change < 0.17:
        return photometry.degrade(pixels, 32, rng)
    if change > 0.7:
        gain = rng.uniform(0.45, 1.25)
        return cv2.convertScaleAbs(pixels, alpha=gain, beta=rng.uniform(0, max(0, 255 * (1 - gain))))
    return pixels


def _anywhere(rng: np.random.Generator) -> complex:
    return complex(*rng.uniform(-0.42, 0.42, 2)) * SIDE


def _log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))


def _roll(rng: np.random.Generator, turned_share: float) -> complex:
    """Mostly about upright; else turned by right angles, or by any."""
    chance = rng.random()
    turn = 0 if chance > turned_share else 90 * rng.integers(1, 4) if chance < turned_share / 2 else rng.uniform(0, 360)
    return complex(rotation(turn + rng.normal(0, 9)))
