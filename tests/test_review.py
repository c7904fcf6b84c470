"""`facelm review`, as a real process, driven by real Chromium."""

import json
import os
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import posix_only, run, wait_until
from PIL import Image
from reviewing import ODD_NAME, saved
from test_artifacts import limit_files

import facelm
from facelm.core.geometry import MISSING, to_xy
from facelm.core.records import shape_of
from facelm.io.datasets import load_datasets
from facelm.io.labels.pts import read_pts
from facelm.io.photos import open_picture
from facelm.io.results.jsonl import encode_records
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import resolve_model
from facelm.review.refit import refit

ENTER, RIGHT = "\ue007", "\ue014"


def test_the_whole_loop(annotated, serve, page, photos):
    (right, off, missed), before = annotated, Path("faces.jsonl").read_bytes()
    server = serve("faces.jsonl", "-o", "corrected.jsonl")
    page.open(server.address)
    assert (page.text("name"), page.text("position")) == ("phone.jpg", "1 of 3")
    assert np.allclose(page.colour_at((112, 75)), np.asarray(Image.open(photos / "00.jpg"))[75, 112], atol=12)

    page.drag(off.points[8], right.points[8])
    (face,) = saved("phone.jpg").faces
    assert face.origin == "corrected" and abs(face.points[8] - right.points[8]).max() < 0.5
    assert abs(face.points[6:11] - right.points[6:11]).mean() < abs(off.points[6:11] - right.points[6:11]).mean() / 2
    page.press("c" + RIGHT)
    (nudged,) = saved("phone.jpg").faces
    assert nudged.covered[8] != off.covered[8] and 0 < nudged.points[8, 0] - face.points[8, 0] <= 1
    page.press("zzz")
    assert (
        np.array_equal(saved("phone.jpg").faces[0].points, off.points) and saved("phone.jpg").faces[0].origin == "model"
    )
    page.press("y.u")
    assert np.isnan(saved("phone.jpg").faces[0].points[9]).all()

    page.press("n")
    assert page.text("name") == ODD_NAME and not page.driver.find_elements("tag name", "img")
    page.press(ENTER + "b")
    assert page.text("name") == "missed.heic" and saved(ODD_NAME).faces[0].origin == "accepted"
    page.drag(missed.box[:2], missed.box[2:])
    assert abs(saved("missed.heic").faces[0].points - missed.points).mean() < 1

    server.kill()
    wait_until(lambda: "not answering" in page.text("alert"))
    page.open(serve("faces.jsonl", "-o", "corrected.jsonl").address)
    assert (page.text("name"), page.text("done")) == ("missed.heic", "1 of 3 reviewed")
    assert [label.origin for label in load_datasets(["corrected.jsonl"]).annotations] == [
        "accepted",
        "corrected",
        "model",
    ]
    page.press("x")
    assert saved("missed.heic").status == "no_face" and Path("faces.jsonl").read_bytes() == before
    assert len(facelm.evaluate("faces.jsonl", "corrected.jsonl")[0].errors) == 2


def test_a_second_tab_cannot_overwrite_in_silence(annotated, serve, page):
    server = serve("faces.jsonl", "-o", "corrected.jsonl")
    page.open(server.address)
    assert server.ask("records/1", "PUT", {"faces": [], "reviewed": True, "version": 0})[0] == 200
    page.press(ENTER)
    assert "another tab" in page.text("alert") and saved("phone.jpg").faces == ()


def test_the_first_specimens_points_are_placed_in_order(here, serve, page, photos):
    Path("new").mkdir()
    shutil.copy(photos / "00.jpg", "new")
    page.open(serve("new", "--points", 4, "-o", "corrected.jsonl").address)
    assert "point 0" in page.text("hint")
    for place in ((30, 40), (200, 50), None, (120, 190)):
        page.drag(place) if place else page.press("u")
    assert np.allclose(
        saved(os.path.join("new", "00.jpg")).faces[0].points,
        [(30, 40), (200, 50), (np.nan,) * 2, (120, 190)],
        atol=0.5,
        equal_nan=True,
    )


def test_nobody_else_gets_in(annotated, serve):
    server = serve("faces.jsonl", "-o", "corrected.jsonl")
    assert server.address.startswith("http://127.0.0.1:") and server.ask("records/0/photo")[0] == 200
    change = {"faces": [], "reviewed": True, "version": 0}
    refused = [
        server.ask("records/0/photo", token=False),
        server.ask("wrong/state", token=False),
        server.ask("state", Host="example.test"),
        server.ask("records/0", "PUT", change, Origin="http://example.test"),
    ]
    assert [status for status, _ in refused] == [403] * 4
    assert [server.ask(path)[0] for path in ("records/3/photo", "page/../server.py", "page/..%2Fserver.py")] == [
        404
    ] * 3
    assert (
        server.ask("records/0", "PUT", change | {"faces": [{"points": 3}]})[0] == 400
        and not Path("corrected.jsonl").exists()
    )


def test_a_large_review_survives_a_kill_and_is_never_read_stale(here, serve, results):
    record = next(facelm.read_results(results))
    many = [record, *(replace(record, image=f"{number}.jpg") for number in range(9000))]
    Path("faces.jsonl").write_bytes(b"".join(encode_records(many)))
    server = serve("faces.jsonl", "-o", "corrected.jsonl")
    assert server.ask("records/0", "PUT", {"faces": [], "reviewed": True, "version": 0})[0] == 200
    server.kill()
    assert "latest corrections" in run("info", "corrected.jsonl", status=1).stderr
    assert json.loads(serve("faces.jsonl", "-o", "corrected.jsonl").ask("state")[1])["done"] == 1
    wait_until(lambda: not Path("corrected.jsonl.edits").exists(), seconds=180)
    assert saved(record.image).reviewed and facelm.Summary.of(facelm.read_results("corrected.jsonl")).faces == 9000


def test_a_review_replaces_neither_its_input_nor_a_strangers_file(annotated):
    shutil.copy("faces.jsonl", "other.jsonl")
    for output, cause in (("faces.jsonl", "also an input"), ("other.jsonl", "--overwrite")):
        assert cause in run("review", "faces.jsonl", "-o", output, "--no-browser", status=1).stderr


def test_two_pins_bring_a_lost_fit_back(astronaut, face):
    truth, pins = shape_of(face), np.full(68, MISSING)
    pins[[36, 54]] = truth[[36, 54]]
    lost = 1j * 0.6 * (truth - truth.mean()) + truth.mean() + (70 + 90j)
    mended = refit(open_picture(astronaut, colour=True), lost, pins, Chain.of(resolve_model(), facelm.Config()))
    assert np.array_equal(mended[[36, 54]], pins[[36, 54]]) and abs(mended - truth).mean() < 1


def test_what_a_person_placed_stays_after_leaving_and_after_a_reload(annotated, serve, page):
    (right, off, _), server = annotated, serve("faces.jsonl", "-o", "corrected.jsonl")
    page.open(server.address)
    page.drag(off.points[8], right.points[8] + (0, 9))
    chin = saved("phone.jpg").faces[0].points[8]
    for leave, point in ((lambda: page.press("np"), 5), (lambda: page.open(server.address), 11)):
        leave()
        place = saved("phone.jpg").faces[0].points[point]
        page.drag(place, place - (0, 8))
        (face,) = saved("phone.jpg").faces
        assert np.array_equal(face.points[8], chin) and face.points[point, 1] == pytest.approx(place[1] - 8, abs=1)
    # Dragging does not finish a photo, but it does make the face a person's.
    assert page.text("done") == "0 of 3 reviewed" and not saved("phone.jpg").reviewed
    assert face.score == 1 and face.yaw is not None and face.size != off.size


def test_points_from_a_label_file_never_follow_a_drag(here, serve, page, photos):
    for name in ("00.jpg", "00.pts"):
        shutil.copy(photos / name, name)
    before = read_pts("00.pts")
    page.open(serve(".", "-o", "corrected.jsonl").address)
    page.drag(to_xy(before[8]), to_xy(before[8] + 10j))
    assert np.flatnonzero(abs(shape_of(saved("00.jpg").faces[0]) - before) > 0.01).tolist() == [8]


def test_placing_takes_undo_and_gaps_and_goes_on_to_the_next_specimen(here, serve, page, photos):
    Path("new").mkdir()
    for name in ("00.jpg", "01.jpg"):
        shutil.copy(photos / name, "new")
    page.open(serve("new", "--points", 4, "-o", "corrected.jsonl").address)
    assert "face" not in page.driver.find_element("tag name", "body").text.replace("facelm", "").lower()
    page.drag((30, 40))
    page.drag((99, 99))
    page.press("z")
    assert "point 1" in page.text("hint") and page.text("done") == "0 of 2 reviewed"
    page.drag((200, 50))
    page.press("u")
    page.drag((120, 190))
    expected = [(30, 40), (200, 50), (np.nan,) * 2, (120, 190)]
    assert np.allclose(saved(os.path.join("new", "00.jpg")).faces[0].points, expected, atol=0.5, equal_nan=True)
    assert page.text("name").endswith("01.jpg") and "point 0" in page.text("hint")
    wait_until(page.driver.find_element("id", "guide").is_displayed)


def test_after_u_a_click_on_another_point_chooses_it(annotated, serve, page):
    _, off, _ = annotated
    page.open(serve("faces.jsonl", "-o", "corrected.jsonl").address)
    page.drag(off.points[8])
    page.press("u")
    page.drag(off.points[30])
    assert np.isnan(saved("phone.jpg").faces[0].points[8]).all() and page.text("point").startswith("30")


def change_in_another_tab(server, number=1):
    record = json.loads(server.ask(f"records/{number}")[1])
    record["faces"][0] |= {"origin": "corrected", "pinned": [point == 0 for point in range(68)]}
    record["faces"][0]["points"][0] = [11, 22]
    assert server.ask(f"records/{number}", "PUT", record)[0] == 200


def test_undo_never_erases_another_tabs_edit(annotated, serve, page):
    (_, off, _), server = annotated, serve("faces.jsonl", "-o", "corrected.jsonl")
    page.open(server.address)
    page.drag(off.points[8], off.points[8] - 6)
    change_in_another_tab(server)
    page.press("np")
    page.drag(place := saved("phone.jpg").faces[0].points[30], place + 6)
    page.press("zz")
    assert "another tab" in page.text("alert") and saved("phone.jpg").faces[0].points[0].tolist() == [11, 22]


def test_keys_behind_a_refusal_do_not_run(annotated, serve, page):
    server = serve("faces.jsonl", "-o", "corrected.jsonl")
    page.open(server.address)
    page.press(".")
    change_in_another_tab(server)
    page.press(RIGHT + ENTER)
    assert "another tab" in page.text("alert") and page.text("saved") == "Not saved"
    assert not saved("phone.jpg").reviewed and page.text("name") == "phone.jpg"


def test_keys_act_only_on_the_face_that_was_seen(here, serve, page, stage):
    for name in "abc":
        Image.fromarray(stage(20 + 40j, 170 + 30j, 320 + 50j)).save(f"{name}.png")
    facelm.localize_to("faces.jsonl", ["a.png", "b.png", "c.png"])
    page.open(serve("faces.jsonl", "-o", "corrected.jsonl").address)

    def left():
        return [face.box for face in saved("a.png").faces]

    page.press(ENTER)
    page.press("x")
    after_one = left()
    page.press("z")
    page.press("x")
    assert left() == after_one and len(after_one) == 2
    page.press(ENTER * 2)
    assert page.text("name") == "b.png" and not saved("b.png").edited


def test_junk_boxes_are_refused(annotated, serve):
    (right, _, _), server = annotated, serve("faces.jsonl", "-o", "corrected.jsonl")
    for box, cause in (((5, 5, 8, 8), b"too small"), (right.box, b"already")):
        status, answer = server.ask("records/1/fit", "POST", {"box": box})
        assert status == 400 and cause in answer


@posix_only
def test_a_suspended_server_is_told_of_and_its_return_too(annotated, serve, page):
    server = serve("faces.jsonl", "-o", "corrected.jsonl")
    page.open(server.address)
    server.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: page.text("saved") == "Offline")
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: page.text("saved") == "Saved")


@posix_only
def test_a_review_continues_from_its_own_output_and_from_another_folder(annotated, serve, monkeypatch, here):
    for source, output in (("faces.jsonl", "corrected.jsonl"), ("faces.jsonl", "corrected.jsonl"), (None, None)):
        if not source:
            monkeypatch.chdir(here.parent)
            source, output = here / "faces.jsonl", here / "corrected.jsonl"
        server = serve(source, "-o", output)
        assert json.loads(server.ask("state")[1])["total"] == 3
        if Path(output).exists():
            change_in_another_tab(server)
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert len(list(facelm.read_results(output))) == 3


@posix_only
@pytest.mark.parametrize("pause", [0, 0.02, 0.1])
def test_a_review_ends_cleanly_while_its_model_is_still_loading(annotated, serve, pause):
    server = serve("faces.jsonl", "-o", "corrected.jsonl")
    time.sleep(pause)
    server.process.terminate()
    assert server.process.wait(60) == 0


def test_a_tunnel_may_have_another_port(annotated, serve):
    server = serve("phone.jpg", "-o", "corrected.jsonl")
    headers = {"Host": "localhost:9", "Origin": "http://localhost:9"}
    assert server.ask("records/0", "PUT", {"faces": [], "reviewed": True, "version": 0}, **headers)[0] == 200


@posix_only
def test_a_full_folder_refuses_the_change_and_says_so(annotated, serve, page):
    page.open(serve("faces.jsonl", "-o", "corrected.jsonl", preexec_fn=limit_files(500)).address)
    page.press(ENTER)
    assert "cannot be written" in page.text("alert") and page.text("saved") == "Not saved"
    assert page.text("done") == "0 of 3 reviewed"


def test_a_read_only_folder_is_refused_at_once(annotated, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Modes do not bind the administrator.
    with pytest.raises(facelm.FacelmError, match="cannot write in"):
        facelm.serve_review("faces.jsonl", "corrected.jsonl")
