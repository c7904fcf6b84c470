"""A photo as it comes gives the landmarks of a plain copy; a bad file gives an error record."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import facelm
from facelm.core.geometry import Frame, face_size
from facelm.io.photos import open_picture

TO_STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # For each EXIF orientation, Pillow's inverse transposition.


def save_turned(image, path, orientation, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.transpose(TO_STORED[orientation]).save(path, exif=exif, **options)


def assert_same_face(found, face, zoom=1):
    assert abs((found[0].shape + 0.5 + 0.5j) / zoom - (face.shape + 0.5 + 0.5j)).mean() < 0.01 * face_size(face.shape)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((f"a.{suffix}", "RGB") for suffix in ("JPG", "png", "webp", "tif", "bmp", "ppm", "avif")),
        *(("a.png", mode) for mode in ("L", "P", "LA", "RGBA", "I;16")),
        ("a.jpg", "CMYK"),
        ("a.tiff", "I;16"),
    ],
)
def test_formats_and_modes(tmp_path, bundled, astronaut, face, name, mode):
    image = Image.fromarray(astronaut)
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257)
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / name, quality=90)
    assert_same_face(bundled((tmp_path / name).rename(tmp_path / "content decides.jpg")), face)


def test_heic(bundled, face):
    assert_same_face(bundled(Path(__file__).with_name("astronaut.heic")), face)


@pytest.mark.parametrize("orientation", TO_STORED)
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "avif"])
def test_exif_orientation(tmp_path, bundled, astronaut, face, orientation, suffix):
    save_turned(Image.fromarray(astronaut[:301, :403]), path := tmp_path / f"a.{suffix}", orientation, quality=92)
    assert (open_picture(path).width, open_picture(path).height) == (403, 301)
    assert_same_face(bundled(path), face)


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_a_large_jpeg_is_decoded_small_and_in_the_right_place(tmp_path, bundled, astronaut, face, orientation):
    large = Image.fromarray(astronaut).resize((4096, 4096), Image.BICUBIC).crop((0, 0, 4091, 3003))
    save_turned(large, path := tmp_path / "a.jpg", orientation, quality=92)
    assert open_picture(path).decode(4).reduction == 4
    exact = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("L"))[800:1200:4, 1600:2000:4]
    assert abs(open_picture(path).crop(Frame(1600 + 800j, 4 + 0j), 100, 100) - exact.astype(int)).mean() < 1
    assert_same_face(bundled(path), face, zoom=8)


def test_bad_files_get_error_records_and_the_run_goes_on(tmp_path, photos):
    whole = (photos / "00.jpg").read_bytes()
    size = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 13_000, 8, 0, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\r" + size + struct.pack(">I", zlib.crc32(size)) + b"\0\0\0\0IDAT"
    files = {"empty": b"", "known format": b"<html>", "truncated": whole[: len(whole) // 2], "250 megapixels": huge}
    for number, content in enumerate([*files.values(), whole]):
        (tmp_path / f"{number}.png").write_bytes(content)
    *bad, good, absent = facelm.localize([tmp_path, tmp_path / "absent.jpg"])
    for record, cause in zip([*bad, absent], [*files, "No such file"], strict=True):
        assert record.status == "error" and cause in record.error and record.error.startswith(record.image)
    assert good.status == "ok"


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (40, 3), (300, 300)])
def test_blank_and_tiny_images(bundled, shape):
    blank = np.full(shape, 128, np.uint8)
    assert bundled(blank) == ()
    assert np.isfinite(bundled(blank, [(0, 0, 60, 60)])[0].points).all()
