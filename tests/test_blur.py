import os
import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from clips import CORNER, add_sound, frames_of, write_clip
from conftest import run
from PIL import Image

import facelm
from facelm.core.records import shape_of

GREEN = (0, 255, 0)


def test_a_solid_mask_covers_forehead_and_ears_and_little_else(here, astronaut, face):
    Image.fromarray(astronaut).save("a.png")
    facelm.blur("a.png", "b.png", mask="solid", colour="#00ff00")
    copy, shape = np.asarray(Image.open("b.png")), shape_of(face)
    is_masked, brows = (copy == GREEN).all(2), shape[17:27].mean()
    forehead, ears = brows + 0.35 * (brows - shape[8]), shape[[1, 15]] + 0.08 * (shape[[1, 15]] - shape[[15, 1]])
    assert all(is_masked[round(point.imag), round(point.real)] for point in (*shape, forehead, *ears))
    assert np.array_equal(copy[~is_masked], astronaut[~is_masked]) and is_masked.mean() < 0.09


@pytest.mark.parametrize("mask", ["blur", "blocks"])
def test_a_mask_keeps_nothing_that_sharpening_could_find(here, astronaut, face, mask):
    """Two photos that differ in their fine detail alone get the same mask."""
    Image.fromarray(astronaut).save("a.png")
    facelm.localize_to("a.jsonl", "a.png")
    facelm.export("a.jsonl", "labels", format="pts")
    stripes = 20 * (-1) ** (np.arange(512) // 2)[:, None]
    for name, sign in (("one", 1), ("other", -1)):
        Image.fromarray((astronaut * 0.7 + 40 + sign * stripes).astype(np.uint8)).save("labels/a.png")
        facelm.blur("labels", f"{name}.png", mask=mask)
    x0, y0, x1, y1 = np.add(face.box, (8, 8, -8, -8)).round().astype(int)
    one, other = (np.asarray(Image.open(f"{name}.png"), int)[y0:y1, x0:x1] for name in ("one", "other"))
    assert abs(one - other).max() <= 4


def test_small_faces_are_hidden_too(here, astronaut):
    photo = np.full((900, 1200, 3), 128, np.uint8)
    photo[400:490, 600:690] = cv2.resize(astronaut, (90, 90), interpolation=cv2.INTER_AREA)
    Image.fromarray(photo).save("a.png")
    facelm.blur("a.png", "b.png", mask="solid", colour="lime")
    assert Image.open("b.png").getpixel((639, 421)) == GREEN


def test_copies_carry_no_metadata_and_failures_get_none(here, photos):
    Path("in").mkdir()
    exif = Image.Exif()
    exif[0x010F] = "secret place"
    Image.open(photos / "00.jpg").save("in/a.jpg", exif=exif, comment="secret note")
    with open("in/a.jpg", "ab") as file:
        file.write(b"secret motion clip")
    Path("in/cut.jpg").write_bytes((photos / "01.jpg").read_bytes()[:5000])
    Image.new("RGB", (99, 99)).save("in/empty.png")
    before = {path: path.read_bytes() for path in Path("in").iterdir()}
    said = run("blur", "in", "-o", "out", status=1).stderr
    assert sorted(os.listdir("out")) == ["a.jpg", "empty.png"] and b"secret" not in Path("out/a.jpg").read_bytes()
    assert "hid 1 face in 1 file" in said and "empty.png" in said and "cut.jpg" in said
    run("blur", "in", "-o", "in", "--overwrite", status=1)
    assert {path: path.read_bytes() for path in Path("in").iterdir()} == before


def test_in_a_video_a_face_is_hidden_before_it_is_found_and_through_gaps(here, stage, face):
    places = [-140 + 6 * number + 40j for number in range(50)]
    frames = [stage(place) for place in places]
    for number in (35, 36, 37):
        frames[number] = cv2.blur(frames[number], (61, 61))
    add_sound(write_clip("silent.mp4", frames), "talk.mp4")
    facelm.blur("talk.mp4", "out.mp4", mask="solid", colour="lime")
    for place, pixels in zip(places, frames_of("out.mp4"), strict=True):
        points = [point for point in shape_of(face)[17:] - CORNER + place if point.real > 0]
        assert all(abs(pixels[round(each.imag), round(each.real)] - np.array(GREEN)).max() < 70 for each in points)
    with av.open("out.mp4") as copy:
        assert len(copy.streams.audio) == 1 and "location" not in copy.metadata


def test_from_results_a_speakers_track_can_be_kept(here, stage):
    write_clip("two.mp4", [stage(20 + 40j, 300 + 40j)] * 10)
    facelm.localize_to("all.jsonl", "two.mp4")
    speaker = min(next(facelm.read_results("all.jsonl")).faces, key=lambda face: face.box[0]).track
    others = run("filter", "all.jsonl", "--without-track", speaker).stdout
    run("blur", "-", "--mask", "solid", "--colour", "lime", "-o", "out.mp4", stdin=others)
    for pixels in frames_of("out.mp4"):
        assert [abs(pixels[125, x] - np.array(GREEN)).max() < 40 for x in (95, 375)] == [False, True]


def test_draw_and_crop_take_photos_as_they_take_results(here, photos):
    shutil.copy(photos / "00.jpg", "a.jpg")
    run("draw", "a.jpg", "-o", "direct.png")
    run("draw", "-", "-o", "piped.png", stdin=run("localize", "a.jpg").stdout)
    assert np.array_equal(Image.open("direct.png"), Image.open("piped.png"))
    run("crop", "a.jpg", "-o", "crops")
    assert len(list(Path("crops").glob("a_*.png"))) == 1


def test_the_count_tells_faces_from_doubtful_places(here, astronaut):
    write_clip("a.mp4", [np.roll(astronaut, 3 * number, 1) for number in range(10)])
    said = run("blur", "a.mp4", "-o", "b.mp4").stderr
    assert "hid 1 face in 1 file, and " in said and "doubtful place" in said
