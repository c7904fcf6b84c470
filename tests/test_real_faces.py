"""That the accuracy on real photos stays as the manual states it. These run when FACELM_DATA names the data folder."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facelm
from facelm.core.geometry import to_complex
from facelm.io.datasets import check_photos, load_datasets
from facelm.io.labels.tps import read_tps
from facelm.io.photos import open_picture

sys.path.append(str(Path(__file__).parents[1]))
TUNING_PEOPLE = ("01", "02", "03", "04", "06", "07", "08", "09")


@pytest.fixture
def needs(real_data):
    """The data folder, if it has these parts."""

    def folder(*parts):
        if missing := [part for part in parts if not (real_data / part).exists()]:
            pytest.skip(f"the data folder has no {missing[0]}")
        return real_data

    return folder


@pytest.fixture
def bench(needs, tmp_path):
    from benchmarks.measure import Bench

    return Bench(needs("300w"), tmp_path)


def figures(bench, name, *, from_boxes, **options):
    facelm.localize_to(
        bench.out / "out.h5",
        bench.folder(name),
        boxes=bench.box_file(name) if from_boxes else None,
        overwrite=True,
        **options,
    )
    return facelm.evaluate(bench.out / "out.h5", bench.folder(name))[0].summary()


def test_voting(bench):
    facelm.build_db(bench.training, bench.out / "db.h5")
    facelm.train_weights(bench.out / "db.h5", bench.out / "weights.h5")
    for name, target in (("LFPW", 4.5), ("AFW", 5.8), ("IBUG", 9.0)):
        found = figures(bench, name, from_boxes=True, model=bench.out / "weights.h5")
        assert found["missed"] == 0 and found["mean"] <= target


@pytest.mark.parametrize(("name", "by_voting"), [("LFPW", 3.25), ("AFW", 4.18), ("IBUG", 6.0)])
def test_the_bundled_model_from_whole_photos_and_by_voting(bench, name, by_voting):
    assert figures(bench, name, from_boxes=True, method="voting")["mean"] <= by_voting
    boxed, whole = (figures(bench, name, from_boxes=given) for given in (True, False))
    assert boxed["missed"] == 0 and whole["missed"] <= 0.01 * whole["faces"] and whole["mean"] <= 1.05 * boxed["mean"]


def test_precision_apart_from_the_labels_sideways_bias(bench, bundled):
    from benchmarks.fitting import errors_with_and_without_bias

    errors = errors_with_and_without_bias(bench, bundled)
    assert all(errors[name][1] <= bound for name, bound in (("LFPW", 2.95), ("AFW", 3.72), ("IBUG", 5.15)))


@pytest.mark.xfail(strict=True, reason="the bundled model misses these targets; docs/benchmarks.md has its figures")
@pytest.mark.parametrize(("name", "target"), [("LFPW", 2.95), ("AFW", 3.6), ("IBUG", 4.8)])
def test_the_precision_targets(bench, name, target):
    assert figures(bench, name, from_boxes=True)["mean"] <= target


def test_a_mirror_image_gets_mirrored_points(bench, bundled):
    from benchmarks.fitting import mirror_gaps

    assert mirror_gaps(bench.afw_photos[::3], bundled)[0] < 0.002


def test_tracks_and_blinks_in_real_clips(needs):
    """The blinks' frames are model-labelled."""
    videos = needs("videos") / "videos"
    for name, frames in (("hand_on_face.mp4", (153, 288, 386)), ("speech.mp4", (39,)), ("comes_and_goes.mov", (26,))):
        timeline = facelm.timeline(videos / name)
        assert len(timeline.tracks) == 1
        assert all(any(each.start_frame <= frame <= each.end_frame for each in timeline.blinks) for frame in frames)
    shut = next(record for record in facelm.localize(videos / "hand_on_face.mp4") if record.frame == 288)
    assert max(shut.faces[0].eye_openness) < 0.08
    faces = [face for record in facelm.localize(videos / "street.mp4") for face in record.faces]
    assert len(faces) > 500 and min(face.box[3] for face in faces) > 400  # Higher up there is only the wall's crest.


def test_faces_are_found_in_crowds_in_every_group_and_in_hard_photos(needs, bundled):
    from benchmarks.finding import fairface_rates, finder_of, hard_rates, wider_rates

    data = needs("wider", "fairface", "300w")
    found, false = wider_rates(data, finder_of(bundled))
    groups = fairface_rates(data, finder_of(bundled))
    assert found >= 0.9 and false <= 0.15 and groups["all"] >= 0.99 and min(groups.values()) >= 0.98
    assert min(hard_rates(data, bundled).values()) >= 0.9


@pytest.mark.parametrize("name", ["LFPW", "AFW", "IBUG", "MERL-RAV"])
def test_confidence_is_honest(needs, bench, bundled, name):
    from benchmarks.fitting import from_boxes

    needs("merl_rav")
    stated, right, ratio = from_boxes(bench, name, bundled).honesty()
    assert abs(stated - right) <= 0.03 and ratio > 2


def test_pose(needs, bundled):
    from benchmarks.fitting import pose_errors

    found, errors = pose_errors(needs("head_pose"), bundled)
    assert found >= 0.98 and errors.mean() <= 3.1


def test_profiles_hide_their_far_side(needs, bundled):
    labels = load_datasets([needs("cfp_profile/test") / "cfp_profile/test"]).annotations[::8]
    pairs = [(faces[0], ~np.isnan(label.shape)) for label in labels if (faces := bundled(label.image))]
    assert len(pairs) >= 0.95 * len(labels)
    assert np.mean([face.visible[labelled].all() and not face.visible.all() for face, labelled in pairs]) > 0.9


def test_a_profile_that_looks_left_has_a_positive_yaw(needs, bundled):
    pixels = np.asarray(Image.open(needs("cfp_profile/test") / "cfp_profile/test/361_3.jpg").convert("RGB"))
    assert bundled(pixels)[0].yaw > 50 and bundled(pixels[:, ::-1])[0].yaw < -50


@pytest.mark.parametrize(("name", "far_eye"), [("image00180", 1), ("image01796", 0)])
def test_what_a_turned_head_hides_is_not_measured(needs, bundled, name, far_eye):
    (face,) = bundled(next(needs("head_pose").glob(f"head_pose/test/{name}.*")))
    assert face.eye_openness[far_eye] is None and 0.2 < face.eye_openness[1 - far_eye] < 0.5
    assert face.mouth_openness is None or face.mouth_openness < 0.5


@pytest.mark.parametrize("smallest", [12, 24, 32, 48, 64])
def test_large_faces_are_found_whatever_the_smallest(needs, smallest):
    from benchmarks.finding import finder_of, wider_found

    find = finder_of(facelm.Localizer(min_face=smallest))
    names = ("19_Couple_Couple_19_667", "13_Interview_Interview_Sequences_13_636")
    found = wider_found(needs("wider"), lambda photo: find(photo) if Path(photo).stem in names else [])
    assert (found.faces >= 0).sum() == 3


def test_gibbs_sampling_on_imm(needs, tmp_path):
    imm = needs("imm") / "imm"
    facelm.train_svm(
        [path for path in sorted(imm.glob("*.asf")) if path.name[:2] in TUNING_PEOPLE], tmp_path / "svm.h5"
    )
    facelm.localize_to(tmp_path / "out.h5", sorted(imm.glob("1[12]*.jpg")), model=tmp_path / "svm.h5")
    found = facelm.evaluate(tmp_path / "out.h5", sorted(imm.glob("1[12]*.asf")))[0].summary()
    assert (found["faces"], found["missed"]) == (12, 0) and found["mean"] < 5


def test_other_tools_files(needs):
    data = needs("formats", "wings")
    files = [*data.glob("formats/coco_*/*.json"), *data.glob("formats/dlib_imglab/*_landmarks.xml")]
    datasets = [check_photos(load_datasets([path]), None) for path in files]
    assert {dataset.scheme.name for dataset in datasets} == {"ibug68", "unknown98"}
    assert np.array_equal(*(load_datasets([data / "wings" / name]).shapes for name in ("wings.tps", "wings.csv")))


@pytest.mark.parametrize("seed", range(5))
def test_check_ranks_planted_swaps_first(needs, tmp_path, seed):
    wings, rng = needs("wings") / "wings", np.random.default_rng(seed)
    labels, planted = list(read_tps(wings / "wings.tps")), rng.choice(58, 5, replace=False)
    for number in planted:
        pair = rng.choice(12, 2, replace=False)
        labels[number].shape[pair] = labels[number].shape[pair[::-1]]
    text = (
        "LM=12\n" + "".join(f"{point.real} {point.imag}\n" for point in each.shape) + f"IMAGE={each.image}\n"
        for each in labels
    )
    (tmp_path / "wings.tps").write_text("".join(text))
    findings = facelm.check(tmp_path / "wings.tps", root=wings)
    assert {finding.face for finding in findings[:5]} == set(planted)


@pytest.mark.parametrize("name", ["134212_1", "2147052512_1", "111076519_1", "1130084326_1"])
def test_blur_does_not_take_a_group_for_one_large_face(needs, tmp_path, name):
    facelm.blur(needs("300w") / f"300w/afw/{name}.jpg", tmp_path / "hidden.png", mask="solid", colour="magenta")
    assert 0.01 < (np.asarray(Image.open(tmp_path / "hidden.png")) == (255, 0, 255)).all(2).mean() < 0.35


def test_wings_are_fitted_wherever_they_lie(needs, tmp_path):
    wings = needs("wings") / "wings"
    entries = (wings / "wings.tps").read_text().split("LM=")
    (tmp_path / "training.tps").write_text("LM=".join(entries[:31]))
    facelm.train(tmp_path / "training.tps", tmp_path / "model", root=wings)
    localizer = facelm.Localizer(tmp_path / "model")
    for label in load_datasets([wings / "wings.tps"]).annotations[30:]:
        (wing,) = localizer(np.pad(open_picture(label.image).level(1).pixels, ((0, 300), (400, 0)), "edge"))
        assert abs(to_complex(wing.points) - 400 - label.shape).mean() < 0.02 * wing.size


def test_a_large_face_is_found_with_a_smaller_one_at_its_cheek(needs):
    faces = facelm.Localizer()(needs("300w") / "300w/afw/397921011_1.jpg")
    assert sorted(round(face.points[30, 0], -2) for face in faces) == [300, 500]
