"""Changes to a copy's pixels that leave its points where they are. All take uint8, in grey or RGB.

`face_pixels` is the size of the face in the copy, and shapes are (L,) points in its pixels.
"""

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, to_xy

_COVER_SPREAD = 0.1  # Face sizes between a pasted object and the point that it aims at.
_COVER_AXES = ((0.25, 0.1), (0.9, 0.45))  # The least and the most, in face sizes.
_ROUND_SHARE = 0.7
_MASK_TOP = (-0.27, -0.02)  # From the bridge of the nose to under it, in face units.
_MASK_COLOURS = ((235, 235, 235), (150, 195, 225), (25, 25, 28), (120, 190, 190))
_SHADE_AXES = (0.4, 1.4)
_SHADOW_GAIN = (-0.7, 0.4)
_PATTERN_GAIN = (0.002, 0.006)  # For each grey level of the pattern.
_GRAIN_GAIN, _GRAINS_A_FACE = (0.05, 0.3), ((25, 12), (70, 50))
_DEGRADED_FACE_PIXELS = (20, 130)
_JPEG_QUALITY = (40, 95)
_DIM_GAIN, _DIM_NOISE = (0.05, 0.25), (1, 4)
_GREY_SHARE = 0.12


def paste(pixels: Array, kept: Array, background: Array, feather: float) -> Array:
    """Continue the kept part of an image with a background that takes on its tone, so that no edge shows."""
    height, width = kept.shape
    small = (max(2, width // 6), max(2, height // 6))
    weight, ours, theirs = (cv2.resize(layer, small).astype(np.float32) for layer in (kept, pixels, background))
    # The difference near the seam counts most, and fades with distance from it.
    tone, support = (
        cv2.blur(layer, (3, 3)) + 0.03 * cv2.GaussianBlur(layer, (11, 11), 3)
        for layer in ((ours - theirs) * _for(pixels, weight), weight)
    )
    toning = cv2.resize(tone / _for(pixels, support + 0.003), (width, height))
    surroundings = cv2.add(background, toning, dtype=cv2.CV_8U)
    reach = 2 * round(feather) + 1
    opacity = (2 * cv2.blur(kept, (reach, reach)) - 1).clip(0)
    return cv2.blendLinear(pixels, surroundings, opacity, 1 - opacity)


def cover(
    pixels: Array, shape: Array, texture: Array, face_pixels: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Paste an object near one of the points. Returns the pixels, and which points it hides."""
    centre = rng.choice(shape) + complex(*rng.normal(0, _COVER_SPREAD * face_pixels, 2))
    box = ((centre.real, centre.imag), tuple(rng.uniform(*_COVER_AXES) * face_pixels), rng.uniform(0, 180))
    region = np.zeros(pixels.shape[:2], np.uint8)
    if rng.random() < _ROUND_SHARE:
        cv2.ellipse(region, box, 1, -1)
    else:
        cv2.fillConvexPoly(region, cv2.boxPoints(box).astype(np.int32), 1)
    contrast = rng.uniform(0, 1)
    texture = cv2.convertScaleAbs(texture, alpha=contrast, beta=rng.uniform(0, 255) * (1 - contrast))
    return _laid_over(pixels, shape, texture, region)


def mask(pixels: Array, shape: Array, frame: Frame, texture: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Put a cloth mask over the lower face. Returns the pixels, and which points it hides."""
    own, top = frame.to_face(shape), rng.uniform(*_MASK_TOP)
    lower = own[own.imag > top + rng.uniform(0, 0.15)]
    middle = own[abs(own.imag - top).argsort()[:5]].real.mean()
    corners = np.r_[lower * rng.uniform(1, 1.12), middle + 1j * top + np.array([-0.1, 0.1]), 0.3j]
    region = np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillConvexPoly(region, cv2.convexHull(to_xy(frame.to_image(corners)).astype(np.int32)), 1)
    colour = rng.choice(_MASK_COLOURS) + rng.normal(0, 12, 3) if rng.random() < 0.7 else rng.uniform(0, 255, 3)
    folds = cv2.resize(rng.normal(1, rng.uniform(0, 0.12), (rng.integers(3, 30), 4)), pixels.shape[1::-1])
    cloth = _for(pixels, folds) * (colour if pixels.ndim == 3 else colour.mean())
    cloth += (texture - texture.mean()) * rng.choice((0, 0.15, 0.8))
    return _laid_over(pixels, shape, cloth.clip(0, 255).astype(np.uint8), region)


def cut_off(pixels: Array, face_pixels: int, rng: np.random.Generator, level: int | None = None) -> Array:
    """As a crop looks where the photo ends within the face: beyond it is a `level`, or its last row again."""
    turns, pixels = int(rng.integers(4)), pixels.copy()
    view = np.rot90(pixels, turns)
    edge = int(np.clip(len(view) / 2 - face_pixels * rng.uniform(0.05, 0.55), 0, len(view) - 1))
    view[:edge] = view[edge] if level is None else level
    return pixels


def shade(pixels: Array, shape: Array, texture: Array, face_pixels: int, rng: np.random.Generator) -> Array:
    """Over a large part of the face: a hard shadow, the patterns of a photo, or the grain of a beard."""
    centre, region = rng.choice(shape), np.zeros(pixels.shape[:2], np.float32)
    axes = tuple(rng.uniform(*_SHADE_AXES, 2) * face_pixels)
    cv2.ellipse(region, ((centre.real, centre.imag), axes, rng.uniform(0, 180)), 1, -1)
    region, kind = cv2.blur(region, (1 + int(rng.uniform(0, 0.1) * face_pixels),) * 2), rng.integers(3)
    if kind == 0:
        change: Array | float = rng.uniform(*_SHADOW_GAIN)
    elif kind == 1:
        pattern = texture[..., 1] if texture.ndim == 3 else texture
        change = (pattern.astype(np.float32) - pattern.mean(dtype=np.float32)) * rng.uniform(*_PATTERN_GAIN)
    else:
        grain = (len(pixels) * rng.uniform(*_GRAINS_A_FACE) / face_pixels).astype(int)
        change = cv2.resize(rng.standard_normal(grain[::-1], np.float32), region.shape) * rng.uniform(*_GRAIN_GAIN)
    return (pixels * _for(pixels, 1 + region * change)).clip(0, 255).astype(np.uint8)


def degrade(pixels: Array, face_pixels: float, rng: np.random.Generator) -> Array:
    """Another exposure, and the blur, noise and blocks of a small face."""
    side = len(pixels)
    tones = 255 * rng.uniform(0.3, 1) * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.4))
    reduced = min(side, round(side * rng.uniform(*_DEGRADED_FACE_PIXELS) / face_pixels))
    small = cv2.resize(cv2.LUT(pixels, tones.astype(np.uint8)), (reduced, reduced), interpolation=cv2.INTER_AREA)
    small = cv2.add(small, rng.integers(0, rng.integers(1, 12), small.shape, np.uint8))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*_JPEG_QUALITY))]
    return cv2.resize(cv2.imdecode(cv2.imencode(".jpg", small, quality)[1], cv2.IMREAD_UNCHANGED), (side, side))


def dim(pixels: Array, rng: np.random.Generator, noise_share: float = 1.0) -> Array:
    """Too little light, and the sensor's noise."""
    gain = np.exp(rng.uniform(*np.log(_DIM_GAIN)))
    channels = pixels.shape if rng.random() < 0.7 else _for(pixels, np.empty(pixels.shape[:2])).shape
    noise = rng.standard_normal(channels, np.float32) * np.float32(noise_share * rng.uniform(*_DIM_NOISE))
    return (pixels * np.float32(gain) + noise + 0.5).clip(0, 255).astype(np.uint8)


def recolour(pixels: Array, rng: np.random.Generator) -> Array:
    """RGB under another light, with another saturation, or as a black-and-white photo."""
    saturation = 0 if rng.random() < _GREY_SHARE else np.exp(rng.normal(0, 0.3))
    cast = np.exp(rng.normal(0, rng.choice((0, 0.04, 0.11)), (3, 1)))
    mixing = (saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])) * cast / cast.max()
    tones = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25)) + 0.5
    return cv2.LUT(cv2.transform(pixels, mixing.astype(np.float32)), tones.astype(np.uint8))


def _laid_over(pixels: Array, shape: Array, texture: Array, region: Array) -> tuple[Array, Array]:
    x, y = (np.clip(axis, 0, side - 1).astype(int) for axis, side in zip((shape.real, shape.imag), region.shape[::-1]))
    opacity = cv2.blur(region.astype(np.float32), (3, 3))
    return cv2.blendLinear(texture, pixels, opacity, 1 - opacity), region[y, x] > 0


def _for(pixels: Array, layer: Array) -> Array:
    """A layer (H, W), shaped to multiply these pixels."""
    return layer[..., None] if pixels.ndim == 3 else layer
