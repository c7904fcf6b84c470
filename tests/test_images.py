"""A photo as it comes gives the landmarks of a plain copy; a bad file gives an error record."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import facelm
from facelm.core.geometry import Frame, face_size
from facelm.core.records import shape_of
from facelm.io.photos import open_picture

TO_STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # For each EXIF orientation, Pillow's inverse transposition.


def save_turned(image, path, orientation, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.transpose(TO_STORED[orientation]).save(path, exif=exif, **options)


def assert_same_face(found, face, zoom=1):
    assert abs((shape_of(found[0]) + 0.5 + 0.5j) / zoom - (shape_of(face) + 0.5 + 0.5j)).mean() < 0.01 * face_size(
        shape_of(face)
    )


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
    assert_same_face(bundled(Path(__file__).parent / "fixtures/astronaut.heic"), face)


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
    with pytest.raises(FileNotFoundError) as missing:  # Each system has its own words for it.
        (tmp_path / "absent.jpg").stat()
    *bad, good, absent = facelm.localize([tmp_path, tmp_path / "absent.jpg"])
    for record, cause in zip([*bad, absent], [*files, missing.value.strerror], strict=True):
        assert record.status == "error" and cause in record.error and record.error.startswith(record.image)
    assert good.status == "ok"


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (40, 3), (300, 300)])
def test_blank_and_tiny_images(bundled, shape):
    blank = np.full(shape, 128, np.uint8)
    assert bundled(blank) == ()
    assert np.isfinite(bundled(blank, [(0, 0, 60, 60)])[0].points).all()


def png_with(path, pixels):
    cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)


def with_hot_pixel(grey):
    deep = grey.astype(np.uint16) * 4
    deep[5, 5] = 65535
    return deep


ODD_PHOTOS = {
    "ten bits.png": lambda path, rgb: png_with(path, rgb.astype(np.uint16) * 4),
    "hot pixel.png": lambda path, rgb: png_with(path, with_hot_pixel(rgb[..., 1])),
    "narrow.png": lambda path, rgb: png_with(path, rgb[..., 1].astype(np.uint16) + 29500),
    "float.tif": lambda path, rgb: png_with(path, rgb.astype(np.float32) / 255),
    "bright float.tif": lambda path, rgb: png_with(path, rgb[..., 1].astype(np.float32) * 40 - 1000),
    "bad exif.jpg": lambda path, rgb: Image.fromarray(rgb).save(path, exif=b"Exif\0\0not a TIFF header", quality=92),
    "short exif.jpg": lambda path, rgb: Image.fromarray(rgb).save(path, exif=b"Exif\0\0II*\0", quality=92),
    "metadata.png": lambda path, rgb: Image.fromarray(rgb).save(path, icc_profile=bytes(3 << 20)),
}


@pytest.mark.parametrize("name", ODD_PHOTOS)
def test_odd_but_ordinary_photos(tmp_path, bundled, astronaut, face, name):
    ODD_PHOTOS[name](tmp_path / name, astronaut)
    assert_same_face(bundled(tmp_path / name), face)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_missing_end_marker_is_no_truncation(tmp_path, bundled, astronaut, progressive):
    Image.fromarray(astronaut).save(tmp_path / "a.jpg", progressive=progressive)
    whole = (tmp_path / "a.jpg").read_bytes()
    assert np.array_equal(bundled(whole[:-2])[0].points, bundled(whole)[0].points)
    with pytest.raises(facelm.FacelmError, match="truncated"):
        bundled(whole[:-3000])


def test_a_jpeg_that_is_cut_after_any_byte_is_truncated(photos):
    whole = (photos / "00.jpg").read_bytes()
    for end in (*range(3000, 3040), whole.index(b"\xff", 3000) + 1):
        with pytest.raises(facelm.FacelmError, match="truncated"):
            open_picture(whole[:end]).level(1)


def test_what_is_transparent_is_not_there(here, bundled, astronaut):
    erased = np.dstack([astronaut, np.full(astronaut.shape[:2], 255, np.uint8)])
    erased[40:200, 150:300, 3] = 0
    Image.fromarray(erased).save("erased.png")
    assert bundled(erased) == () and facelm.localize_to("out.jsonl", "erased.png").no_face == 1
    facelm.draw("out.jsonl", "drawn.png")
    assert (np.asarray(Image.open("drawn.png"))[40:200, 150:300] == 255).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "gif", "tif", "bmp"])
def test_pillows_own_size_limit_neither_applies_nor_changes(tmp_path, monkeypatch, suffix):
    Image.new("RGB", (64, 48), "grey").save(path := tmp_path / f"large.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert open_picture(path).level(1).pixels.shape == (48, 64)
    assert Image.MAX_IMAGE_PIXELS == 1000
