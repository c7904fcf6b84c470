"""Pictures that facelm draws. Each carries a mark, by which it may be replaced unasked and a photo may not."""

import io
import mmap
import os
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.io.files import PathLike
from facelm.io.outputs import check_output, write_small_file

MARK = "Drawn by facelm"


def check_picture_output(path: PathLike, overwrite: bool) -> None:
    check_output(path)
    if overwrite or not Path(path).exists() or not Path(path).stat().st_size:
        return
    with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        is_drawn = content.find(MARK.encode()) >= 0
    if not is_drawn:
        raise FacelmError(f"{path}: exists and was not drawn by facelm; choose another output or pass --overwrite")


def encode_picture(pixels: Array, name: PathLike) -> bytes:
    buffer, suffix = io.BytesIO(), Path(name).suffix.lower()
    if suffix == ".png":
        text = PngInfo()
        text.add_text("Creator", MARK)
        Image.fromarray(pixels).save(buffer, "PNG", pnginfo=text, compress_level=1)
    elif suffix in (".jpg", ".jpeg"):
        Image.fromarray(pixels).save(buffer, "JPEG", comment=MARK, quality=88, subsampling=0)
    else:
        raise FacelmError(f"{name}: a picture's name must end in .png or .jpg")
    return buffer.getvalue()


def write_picture(path: PathLike, content: bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_small_file(os.path.abspath(path), content)
