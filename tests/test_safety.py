"""No slip loses results, or puts points on the wrong photo."""

import json
import os
import shutil
from pathlib import Path

import h5py
import pytest
from conftest import posix_only, run

import facelm
from facelm import FacelmError


@pytest.fixture
def done(here, own):
    facelm.localize_to("out.jsonl", "own", jobs=1)
    return Path("out.jsonl").read_bytes()


def names(path="out.jsonl"):
    return [Path(record.image).as_posix() for record in facelm.read_results(path)]


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("inputs", ["empty", "mistyped", []])
def test_a_run_that_reads_no_photo_leaves_the_output(done, inputs, resume):
    Path("empty").mkdir()
    with pytest.raises(FacelmError, match="left as it was"):
        facelm.localize_to("out.jsonl", inputs, resume=resume)
    assert Path("out.jsonl").read_bytes() == done and sorted(os.listdir()) == ["empty", "out.jsonl", "own"]


def test_resume_keeps_photos_that_are_not_listed_or_not_there(done):
    facelm.localize_to("out.jsonl", os.path.join("own", "03.jpg"), resume=True)
    assert Path("out.jsonl").read_bytes() == done
    shutil.move("own/01.jpg", "new.jpg")
    with pytest.raises(FacelmError, match="kept the earlier records of 1"):
        facelm.localize_to("out.jsonl", ["own/01.jpg", "new.jpg"], resume=True)
    assert names() == [*(f"own/{number:02}.jpg" for number in range(6)), "new.jpg"]
    assert facelm.Summary.of(facelm.read_results("out.jsonl")).ok == 7


def test_an_unfinished_journal_survives_bad_options_and_is_continued(done):
    lines = [json.loads(line) for line in done.splitlines()[:4]]
    lines[0]["faces"][0]["score"] = 0.123  # Shows that it is not computed again.
    Path("next.jsonl.journal").write_text(
        journal := "".join(json.dumps(line, separators=",:") + "\n" for line in lines)
    )
    for options in ({"boxes": "missing.csv"}, {"model": "missing.h5"}, {"min_face": 99, "resume": True}):
        with pytest.raises(FacelmError):
            facelm.localize_to("next.jsonl", "own", **options)
        assert Path("next.jsonl.journal").read_text() == journal
    assert facelm.localize_to("next.jsonl", "own").ok == 6
    assert next(facelm.read_results("next.jsonl")).faces[0].score == 0.123


def test_resume_follows_content_and_not_times(done):
    before = {Path(record.image).name: record.faces[0].points.tolist() for record in facelm.read_results("out.jsonl")}
    for one, other in (("own/00.jpg", "spare"), ("own/01.jpg", "own/00.jpg"), ("spare", "own/01.jpg")):
        os.rename(one, other)
    facelm.localize_to("out.jsonl", "own", resume=True)
    after = [record.faces[0].points.tolist() for record in facelm.read_results("out.jsonl")]
    assert after[:3] == [before["01.jpg"], before["00.jpg"], before["02.jpg"]]


def edit_hdf5(path):
    with h5py.File(path, "a") as file:
        file["faces/points"][0, 0, 0] += 1


def without_line(number):
    def edit(path):
        lines = path.read_bytes().splitlines(keepends=True)
        del lines[number]
        path.write_bytes(b"".join(lines))

    return edit


def retype(path):
    path.write_bytes(path.read_bytes().replace(b"240", b"241", 1))


@pytest.mark.parametrize(
    ("suffix", "edit"),
    [
        ("h5", edit_hdf5),
        *((suffix, edit) for suffix in ("jsonl", "csv") for edit in (retype, without_line(1), without_line(-1))),
    ],
)
def test_a_rerun_replaces_only_untouched_output(here, photos, suffix, edit):
    output, some = here / f"out.{suffix}", sorted(photos.glob("*.jpg"))[:3]
    for inputs in (some[0], some):
        facelm.localize_to(output, inputs, jobs=1)
    edit(output)
    edited = output.read_bytes()
    for resume in (False, True):
        with pytest.raises(FacelmError, match="--overwrite"):
            facelm.localize_to(output, some, resume=resume)
    assert output.read_bytes() == edited and len(names(output)) >= 2
    facelm.export(output, here / f"export.{suffix}")
    with pytest.raises(FacelmError, match="--overwrite"):
        facelm.localize_to(here / f"export.{suffix}", some)


@posix_only
def test_rewriting_keeps_the_mode(done):
    facelm.export("out.jsonl", "out.json")
    facelm.export("out.jsonl", "labels")
    for name in (private := ("out.jsonl", "out.json", "labels/00.pts")):
        os.chmod(name, 0o600)
    facelm.localize_to("out.jsonl", "own/00.jpg", overwrite=True)
    facelm.export("out.jsonl", "out.json", overwrite=True)
    facelm.export("out.jsonl", "labels", overwrite=True)
    assert [os.stat(name).st_mode & 0o777 for name in private] == [0o600] * 3


@pytest.fixture
def days(here, photos):
    for number, day in enumerate(("day1", "day2")):
        Path("photos", day).mkdir(parents=True)
        shutil.copy(photos / f"0{number}.jpg", f"photos/{day}/IMG_1.jpg")
    facelm.localize_to("day2.jsonl", "photos/day2/IMG_1.jpg")


def test_a_namesake_in_another_folder_gets_no_box_and_no_points(days):
    Path("boxes.csv").write_text("image,x0,y0,x1,y1\nday1/IMG_1.jpg,60,60,160,160\n")
    (record,) = facelm.localize("photos/day2/IMG_1.jpg", boxes="boxes.csv")
    assert record.status == "error" and "day1/IMG_1.jpg, which is in another folder" in record.error
    with pytest.raises(FacelmError, match="not the photo"):
        facelm.export("day2.jsonl", "photos/day1", root="photos/day1")
    assert os.listdir("photos/day1") == ["IMG_1.jpg"]


def test_root_finds_a_renamed_folder_by_content(days):
    os.rename("photos/day2", "tuesday")
    assert (
        names("day2.jsonl")
        != [Path(record.image).as_posix() for record in facelm.read_results("day2.jsonl", "tuesday")]
        == ["tuesday/IMG_1.jpg"]
    )
    assert not os.path.exists(next(facelm.read_results("day2.jsonl", "photos/day1")).image)


def test_a_pts_export_leaves_one_set_of_labels(done):
    Path("own/00.pts").rename("own/00.jpg.pts")
    shutil.copy("own/01.pts", "own/00.jpg.2.pts")
    facelm.localize_to("one.jsonl", "own/00.jpg")
    with pytest.raises(FacelmError, match="--overwrite"):
        facelm.export("one.jsonl", "own")
    facelm.export("one.jsonl", "own", overwrite=True)
    assert sorted(path.name for path in Path("own").glob("*.pts")) == [f"{number:02}.pts" for number in range(6)]


@posix_only
def test_links_that_loop_and_pipes_stop_nothing(done):
    os.symlink("loop.jpg", "own/loop.jpg")
    os.symlink(".", "own/again")
    assert "7 images: 6 with faces" in run("localize", "own", status=1).stderr
    os.mkfifo("own/1.pts")
    assert "1.pts: not a regular file" in run("evaluate", "out.jsonl", "--truth", "own", status=1).stderr


@pytest.mark.parametrize("name", ["deep.json", "deep.jsonl"])
def test_deep_nesting_gets_a_message(here, name):
    Path(name).write_text('{"image": "a", "status": "ok", "images": ' + "[" * 100_000 + "]" * 100_000 + "}")
    assert name in run("export", name, "-o", "out.csv", status=1).stderr


def test_a_huge_face_is_drawn_without_a_traceback(done):
    facelm.localize_to(
        "huge.jsonl",
        "own/00.jpg",
        boxes=Path("b.csv").write_text("image,x0,y0,x1,y1\n00.jpg,0,0,4000000,4000000") and "b.csv",
    )
    run("draw", "huge.jsonl", "--pose", "--numbers", "-o", "drawn")
    run("report", "huge.jsonl", "-o", "report.html")
    assert os.listdir("drawn") == ["00.jpg"]


def test_boxes_that_are_not_utf8_say_so(here, photos):
    shutil.copy(photos / "00.jpg", "Zoë.jpg")
    Path("boxes.csv").write_bytes("image,x0,y0,x1,y1\nZoë.jpg,60,60,160,160\n".encode("cp1252"))
    with pytest.raises(FacelmError, match="boxes.csv.*not UTF-8"):
        facelm.localize("Zoë.jpg", boxes="boxes.csv")
