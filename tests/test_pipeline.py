"""The bundled model, and each method from training to score."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from conftest import run
from PIL import Image
from skimage import data

import facelm
from facelm.core.geometry import Frame, face_size, frame_of, rotation
from facelm.core.picture import Picture
from facelm.core.records import Estimate, Region, shape_of
from facelm.core.schemes import mean_shape
from facelm.core.settings import SearchSettings
from facelm.io import artifacts
from facelm.io.photos import open_picture
from facelm.methods.detect import yunet
from facelm.methods.voting.localize import voting_maps
from facelm.pipeline.attempts import best_attempt
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import resolve_model
from facelm.recipes.calibration import excess_odds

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


@pytest.mark.parametrize(("roll", "zoom"), [(-45, 1), (45, 1), (90, 1), (180, 1), (-110, 0.7), (10, 0.55), (0, 3)])
def test_results_follow_the_photo(bundled, astronaut, face, roll, zoom):
    axis = rotation(roll) / zoom
    grid = Frame(shape_of(face).mean() - axis * (250 + 250j), axis)
    found = bundled(Picture.of(astronaut).crop(grid, 500, 500))
    assert abs(grid.to_image(shape_of(found[0])) - shape_of(face)).mean() < 0.015 * face_size(shape_of(face))


@pytest.mark.parametrize(("method", "roll"), [("voting", -65), ("voting", 65), ("network", 120), ("network", 180)])
def test_a_poor_fit_to_a_box_is_tried_again_turned(astronaut, face, method, roll):
    grid = Frame(shape_of(face).mean() - rotation(roll) * (150 + 150j), rotation(roll))
    photo, boxes = Picture.of(astronaut).crop(grid, 300, 300), [(105, 105, 195, 195)]
    configs = None, facelm.load_config(search={"retries": []})
    fits = (facelm.Localizer(method=method, config=config)(photo, boxes)[0] for config in configs)
    retried, upright = (abs(grid.to_image(shape_of(fit)) - shape_of(face)).mean() for fit in fits)
    assert retried < 1.5 < upright


def test_hard_photos(bundled, astronaut, face):
    shape, rng = shape_of(face), np.random.default_rng(0)
    masked = cv2.fillPoly(astronaut.copy(), [face.points[[*range(2, 15), 28]].astype(np.int32)], (165, 205, 230))
    changes = {
        "masked": (masked, shape),
        "dim": ((0.08 * astronaut + rng.normal(0, 3, astronaut.shape)).clip(0, 255).astype(np.uint8), shape),
        "thumbnail": (
            cv2.resize(astronaut[74:182, 170:278], (48, 48), interpolation=cv2.INTER_AREA),
            (shape - (170.6 + 74.6j)) / 2.25,
        ),
        "cut": (astronaut[:, 205:], shape - 205),
    }
    found = {name: bundled(photo) for name, (photo, _) in changes.items()}
    for name, (_, truth) in changes.items():
        assert abs(shape_of(found[name][0]) - truth).mean() < 0.07 * face_size(truth), name
    behind, cut = found["masked"][0], found["cut"][0]
    assert behind.covered[48:].all() and behind.confidence[48:].max() < 0.5 < behind.confidence[36:48].min()
    outside = cut.points[:, 0] < -0.5
    assert outside.sum() > 5 and cut.covered[outside].all() and cut.confidence[outside].max() < 0.3


def test_yunet_rows_become_faces(tmp_path, monkeypatch, astronaut, face):
    (path := tmp_path / "yunet.onnx").write_text("no network")
    with pytest.raises(facelm.FacelmError, match="yunet.onnx: not OpenCV's YuNet"):
        facelm.Localizer(detector=path)

    path.write_bytes(b" ".join(yunet._OUTPUTS))

    # The real file is not ours to ship. A row is a box, five points and a score, in the pixels that the network saw.
    def detect(pixels):
        row = np.array([178, 62, 92, 116, *face.points[[37, 44, 30, 48, 54]].ravel()]) * len(pixels) / len(astronaut)
        return 1, np.array([[*row, 0.9]], np.float32)

    network = SimpleNamespace(setInputSize=lambda _: None, detect=detect)
    monkeypatch.setattr(cv2, "FaceDetectorYN", SimpleNamespace(create=lambda *_: network))
    (found,) = facelm.Localizer(detector=path)(astronaut)
    assert abs(shape_of(found) - shape_of(face)).mean() < 1


def test_many_faces_and_their_limits(bundled, astronaut):
    crowd = np.tile(astronaut[30:200, 140:310], (3, 4, 1))
    scores = [face.score for face in bundled(crowd)]
    assert len(scores) == 12 and scores == sorted(scores, reverse=True)
    assert len(facelm.Localizer(config=facelm.load_config(detection={"max_faces": 2}))(crowd)) == 2
    assert facelm.Localizer(config=facelm.load_config(detection={"min_face": 200}))(crowd) == ()
    small = cv2.resize(crowd, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
    assert len(bundled(small)) == 12 and facelm.Localizer(min_face=48)(small) == ()


@pytest.mark.parametrize("has_neighbour", [True, False])
def test_a_fit_that_slides_onto_another_face_is_tried_again_beside_it(astronaut, face, has_neighbour):
    chain, photo = Chain.of(resolve_model(), facelm.load_config()), astronaut.copy()
    own = frame_of(shape_of(face), chain.mean)
    shift = round(0.8 * abs(own.axis))
    if has_neighbour:
        edge = round(own.centre.real + shift / 2)
        photo[:, edge:] = np.roll(astronaut, shift, 1)[:, edge:]
    regions = [Region(Frame(own.centre + share * shift, own.axis), None, 10.0) for share in (0, 0.32)]
    offsets = sorted((fit.frame.centre - own.centre).real for fit in chain.fits(Picture.of(photo), regions))
    assert offsets == pytest.approx([0, shift][: 1 + has_neighbour], abs=8)


@pytest.mark.parametrize(
    ("false_odds", "photos", "excess"), [(range(-5, 15), 100, 4), (range(-20, 5), 100, 0), ([9] * 9, 5, 0)]
)
def test_odds_fall_until_one_photo_in_ten_has_a_false_face(false_odds, photos, excess):
    assert excess_odds(false_odds, photos) == excess


def test_a_level_in_tiles_loses_no_face_at_a_seam(astronaut):
    crowd = np.tile(cv2.resize(astronaut[30:200, 140:310], (53, 53), interpolation=cv2.INTER_AREA), (2, 32, 1))
    assert len(facelm.Localizer(min_face=12)(crowd)) == 64


def test_photos_without_faces(bundled):
    photos = (data.coffee, data.rocket, data.brick, data.page, data.coins, data.chelsea)
    assert [bundled(photo()) for photo in photos] == [()] * 6


def test_covered_points_and_bad_fits_are_in_doubt(bundled, astronaut, face):
    covered = astronaut.copy()
    covered[130:200, 170:280] = data.coffee()[100:170, 200:310]
    (found,) = bundled(covered, [face.box])
    assert found.confidence[48:].mean() < found.confidence[36:48].mean() - 0.2
    assert bundled(data.coffee(), [face.box])[0].score < 0.4 < found.score < face.score


def test_voting_and_each_ablation(tmp_path, photos, boxes, weights):
    errors = {
        path.stem: error_of(tmp_path, photos, model=weights, boxes=boxes, config=path)
        for path in CONFIGS.glob("ablations/*")
    }
    whole = error_of(tmp_path, photos, model=weights, boxes=boxes)
    assert whole < 3 and error_of(tmp_path, photos, model=weights, boxes=boxes, config=CONFIGS / "smith2014.toml") < 8
    assert whole < errors["no-weights"] < 8 and whole < errors["no-regularisation"] < 8


def test_without_the_rotation_search_a_rolled_face_is_lost(astronaut, face, weights):
    grid = Frame(shape_of(face).mean() - rotation(55) * (150 + 150j), rotation(55))
    photo, boxes = Picture.of(astronaut).crop(grid, 300, 300), [(105, 105, 195, 195)]
    fits = (
        facelm.Localizer(weights, config=config)(photo, boxes)[0]
        for config in (None, CONFIGS / "ablations/no-rotation.toml")
    )
    searched, upright = (abs(grid.to_image(shape_of(fit)) - shape_of(face)).mean() for fit in fits)
    assert searched < 3 < 8 < upright


def test_voting_maps_are_smoothed_by_sigma_geometric(astronaut, face, weights):
    store, frame = artifacts.load(weights)[1], frame_of(shape_of(face), mean_shape(facelm.load_scheme("ibug68")))
    narrow, wide = (
        voting_maps(open_picture(astronaut), frame, store, SearchSettings(sigma_geometric=sigma)).heights
        for sigma in (0.02, 0.06)
    )
    assert (wide < narrow).all()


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
    # Without the photos, there is nothing to measure the sharpness on.
    assert faces("--tables", tables) == [
        [{key: value for key, value in each.items() if key != "sharpness"} for each in own] for own in faces(photos)
    ]
    assert (
        "no tables of this photo"
        in run("localize", training / "00.jpg", "--model", svm, "--tables", tables, status=1).stderr
    )
    facelm.train_svm(photos, tmp_path / "other.h5", config=small)
    assert (
        "another model"
        in run("localize", photos, "--model", tmp_path / "other.h5", "--tables", tables, status=1).stderr
    )


@pytest.mark.parametrize(
    ("confidences", "odds", "chosen", "tried"),
    [
        ((0.7, 0.6, 0.9), (-1, 9, 9), 1, 2),  # Confident, but like no face until it is turned.
        ((0.7, 0.8, 0.9), (1, 2, 0), 0, 3),  # No roll is plainly right, so the good first fit stays.
        ((0.3, 0.5, 0.4), (1, 2, 0), 1, 3),
        ((0.3, 0.7, 0.9), (None,) * 3, 1, 2),
    ],
)
def test_which_attempt_wins(confidences, odds, chosen, tried):
    mean = np.array([-0.5 - 0.5j, 0.5 - 0.5j, 0.5j])
    fits = [Estimate(mean, np.full(3, each), face_odds=own) for each, own in zip(confidences, odds)]
    left = iter(fits)
    assert best_attempt(lambda _: next(left), [Frame(0j, 1 + 0j)], (180, 90), mean, 0.6, 240) is fits[chosen]
    assert len(list(left)) == 3 - tried


def test_of_several_placements_one_that_shows_a_face_wins():
    mean = np.array([-0.5 - 0.5j, 0.5 - 0.5j, 0.5j])
    fits = [Estimate(mean, np.full(3, 0.6), face_odds=-5), Estimate(mean + 0.5, np.full(3, 0.9), face_odds=10)]
    left = iter(fits)
    assert best_attempt(lambda _: next(left), [Frame(0j, 1 + 0j)] * 2, (), mean, 0.6, 240) is fits[1]


@pytest.mark.parametrize(("odds_upside_down", "degrees"), [(-1.0, 0), (1.0, 180)])
def test_a_retry_wins_only_where_the_network_sees_a_face(odds_upside_down, degrees):
    mean = mean_shape(facelm.load_scheme("ibug68"))

    def attempt(frame):
        confidence, odds = (0.1, -2.0) if frame.axis.real > 0 else (0.3, odds_upside_down)
        return Estimate(frame.to_image(mean), np.full(68, confidence), face_odds=odds)

    best = best_attempt(attempt, [Frame(0j, 100 + 0j)], (180,), mean, 0.6, 240)
    assert abs(np.angle(frame_of(best.shape, mean).axis, deg=True)) == pytest.approx(degrees, abs=1e-6)


def test_of_equally_confident_fits_the_one_that_expects_less_error_wins():
    mean = mean_shape(facelm.load_scheme("ibug68"))

    def attempt(frame):
        return Estimate(frame.to_image(mean), np.ones(68), errors=np.full(68, 1 / abs(frame.axis)), face_odds=7.0)

    best = best_attempt(attempt, [Frame(0j, 50 + 0j), Frame(0j, 100 + 0j)], (), mean, 0.6, 240)
    assert abs(frame_of(best.shape, mean).axis) == pytest.approx(100)
