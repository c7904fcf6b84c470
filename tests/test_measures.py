"""What follows from points: pose, openness, sharpness, filters and crops."""

import json
import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import run
from PIL import Image
from scipy.spatial.transform import Rotation
from skimage.transform import estimate_transform

import facelm
from facelm.core.geometry import face_frame, frame_of, to_complex, to_xy
from facelm.core.records import Eyes, plain_face, shape_of
from facelm.core.schemes import mean_shape
from facelm.faces.crops import crop_grid
from facelm.faces.measures import Measurer, openness
from facelm.faces.pose import PoseModel, fit_pose_model, fitted_pose, head_axes, learned_pose, matrix
from facelm.io import artifacts
from facelm.io.results.jsonl import encode_records
from facelm.methods.network.eyes import closed_evidence, with_lids_shut
from facelm.pipeline.model import BUNDLED

SCHEME = facelm.load_scheme("ibug68")
ARCFACE = np.array([[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]])


@pytest.mark.parametrize("angles", [(0, 0, 0), (30, 0, 0), (0, 20, 0), (0, 0, 25), (-40, -15, 20)])
def test_a_turned_head_gives_its_angles_with_their_signs(angles):
    yaw, pitch, roll = angles
    head = Rotation.from_euler("XYZ", [-pitch, yaw, roll], degrees=True).apply(
        np.c_[SCHEME.mean, np.negative(SCHEME.depth)]
    )
    shape = 100 * to_complex(head[:, :2])
    assert fitted_pose(shape, frame_of(shape, mean_shape(SCHEME)), SCHEME) == pytest.approx(angles, abs=0.01)
    across, _, forward = head_axes(*angles)
    assert np.sign([-forward.real, -forward.imag]).tolist() == np.sign([yaw, pitch]).tolist()
    assert yaw or np.sign(across.imag) == np.sign(roll)


@pytest.mark.parametrize(("label_noise", "bound"), [(0, 0.2), (12, 2.5)])  # No one width and ridge meets both.
def test_learned_pose_is_as_smooth_as_its_labels_need(label_noise, bound):
    rng, mean = np.random.default_rng(0), mean_shape(SCHEME)
    angles = rng.uniform(-1, 1, (300, 3)) * (60, 25, 20)
    turns = Rotation.from_euler("XYZ", angles[:, [1, 0, 2]] * (-1, 1, 1), degrees=True).as_matrix()
    shapes = 100 * to_complex(np.c_[SCHEME.mean, np.negative(SCHEME.depth)] @ turns[:, :2].mT)
    labels = angles[:240] + rng.normal(0, label_noise, (240, 3))
    model = fit_pose_model(shapes[:240], face_frame(shapes[:240], mean), labels, np.arange(240))
    found = [learned_pose(shape, frame_of(shape, mean), model) for shape in shapes[240:]]
    assert abs(found - angles[240:]).mean() < bound


def test_learned_pose_holds_up_to_a_full_profile():
    rng, mean = np.random.default_rng(0), mean_shape(SCHEME)
    angles = np.c_[rng.uniform(60, 95, 300), rng.uniform(-25, 25, (300, 2))]
    turns = np.array([matrix(*own) for own in angles])
    shapes = 100 * to_complex(np.c_[SCHEME.mean, np.negative(SCHEME.depth)] @ turns[:, :2].mT)
    model = fit_pose_model(shapes[:240], face_frame(shapes[:240], mean), angles[:240], np.arange(240))
    found = [matrix(*learned_pose(shape, frame_of(shape, mean), model)) for shape in shapes[240:]]
    assert np.degrees(Rotation.from_matrix(found @ turns[240:].mT).magnitude()).max() < 2


def test_a_pose_model_of_format_2_gives_its_angles():
    mean = mean_shape(SCHEME)
    model = PoseModel(np.zeros((1, 1)), np.array([[30.0, -10, 5]]), np.zeros((136, 1)))
    assert learned_pose(100 * mean, frame_of(100 * mean, mean), model) == pytest.approx((30, -10, 5))


def test_pose_and_size_hold_at_any_roll_and_in_a_mirror(bundled, astronaut, face):
    for turns in (1, 2, 3):
        turned = bundled(np.rot90(astronaut, -turns))[0]
        assert (turned.roll - face.roll - 90 * turns + 180) % 360 - 180 == pytest.approx(0, abs=2)
        assert (turned.yaw, turned.pitch, turned.size) == pytest.approx((face.yaw, face.pitch, face.size), abs=2.5)
    (mirrored,) = bundled(astronaut[:, ::-1])
    assert (-mirrored.yaw, mirrored.pitch, -mirrored.roll) == pytest.approx((face.yaw, face.pitch, face.roll), abs=2.5)


def test_sharpness_ranks_blur_whatever_the_exposure(bundled, astronaut):
    blurred = [cv2.GaussianBlur(astronaut, (0, 0), sigma) for sigma in (0.01, 0.7, 1.2, 2, 3.5)]
    figures = [
        bundled((photo * gain).astype(np.uint8))[0].sharpness for photo, gain in zip(blurred, (0.3, 1, 0.25, 0.9, 0.4))
    ]
    assert figures == sorted(set(figures), reverse=True)
    assert figures[0] == pytest.approx(bundled(astronaut)[0].sharpness, rel=0.05)


def test_openness_is_an_aspect_ratio_and_what_a_scheme_lacks_is_left_out():
    shape = 100 * mean_shape(SCHEME)
    shape[36:42] = [0, 3 - 1j, 7 - 2j, 10, 7 + 2j, 3 + 1j]
    shape[60:68] = [0, 5, 10, 15, 20, 15 + 5j, 10 + 5j, 5 + 5j]
    frame = frame_of(shape, mean_shape(SCHEME))
    measures = Measurer(replace(SCHEME, depth=()), None)(None, shape, frame)
    assert (measures["eye_openness"][0], measures["mouth_openness"]) == (0.3, 0.25)
    assert Measurer(replace(facelm.Scheme.unknown(68), mean=SCHEME.mean), None)(None, shape, frame).keys() == {
        "size",
        "roll",
    }


@pytest.fixture
def varied(here, face):
    figures = [(0.9, 100, 5), (0.4, 50, -10), (0.7, 120, -45), (0.2, 90, 20)]
    faces = [replace(face, score=score, size=size, yaw=yaw) for score, size, yaw in figures]
    records = [facelm.Record("a", "ok", faces=tuple(faces[:2])), facelm.Record("b", "error", error="b: empty")]
    records += [facelm.Record(name, "ok", faces=(each,)) for name, each in zip("cd", faces[2:])]
    Path("in.jsonl").write_bytes(b"".join(encode_records(records)))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--min-size", 80, "--max-yaw", 30], {"a": [0.9], "b": [], "c": [], "d": [0.2]}),
        (["--min-score", 0.5, "--drop-empty"], {"a": [0.9], "c": [0.7]}),
        (["--worst", 2], {"a": [0.4], "d": [0.2]}),
        (["--worst", 1, "--min-size", 95], {"c": [0.7]}),
    ],
)
def test_filter(varied, words, expected):
    printed = map(json.loads, run("filter", "-", *words, stdin=Path("in.jsonl").read_bytes()).stdout.splitlines())
    assert {record["image"]: [face["score"] for face in record["faces"]] for record in printed} == expected
    for _ in range(2):
        run("filter", "in.jsonl", *words, "-o", "out.h5")
    assert {record.image: [face.score for face in record.faces] for record in facelm.read_results("out.h5")} == expected


def test_a_limit_on_what_results_lack_is_an_error(face):
    with pytest.raises(facelm.FacelmError, match="no yaw"):
        list(facelm.filter_records([facelm.Record("a", "ok", faces=(replace(face, yaw=None),))], max_yaw=30))


def test_arcface_is_the_least_squares_similarity_to_its_template(astronaut, face):
    five = np.array([face.points[36:42].mean(0), face.points[42:48].mean(0), *face.points[[30, 48, 54]]])
    expected = cv2.warpAffine(astronaut, estimate_transform("similarity", five, ARCFACE).params[:2], (112, 112))
    assert abs(facelm.crop_face(astronaut, face, "arcface") - expected.astype(int)).mean() < 2.5


def test_ffhq_has_that_datasets_quadrilateral(face):
    left, right, mouth = face.points[36:42].mean(0), face.points[42:48].mean(0), face.points[[48, 54]].mean(0)
    across, down = right - left, mouth - (left + right) / 2
    x = across - down[::-1] * [-1, 1]
    x *= max(2 * np.hypot(*across), 1.8 * np.hypot(*down)) / np.hypot(*x)
    y, centre = x[::-1] * [-1, 1], (left + right) / 2 + 0.1 * down
    corners = crop_grid(shape_of(face), SCHEME, "ffhq", 64).to_image(np.array([-0.5 - 0.5j, 63.5 - 0.5j, 63.5 + 63.5j]))
    assert np.allclose(to_xy(corners), [centre - x - y, centre + x - y, centre + x + y])


@pytest.mark.parametrize("size", [300, 430, 900, 1700])
def test_crops_do_not_alias(size):
    stripes = np.zeros((2400, 2400), np.uint8)
    stripes[:, ::2] = 255
    face = plain_face(1200 + 1200j + size * np.exp(0.1j) * mean_shape(SCHEME))
    assert facelm.crop_face(stripes, face, "box", size=128, margin=0.1).std() < 10


def test_crop_writes_an_index_and_does_only_what_is_missing(here, photos):
    for folder in "xy":
        Path(folder).mkdir()
        exif = Image.Exif()
        exif[0x010F] = "secret camera"
        Image.open(photos / "00.jpg").save(f"{folder}/=same.jpg", exif=exif)
    found = run("localize", "x", "y").stdout
    run(
        "crop", "-", "--style", "arcface", "-o", "crops", stdin=run("filter", "-", "--min-size", 50, stdin=found).stdout
    )
    index = Path("crops/index.jsonl").read_text()
    one, other = map(json.loads, index.splitlines())
    points = np.array(json.loads(found.splitlines()[0])["faces"][0]["points"])
    assert np.allclose(np.c_[points, np.ones(68)] @ np.transpose(one["transform"]), one["points"], atol=0.01)
    assert abs(np.array(one["points"][30]) - ARCFACE[2]).max() < 5 and one["crop"] != other["crop"]
    kept, lost = (Path("crops", entry["crop"]) for entry in (one, other))
    assert Image.open(kept).size == (112, 112) and b"secret" not in kept.read_bytes()
    made, _ = kept.stat().st_mtime_ns, lost.unlink()
    run("crop", "-", "--style", "arcface", "-o", "crops", stdin=found)
    assert (kept.stat().st_mtime_ns, Path("crops/index.jsonl").read_text(), len(os.listdir("crops"))) == (
        made,
        index,
        3,
    )


def test_an_own_scheme_is_aligned_to_its_mean_shape(astronaut, face):
    scheme = replace(facelm.Scheme.unknown(5), mean=tuple(SCHEME.mean[point] for point in (36, 45, 30, 48, 54)))
    shape = shape_of(face)[[36, 45, 30, 48, 54]]
    upright = facelm.crop_face(astronaut, plain_face(shape), scheme=scheme, size=64)
    turned = facelm.crop_face(np.rot90(astronaut), plain_face(511j - 1j * shape), scheme=scheme, size=64)
    assert abs(upright - turned.astype(int)).mean() < 1
    with pytest.raises(facelm.FacelmError, match="--style box"):
        facelm.crop_face(astronaut, plain_face(shape), "arcface", scheme=scheme)


def test_what_cannot_be_seen_is_not_measured(bundled, astronaut, face):
    shape = shape_of(face)
    assert None not in (*face.eye_openness, *face.pupils, face.mouth_openness) and max(face.eyes_closed) < 0.2
    assert abs(np.array(face.pupils) @ (1, 1j) - shape[36:48].reshape(2, 6).mean(1)).max() < 2.5
    shaded = astronaut.copy()
    for eye in shape[36:48].reshape(2, 6).mean(1):
        cv2.ellipse(shaded, ((eye.real, eye.imag + 1), (37, 28), 3), (15, 12, 12), -1)
    (behind_glasses,) = bundled(shaded, [face.box])
    assert behind_glasses.eye_openness == behind_glasses.eyes_closed == behind_glasses.pupils == (None, None)
    (cut,) = bundled(astronaut[:138], [face.box])
    assert cut.mouth_openness is None and None not in cut.eye_openness
    far_side = np.isin(np.arange(68), range(42, 48))
    measures = Measurer(SCHEME, None)(None, shape, frame_of(shape, mean_shape(SCHEME)), ~far_side)
    assert [each is None for each in measures["eye_openness"]] == [False, True]


def test_a_shut_eyes_lids_meet(face):
    eyes = Eyes(np.zeros(2, complex), np.array([0.95, 0.05]), np.zeros(2, bool))
    shape = with_lids_shut(shape_of(face), SCHEME.eyelids, eyes)
    assert [openness(shape, eye) for eye in SCHEME.eyelids] == pytest.approx([0, face.eye_openness[1]], abs=0.002)


def test_the_other_eye_settles_a_doubt_but_leaves_a_wink():
    *weights, offset = artifacts.load(BUNDLED / "eyes.h5")[1].closed_weights

    def seems_shut(own, other, other_hidden=-9):
        outputs = np.array([[0, 0, own, -9], [0, 0, other, other_hidden]])
        return closed_evidence(outputs)[0] @ weights + offset > 0

    doubtful = -offset / weights[0]
    assert seems_shut(doubtful - 0.5, 9) and not seems_shut(doubtful + 0.5, -9)
    assert seems_shut(doubtful + 0.5, -9, other_hidden=9)
    assert seems_shut(9, -9) and not seems_shut(-9, 9)


@pytest.mark.parametrize(("size", "scale", "shift"), [(224, 2, 0), (128, 1, 8), (256, 2, 16), (512, 4, 32)])
def test_arcface_at_other_sizes_follows_insightface(face, size, scale, shift):
    own, usual = (crop_grid(shape_of(face), SCHEME, "arcface", side, 0) for side in (size, 112))
    assert np.allclose(own.to_face(shape_of(face)), scale * usual.to_face(shape_of(face)) + shift)
