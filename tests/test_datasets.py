"""Labels, boxes, schemes and settings as users save them."""

import numpy as np
import pytest
from conftest import run
from PIL import Image
from scipy.io import savemat
from test_images import save_turned

import facelm
from facelm import FacelmError
from facelm.core.geometry import to_xy
from facelm.io import artifacts
from facelm.io.boxes import read_boxes
from facelm.io.datasets import check_photos, load_datasets
from facelm.io.labels.pts import format_pts, read_pts
from facelm.io.matching import match_names

BOXES = "image,x0,y0,x1,y1\na b.jpg,1.5,2,30,40\n"


def relabel(folder, change):
    for path in folder.glob("*.pts"):
        path.write_text(format_pts(to_xy(change(read_pts(str(path))))))
    return folder


@pytest.mark.parametrize(
    "text",
    [
        BOXES,
        "\ufeff" + BOXES.replace("\n", "\r\n"),
        BOXES.replace(",", ";").replace("1.5", "1,5"),
        BOXES.replace(",", "\t").replace("image", "Image").replace("x", "X"),
        "Boxes for March\n\n" + BOXES.replace("\n", "\n,,,,\n"),
        'y0,x0,score,y1,x1,filename\n2,1.5,0.9,40,30,"a b.jpg"',
    ],
)
def test_box_files(tmp_path, text):
    (tmp_path / "boxes.csv").write_bytes(text.encode())
    assert read_boxes(tmp_path / "boxes.csv") == {"a b.jpg": [(1.5, 2, 30, 40)]}


def test_mat_boxes_are_one_based_and_from_the_detector(tmp_path):
    entry = {"imgName": "a b.png", "bb_detector": [2.5, 3, 31, 41], "bb_ground_truth": [1, 1, 9, 9]}
    savemat(tmp_path / "boxes.mat", {"bounding_boxes": np.array([entry], object)})
    assert read_boxes(tmp_path / "boxes.mat") == {"a b.png": [(1.5, 2, 30, 40)]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a.jpg,1,2,3,4", "no header"), (BOXES + "b.jpg,9,9,3,4", "line 3"), (BOXES + "b.jpg,1,2,x,4", "not a number")],
)
def test_bad_box_files(tmp_path, text, cause):
    (tmp_path / "boxes.csv").write_text(text)
    with pytest.raises(FacelmError, match=f"boxes.csv.*{cause}"):
        read_boxes(tmp_path / "boxes.csv")


@pytest.mark.parametrize(
    ("photos", "names", "expected"),
    [
        (["/p/a.jpg"], ["p/A.png"], ["p/A.png"]),
        (["/p/day2/a.jpg"], ["day1/a.jpg"], [None]),
        (["/2024/cam/a.jpg"], ["2023/cam/a.jpg"], [None]),
        (["/p/x/a.jpg"], ["../x/a.jpg"], ["../x/a.jpg"]),
        (["/p/x/a.jpg", "/p/y/a.jpg"], ["y\\a.jpg", "x/a.jpg"], ["x/a.jpg", "y\\a.jpg"]),
        (["/p/x/a.jpg", "/p/y/a.jpg"], ["x/a.jpg"], ["x/a.jpg", None]),
        (["/p/x/a.jpg", "/p/y/a.jpg"], ["x/a.jpg", "z/a.jpg"], ["x/a.jpg", None]),
        (["/p/a.jpg", "/p/x/a.jpg"], ["a.jpg", "x/a.jpg"], ["a.jpg", "x/a.jpg"]),
        (["/p/a.jpg", "/p/a.png", "/p/A.jpg"], ["a.png", "A.jpg", "a.jpg"], ["a.jpg", "a.png", "A.jpg"]),
        (["/p/x/a.jpg", "/p/y/a.jpg"], ["a.jpg"], ["ambiguous", "ambiguous"]),
        (["/p/a.jpg"], ["x/a.jpg", "y/a.jpg"], ["ambiguous"]),
    ],
)
def test_names_match_by_longest_suffix(photos, names, expected):
    matched, ambiguous, _ = match_names(photos, names)
    assert ["ambiguous" if photo in ambiguous else matched.get(photo) for photo in photos] == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda path: path.write_text("version: 1\nn_points: 68\n{\n1 2\n}"),
            "line 2 declares 68 points, but 1 follow",
        ),
        (lambda path: path.write_text(format_pts(np.eye(5, 2) * 50)), "5 points, where"),
        (lambda path: path.write_text(path.read_text()[:300]), "not a whole"),
    ],
)
def test_bad_datasets_are_refused_before_any_output(own, spoil, message):
    spoil(own / "03.pts")
    with pytest.raises(FacelmError, match=f"03.pts: .*{message}"):
        facelm.build_db(own, own / "db.h5")
    assert not list(own.glob("*db.h5*"))


def test_training_names_a_missing_photo_and_goes_on_and_takes_a_root(here, own, small):
    facelm.export(own, "labels.csv")
    (own / "03.jpg").unlink()
    assert "03.pts: its photo" in run("build-db", own, "--config", small, "-o", "db.h5").stderr
    (here / "far").mkdir()
    own.rename(here / "far/away")
    assert "--root" in run("build-db", "labels.csv", "--config", small, "-o", "db.h5", status=1).stderr
    run("build-db", "labels.csv", "--root", "far/away", "--config", small, "-o", "db.h5")
    assert len(set(artifacts.load("db.h5")[1].origins.tolist())) == 5


def test_asf_points_are_fractions_of_the_photo(tmp_path):
    Image.new("L", (200, 100)).save(tmp_path / "a.jpg")
    rows = "".join(
        f"0 0 {x} {y} {index} 0 0 0.0\n" for index, (x, y) in enumerate([(0.1, 0.2), (0.5, 0.2), (0.3, 0.9)])
    )
    (tmp_path / "a.asf").write_text(f"# points\n3\n\n{rows}\na.bmp\n")
    assert np.allclose(load_datasets([tmp_path]).shapes, [[20 + 20j, 100 + 20j, 60 + 90j]])


def test_68_points_in_another_order_get_no_mirror_map(own):
    assert load_datasets([own]).scheme.name == "ibug68"
    scheme = load_datasets([relabel(own, lambda shape: shape[::-1])]).scheme
    assert (scheme.name, scheme.mirror) == ("unknown68", ())


def test_schemes_join_through_declared_places(tmp_path, own, photos):
    relabel(own, lambda shape: shape[[36, 45, 30, 8]])
    with pytest.raises(FacelmError, match="no declared places"):
        load_datasets([photos, own])
    (tmp_path / "four.toml").write_text('points = 4\n[places]\nscheme = "ibug68"\npoints = [36, 45, 30, 8]')
    whole, partial = np.split(load_datasets([photos, own], [tmp_path / "four.toml"]).shapes, 2)
    assert np.array_equal(partial[:, [8, 30, 36, 45]], whole[:, [8, 30, 36, 45]]) and np.isnan(partial).sum() == 6 * 64


def test_labels_that_ignore_exif_are_noticed(own, results):
    shown = read_pts(str(own / "00.pts"))
    save_turned(Image.open(own / "00.jpg"), own / "00.jpg", 6)
    assert np.allclose(check_photos(load_datasets([own]), None).shapes[0], shown)
    (own / "00.pts").write_text(format_pts(to_xy(shown.imag + 1j * (239 - shown.real))))
    # A .pts file's readers load the stored pixels, and these points are plainly upright that way.
    assert np.allclose(check_photos(load_datasets([own]), None).shapes[0], shown)
    assert facelm.evaluate(results, own)[0].errors.max() < 4
    (own / "00.pts").write_text(format_pts(to_xy(239 - shown.imag + 1j * shown.real)))
    for use in (lambda: facelm.build_db(own, own / "db.h5"), lambda: facelm.evaluate(results, own)):
        with pytest.raises(FacelmError, match="--label-frame"):
            use()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[search]\ntop = 3", "unknown key 'top'"),
        ("[sampling]\nchains = 0", "sampling.chains"),
        ("[search", "not valid"),
        ("[search]\nrotations = [nan]", "search.rotations"),
        pytest.param("seed = " + "[" * 5000 + "]" * 5000, "not valid", id="nested"),
    ],
)
def test_bad_settings(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(FacelmError, match=f"bad.toml.*{cause}"):
        facelm.load_config(tmp_path / "bad.toml")


def test_flags_override_the_file_and_the_file_the_defaults(tmp_path):
    (tmp_path / "own.toml").write_text("[Sampling]\r\nloss = 'map'\r\nchains = 3\r\n")
    sampling = facelm.load_config(tmp_path / "own.toml", sampling={"loss": "l2", "chains": None}).sampling
    assert (sampling.loss, sampling.chains, sampling.samples) == ("l2", 3, facelm.Config().sampling.samples)
