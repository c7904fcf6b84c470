"""Augmented copies of training faces: morphed, turned, distorted, pasted, degraded and partly covered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from facelm.geometry import Array, Frame, aligned, face_frame, fit_similarity, interpolate, rotation, square_grid, to_xy
from facelm.jit import kernel
from facelm.picture import centred_grid
from facelm.progress import parallel
from facelm.training.faces import FaceSet, TrainingFace
from facelm.training.randomness import pick, streams

_FIELD_NODES = 40
_MOST_YAW, _MOST_PITCH = 70, 24


@dataclass(frozen=True)
class Recipe:
    """The canvas, and the share of copies that get each change."""

    face_pixels: int
    reach: float = 1.0  # Face sizes from the centre to the canvas's edge.
    roll_degrees: float = 0.0
    distortion: float = 0.05
    morphed: float = 0.0
    turned: float = 0.3
    nodded: float = 0.25
    covered: float = 0.3
    shaded: float = 0.25
    degraded: float = 0.4
    repasted: float = 0.0  # Cut tightly and pasted, so that a seam says nothing about the pose.
    for_points: bool = True  # If not, a face with few labelled points is worth as much as any.

    @property
    def side(self) -> int:
        return round(2 * self.reach * self.face_pixels)


class Copy(NamedTuple):
    face: TrainingFace
    covered: Array  # (L,) Which points lie under a pasted object.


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
    (centre,), (axis,) = face_frame(face.shape, faces.mean)
    grid = centred_grid(
        Frame(centre, axis * rotation(rng.uniform(-1, 1) * recipe.roll_degrees)), recipe.face_pixels, side
    )
    # Adding a multiple of the conjugate to a similarity stretches it along a random direction.
    stretch = complex(*rng.normal(0, recipe.distortion / 2, 2)) * grid.axis
    middle = (side - 1) * (0.5 + 0.5j)
    origin, along_x, along_y = (
        grid.centre - stretch * middle.conjugate(),
        grid.axis + stretch,
        1j * (grid.axis - stretch),
    )
    matrix = np.array([[along_x.real, along_y.real, origin.real], [along_x.imag, along_y.imag, origin.imag]])
    source = face.pixels if abs(grid.axis) < 1.5 else cv2.GaussianBlur(face.pixels, (0, 0), 0.35 * abs(grid.axis))
    flags = (cv2.INTER_CUBIC if abs(grid.axis) < 1.5 else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(source, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    inverse = cv2.invertAffineTransform(matrix)
    shape = (inverse[0] + 1j * inverse[1]) @ [face.shape.real, face.shape.imag, np.ones(len(face.shape))]

    if labelled.all() and rng.random() < recipe.morphed:
        pixels = _morph(pixels, shape, faces, rng)
    kept = np.ones(face.pixels.shape[:2], np.float32)
    if rng.random() < recipe.repasted:
        kept = _tight_mask(kept, face.shape, abs(axis) * rng.uniform(0.05, 0.4, 4))
    kept = cv2.warpAffine(kept, matrix, (side, side), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    if faces.scheme.depth and labelled.all() and rng.random() < recipe.turned:
        maps, shape, labelled = _turn(shape, side, faces, rng)
        pixels = cv2.remap(pixels, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        kept = cv2.remap(kept, *maps, cv2.INTER_NEAREST)
    elif rng.random() < recipe.nodded:
        maps, shape = _nod(shape, side, faces, rng)
        pixels = cv2.remap(pixels, maps, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        kept = cv2.remap(kept, maps, None, cv2.INTER_NEAREST)
    # Some copies keep the repeated edge, as a face at the edge of a photo has.
    if kept.mean() < 0.9 and rng.random() < 0.85:
        pixels = paste(
            pixels, kept, _texture(faces, backgrounds, side, rng), recipe.face_pixels * rng.uniform(0.03, 0.1)
        )
    if rng.random() < recipe.shaded:
        pixels = _shade(pixels, shape, _texture(faces, backgrounds, side, rng), recipe.face_pixels, rng)
    covered = np.zeros(len(shape), bool)
    if rng.random() < recipe.covered:
        pixels, covered = _cover(pixels, shape, _texture(faces, backgrounds, side, rng), recipe.face_pixels, rng)
    if rng.random() < recipe.degraded:
        pixels = _degrade(pixels, recipe.face_pixels, rng)
    return Copy(TrainingFace(pixels, shape, labelled, face.origin), covered)


def paste(pixels: Array, kept: Array, background: Array, feather: float) -> Array:
    """Continue the kept part of an image with a background that takes on its tone, so that no edge shows."""
    height, width = kept.shape
    small = (max(2, width // 6), max(2, height // 6))
    difference = pixels.astype(np.float32) - background
    weight, weighted = (cv2.resize(layer, small, interpolation=cv2.INTER_LINEAR) for layer in (kept, difference * kept))
    # The difference near the seam counts most, and fades with distance from it.
    tone, support = (
        cv2.blur(layer, (3, 3)) + 0.03 * cv2.GaussianBlur(layer, (11, 11), 3) for layer in (weighted, weight)
    )
    surroundings = background + cv2.resize(tone / (support + 0.003), (width, height))
    reach = 2 * round(feather) + 1
    opacity = (2 * cv2.blur(kept, (reach, reach)) - 1).clip(0)
    return (surroundings + opacity * (pixels - surroundings)).clip(0, 255).astype(np.uint8)


def _tight_mask(mask: Array, shape: Array, margins: Array) -> Array:
    left, top = (max(0, int(low.min() - margin)) for low, margin in zip((shape.real, shape.imag), margins))
    tight = np.zeros_like(mask)
    tight[top : int(shape.imag.max() + margins[2]), left : int(shape.real.max() + margins[3])] = 1
    return tight


def _texture(faces: FaceSet, backgrounds: Sequence[Array], side: int, rng: np.random.Generator) -> Array:
    """A patch without an upright face: part of a background, or of a training photo turned upside down."""
    photo = pick(backgrounds, rng) if backgrounds and rng.random() < 0.7 else pick(faces.faces, rng).pixels[::-1]
    size = max(1, int(min(photo.shape) * rng.uniform(0.25, 0.7)))
    top, left = (rng.integers(length - size + 1) for length in photo.shape)
    return cv2.resize(photo[top : top + size, left : left + size], (side, side))


def _morph(pixels: Array, shape: Array, faces: FaceSet, rng: np.random.Generator) -> Array:
    """Take random regions from a face of similar shape, warped onto this one, which makes a new person."""
    side, some = len(pixels), rng.integers(len(faces), size=24)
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


def _turn(shape: Array, side: int, faces: FaceSet, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Turn an upright head farther the way it looks: the maps for `remap`, the new shape, and its points in sight."""
    head = faces.head
    view, frame, residual = head.fit(shape)
    direction = np.sign(head.yaws[view]) or rng.choice((-1, 1))
    yaw = direction * max(abs(head.yaws[view]), min(abs(head.yaws[view]) + rng.uniform(10, 55), _MOST_YAW))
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


def _cover(
    pixels: Array, shape: Array, texture: Array, face_pixels: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    centre = rng.choice(shape) + complex(*rng.normal(0, 0.1 * face_pixels, 2))
    axes = rng.uniform((0.25, 0.1), (0.9, 0.45)) * face_pixels
    box = ((centre.real, centre.imag), tuple(axes), rng.uniform(0, 180))
    mask = np.zeros(pixels.shape, np.uint8)
    if rng.random() < 0.7:
        cv2.ellipse(mask, box, 1, -1)
    else:
        cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), 1)
    contrast = rng.uniform(0, 1)
    texture = cv2.convertScaleAbs(texture, alpha=contrast, beta=rng.uniform(0, 255) * (1 - contrast))
    x, y = (np.clip(axis, 0, len(pixels) - 1).astype(int) for axis in (shape.real, shape.imag))
    return cv2.copyTo(texture, mask, pixels), mask[y, x] > 0


def _shade(pixels: Array, shape: Array, texture: Array, face_pixels: int, rng: np.random.Generator) -> Array:
    """Over a large part of the face: a hard shadow, the patterns of a photo, or the grain of a beard."""
    centre, mask = rng.choice(shape), np.zeros(pixels.shape, np.float32)
    cv2.ellipse(
        mask, ((centre.real, centre.imag), tuple(rng.uniform(0.4, 1.4, 2) * face_pixels), rng.uniform(0, 180)), 1, -1
    )
    mask, kind = cv2.blur(mask, (1 + int(rng.uniform(0, 0.1) * face_pixels),) * 2), rng.integers(3)
    if kind == 0:
        change = rng.uniform(-0.7, 0.4)
    elif kind == 1:
        change = (texture.astype(np.float32) - texture.mean(dtype=np.float32)) * rng.uniform(0.002, 0.006)
    else:
        grain = (len(pixels) * rng.uniform((25, 12), (70, 50)) / face_pixels).astype(int)
        change = cv2.resize(rng.standard_normal(grain[::-1], np.float32), pixels.shape) * rng.uniform(0.05, 0.3)
    return (pixels * (1 + mask * change)).clip(0, 255).astype(np.uint8)


def _degrade(pixels: Array, face_pixels: int, rng: np.random.Generator) -> Array:
    """Another exposure, and the blur, noise and blocks of a small face."""
    side = len(pixels)
    tones = 255 * rng.uniform(0.3, 1) * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.4))
    reduced = min(side, round(side * rng.uniform(35, 130) / face_pixels))
    small = cv2.resize(cv2.LUT(pixels, tones.astype(np.uint8)), (reduced, reduced), interpolation=cv2.INTER_AREA)
    small = cv2.add(small, rng.integers(0, rng.integers(1, 12), small.shape, np.uint8))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))]
    return cv2.resize(cv2.imdecode(cv2.imencode(".jpg", small, quality)[1], cv2.IMREAD_GRAYSCALE), (side, side))
