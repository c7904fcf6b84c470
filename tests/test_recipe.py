"""The bundled model's recipe at a tiny size, on copies of the sample photo laid out as each dataset is published."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import scipy.io
from conftest import write_faces
from PIL import Image
from skimage import data as samples

import facelm
from facelm.core.geometry import bounding_box, to_xy
from facelm.core.records import shape_of
from facelm.io.labels.pts import format_pts, read_pts
from facelm.recipes.bundle.recipe import Teachers, build_bundle
from facelm.recipes.bundle.steps import Steps

TINY = """
[network]
samples = 64
batch = 8
reference_datasets = 2
[network_detector]
samples = 64
batch = 8
[verifier]
samples = 64
batch = 16
[eyes]
samples = 128
batch = 16
"""


def cells(items):
    """A MATLAB cell array."""
    column = np.empty((len(items), 1), object)
    for number, item in enumerate(items):
        column[number, 0] = item
    return column


def put(photo, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(photo, path)


@pytest.fixture
def published(tmp_path, astronaut, face):
    data, photos = tmp_path / "data", write_faces(tmp_path / "faces", astronaut, face.points, 42, seed=3)
    faces = [(photo, read_pts(str(photo.with_suffix(".pts")))) for photo in sorted(photos.glob("*.jpg"))]
    for seed, name in enumerate(("lfpw", "helen")):
        write_faces(data / "300w" / name / "trainset", astronaut, face.points, 5, seed)
    for folder in ("backgrounds", "imagenet"):
        (data / folder).mkdir()
        for number, photo in enumerate((samples.coffee, samples.chelsea, samples.rocket)):
            Image.fromarray(photo()[:200, :240]).save(data / folder / f"n0{number}.jpg")
    profile, pupils = list(facelm.load_scheme("cfp30").places.points), [["name", "tag"]]
    for number, (photo, shape) in enumerate(faces[:6]):
        for path in ("fairface/train/{}.jpg", "cew/{}.jpg", "aflw/0/image0000{}.jpg", "muct/jpg/i00{}.jpg"):
            put(photo, data / path.format(number))
        put(photo, data / f"cfp-dataset/Data/Images/001/profile/{number}.jpg")
        fiducials = put(photo, data / f"cfp-dataset/Data/Fiducials/001/profile/{number}.txt")
        np.savetxt(fiducials, to_xy(shape[profile]) + 1, delimiter=",")
        is_covered = np.isin(np.arange(68), range(36, 42) if number % 2 else [])
        stated = np.where(is_covered, -shape - (2 + 2j), shape)
        put(photo, data / f"merl_rav_labels/frontal/trainset/image0000{number}.pts").write_text(
            format_pts(to_xy(stated))
        )
        points = np.zeros(76, complex)
        points[[31, 36]] = shape[36:48].reshape(2, 6).mean(1)
        pupils.append([f"i00{number}", 0, *to_xy(points).ravel()])
    with (data / "muct/muct76-opencv.csv").open("w", newline="") as file:
        csv.writer(file).writerows(pupils)
    for number, (photo, shape) in enumerate(faces):
        labels = {"Pose_Para": [[0.1, 0.2, 0.05]], "pt3d_68": [shape.real + 1, shape.imag + 1, np.zeros(68)]}
        scipy.io.savemat(put(photo, data / f"AFLW2000/{number:02}.jpg").with_suffix(".mat"), labels)
    events = {"0--Parade": faces[:4], "3--Riot": faces[4:6]}
    columns = {"file_list": lambda photo, _: photo.stem, "invalid_label_list": lambda *_: [[0]]}
    columns["occlusion_label_list"] = columns["invalid_label_list"]
    columns["face_bbx_list"] = lambda _, shape: [[shape.real.min(), shape.imag.min() - 25, 95, 120]]
    labels = {
        name: cells([cells([cell(*each) for each in own]) for own in events.values()]) for name, cell in columns.items()
    }
    for event, own in events.items():
        for photo, _ in own:
            put(photo, data / "WIDER_train/images" / event / photo.name)
    scipy.io.savemat(
        put(photo, data / "wider_face_split/wider_face_train.mat"), labels | {"event_list": cells(list(events))}
    )
    return data


@pytest.fixture
def teachers(bundled):
    """The bundled model stands in for YuNet and MediaPipe."""

    def faces(picture, _):
        rows = [[*bounding_box(shape_of(face)), face.roll, face.score] for face in bundled(picture.level(1).pixels)]
        return np.reshape(rows, (-1, 6))

    def eyes(photos):
        return [shape_of(bundled(photo)[0])[[36, 39, 37, 41, 38, 45, 42, 44, 46, 43, 62]] for photo in photos]

    return Teachers(faces, eyes)


def test_the_recipe_makes_a_model_and_redoes_only_what_has_changed(
    tmp_path, published, teachers, small, astronaut, face
):
    pytest.importorskip("torch")
    (tmp_path / "tiny.toml").write_text(small.read_text() + TINY)
    config, work = facelm.load_config(tmp_path / "tiny.toml"), tmp_path / "work"

    def build(config):
        stages = build_bundle(published, Steps(work, []), config, teachers, "none")
        return {path.name: path.stat().st_mtime_ns for path in stages}

    early = ["cfp/labels.csv", "merl_rav/labels.csv", "scenes.csv", "parts/landmarks.h5"]
    build_bundle(published, Steps(work, early), config, teachers, "none")
    assert not list(work.glob("*.h5"))
    landmarks_made = (work / "parts/landmarks.h5").stat().st_mtime_ns
    first = build(config)
    assert (work / "parts/landmarks.h5").stat().st_mtime_ns == landmarks_made
    assert set(first) == {"detector.h5", "network.h5", "eyes.h5", "pose.h5", "weights.h5", "refiner.h5"}
    covered = [row["covered_points"] for row in csv.DictReader((work / "merl_rav/labels.csv").read_text().splitlines())]
    assert covered[:2] == ["", "36 37 38 39 40 41"]
    (found,) = facelm.Localizer(work)(astronaut, [face.box])
    assert found.eyes_closed and (found.yaw, found.pitch) != (None, None)
    (voted,) = facelm.Localizer(work, method="voting")(astronaut, [face.box])
    assert abs(voted.points - face.points).mean() < 2
    assert "model-labelled" in " ".join(facelm.info(work / "eyes.h5")[0]["training_data"])
    second = build(replace(config, weights=replace(config.weights, smallest_weight=0.05)))
    assert [name for name in first if first[name] != second[name]] == ["weights.h5"]
