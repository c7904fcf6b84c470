import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from PIL import Image

import facelm


def records_of(face, chances, fps=25, image="a.mp4"):
    """A chance is of both eyes, or a pair. None is a frame in which they cannot be seen."""
    for number, chance in enumerate(chances):
        closed = chance if isinstance(chance, tuple) else (chance, chance)
        openness = tuple(None if each is None else 0.3 * (1 - each) for each in closed)
        own = replace(face, track=0, eyes_closed=closed, eye_openness=openness, yaw=10.0 * (-1) ** number)
        yield facelm.Record(image, "ok", 9, 9, (own,), frame=number, time=number / fps)


@pytest.mark.parametrize(
    ("chances", "fps", "expected"),
    [
        ([0.9] * 3, 25, [(10, 12, "blink")]),
        ([0.9] * 3, 60, [(10, 12, "blink")]),
        ([0.9, 0.4, 0.9], 25, [(10, 12, "blink")]),
        ([0.9, None, 0.9], 25, [(10, 12, "blink")]),
        ([0.9, 0.9, 0, 0.9, 0.9], 25, [(10, 11, "blink"), (13, 14, "blink")]),
        ([0.9] * 13, 25, [(10, 22, "closure")]),
        ([(0.9, None)] * 3, 25, [(10, 12, "blink")]),
        ([(0.9, 0.0)] * 3, 25, []),
        ([0.3] * 5, 25, []),
        ([0.45] * 2, 25, [(10, 11, "blink")]),
        ([0.45] * 20, 25, []),
        ([None] * 5, 25, []),
    ],
)
def test_blinks(face, chances, fps, expected):
    blinks = facelm.timeline(records_of(face, [0] * 10 + chances + [0] * 10, fps)).blinks
    assert [(blink.start_frame, blink.end_frame, blink.kind) for blink in blinks] == expected
    for blink in blinks:
        assert blink.duration == pytest.approx((blink.end_frame - blink.start_frame + 1) / fps, abs=1e-3)


@pytest.mark.parametrize(("usual", "peak", "count"), [(0.15, 0.7, 0), (0.4, 0.8, 0), (0.15, 0.95, 1), (0.02, 0.7, 1)])
def test_eyes_that_are_hard_to_read_blink_only_plainly(face, usual, peak, count):
    assert len(facelm.timeline(records_of(face, [usual] * 20 + [peak] * 3 + [usual] * 20)).blinks) == count


def test_a_tracks_figures(face):
    (track,) = facelm.timeline(records_of(face, ([0] * 147 + [1] * 3) * 10)).tracks
    assert (track.first_frame, track.last_frame, track.frames_seen, track.blinks_per_minute) == (0, 1499, 1500, 10)
    assert (track.yaw_mean, track.yaw_spread, track.median_size) == (0, 10, face.size)


def test_the_folder_from_a_table_in_any_order(here, plain):
    Path("=a.mp4").write_bytes(plain.read_bytes())
    run("localize", "=a.mp4", "-o", "a.csv")
    title, *rows = Path("a.csv").read_text().splitlines()
    Path("a.csv").write_text("\n".join([title, *rows[::-1]]))
    for _ in range(2):
        run("timeline", "a.csv", "-o", "out")
    (track,) = (row for row in csv.DictReader(Path("out/tracks.csv").read_text().splitlines()))
    assert (track["image"], track["frames_seen"], track["last_time"]) == ("'=a.mp4", "50", "1.96")
    assert Path("out/blinks.csv").read_text().startswith("image,track,start_frame,end_frame,start_time,duration,kind")
    assert np.ptp(np.asarray(Image.open("out/=a.png").convert("RGB")), axis=2).max() > 100


def test_photos_have_no_timeline(results, tmp_path):
    assert "needs a video" in run("timeline", results, "-o", tmp_path / "out", status=1).stderr
