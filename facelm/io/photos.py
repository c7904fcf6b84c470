"""Decoding photos into the frame that a viewer shows.

Pillow reads headers. OpenCV decodes the pixels, at their full depth, of every format that all its builds know.
"""

import io
import math
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.core.picture import Level, Picture
from facelm.io.files import PathLike, check_regular

Photo = PathLike | bytes | BinaryIO | Image.Image | Array
MAX_PIXELS = 250_000_000
_LIMIT_LOCK = threading.Lock()
_FEWEST_DRAFT_PIXELS = 600_000
_MOST_PNG_TEXT = 1 << 26
# Pillow's other formats include some that start external programs.
_COMMON_FORMATS, _PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "PPM"), ("GIF", "AVIF", "HEIF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_FLAGS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_JPEG_END = b"\xff\xd9"
_FULL_ENOUGH = 0.75  # Deep photos that use less of their range are stretched.
# For each EXIF orientation: swap the axes, then flip x, then flip y.
_ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class PhotoInfo(NamedTuple):
    """A photo's size as shown, and the EXIF orientation that leads there from the stored pixels."""

    width: int
    height: int
    orientation: int = 1
    format: str = ""

    @property
    def stored_size(self) -> tuple[int, int]:
        return (self.height, self.width) if _ORIENTATIONS[self.orientation][0] else (self.width, self.height)

    def to_shown(self, stored: Array) -> Array:
        """Move complex points from the frame of the stored pixels to that of the photo as shown."""
        return self._flipped(self._swapped(stored))

    def to_stored(self, shown: Array) -> Array:
        return self._swapped(self._flipped(shown))

    def _swapped(self, points: Array) -> Array:
        return points.imag + 1j * points.real if _ORIENTATIONS[self.orientation][0] else points

    def _flipped(self, points: Array) -> Array:
        (_, flip_x, flip_y), x, y = _ORIENTATIONS[self.orientation], points.real, points.imag
        return (self.width - 1 - x if flip_x else x) + 1j * (self.height - 1 - y if flip_y else y)


def read_info(path: PathLike) -> PhotoInfo:
    check_regular(path)
    with _explained(path), open(path, "rb") as file:
        return _info(file, path)


def colour_profile(path: PathLike) -> bytes | None:
    """The ICC profile, if it is one for RGB."""
    with _explained(path), open(path, "rb") as file:
        is_tiff = file.peek(4)[:4] in _TIFF_STARTS
        profile = None if is_tiff else _pillow_image(file, path)[1].info.get("icc_profile")
    return profile if profile and profile[16:20] == b"RGB " else None


def open_picture(photo: Photo, *, colour: bool = False) -> Picture:
    """A photo in grey or RGB. A file's pixels are decoded on first use, and no finer than that use needs."""
    if isinstance(photo, np.ndarray):
        if photo.dtype != np.uint8 or photo.ndim < 2 or photo.shape[2:] not in ((), (3,), (4,)) or not photo.size:
            raise FacelmError(
                f"an image must be uint8, (H, W), (H, W, 3) or (H, W, 4), not {photo.dtype} {photo.shape}"
            )
        return Picture.of(_plain(np.ascontiguousarray(photo), colour))
    if isinstance(photo, Image.Image):
        with _explained("the image"):
            return Picture.of(_plain(_pillow_pixels(ImageOps.exif_transpose(photo)), colour))
    name: Any = "the image"
    if isinstance(photo, str | os.PathLike):
        name, info = photo, read_info(photo)  # What is no photo, or too large, is refused before it is read.
        with _explained(name), open(photo, "rb", buffering=0) as file:
            content = file.read()
    else:
        content = _bytes_of(photo)
        with _explained(name):
            info = _info(io.BytesIO(content), name)
    return Picture(info.width, info.height, partial(_decode, content, name, info, colour), info.orientation)


def _bytes_of(photo: object) -> bytes:
    content = photo.read() if hasattr(photo, "read") and not isinstance(photo, io.TextIOBase) else photo
    if not isinstance(content, bytes | bytearray | memoryview):
        given = "None, as from a failed cv2.imread" if photo is None else type(photo).__name__
        raise FacelmError(f"an image must be a path, bytes, a binary file, a PIL image or an array, not {given}")
    return bytes(content)


@contextmanager
def _explained(name: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, KeyError, struct.error, cv2.error) as error:
        cause = getattr(error, "strerror", None) or f"damaged image: {' '.join(str(error).split())}"
        raise FacelmError(f"{name}: {cause}") from None


@cache
def _load_readers(rare: bool) -> tuple[str, ...]:
    from PIL import PngImagePlugin

    Image.preinit()
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MOST_PNG_TEXT)
    if not rare:
        return _COMMON_FORMATS
    import pillow_heif
    from PIL import AvifImagePlugin, WebPImagePlugin  # noqa: F401

    pillow_heif.register_heif_opener()
    return ("WEBP", *_PILLOW_FORMATS)


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """Only while a header is read, so that the calling program keeps its own limit."""
    with _LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _pillow_image(file: BinaryIO, name: PathLike) -> tuple[str, Image.Image]:
    """As `Image.open`, but without its size limit, and loading the rarer readers only when they are needed."""
    start = file.read(16)
    file.seek(0)
    for kind in (kind for rare in (False, True) for kind in _load_readers(rare)):
        reader, accepts = Image.OPEN[kind]
        if accepts and accepts(start):
            with _without_pillows_limit():
                return kind, reader(file, "")
    raise FacelmError(f"{name}: {'not an image in a known format' if start else 'the file is empty'}")


def _info(file: BinaryIO, name: PathLike) -> PhotoInfo:
    is_tiff, tags = file.read(4) in _TIFF_STARTS, Image.Exif()
    file.seek(0)
    if is_tiff:  # Pillow opens no TIFF whose pixels it cannot hold, but does read its tags.
        tags.load_from_fp(file)
        kind, size = "TIFF", (int(tags[ExifTags.Base.ImageWidth]), int(tags[ExifTags.Base.ImageLength]))
    else:
        kind, image = _pillow_image(file, name)
        size = image.size
        try:
            tags = Image.Image.getexif(image)  # PNG's own method would decode every pixel.
        except SyntaxError, struct.error, ValueError, OSError:
            tags = Image.Exif()  # Viewers, too, show such a photo as it is stored.
    if size[0] * size[1] > MAX_PIXELS:
        raise FacelmError(f"{name}: more than {MAX_PIXELS // 10**6} megapixels; reduce it first")
    tag = tags.get(ExifTags.Base.Orientation)
    orientation = int(tag) if tag in _ORIENTATIONS else 1
    return PhotoInfo(*(size[::-1] if _ORIENTATIONS[orientation][0] else size), orientation, kind)


def _decode(content: bytes, name: PathLike, info: PhotoInfo, colour: bool, wanted: int) -> Level:
    reduction = 1
    with _explained(name):
        if info.format == "JPEG":
            # A small photo is decoded whole, since its faces would otherwise need a second pass.
            wanted = min(wanted, max(1, math.isqrt(info.width * info.height // _FEWEST_DRAFT_PIXELS)))
            reduction = max(each for each in _JPEG_FLAGS if each <= wanted)
            pixels = _jpeg_pixels(content, _JPEG_FLAGS[reduction] | (cv2.IMREAD_COLOR_RGB if colour else 0))
        elif info.format in _PILLOW_FORMATS:
            pixels = _plain(_pillow_pixels(_pillow_image(io.BytesIO(content), name)[1]), colour)
        else:
            pixels = _plain(_opencv_pixels(content), colour)
    swap, flip_x, flip_y = _ORIENTATIONS[1 if info.format == "TIFF" else info.orientation]  # OpenCV turns a TIFF.
    pixels = cv2.transpose(pixels) if swap else pixels
    if flip_x or flip_y:
        pixels = cv2.flip(pixels, -1 if flip_x and flip_y else int(flip_x))
    # A reduced JPEG ends in a partial pixel, which a flip brings to the front.
    overhang = complex(flip_x * (-info.width % reduction), flip_y * (-info.height % reduction))
    return Level(pixels, reduction, (reduction - 1) * (0.5 + 0.5j) - overhang)


def _jpeg_pixels(content: bytes, flags: int) -> Array:
    def decoded(ending: bytes) -> Array | None:
        return cv2.imdecode(np.frombuffer(content + ending, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)

    pixels = decoded(b"")
    if pixels is None:
        # If only the end marker is missing, then nothing that is put before it can reach the pixels.
        # The padding starts with 0, since after a last byte of 255 anything else would be a marker.
        pixels, padded = decoded(_JPEG_END), decoded(bytes(range(200)) + _JPEG_END)
        if pixels is None or padded is None or not np.array_equal(pixels, padded):
            raise ValueError("truncated or corrupt")
    return pixels


def _opencv_pixels(content: bytes) -> Array:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("truncated or corrupt")
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = np.nan_to_num(pixels.astype(np.float32, copy=False), copy=False, posinf=0, neginf=0)
    if pixels.ndim == 2 or pixels.shape[2] == 2:
        return pixels if pixels.ndim == 2 else pixels[..., [0, 0, 0, 1]]
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA, pixels)


def _pillow_pixels(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):
        return np.nan_to_num(np.asarray(image, np.uint16 if image.mode.startswith("I;16") else np.float32))
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def _plain(pixels: Array, colour: bool) -> Array:
    """From grey, RGB or RGBA of any depth to 8 bits of grey or RGB. What is transparent becomes white."""
    full = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1.0
    opacity = None
    if pixels.shape[2:] == (4,):
        pixels, opacity = (
            cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB),
            cv2.convertScaleAbs(pixels[..., 3], alpha=255 / full),
        )
    if pixels.dtype != np.uint8:
        steady = cv2.medianBlur(pixels, 3)  # Without hot and dead pixels.
        low, high = float(steady.min()), float(steady.max())
        if low >= 0 and high <= full and high - low > _FULL_ENOUGH * full:
            low, high = 0, full
        gain = 255 / max(high - low, 1e-20)
        pixels = cv2.addWeighted(pixels, gain, pixels, 0, -low * gain, dtype=cv2.CV_8U)
    if opacity is not None and opacity.min() < 255:
        pixels = ~cv2.multiply(~pixels, cv2.cvtColor(opacity, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    if colour:
        return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    return pixels if pixels.ndim == 2 else np.asarray(Image.fromarray(pixels).convert("L"))
