"""Augmented copies of training faces: morphed, turned, distorted, pasted, degraded and partly covered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from facelm.core.geometry import (
    Array,
    Frame,
    aligned,
    face_frame,
    fit_similarity,
    frame_of,
    interpolate,
    rotation,
    square_grid,
    to_xy,
)
from facelm.core.picture import Picture, centred_grid
from facelm.runtime.jit import kernel
from facelm.runtime.threads import parallel
from facelm.training import photometry
from facelm.training.faces import FaceSet, TrainingFace
from facelm.training.randomness import pick, streams

_FIELD_NODES = 40
_MOST_YAW, _MOST_PITCH = 70, 24
_ADDED_YAW = (10, 55)
# How far off a box or a detection is: the shift in face sizes, the logarithm of the growth, and the roll in degrees.
_LOOSE_SHIFT, _LOOSE_GROWTH, _LOOSE_ROLL = 0.07, 0.11, 14
_FAR_ROLLED_SHARE, _FAR_ROLL = 0.04, 60
_BLURRED_FROM_STEP = 1.5  # Source pixels for each one of the copy.
_TIGHT_MARGINS, _FEATHER = (0.05, 0.4), (0.03, 0.1)  # In face sizes.
_WHOLE_ENOUGH, _PASTED_SHARE = 0.9, 0.85
_BACKGROUND_SHARE, _TEXTURE_SIDES = 0.7, (0.25, 0.7)
_MORPH_CANDIDATES = 24
_NEIGHBOUR_DISTANCE = (0.55, 1.1)  # Between the centres, in face sizes.


@dataclass(frozen=True)
class Recipe:
    """The canvas, and the share of copies that get each change."""

    face_pixels: int
    reach: float = 1.0  # Face sizes from the centre to the canvas's edge.
    roll_degrees: float = 0.0
    looseness: float = 0.0  # 1: the face lies as far off the centre as it does in a box.
    distortion: float = 0.05
    morphed: float = 0.0
    turned: float = 0.3
    nodded: float = 0.25
    covered: float = 0.3
    masked: float = 0.0
    shaded: float = 0.25
    degraded: float = 0.4
    dimmed: float = 0.0
    cut: float = 0.0  # By the edge of the photo.
    crowded: float = 0.0  # Another face lies close beside it.
    repasted: float = 0.0  # Cut tightly and pasted, so that a seam says nothing about the pose.
    for_points: bool = True  # If not, a face with few labelled points is worth as much as any.

    @property
    def side(self) -> int:
        return round(2 * self.reach * self.face_pixels)


class Copy(NamedTuple):
    face: TrainingFace
    covered: Array  # (L,) Which points lie under a pasted object, or did under a real one.


def make_copies(
    faces: FaceSet, count: int, recipe: Recipe, rng: np.random.Generator, backgrounds: Sequence[Array] = ()
) -> list[Copy]:
    """Draw faces toward unusual shapes, and render each anew."""
    chosen, stream = rng.choice(len(faces), count, p=faces.rarity(for_points=recipe.for_points)), streams(rng)

    def render(index: int) -> Copy:
        return render_copy(faces.faces[chosen[index]], faces, recipe, stream(index), backgrounds)

    return list(parallel(render, range(count), "augmenting"))


def render_copy(
    face: TrainingFace, faces: FaceSet, recipe: Recipe, rng: np.random.Generator, backgrounds: Sequence[Array] = ()
) -> Copy:
    side, labelled = recipe.side, face.labelled
    centre, axis = frame_of(face.shape, faces.mean)
    turned = bool(faces.scheme.depth and labelled.all()) and rng.random() < recipe.turned
    grid = centred_grid(Frame(centre, axis).then(_offset(recipe, turned, rng)), recipe.face_pixels, side)
    # Adding a multiple of the conjugate to a similarity stretches it along a random direction.
    stretch = complex(*rng.normal(0, recipe.distortion / 2, 2)) * grid.axis
    middle = (side - 1) * (0.5 + 0.5j)
    origin, along_x, along_y = (
        grid.centre - stretch * middle.conjugate(),
        grid.axis + stretch,
        1j * (grid.axis - stretch),
    )
    matrix = np.array([[along_x.real, along_y.real, origin.real], [along_x.imag, along_y.imag, origin.imag]])
    reduces = abs(grid.axis) >= _BLURRED_FROM_STEP and not recipe.looseness
    source = cv2.GaussianBlur(face.pixels, (0, 0), 0.35 * abs(grid.axis)) if reduces else face.pixels
    # A loose copy is not resampled again, so it is cut as `Picture.crop` would.
    flags = (cv2.INTER_LINEAR if reduces or recipe.looseness else cv2.INTER_CUBIC) | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(source, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    inverse = cv2.invertAffineTransform(matrix)
    shape = (inverse[0] + 1j * inverse[1]) @ [face.shape.real, face.shape.imag, np.ones(len(face.shape))]

    if labelled.all() and rng.random() < recipe.morphed:
        pixels = _morph(pixels, shape, faces, rng)
    kept = np.ones(face.pixels.shape[:2], np.float32)
    if rng.random() < recipe.repasted:
        kept = _tight_mask(kept, face.shape, abs(axis) * rng.uniform(*_TIGHT_MARGINS, 4))
    kept = cv2.warpAffine(kept, matrix, (side, side), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    if turned:
        maps, shape, labelled = _turn(shape, side, faces, rng)
        pixels = cv2.remap(pixels, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        kept = cv2.remap(kept, *maps, cv2.INTER_NEAREST)
    elif faces.are_faces and rng.random() < recipe.nodded:
        maps, shape = _nod(shape, side, faces, rng)
        pixels = cv2.remap(pixels, maps, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        kept = cv2.remap(kept, maps, None, cv2.INTER_NEAREST)

    def texture() -> Array:
        return _texture(faces, backgrounds, side, rng)

    # Some copies keep the repeated edge, as a face at the edge of a photo has.
    if kept.mean() < _WHOLE_ENOUGH and rng.random() < _PASTED_SHARE:
        pixels = photometry.paste(pixels, kept, texture(), recipe.face_pixels * rng.uniform(*_FEATHER))
    if recipe.crowded and rng.random() < recipe.crowded:
        pixels = _with_neighbour(pixels, shape, faces, rng)
    if rng.random() < recipe.shaded:
        pixels = photometry.shade(pixels, shape, texture(), recipe.face_pixels, rng)
    covered = np.zeros(len(shape), bool)
    if rng.random() < recipe.masked:
        pixels, covered = photometry.mask(pixels, shape, face_frame(shape, faces.mean), texture(), rng)
    elif rng.random() < recipe.covered:
        pixels, covered = photometry.cover(pixels, shape, texture(), recipe.face_pixels, rng)
    if rng.random() < recipe.dimmed:
        pixels = photometry.dim(pixels, rng)
    elif rng.random() < recipe.degraded:
        pixels = photometry.degrade(pixels, recipe.face_pixels, rng)
    if rng.random() < recipe.cut:
        pixels = photometry.cut_off(pixels, recipe.face_pixels, rng)
    covered = covered if face.covered is None else covered | face.covered
    return Copy(replace(face, pixels=pixels, shape=shape, labelled=labelled), covered)


def _offset(recipe: Recipe, upright: bool, rng: np.random.Generator) -> Frame:
    """Where the canvas lies in the face's own frame."""
    shift_x, shift_y, growth, roll = rng.normal(size=4) * recipe.looseness * rng.uniform(0.3, 1.4)
    roll *= _LOOSE_ROLL
    if rng.random() < _FAR_ROLLED_SHARE * recipe.looseness:
        roll = rng.uniform(-_FAR_ROLL, _FAR_ROLL)
    roll = (0.25 * roll if upright else roll) + rng.uniform(-1, 1) * recipe.roll_degrees
    return Frame(_LOOSE_SHIFT * complex(shift_x, shift_y), np.exp(_LOOSE_GROWTH * growth) * rotation(roll))


def _tight_mask(mask: Array, shape: Array, margins: Array) -> Array:
    left, top = (max(0, int(low.min() - margin)) for low, margin in zip((shape.real, shape.imag), margins))
    tight = np.zeros_like(mask)
    tight[top : int(shape.imag.max() + margins[2]), left : int(shape.real.max() + margins[3])] = 1
    return tight


def _texture(faces: FaceSet, backgrounds: Sequence[Array], side: int, rng: np.random.Generator) -> Array:
    """A patch without an upright face: part of a background, or of a training photo turned upside down."""
    is_background = backgrounds and (not faces.are_faces or rng.random() < _BACKGROUND_SHARE)
    photo = pick(backgrounds, rng) if is_background else pick(faces.faces, rng).pixels[::-1]
    size = max(1, int(min(photo.shape[:2]) * rng.uniform(*_TEXTURE_SIDES)))
    top, left = (rng.integers(length - size + 1) for length in photo.shape[:2])
    return cv2.resize(photo[top : top + size, left : left + size], (side, side))


def _morph(pixels: Array, shape: Array, faces: FaceSet, rng: np.random.Generator) -> Array:
    """Take random regions from a face of similar shape, warped onto this one, which makes a new person."""
    side, some = len(pixels), rng.integers(len(faces), size=_MORPH_CANDIDATES)
    distances = abs(aligned(faces.shapes[some], faces.mean) - aligned(shape, faces.mean)).mean(1)
    other = faces.faces[some[distances.argmin()]]
    if not other.labelled.all():
        return pixels
    frame, nodes = fit_similarity(shape, other.shape), _field_nodes(side)
    sources = frame.to_image(nodes) + interpolate(shape / side, other.shape - frame.to_image(shape), nodes / side)
    maps = cv2.resize(to_xy(sources).astype(np.float32).reshape(_FIELD_NODES, _FIELD_NODES, 2), (side, side))
    warped = cv2.remap(other.pixels, maps, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    share = cv2.resize(rng.normal(0.4, 0.8, (6, 6)).astype(np.float32), (side, side)).clip(0, 1)
    return cv2.blendLinear(warped, pixels, share, 1 - share)


def _with_neighbour(pixels: Array, shape: Array, faces: FaceSet, rng: np.random.Generator) -> Array:
    """Another face takes over on one side, from about the line halfway to it."""
    own, other, side = frame_of(shape, faces.mean), pick(faces.faces, rng), len(pixels)
    offset = rng.choice((-1, 1)) * rng.uniform(*_NEIGHBOUR_DISTANCE) * rotation(rng.normal(0, 20))
    placed = own.then(Frame(offset, np.exp(rng.normal(0, 0.1)) * rotation(rng.normal(0, 12))))
    grid = frame_of(other.shape, faces.mean).then(Frame(placed.to_face(0), 1 / placed.axis))
    places = own.to_face(np.arange(side) + 1j * np.arange(side)[:, None]) / offset
    opacity = ((places.real - rng.uniform(0.48, 0.65)) * rng.uniform(8, 40) + 0.5).clip(0, 1).astype(np.float32)
    return cv2.blendLinear(Picture.of(other.pixels).crop(grid, side, side), pixels, opacity, 1 - opacity)


def _turn(shape: Array, side: int, faces: FaceSet, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Turn an upright head farther the way it looks: the maps for `remap`, the new shape, and its points in sight."""
    head = faces.head
    view, frame, residual = head.fit(shape)
    direction = np.sign(head.yaws[view]) or rng.choice((-1, 1))
    yaw = direction * max(abs(head.yaws[view]), min(abs(head.yaws[view]) + rng.uniform(*_ADDED_YAW), _MOST_YAW))
    target = abs(head.yaws - yaw).argmin()
    shortening = np.cos(np.radians(yaw)) / max(np.cos(np.radians(head.yaws[view])), 0.1)
    shift = (head.views[target].real - head.views[view].real + residual.real * (shortening - 1)) * rng.uniform(
        0.85, 1.1
    )
    shift = (shift - shift.mean()) * abs(frame.axis)
    field = (
        interpolate(shape / side, shift, _field_nodes(side) / side)
        .astype(np.float32)
        .reshape(_FIELD_NODES, _FIELD_NODES)
    )
    maps = np.empty((2, side, side), np.float32)
    _invert_rows(cv2.resize(field, (side, side), interpolation=cv2.INTER_CUBIC), int(direction), maps)
    return maps, shape + shift, ~head.hidden[target] | np.isin(np.arange(len(shape)), faces.scheme.contour)


def _nod(shape: Array, side: int, faces: FaceSet, rng: np.random.Generator) -> tuple[Array, Array]:
    """Tilt a head up or down, and move it toward another face's shape: the map for `remap`, and the new shape."""
    pitch, depth = np.radians(rng.uniform(-_MOST_PITCH, _MOST_PITCH)), np.array(faces.scheme.depth or 0)
    frame, other = face_frame(shape, faces.mean), aligned(pick(faces.faces, rng).shape, faces.mean)
    own = frame.to_face(shape)
    tilt = 1j * (depth * np.sin(pitch) + own.imag * (np.cos(pitch) - 1))
    # Only the other face's heights are taken, and evened out, so that the head neither turns nor narrows.
    traits = 0.5j * ((other - own).imag + (other - own).imag[faces.scheme.mirror_order])
    shift = frame.axis * (tilt - tilt.mean() + rng.uniform(0, 0.4) * traits)
    nodes = _field_nodes(side)
    sources = to_xy(nodes - interpolate((shape + shift) / side, shift, nodes / side)).astype(np.float32)
    return cv2.resize(sources.reshape(_FIELD_NODES, _FIELD_NODES, 2), (side, side)), shape + shift


def _field_nodes(side: int) -> Array:
    return (square_grid(_FIELD_NODES, 0.5 - 0.5 / _FIELD_NODES) + 0.5 + 0.5j) * side - (0.5 + 0.5j)


@kernel
def _invert_rows(shifts: Array, direction: int, maps: Array) -> None:
    """Where each pixel comes from. A row is followed from the near side of the head, which so hides the far side."""
    side = len(shifts)
    maps[0] = -1 if direction < 0 else side
    for y in range(side):
        maps[1, y] = y
        x = 0 if direction > 0 else side - 1
        target = x
        for _ in range(side - 1):
            here, there = x + shifts[y, x], x + direction + shifts[y, x + direction]
            while 0 <= target < side and (there - target) * direction > 0:
                maps[0, y, target] = x + (target - here) / max(abs(there - here), 0.1)
                target += direction
            x += direction
