"""Faces for tests: distorted copies of scikit-image's public-domain astronaut, labelled by the bundled model."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image
from skimage import data

import facelm
from facelm.io.labels.pts import format_pts

pytest_plugins = ["clips", "reviewing"]
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# The commands that tests start, and their workers, fail where facelm's own code calls something deprecated.
os.environ["PYTHONPATH"] = str(Path(__file__).parent / "strict")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each would compile every library again.

FACELM = shutil.which("facelm", path=os.pathsep.join([str(Path(sys.executable).parent), sysconfig.get_path("scripts")]))
posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals, modes, links or file names")
SMALL_SETTINGS = """
[database]
branches = [16, 16]
exemplars = 48
face_pixels = 64
[svm]
face_pixels = 64
working_pixels = 160
cell_pixels = 5
scales = [0.8, 1.0, 1.25]
[refiner]
cells = [0.1, 0.06, 0.04]
samples = 500
hidden = [32]
[polisher]
samples = 300
hidden = [32]
[detector]
samples = 400
scenes = 40
"""


def run(*words, status=0, stdin=None, **options):
    """The installed command. Whatever happens, it must not show a traceback."""
    done = subprocess.run([FACELM, *map(str, words)], input=stdin, capture_output=True, timeout=300, **options)
    done.stderr = done.stderr.decode(errors="replace").replace("\r\n", "\n")
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def wait_until(condition, seconds=60):
    for _ in range(100 * seconds):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail(f"waited {seconds} s")


def write_faces(folder, pixels, points, count, seed):
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(-8, 8), rng.uniform(0.9, 1.1))[:, :2]
        linear += rng.normal(0, 0.02, (2, 2))
        shift = rng.uniform(100, 130, 2) - linear @ points.mean(0)
        photo = cv2.warpAffine(pixels, np.c_[linear, shift], (240, 230), borderMode=cv2.BORDER_REPLICATE)
        noisy = (photo * rng.uniform(0.6, 1) + rng.normal(0, 2, photo.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(folder / f"{number:02}.jpg", quality=92)
        (folder / f"{number:02}.pts").write_text(format_pts(points @ linear.T + shift))
    return folder


@pytest.fixture(scope="session")
def astronaut():
    return data.astronaut()


@pytest.fixture(scope="session")
def bundled():
    return facelm.Localizer()


@pytest.fixture(scope="session")
def face(bundled, astronaut):
    return bundled(astronaut)[0]


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="session")
def training(work, astronaut, face):
    return write_faces(work / "training", astronaut, face.points, 24, seed=1)


@pytest.fixture(scope="session")
def photos(work, astronaut, face):
    return write_faces(work / "photos", astronaut, face.points, 6, seed=2)


@pytest.fixture(scope="session")
def boxes(work, photos):
    rows = ["image,x0,y0,x1,y1"]
    for path in sorted(photos.glob("*.pts")):
        points = np.loadtxt(path, skiprows=3, comments="}") - 1
        rows.append(",".join([f"{path.stem}.jpg", *map(str, [*points.min(0), *points.max(0)])]))
    (work / "boxes.csv").write_text("\n".join(rows))
    return work / "boxes.csv"


@pytest.fixture(scope="session")
def small(work):
    (work / "small.toml").write_text(SMALL_SETTINGS)
    return work / "small.toml"


@pytest.fixture(scope="session")
def database(work, training, small):
    run("build-db", training, "--config", small, "-o", work / "db.h5")
    return work / "db.h5"


@pytest.fixture(scope="session")
def weights(work, database):
    run("train-weights", database, "-o", work / "weights.h5")
    return work / "weights.h5"


@pytest.fixture(scope="session")
def svm(work, training, small):
    run("train-svm", training, "--config", small, "-o", work / "svm.h5")
    return work / "svm.h5"


@pytest.fixture(scope="session")
def results(work, photos):
    facelm.localize_to(work / "results.jsonl", photos)
    return work / "results.jsonl"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FACELM_DATA"):
        pytest.skip("FACELM_DATA does not name the data folder")
    return Path(os.environ["FACELM_DATA"])


@pytest.fixture
def own(tmp_path, photos):
    """A copy of the labelled photos, to change."""
    return shutil.copytree(photos, tmp_path / "own")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
