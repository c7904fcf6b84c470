"""Encoding the pictures that facelm makes. They take no metadata from their photo but its colour profile."""

import io

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.io.files import PathLike, split_suffix
from facelm.io.stamps import DRAWN

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
VIDEO_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".avi": "avi"}


def encode_picture(pixels: Array, name: PathLike, *, is_drawing: bool = True, profile: bytes | None = None) -> bytes:
    """RGB, in the format of the name's extension."""
    buffer, suffix, text = io.BytesIO(), split_suffix(str(name))[1], PngInfo()
    if suffix not in PICTURE_SUFFIXES:
        raise FacelmError(f"{name}: a picture's name must end in one of {', '.join(PICTURE_SUFFIXES)}")
    if is_drawing:
        text.add_text("Creator", DRAWN)
    options: dict[str, object] = {"quality": 88 if is_drawing else 94}
    if suffix in (".jpg", ".jpeg"):
        options |= {"comment": DRAWN, "subsampling": 0} if is_drawing else {}
    elif suffix == ".webp":
        options["method"] = 1  # The usual effort takes longer than finding the faces.
    else:
        options = {"pnginfo": text, "compress_level": 1}
    Image.fromarray(pixels).save(buffer, Image.registered_extensions()[suffix], icc_profile=profile, **options)
    return buffer.getvalue()
