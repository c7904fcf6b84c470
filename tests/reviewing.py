"""A review's server as a real process, and its page in real Chromium."""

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
from conftest import FACELM, wait_until
from PIL import Image
from test_images import save_turned

import facelm
from facelm.io.results.jsonl import encode_records

ODD_NAME = "<img src=x onerror=alert(1)>.jpg" if os.name == "posix" else "odd & name.jpg"


class Server:
    def __init__(self, *words, **options):
        command = [FACELM, "review", *map(str, words), "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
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

        def start(*words, **options):
            server = Server(*words, **options)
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
        wait_until(lambda: self.text("saved") in ("Saved", "Not saved", "Offline"))
        wait_until(lambda: not self.state("actions.sight.isFresh"))  # A person would have looked by now.

    def state(self, expression):
        script = f"import('./page/app.js').then(({{actions, editor, view}}) => arguments[0]({expression}))"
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
