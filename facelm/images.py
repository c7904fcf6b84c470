"""Decoding photos, with Pillow, into the frame that a viewer shows."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from facelm.errors import FacelmError
from facelm.files import PathLike
from facelm.geometry import Array
from facelm.picture import Level, Picture

MAX_PIXELS = 250_000_000
_FEWEST_DRAFT_PIXELS = 600_000
# Pillow's other formats include some that start external programs.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "TIFF", "AVIF", "HEIF")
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
_ORIENTATION_TAG = 0x0112


class Header(NamedTuple):
    """A photo's size as shown, and the EXIF orientation that leads there from the stored pixels."""

    width: int
    height: int
    orientation: int

    def to_shown(self, stored: Array) -> Array:
        """Move points from the frame of the stored pixels to that of the photo as shown."""
        swap, flip_x, flip_y = _ORIENTATIONS[self.orientation]
        x, y = (stored.imag, stored.real) if swap else (stored.real, stored.imag)
        return (self.width - 1 - x if flip_x else x) + 1j * (self.height - 1 - y if flip_y else y)


def read_header(path: PathLike) -> Header:
    with _opened(path) as image:
        return _header(image)


def open_picture(path: PathLike, *, colour: bool = False) -> Picture:
    """A photo in grey or RGB. Pixels are decoded on first use, and no finer than that use needs."""
    header = read_header(path)
    return Picture(header.width, header.height, partial(_decode, path, colour))


def array_picture(pixels: Array, *, colour: bool = False) -> Picture:
    """A photo from a uint8 array: grey (H, W), RGB (H, W, 3) or RGBA (H, W, 4)."""
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise FacelmError(f"an image must be uint8, (H, W), (H, W, 3) or (H, W, 4), not {pixels.dtype} {pixels.shape}")
    return Picture.of(_eight_bit(Image.fromarray(pixels), colour))


@cache
def _register_formats() -> None:
    import pi_heif
    from PIL import AvifImagePlugin, TiffImagePlugin, WebPImagePlugin  # noqa: F401

    Image.preinit()
    pi_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS) if Image.MAX_IMAGE_PIXELS else None
    warnings.filterwarnings("ignore", module=r"PIL\.")


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    _register_formats()
    too_large = FacelmError(f"{path}: more than {MAX_PIXELS // 10**6} megapixels; reduce it first")
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise FacelmError(f"{path}: not a regular file")
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        cause = "not an image in a known format" if Path(path).stat().st_size else "the file is empty"
        raise FacelmError(f"{path}: {cause}") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"damaged image: {' '.join(str(error).split())}"
        raise FacelmError(f"{path}: {cause}") from None


def _header(image: Image.Image) -> Header:
    # The base class reads what came with the header; PNG's own method would decode every pixel.
    tag = Image.Image.getexif(image).get(_ORIENTATION_TAG)
    orientation = tag if tag in _ORIENTATIONS else 1
    # Pillow turns a TIFF itself, so it already reports the size as shown.
    swap = _ORIENTATIONS[orientation][0] and image.format != "TIFF"
    return Header(*(image.size[::-1] if swap else image.size), orientation)


def _decode(path: PathLike, colour: bool, wanted: int) -> Level:
    with _opened(path) as image:
        header, (width, height) = _header(image), image.size
        # A small photo is decoded whole, since its faces would otherwise need a second pass.
        wanted = min(wanted, max(1, math.isqrt(width * height // _FEWEST_DRAFT_PIXELS)))
        draft = image.draft("RGB" if colour else "L", (max(1, width // wanted), max(1, height // wanted)))
        reduction = round(width / draft[1][2]) if draft else 1
        swap, flip_x, flip_y = _ORIENTATIONS[1 if image.format == "TIFF" else header.orientation]
        pixels = _eight_bit(image, colour)
    pixels = (pixels.swapaxes(0, 1) if swap else pixels)[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
    # A reduced JPEG ends in a partial pixel, which a flip brings to the front.
    overhang = complex(flip_x * (-header.width % reduction), flip_y * (-header.height % reduction))
    return Level(np.ascontiguousarray(pixels), reduction, (reduction - 1) * (0.5 + 0.5j) - overhang)


def _eight_bit(image: Image.Image, colour: bool) -> Array:
    mode = "RGB" if colour else "L"
    if image.mode.startswith(("I", "F")):
        # Such files often fill only part of their range, and convert() would clip them to white.
        deep = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(0)
        image = Image.fromarray((deep * (255 / max(deep.max(), 1e-6)) + 0.5).astype(np.uint8))
    elif image.mode == "LAB":
        image = image.getchannel("L")
    return np.asarray(image if image.mode == mode else image.convert(mode))
