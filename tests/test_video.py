"""Following faces through clips."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from clips import CODECS, CORNER, write_clip
from conftest import run
from skimage import data

import facelm
from facelm.core.geometry import face_size, interpolate, to_xy
from facelm.core.records import shape_of
from facelm.io.video.reading import Video


def tracks_of(frames, fps=25):
    tracker = facelm.Tracker(fps=fps)
    return [{face.track: face for face in tracker(frame)} for frame in frames]


def test_a_moving_face_is_followed_without_lag(stage, face):
    places = [20 + 30j + 9 * number + 12j * np.sin(number / 3) for number in range(30)]
    for place, found in zip(places, tracks_of(map(stage, places)), strict=True):
        assert abs(shape_of(found[0]) - (shape_of(face) - CORNER + place)).mean() < 1


def test_a_still_face_is_steadier_than_its_single_frames(stage, bundled):
    rng = np.random.default_rng(0)
    frames = [(stage(100 + 40j) + rng.normal(0, 4, (240, 480, 3))).clip(0, 255).astype(np.uint8) for _ in range(20)]
    steadied = np.r_[:36, 48:68]  # The eyes never are.
    smoothed = [shape_of(found[0])[steadied] for found in tracks_of(frames)]
    single = [shape_of(bundled(frame)[0])[steadied] for frame in frames]
    assert abs(np.diff(smoothed, axis=0)).mean() < min(
        0.0009 * face_size(smoothed[0]), abs(np.diff(single, axis=0)).mean() / 3
    )


def test_a_blink_of_three_frames_keeps_its_depth(astronaut, bundled, face):
    shape = shape_of(face)
    closed = shape.copy()
    closed[[37, 38, 43, 44]] = 0.1 * shape[[37, 38, 43, 44]] + 0.9 * shape[[41, 40, 47, 46]]
    grid = np.arange(300) + 1j * np.arange(200)[:, None]
    blink = cv2.remap(
        astronaut, to_xy(grid + interpolate(closed, shape - closed, grid)).astype(np.float32), None, cv2.INTER_LINEAR
    )
    alone = bundled(blink)[0].eye_openness[0]
    followed = [
        found[0].eye_openness[0]
        for found in tracks_of([astronaut[:200, :300]] * 8 + [blink] * 3 + [astronaut[:200, :300]] * 2)
    ]
    assert alone < 0.75 * followed[0] and min(followed[8:11]) < alone + 0.02 and followed[-1] > 0.9 * followed[0]


def test_tracks_keep_their_people_through_a_crossing(stage):
    places = [(10 + 8 * number + 30j, 320 - 8 * number + 45j) for number in range(40)]
    found = tracks_of(stage(*pair) for pair in places)
    rightward = min(found[0], key=lambda track: found[0][track].box[0])
    assert (
        found[0].keys() == found[-1].keys() == {0, 1}
        and found[-1][rightward].box[0] > 300 > found[-1][1 - rightward].box[0]
    )


def test_a_track_outlasts_a_short_occlusion_but_no_absence_or_cut(stage):
    there, gone, elsewhere = stage(100 + 40j), stage(), stage(100 + 40j, scenery=data.coffee)
    found = tracks_of([there] * 4 + [gone] * 8 + [there] * 4 + [gone] * 30 + [there] * 8 + [elsewhere] * 2)
    assert [list(found[number]) for number in (3, 8, 12, 30, 50, 53, 54)] == [[0], [], [0], [], [1], [1], [2]]
    assert [list(found) for found in tracks_of([there, there, 0 * there, there])] == [[0], [0], [], [1]]


@pytest.mark.parametrize("suffix", CODECS)
def test_each_container_gives_a_record_a_frame_and_keeps_what_precedes_damage(here, stage, suffix):
    clip = write_clip(Path(f"clip{suffix}"), [stage(20 + 5 * number + 40j) for number in range(50)])
    records = list(facelm.localize(clip, every=5))
    assert [(each.frame, each.time, each.faces[0].track) for each in records] == [
        (n, pytest.approx(n / 25), 0) for n in range(0, 50, 5)
    ]
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 3 // 4])
    *before, last = facelm.localize(clip, every=5)
    good = [each.frame for each in before if each.status == "ok"]
    assert 2 <= len(good) < 10 and good[:-1] == list(range(0, good[-2] + 1, 5)) and "truncated" in last.error
    # Frames are stored out of order, so the cut may take one from before the last that is shown.
    assert all(each.frame > good[-2] and "cannot be decoded" in each.error for each in before if each.status != "ok")


def test_a_phones_rotation_and_variable_rate_are_honoured(here, stage, face):
    times = [0, 0.04, 0.05, 0.2, 0.5]
    records = list(facelm.localize(write_clip("phone.mov", [np.rot90(stage(100 + 40j))] * 5, times, -90)))
    assert [record.time for record in records] == pytest.approx(times) and (records[0].width, records[0].height) == (
        480,
        240,
    )
    assert abs(shape_of(records[0].faces[0]) - (shape_of(face) - 50)).mean() < 1.5


def test_videos_in_folders_resume_and_the_other_commands(here, stage, photos):
    Path("clips").mkdir()
    for name in "ab":
        write_clip(f"clips/{name}.mp4", [stage(20 + 2 * number + 40j) for number in range(45)])
    Path("clips/c.mp4").write_text("#EXTM3U")
    shutil.copy(photos / "00.jpg", "clips")
    assert "passed over 3 videos" in run("localize", "clips").stderr
    os.remove("clips/00.jpg")
    run("localize", "clips", "--videos", "-j", 2, "-o", "whole.jsonl", status=1)
    lines = Path("whole.jsonl").read_bytes().splitlines(keepends=True)
    assert len(lines) == 91 and "cannot be read as a video" in json.loads(lines[-1])["error"]
    Path("out.jsonl.journal").write_bytes(b"".join([*lines[:45], b"\n", *lines[45:60]]))
    for _ in range(2):
        run("localize", "clips", "--videos", "-j", 1, "-o", "out.jsonl", "--resume", status=1)
        assert Path("out.jsonl").read_bytes() == b"".join(lines)
    run("draw", "out.jsonl", "--pose", "-o", "drawn")
    assert [frame.time for frame in Video("drawn/b.mp4").frames()] == pytest.approx(np.arange(45) / 25)
    run("crop", "-", "-o", "crops", stdin=run("filter", "out.jsonl", "--worst", 3).stdout)
    run("report", "out.jsonl", "--faces", 2, "-o", "report.html")
    run("export", "out.jsonl", "-o", "out.csv")
    assert len(os.listdir("crops")) == 4 and Path("report.html").read_text("utf-8").count("data:image/jpeg") == 2
    assert [record.frame for record in facelm.read_results("out.csv")] == [*range(45), *range(45), None]
    assert "for photos" in run("export", "out.jsonl", "-o", "out.json", status=1).stderr


def test_with_max_faces_a_newcomer_waits_until_a_place_is_free(stage):
    tracker = facelm.Tracker(fps=25, max_faces=1)
    scenes = [(20 + 40j,)] * 3 + [(20 + 40j, 300 + 40j)] * 12 + [(300 + 40j,)] * 2
    faces = [face for places in scenes for face in tracker(stage(*places))]
    assert [(face.track, face.box[0] > 240) for face in faces] == [(0, False)] * 15 + [(1, True)] * 2
