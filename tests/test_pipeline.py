"""The bundled model, and each method from training to score."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from conftest import run, write_faces
from PIL import Image
from skimage import data

import facelm
from facelm.core.geometry import Frame, face_size, rotation
from facelm.core.picture import Picture

CONFIGS = Path(__file__).parents[1] / "configs"


def error_of(tmp_path, photos, **options):
    facelm.localize_to(tmp_path / "out.h5", photos, jobs=1, **options)
    figures = facelm.evaluate(tmp_path / "out.h5", photos)[0].summary()
    assert figures["missed"] == 0
    return figures["mean"]


def test_the_bundled_model_finds_the_astronaut(bundled, astronaut):
    (face,) = bundled(astronaut)
    eyes_and_mouth = [face.points[part].mean(0) for part in (slice(36, 42), slice(42, 48), slice(48, 68))]
    assert np.allclose(eyes_and_mouth, [(204, 101), (247, 104), (223, 145)], atol=4)
    assert face.score > 0.8 and face.visible.all()


@pytest.mark.parametrize(("roll", "zoom"), [(-45, 1), (45, 1), (10, 0.55), (0, 3)])
def test_results_follow_the_photo(bundled, astronaut, face, roll, zoom):
    axis = rotation(roll) / zoom
    grid = Frame(face.shape.mean() - axis * (250 + 250j), axis)
    found = bundled(Picture.of(astronaut).crop(grid, 500, 500))
    assert abs(grid.to_image(found[0].shape) - face.shape).mean() < 0.015 * face_size(face.shape)


@pytest.mark.parametrize("roll", [-65, 65])
def test_a_poor_fit_to_a_box_is_tried_again_turned(bundled, astronaut, face, roll):
    grid = Frame(face.shape.mean() - rotation(roll) * (150 + 150j), rotation(roll))
    photo, boxes = Picture.of(astronaut).crop(grid, 300, 300), [(105, 105, 195, 195)]
    once = facelm.Localizer(config=facelm.load_config(search={"retries": []}))
    retried, upright = (abs(grid.to_image(each(photo, boxes)[0].shape) - face.shape).mean() for each in (bundled, once))
    assert retried < 1.5 < upright


def test_yunet_rows_become_faces(tmp_path, monkeypatch, astronaut, face):
    (path := tmp_path / "yunet.onnx").write_text("no network")
    with pytest.raises(facelm.FacelmError, match="yunet.onnx: OpenCV cannot run"):
        facelm.Localizer(detector=path)

    # The real file is not ours to ship. A row is a box, five points and a score, in the pixels that the network saw.
    def detect(pixels):
        row = np.array([178, 62, 92, 116, *face.points[[37, 44, 30, 48, 54]].ravel()]) * len(pixels) / len(astronaut)
        return 1, np.array([[*row, 0.9]], np.float32)

    network = SimpleNamespace(setInputSize=lambda _: None, detect=detect)
    monkeypatch.setattr(cv2, "FaceDetectorYN", SimpleNamespace(create=lambda *_: network))
    (found,) = facelm.Localizer(detector=path)(astronaut)
    assert abs(found.shape - face.shape).mean() < 1


def test_many_faces_and_their_limits(bundled, astronaut):
    crowd = np.tile(astronaut[30:200, 140:310], (3, 4, 1))
    scores = [face.score for face in bundled(crowd)]
    assert len(scores) == 12 and scores == sorted(scores, reverse=True)
    assert len(facelm.Localizer(config=facelm.load_config(detection={"max_faces": 2}))(crowd)) == 2
    assert facelm.Localizer(config=facelm.load_config(detection={"min_face": 200}))(crowd) == ()
    small = cv2.resize(crowd, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
    assert bundled(small) == ()
    assert len(facelm.Localizer(config=facelm.load_config(detection={"min_face": 24}))(small)) == 12


def test_photos_without_faces(bundled):
    assert [bundled(photo()) for photo in (data.coffee, data.rocket, data.brick, data.page, data.coins)] == [()] * 5


def test_covered_points_and_bad_fits_are_in_doubt(bundled, astronaut, face):
    covered = astronaut.copy()
    covered[130:200, 170:280] = data.coffee()[100:170, 200:310]
    (found,) = bundled(covered, [face.box])
    assert found.confidence[48:].mean() < found.confidence[36:48].mean() - 0.2
    assert bundled(data.coffee(), [face.box])[0].score < 0.4 < found.score < face.score


@pytest.mark.parametrize("config", [None, CONFIGS / "smith2014.toml", *sorted(CONFIGS.glob("ablations/*"))])
def test_voting(tmp_path, photos, boxes, weights, config):
    assert error_of(tmp_path, photos, model=weights, boxes=boxes, config=config) < (8 if config else 3)


def test_voting_borrows_the_bundled_detector(tmp_path, photos, weights):
    assert error_of(tmp_path, photos, model=weights) < 3


def test_gibbs_sampling_with_and_without_boxes(tmp_path, photos, boxes, svm):
    assert error_of(tmp_path, photos, model=svm) < 4
    assert error_of(tmp_path, photos, model=svm, boxes=boxes) < 4
    assert (
        error_of(tmp_path, photos, model=svm, detector="bundled", config=facelm.load_config(sampling={"exact": True}))
        < 4
    )


def test_gibbs_sampling_on_grey_blank_and_tiny_images(photos, svm):
    localizer, photo = facelm.Localizer(svm), Image.open(photos / "00.jpg")
    (grey,), (colour,) = localizer(np.asarray(photo.convert("L"))), localizer(np.asarray(photo))
    assert abs(grey.points - colour.points).mean() < 2 and grey.rhat > 1
    assert [localizer(np.zeros(shape, np.uint8)) for shape in ((1, 1), (2, 900), (200, 200))] == [()] * 3


def test_stored_tables_give_the_same_result_and_refuse_strangers(tmp_path, photos, training, boxes, svm, small):
    def faces(*words):
        return [json.loads(line)["faces"] for line in run("localize", "--model", svm, *words).stdout.splitlines()]

    moved, tables = shutil.copytree(photos, tmp_path / "moved"), tmp_path / "tables.h5"
    for regions in (["--boxes", boxes], []):
        run("build-tables", moved, "--model", svm, *regions, "-o", tables)
        assert faces(photos, "--tables", tables, "--loss", "l2") == faces(photos, *regions, "--loss", "l2")
    shutil.rmtree(moved)
    assert faces("--tables", tables) == faces(photos)
    assert (
        "no tables of this photo"
        in run("localize", training / "00.jpg", "--model", svm, "--tables", tables, status=1).stderr
    )
    facelm.train_svm(photos, tmp_path / "other.h5", config=small)
    assert (
        "another model"
        in run("localize", photos, "--model", tmp_path / "other.h5", "--tables", tables, status=1).stderr
    )


def test_a_trained_refiner_and_detector_run_with_either_method(tmp_path, training, photos, weights, svm, small):
    for stage in ("refiner", "detector"):
        run(f"train-{stage}", training, "--config", small, "-o", tmp_path / f"model/{stage}.h5")
    for method in ("voting", "gibbs"):
        assert error_of(tmp_path, photos, model=[tmp_path / "model", weights, svm], method=method) < 4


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
    assert "Non-commercial" in facelm.info(model / "detector.h5")[0]["licences"][0]
    with pytest.raises(facelm.FacelmError, match="made for"):
        facelm.Localizer([model, weights])


def test_an_artifact_records_defaults_too(database):
    settings = facelm.info(database)[0]["settings"]["database"]
    assert (settings["exemplars"], settings["reach"]) == (48, facelm.Config().database.reach)


def test_training_is_repeatable(tmp_path, training, small, database):
    facelm.build_db(training, tmp_path / "again.h5", config=small)
    assert (tmp_path / "again.h5").read_bytes() == database.read_bytes()
