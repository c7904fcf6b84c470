"""Each trainer, for real, on copies of the sample photo and on drawn specimens."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import FACELM, run, wait_until, write_faces
from PIL import Image
from skimage import data
from test_pipeline import error_of

import facelm
from facelm.core.geometry import Frame, rotation, to_complex, to_xy
from facelm.core.records import shape_of
from facelm.io import artifacts
from facelm.io.labels.pts import format_pts
from facelm.io.photos import open_picture
from facelm.methods.refine.cascade import approach, finish
from facelm.recipes.training_data import TrainingData
from facelm.training.augment import Recipe, render_copy

PLAIN = Recipe(face_pixels=100, distortion=0, turned=0, nodded=0, covered=0, shaded=0, degraded=0)
VEINS = to_complex([(-1, 0), (-0.5, -0.35), (0.3, -0.45), (1, -0.1), (0.6, 0.3), (-0.3, 0.2), (0.1, -0.1)])


def test_a_trained_refiner_and_detector_run_with_either_method(
    tmp_path, training, photos, weights, svm, small, astronaut, face
):
    for stage in ("refiner", "detector"):
        run(f"train-{stage}", training, "--config", small, "-o", tmp_path / f"model/{stage}.h5")
    for method in ("voting", "gibbs"):
        assert error_of(tmp_path, photos, model=[tmp_path / "model", weights, svm], method=method) < 4
    # From a start that is off by a twelfth of the face, nothing but the refiner can bring the points back.
    refiner, picture = artifacts.load(tmp_path / "model/refiner.h5")[1], open_picture(astronaut)
    fitted = finish(picture, approach(picture, shape_of(face) + (6 - 5j), refiner).shape, refiner)
    assert abs(fitted.shape - shape_of(face)).mean() < 1.5
    elsewhere = finish(open_picture(data.coffee()), shape_of(face), refiner)
    assert elsewhere.confidence.mean() < fitted.confidence.mean()


def test_train_on_a_scheme_of_five_points(tmp_path, astronaut, face, small, weights):
    points = face.points[[36, 45, 30, 48, 54]]
    training, photos = (
        write_faces(tmp_path / name, astronaut, points, count, count) for name, count in (("a", 20), ("b", 4))
    )
    done = run("train", training, "--config", small, "-o", model := tmp_path / "model")
    assert b"held out" in done.stdout and "unknown scheme" in done.stderr
    assert error_of(tmp_path, photos, model=model) < 4
    for box in (face.box, (*points.min(0), *points.max(0))):
        assert abs(facelm.Localizer(model)(astronaut, [box])[0].points - points).mean() < 2
    assert (
        max(facelm.Localizer(model)(photo(), [(100, 80, 200, 180)])[0].score for photo in (data.coffee, data.brick))
        < 0.3
    )
    assert "Non-commercial" in facelm.info(model / "detector.h5")[0]["licences"][0]
    with pytest.raises(facelm.FacelmError, match="made for"):
        facelm.Localizer([model, weights])


def test_an_artifact_records_defaults_too(database):
    settings = facelm.info(database)[0]["settings"]["database"]
    assert (settings["exemplars"], settings["reach"]) == (48, facelm.Config().database.reach)


def test_training_is_repeatable(tmp_path, training, small, database):
    facelm.build_db(training, tmp_path / "again.h5", config=small)
    assert (tmp_path / "again.h5").read_bytes() == database.read_bytes()


def specimen(rng):
    """A drawn wing, and its points."""
    frame = Frame(complex(*rng.uniform((185, 135), (215, 165))), rng.uniform(105, 125) * rotation(rng.normal(0, 5)))
    shape = frame.to_image(VEINS + to_complex(rng.normal(0, 0.025, (len(VEINS), 2))))
    pixels = np.full((300, 400), 215, np.uint8)
    for line in ([0, 1, 2, 3, 4, 5, 0], [0, 6, 3], [2, 6, 4]):
        cv2.polylines(pixels, [(16 * to_xy(shape[line])).astype(np.int32)], False, 60, 3, cv2.LINE_AA, 4)
    return (pixels + rng.normal(0, 4, pixels.shape)).astype(np.uint8), shape


def test_train_on_specimens(tmp_path, small):
    rng = np.random.default_rng(0)
    for number in range(24):
        pixels, shape = specimen(rng)
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        (tmp_path / f"{number}.pts").write_text(
            format_pts(to_xy(shape[[1, 0, *range(2, 7)]] if number == 5 else shape))
        )
    done = run("train", tmp_path, "--config", small, "--tolerance", 3, "-o", model := tmp_path / "model")
    assert "5.pts: points 0 and 1 seem to be swapped; left out" in done.stderr
    assert b"best-scored result" in done.stdout and b"landmark" in done.stdout
    assert facelm.info(model / "polisher.h5")[0]["settings"]["polisher"]["tolerance"] == 0.03
    localizer, (pixels, shape) = facelm.Localizer(model), specimen(rng)
    for photo, truth in (
        (pixels, shape),
        (pixels[::-1, ::-1], 399 + 299j - shape),
        (pixels[:, ::-1], 399 - shape.conj()),
    ):
        (found,) = localizer(photo)
        assert abs(shape_of(found) - truth).mean() < 2.5 and found.score > 0.5
    assert all(face.score < 0.5 for photo in (data.coffee, data.brick, data.astronaut) for face in localizer(photo()))


def test_a_models_own_labels_measure_nothing(tmp_path, training, small):
    facelm.localize_to(tmp_path / "own.jsonl", training)
    assert b"a model's" in run("train", tmp_path / "own.jsonl", "--config", small, "-o", tmp_path / "model").stdout


@pytest.mark.parametrize("change", ["morphed", "nodded", "turned"])
def test_a_changed_copys_points_stay_on_its_features(bundled, training, change):
    faces, moved = TrainingData.read(training).faces(), []
    for seed in range(6):
        plain, copy = (
            render_copy(faces.faces[0], faces, recipe, np.random.default_rng(seed)).face
            for recipe in (PLAIN, replace(PLAIN, **{change: 1}))
        )
        (found,) = bundled(copy.pixels, [(50, 50, 150, 150)])
        assert abs(shape_of(found) - copy.shape)[17:][copy.labelled[17:]].mean() < 3
        moved.append((abs(copy.shape - plain.shape).max(), abs(copy.pixels - plain.pixels.astype(int)).mean()))
    points, pixels = np.mean(moved, axis=0)
    # These faces are all one person, so a morph changes little but the exposure.
    assert (pixels > 0.5 and points == 0) if change == "morphed" else (pixels > 2 and points > 2)


def test_networks_need_the_extra(monkeypatch, tmp_path, training):
    monkeypatch.setitem(sys.modules, "torch", None)
    for train in (
        lambda: facelm.train_network(training, tmp_path / "n.h5"),
        lambda: facelm.train(training, tmp_path / "m", network=True),
    ):
        with pytest.raises(facelm.FacelmError, match=r"facelm\[network\]"):
            train()


def test_tiny_networks_learn_and_continue_after_a_kill(tmp_path, astronaut, face, small):
    pytest.importorskip("torch")
    points = face.points[[36, 45, 30, 48, 54]]
    training, config = write_faces(tmp_path / "faces", astronaut, points, 12, 0), tmp_path / "tiny.toml"
    config.write_text(
        small.read_text() + "[network]\nsamples = 2000\nbatch = 8\nrate = 0.008\n"
        "[network_detector]\nsamples = 1200\nbatch = 8\nrate = 0.008\n[verifier]\nsamples = 640\nbatch = 16\n"
    )
    words = ["train", training, "--network", "--trunk", "none", "--config", config, "-o", model := tmp_path / "model"]
    with subprocess.Popen([FACELM, *map(str, words)], stderr=subprocess.DEVNULL) as process:
        wait_until((model / ".model.proposer.checkpoint").exists, seconds=240)
        process.kill()
    assert "continuing from step" in run(*words).stderr
    assert sorted(path.name for path in model.iterdir()) == ["detector.h5", "network.h5", "polisher.h5"]
    x0, y0, x1, y1 = *points.min(0), *points.max(0)
    (found,) = facelm.Localizer(model)(astronaut, [(x0 + 6, y0 - 5, x1 + 6, y1 - 5)])
    assert abs(shape_of(found) - to_complex(points)).mean() < 3
    (outputs,), _ = artifacts.load(model / "network.h5")[1].graph(astronaut[None, 60:188, 160:288].copy())
    gaps = np.diff(np.unique(outputs[:, :2]))
    assert not np.allclose(gaps / (step := gaps.min()), np.round(gaps / step), atol=0.01)  # As they would in 8 bits.
    script = "import facelm, sys; facelm.Localizer(sys.argv[1])(sys.argv[2]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, model, training / "00.jpg"], check=True)
