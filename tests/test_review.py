"""`facelm review`, as a real process, driven by real Chromium."""

import http.client
import json
import os
import shutil
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from conftest import FACELM, run
from PIL import Image
from test_batch import wait_until
from test_images import save_turned

import facelm
from facelm.core.geometry import MISSING
from facelm.core.records import shape_of
from facelm.io.datasets import load_datasets
from facelm.io.photos import open_picture
from facelm.io.results.jsonl import encode_records
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import resolve_model
from facelm.review.refit import refit

ODD_NAME = "<img src=x onerror=alert(1)>.jpg" if os.name == "posix" else "odd & name.jpg"


class Server:
    def __init__(self, *words):
        self.process = subprocess.Popen([FACELM, "review", *map(str, words), "--no-browser"], stdout=subprocess.PIPE)
        self.address = self.process.stdout.readline().decode().strip()

    def ask(self, path, method="GET", body=None, token=True, **headers):
        place = urlsplit(self.address)
        connection = http.client.HTTPConnection(place.netloc, timeout=60)
        connection.request(
            method,
            (place.path if token else "/") + path,
            body and json.dumps(body),
            {"Content-Type": "application/json"} | headers,
        )
        with connection.getresponse() as response:
            return response.status, response.read()

    def kill(self):
        if self.process.poll() is None:
            family = [*psutil.Process(self.process.pid).children(recursive=True), psutil.Process(self.process.pid)]
            for process in family:
                with suppress(psutil.NoSuchProcess):  # A launcher ends with its child.
                    process.kill()
            psutil.wait_procs(family)
        self.process.stdout.close()


@pytest.fixture
def serve(here):
    with ExitStack() as stack:

        def start(*words):
            server = Server(*words)
            stack.callback(server.kill)
            return server

        yield start


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, address):
        self.driver.get(address)
        wait_until(lambda: self.text("position"))
        self.settle()

    def text(self, name):
        return self.driver.find_element("id", name).text

    def settle(self):
        wait_until(lambda: self.text("saved") in ("Saved", "Offline"))

    def state(self, expression):
        script = f"import('./page/app.js').then(({{editor, view}}) => arguments[0]({expression}))"
        return self.driver.execute_async_script(script)

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def press(self, keys):
        self.actions().send_keys(keys).perform()
        self.settle()

    def drag(self, *places):
        """From place to place in the photo. With one, it is a click."""
        actions, corner = self.actions(), self.driver.find_element("id", "canvas").location
        for number, place in enumerate(places):
            x, y = self.state(f"view.toCanvas({list(map(float, place))})")
            actions.w3c_actions.pointer_action.move_to_location(round(corner["x"] + x), round(corner["y"] + y))
            if not number:
                actions.click_and_hold()
        actions.release().perform()
        self.settle()

    def colour_at(self, place):
        spot = f"...view.toCanvas({list(place)}).map((value) => value * devicePixelRatio)"
        pixel = f"view.canvas.getContext('2d').getImageData({spot}, 1, 1)"
        return self.state(f"(view.paint({{...view.scene(), hidden: true}}), [...{pixel}.data])")[:3]


@pytest.fixture(scope="module")
def page():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        assert not os.environ.get("FACELM_BROWSER"), "Chromium and its driver are needed"
        pytest.skip("chromium and chromedriver are not on the PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = [
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ]
    for flag in [
        "headless",
        "window-size=1366,768",
        *quiet,
        *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield Page(driver)


@pytest.fixture
def annotated(here, photos):
    """A poor fit on a turned photo, a good one with an odd name, and a HEIC whose face was missed."""
    save_turned(Image.open(photos / "00.jpg"), "phone.jpg", 6, quality=95)
    shutil.copy(photos / "01.jpg", ODD_NAME)
    shutil.copy(Path(__file__).parent / "fixtures/astronaut.heic", "missed.heic")
    good, poor, missed = facelm.localize([ODD_NAME, "phone.jpg", "missed.heic"], jobs=1)
    off = replace(poor.faces[0], score=0.3, points=poor.faces[0].points + (np.arange(68) < 17)[:, None] * (0, 6))
    Path("faces.jsonl").write_bytes(
        b"".join(encode_records([good, replace(poor, faces=(off,)), replace(missed, status="no_face", faces=())]))
    )
    return poor.faces[0], off, missed.faces[0]


def saved(name):
    return next(record for record in facelm.read_results("corrected.jsonl") if record.image == name)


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
    page.press("c\ue014")  # Covered, then the right arrow.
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
    page.press("\ue007b")  # Enter.
    assert page.text("name") == "missed.heic" and saved(ODD_NAME).faces[0].origin == "accepted"
    page.drag(missed.box[:2], missed.box[2:])
    assert abs(saved("missed.heic").faces[0].points - missed.points).mean() < 1

    server.kill()
    wait_until(lambda: "not answering" in page.text("alert"))
    page.open(serve("faces.jsonl", "-o", "corrected.jsonl").address)
    assert (page.text("name"), page.text("done")) == ("missed.heic", "2 of 3 reviewed")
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
    page.press("\ue007")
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
