"""The accuracy targets, on real faces. These run when FACELM_DATA names the data folder."""

import numpy as np
import pytest

import facelm
from facelm.io.datasets import check_photos, load_datasets

TUNING_PEOPLE = ("01", "02", "03", "04", "06", "07", "08", "09")


def figures(real_data, tmp_path, name, *, from_boxes, **options):
    folder = real_data / "300w" / name
    boxes = real_data / f"300w/bounding_boxes/bounding_boxes_{name.replace('/', '_')}.mat"
    facelm.localize_to(tmp_path / "out.h5", folder, boxes=boxes if from_boxes else None, **options)
    return facelm.evaluate(tmp_path / "out.h5", folder)[0].summary()


@pytest.fixture(scope="module")
def real_weights(real_data, work):
    facelm.build_db([real_data / "300w/lfpw/trainset", real_data / "300w/helen/trainset"], work / "real-db.h5")
    facelm.train_weights(work / "real-db.h5", work / "real-weights.h5")
    return work / "real-weights.h5"


@pytest.mark.parametrize(("name", "target"), [("lfpw/testset", 4.5), ("afw", 5.8), ("ibug", 9.0)])
def test_voting(real_data, tmp_path, real_weights, name, target):
    found = figures(real_data, tmp_path, name, from_boxes=True, model=real_weights)
    assert found["missed"] == 0 and found["mean"] <= target


@pytest.mark.parametrize(
    ("name", "target", "share"), [("lfpw/testset", 3.35, 0.97), ("afw", 4.25, 0.97), ("ibug", 6.2, 0.95)]
)
def test_the_bundled_model(real_data, tmp_path, name, target, share):
    boxed, whole = (figures(real_data, tmp_path, name, from_boxes=given) for given in (True, False))
    assert boxed["missed"] == 0 and boxed["mean"] <= target
    assert whole["missed"] <= (1 - share) * whole["faces"] and whole["mean"] <= 1.05 * boxed["mean"]
    # AFW repeats a photo for each of its faces, which would count one false face many times.
    distinct = {path.read_bytes(): path.with_suffix(".pts") for path in (real_data / "300w" / name).glob("*.jpg")}
    others = real_data / "300w/all_faces.csv"
    (once,) = facelm.evaluate(tmp_path / "out.h5", list(distinct.values()), other_faces=others)
    assert once.extra_faces <= 0.05 * once.photos


def test_profiles_hide_their_far_side(real_data, bundled):
    labels = load_datasets([real_data / "cfp_profile/test"]).annotations[::8]
    pairs = [(faces[0], ~np.isnan(label.shape)) for label in labels if (faces := bundled(label.image))]
    assert len(pairs) >= 0.85 * len(labels)
    assert np.mean([face.visible[labelled].all() and not face.visible.all() for face, labelled in pairs]) > 0.9


def test_gibbs_sampling_on_imm(real_data, tmp_path):
    facelm.train_svm(
        [path for path in sorted(real_data.glob("imm/*.asf")) if path.name[:2] in TUNING_PEOPLE], tmp_path / "svm.h5"
    )
    facelm.localize_to(tmp_path / "out.h5", sorted(real_data.glob("imm/1[12]*.jpg")), model=tmp_path / "svm.h5")
    found = facelm.evaluate(tmp_path / "out.h5", sorted(real_data.glob("imm/1[12]*.asf")))[0].summary()
    assert (found["faces"], found["missed"]) == (12, 0) and found["mean"] < 5


def test_other_tools_files(real_data):
    files = [*real_data.glob("formats/coco_*/*.json"), *real_data.glob("formats/dlib_imglab/*_landmarks.xml")]
    datasets = [check_photos(load_datasets([path]), None) for path in files]
    assert {dataset.scheme.name for dataset in datasets} == {"ibug68", "unknown98"}
