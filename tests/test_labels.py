"""Other tools' label files: names, groups, frames, TPS, and `check`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import run
from PIL import Image
from test_images import save_turned

import facelm
from facelm import FacelmError
from facelm.core.geometry import to_complex, to_xy
from facelm.core.records import shape_of
from facelm.io.datasets import check_photos, load_datasets
from facelm.io.labels.pts import format_pts, read_pts
from facelm.io.results.jsonl import encode_records

FIVE = {
    "right_eye": (60, 63),
    "left_eye": (116, 62),
    "nose": (88, 79),
    "right_mouth": (73, 108),
    "left_mouth": (106, 108),
}
SHAPE = to_complex(list(FIVE.values()))


@pytest.fixture
def photo(here):
    Image.new("L", (200, 150)).save("a.png")
    Path("five.toml").write_text(
        f'name = "five"\npoints = {json.dumps(list(FIVE))}\n'
        "mirror = [[0, 1], [3, 4]]\neye_corners = [0, 1]\noutlines = [[0, 1]]"
    )


def cvat(*shapes, name="a.png"):
    return f'<annotations><image id="0" name="{name}" width="200" height="150">{"".join(shapes)}</image></annotations>'


def points(label, places, more=""):
    """CVAT counts from a pixel's corner."""
    return f'<points label="{label}" {more} points="{";".join(f"{x + 0.5},{y + 0.5}" for x, y in places)}"/>'


def named_file(kind, order):
    if kind == "coco":
        keypoints = [value for name in order for value in (*FIVE[name], 2)]
        annotation = {"id": 1, "image_id": 1, "category_id": 1, "keypoints": keypoints}
        return "a.json", json.dumps(
            {
                "images": [{"id": 1, "file_name": "a.png"}],
                "annotations": [annotation],
                "categories": [{"id": 1, "keypoints": order}],
            }
        )
    if kind == "dlib":
        parts = "".join('<part name="{}" x="{}" y="{}"/>'.format(name, *FIVE[name]) for name in order)
        return "a.xml", f'<dataset><images><image file="a.png"><box>{parts}</box></image></images></dataset>'
    return "a.xml", cvat('<skeleton label="face">', *(points(name, [FIVE[name]]) for name in order), "</skeleton>")


@pytest.mark.parametrize("kind", ["cvat", "coco", "dlib"])
def test_named_points_follow_the_scheme_or_else_the_file(photo, kind):
    name, text = named_file(kind, order := ["nose", "right_mouth", "left_eye", "right_eye", "left_mouth"])
    Path(name).write_text(text)
    assert np.array_equal(load_datasets([name], "five.toml").shapes, [SHAPE])
    alone = load_datasets([name])
    assert alone.scheme.points == tuple(order) and alone.shapes[0, 0] == SHAPE[2]
    Path(name).write_text(text.replace("nose", "nsoe"))
    with pytest.raises(FacelmError, match="no point 'nsoe'"):
        load_datasets([name], "five.toml")


def test_cvat_groups_are_one_face_and_other_shapes_are_passed_over(photo):
    places = list(FIVE.values())
    eyes, mouth = points("eyes", places[:2], 'group_id="1"'), points("rest", places[2:], 'group_id="1"')
    Path("a.xml").write_text(
        cvat(eyes, points("ball", [(5, 5)]), '<box label="hat" xtl="1"/><polygon points="1,2"/>', mouth)
    )
    assert np.array_equal(load_datasets(["a.xml"]).shapes, [SHAPE])
    Path("a.xml").write_text(cvat(points("cat", places), points("dog", places[:4])))
    with pytest.raises(FacelmError, match="several kinds.*--scheme"):
        load_datasets(["a.xml"])
    assert np.array_equal(load_datasets(["a.xml"], "five.toml").shapes, [SHAPE])


def test_photos_are_found_in_a_subsets_folder(photo):
    for subset in ("train", "val"):
        Path("export/images", subset).mkdir(parents=True)
        shutil.copy("a.png", f"export/images/{subset}/b.png")
    Path("export/annotations").mkdir()
    Path(name := "export/annotations/person_keypoints_val.json").write_text(
        named_file("coco", list(FIVE))[1].replace("a.png", "b.png")
    )
    assert Path(check_photos(load_datasets([name]), None).annotations[0].image).samefile("export/images/val/b.png")


def test_a_cvat_export_names_and_numbers_frames_as_a_task_does(here, own):
    Path("own/02.jpg").write_text("broken")
    facelm.localize_to("out.jsonl", sorted(map(str, Path("own").glob("*.jpg")), reverse=True))
    facelm.export("out.jsonl", "cvat.xml", format="cvat")
    frames = [(image.get("id"), image.get("name")) for image in ElementTree.parse("cvat.xml").iter("image")]
    assert frames == [(str(number), f"0{number}.jpg") for number in (0, 1, 3, 4, 5)]


def test_wholebody_gives_its_face_and_dlib_its_names(photo):
    document = json.loads(named_file("coco", list(FIVE))[1])
    document["annotations"][0] |= {
        "face_kpts": document["annotations"][0]["keypoints"],
        "keypoints": [9, 9, 2] * 17,
        "face_valid": True,
    }
    Path("a.json").write_text(json.dumps(document))
    assert np.array_equal(load_datasets(["a.json"]).shapes, [SHAPE])
    text = "<?xml version='1.0' encoding='ISO-8859-1'?>\n" + named_file("dlib", list(FIVE))[1].replace(
        "a.png", "José.jpg"
    )
    Path("a.xml").write_bytes(text.encode())
    assert Path(load_datasets(["a.xml"]).annotations[0].image).name == "José.jpg"


@pytest.mark.parametrize("orientation", [2, 3, 6, 7])
@pytest.mark.parametrize(
    ("kind", "output"),
    [("pts", "."), ("dlib", "a.xml"), ("tps", "a.tps"), ("coco", "a.json"), ("cvat", "a.xml"), ("csv", "a.csv")],
)
def test_exports_of_a_turned_photo_fit_their_readers_and_read_back(here, photos, orientation, kind, output):
    save_turned(Image.open(photos / "00.jpg"), "phone.jpg", orientation, quality=95)
    facelm.localize_to("out.jsonl", "phone.jpg")
    facelm.export("out.jsonl", output, format=kind)
    shown = shape_of(next(facelm.read_results("out.jsonl")).faces[0])
    (label,) = check_photos(load_datasets([output]), None).annotations
    assert abs(label.shape - shown).max() < (0.8 if kind == "dlib" else 1e-6) and label.origin == "model"
    if kind in ("pts", "dlib"):
        raw = load_datasets([output]).shapes[0]
        stored, upright = np.asarray(Image.open("phone.jpg"), int), np.asarray(Image.open(photos / "00.jpg"), int)
        under = [
            pixels[shape.imag.round().astype(int), shape.real.round().astype(int)]
            for pixels, shape in ((stored, raw), (upright, shown))
        ]
        assert abs(under[0] - under[1]).mean() < 5


@pytest.mark.parametrize("output", ["labels", "a.xml", "a.json", "a.tps", "a.csv"])
def test_moving_a_point_makes_a_face_a_persons(here, results, output):
    facelm.export(results, output)
    path, x = (
        Path(output, "00.pts") if output == "labels" else Path(output),
        next(facelm.read_results(results)).faces[0].points[30, 0],
    )
    written = {"labels": f"{round(x + 1, 2)} ", "a.xml": f'"30" x="{round(x)}"', "a.tps": f"{x:.5f} "}.get(
        output, f"{x},"
    )
    path.write_text(path.read_text().replace(written, '"30" x="99"' if output == "a.xml" else "99" + written[-1], 1))
    assert [label.origin for label in load_datasets([output]).annotations] == ["corrected"] + ["model"] * 5
    (score,) = facelm.evaluate(results, output)
    assert (len(score.errors), score.extra_faces) == (1, 0)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "h5"])
def test_results_keep_their_scheme(photo, suffix):
    Path("a.xml").write_text(named_file("cvat", list(FIVE))[1])
    facelm.export("a.xml", f"out.{suffix}", scheme="five.toml")
    facelm.export(f"out.{suffix}", "a.json")
    (category,) = json.loads(Path("a.json").read_text())["categories"]
    assert (category["keypoints"], category["skeleton"]) == (list(FIVE), [[1, 2]])
    Path("a.pts").write_text(format_pts(to_xy(SHAPE + 1)))
    assert facelm.evaluate(f"out.{suffix}", "a.pts")[0].normaliser == "eye-corners"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('a.png,"1,179.25",2,"1,220.5",9,3,40', [1179.25, 1220.5, 3]),
        ("a.png;1,272;2,5;30;9;3;40", [1.272, 30, 3]),
        ("a.png;1.179,25;2;30;9;3;40", [1179.25, 30, 3]),
        ('a.png,"1,179.25",2,"1,272",9,3,40', "decimals or thousands"),
        ("a.png;1.272;2;30;9;3;40\na.png;5,5;2;30;9;3;40", "line 2.*decimals or thousands"),
        ("a.png,1,2,30,9,3,40\nMean,1,2,30,9,3,40", "line 3.*no photo here"),
    ],
)
def test_numbers_and_rows_are_not_guessed(photo, rows, expected):
    Path("a.csv").write_text(
        (";" if ";" in rows else ",").join(["image", "x0", "y0", "x1", "y1", "x2", "y2"]) + "\n" + rows
    )
    if isinstance(expected, str):
        with pytest.raises(FacelmError, match=expected):
            load_datasets(["a.csv"])
    else:
        assert load_datasets(["a.csv"]).shapes[0].real.tolist() == expected


def test_a_photo_called_mean_keeps_its_row(photo):
    shutil.copy("a.png", "mean.png")
    Path("a.csv").write_text("image,x0,y0,x1,y1,x2,y2,x3,y3\nmean,1,2,30,9,3,40,-1,-1")
    (label,) = load_datasets(["a.csv"], convert=False).annotations
    assert Path(label.image).name == "mean.png" and np.isnan(label.shape).tolist() == [False, False, False, True]


def test_tps_as_tpsdig_writes_it_survives_a_round_trip(photo):
    lines = [
        "lm=4",
        "10,5 20",
        "-1 -1",
        "30 40",
        "90,25 100",
        "Curves=1",
        "POINTS=2",
        "1,5 2",
        "3 4",
        r"Image=C:\Users\me\A.PNG",
        "ID=17",
        "SCALE=0,0125",
        "COMMENT=left wing; torn",
    ]
    Path("a.tps").write_bytes("\r\n".join(lines).encode())
    facelm.export("a.tps", "a.jsonl")
    ((face,),) = (record.faces for record in facelm.read_results("a.jsonl"))
    assert np.array_equal(face.points, [(10.5, 130), (np.nan, np.nan), (30, 110), (90.25, 50)], equal_nan=True)
    facelm.export("a.jsonl", "b.tps")
    assert Path("b.tps").read_text().splitlines() == [
        "LM=4", "10.50000 20.00000", "-1.00000 -1.00000", "30.00000 40.00000", "90.25000 100.00000", "CURVES=1",
        "POINTS=2", "1.5 2", "3 4", r"IMAGE=C:\Users\me\A.PNG", "ID=17", "SCALE=0.0125", "COMMENT=left wing; torn",
    ]  # fmt: skip
    run("draw", "a.tps", "-o", "drawn.png")
    assert np.asarray(Image.open("drawn.png"))[110, 30].any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("LM=3\n1 2\n3 4\nIMAGE=a.png", "line 1 declares 3"),
        ("LM3=1\n1 2 3", "3-D"),
        ("LM=1\n1 2", "1 points"),
    ],
)
def test_bad_tps(photo, text, cause):
    Path("a.tps").write_text(text)
    with pytest.raises(FacelmError, match=cause):
        load_datasets(["a.tps"])


@pytest.mark.parametrize("upward", [False, True])
def test_the_photos_tell_which_way_y_runs_in_ml_morphs_csv(here, training, upward):
    labels = load_datasets([training]).annotations
    shapes = np.array([label.shape[[36, 45, 30, 48, 54]] for label in labels])
    rows = [
        ",".join([label.image, *map(str, to_xy(shape.conj() + 230j if upward else shape).ravel())])
        for label, shape in zip(labels, shapes)
    ]
    Path("a.csv").write_text("\n".join(["id," + ",".join(f"X{n},Y{n}" for n in range(1, 6)), *rows]))
    assert np.allclose(load_datasets(["a.csv"]).shapes, shapes)
    Path("a.csv").write_text("\n".join(Path("a.csv").read_text().splitlines()[:3]))
    with pytest.raises(FacelmError, match="--label-frame y-up"):
        load_datasets(["a.csv"])
    assert np.allclose(load_datasets(["a.csv"], label_frame="y-up" if upward else "shown").shapes, shapes[:2])


def test_check_finds_each_kind_of_mistake_and_nothing_else(tmp_path, training):
    folder, mirror = shutil.copytree(training, tmp_path / "faces"), facelm.load_scheme("ibug68").mirror_order
    assert facelm.check(folder) == []
    changes = {
        "03": lambda shape: shape[[*range(36), 39, 37, 38, 36, *range(40, 68)]],
        "05": lambda shape: shape[mirror],
        "07": lambda shape: shape + 25 * (np.arange(68) == 30),
        "09": lambda shape: shape - shape.real.min() - 3,
        "11": lambda _: read_pts(str(folder / "10.pts")),
    }
    for name, change in changes.items():
        (folder / f"{name}.pts").write_text(format_pts(to_xy(change(read_pts(str(folder / f"{name}.pts"))))))
    findings = json.loads(run("check", folder, "--json").stdout)
    kinds = [(Path(each["image"]).stem, each["problem"]) for each in findings]
    assert kinds == [("03", "swapped"), ("05", "mirrored"), ("11", "duplicate"), ("07", "outlier"), ("09", "outside")]
    assert (findings[0]["points"], findings[3]["points"]) == ([36, 39], [30])


def test_evaluate_gives_each_landmarks_error(here, photos):
    facelm.export(photos, "truth.jsonl")
    records = [
        replace(
            record, faces=(replace(record.faces[0], points=record.faces[0].points + 3 * (np.arange(68) == 8)[:, None]),)
        )
        for record in facelm.read_results("truth.jsonl")
    ]
    Path("moved.jsonl").write_bytes(b"".join(encode_records(records)))
    errors = facelm.evaluate("moved.jsonl", photos)[0].point_errors
    assert errors.pop("jaw_8") > 5 and max(errors.values()) < 1e-3
    assert b"jaw_8" in run("evaluate", "moved.jsonl", "--truth", photos, "--landmarks").stdout
