"""Round trips, other tools reading what facelm writes, and pictures."""

import csv
import os
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from conftest import run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

import facelm
from facelm.core.records import shape_of
from facelm.core.schemes import Scheme
from facelm.io.artifacts import Header
from facelm.io.datasets import load_datasets
from facelm.io.results.files import write_results
from facelm.io.results.jsonl import encode_record

ODD_NAMES = ["=1+1.jpg", "<script>alert(1)<.jpg", 'a,"b" &\'é.jpg', "x/same.jpg", "y/same.jpg", "y/same.png"]
if os.name != "posix":
    ODD_NAMES[1:3] = "script.jpg", "a,b &'é.jpg"


@pytest.fixture
def odd(tmp_path, monkeypatch, photos, results):
    """Results, from the working folder, on photos with awkward names. One has a second face."""
    monkeypatch.chdir(tmp_path)
    records = [replace(record, image=name) for record, name in zip(facelm.read_results(results), ODD_NAMES)]
    records[0] = replace(records[0], faces=records[0].faces + records[1].faces)
    for number, name in enumerate(ODD_NAMES):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(photos / f"{number:02}.jpg", name)
    (tmp_path / "odd.jsonl").write_bytes(b"".join(map(encode_record, records)))
    return records


@pytest.mark.parametrize(
    ("kind", "output", "precision"),
    [
        ("pts", ".", 0),
        ("dlib", "out/a.xml", 0.5),
        ("cvat", "out/a.xml", 0),
        ("coco", "out/a.json", 0),
        ("csv", "a.csv", 0),
        ("tps", "out/a.tps", 0),
    ],
)
def test_exports_read_back_as_training_data(tmp_path, odd, kind, output, precision):
    run("export", "odd.jsonl", "--format", kind, "-o", output)
    labels = load_datasets([output]).annotations
    assert len(labels) == 7
    for record in odd:
        own = [label.shape for label in labels if (tmp_path / label.image).samefile(record.image)]
        for face in record.faces:
            assert min(abs((shape - shape_of(face)).view(float)).max() for shape in own) <= precision + 1e-9
    assert "--overwrite" in run("export", "odd.jsonl", "--format", kind, "-o", output, status=1).stderr


@given(
    name=st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), min_size=1),
    kind=st.sampled_from(["h5", "csv", "jsonl"]),
)
def test_result_formats_keep_any_name_and_every_figure(work, face, name, kind):
    other = replace(
        face, points=(face.points + 99).round(2), rhat=1.25, track=3, yaw=None, origin="corrected", notes={"ID": name}
    )
    records = [
        facelm.Record(
            name, "ok", 5, 6, (face, other), run="1e5", content="ab", frame=0, time=0.0, orientation=6, reviewed=True
        ),
        facelm.Record(name + "\udcff", "error", error=name),
        facelm.Record(name + "2", "no_face", 7, 8),
    ]
    write_results(work / f"names.{kind}", records, Header("results", Scheme.unknown(68), {}, ""), kind)
    assert list(map(encode_record, facelm.read_results(work / f"names.{kind}"))) == list(map(encode_record, records))


def test_dlib_trains_on_the_export(tmp_path, results):
    dlib = pytest.importorskip("dlib")
    facelm.export(results, xml := tmp_path / "deep/faces.xml")
    options = dlib.shape_predictor_training_options()
    options.cascade_depth, options.num_trees_per_cascade_level = 3, 20
    dlib.train_shape_predictor(str(xml), str(tmp_path / "model.dat"), options)
    record = next(facelm.read_results(results))
    box = dlib.rectangle(*map(round, record.faces[0].box))
    parts = dlib.shape_predictor(str(tmp_path / "model.dat"))(dlib.load_rgb_image(record.image), box).parts()
    assert abs([(part.x, part.y) for part in parts] - record.faces[0].points).mean() < 2


def test_pycocotools_loads_the_export(odd):
    facelm.export("odd.jsonl", "faces.json")
    coco = COCO("faces.json")
    first, _ = coco.loadAnns(coco.getAnnIds(imgIds=1))
    assert coco.imgs[1]["file_name"] == ODD_NAMES[0] and len(coco.cats[1]["keypoints"]) == 68
    assert np.array_equal(
        np.reshape(first["keypoints"], (68, 3)), np.c_[odd[0].faces[0].points, 2 - odd[0].faces[0].covered]
    )
    x0, y0, x1, y1 = odd[0].faces[0].box
    assert first["center"] == pytest.approx([(x0 + x1) / 2, (y0 + y1) / 2], abs=0.01)
    assert first["scale"] == pytest.approx(max(x1 - x0, y1 - y0) / 200, abs=1e-3)


def test_a_spreadsheet_sees_no_formula(tmp_path, odd):
    facelm.export("odd.jsonl", "faces.csv")
    assert next(csv.DictReader((tmp_path / "faces.csv").read_text("utf-8").splitlines()))["image"] == "'=1+1.jpg"


def test_the_report_holds_names_as_text_and_doubtful_faces_first(tmp_path, odd):
    with (tmp_path / "odd.jsonl").open("ab") as file:
        file.write(encode_record(facelm.Record("<b onclick=x>.jpg", "error", error="<b onclick=x>.jpg: empty")))
    facelm.export("odd.jsonl", "truth.json")
    for _ in range(2):
        run("report", "odd.jsonl", "--truth", "truth.json", "-o", "report.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, values: tags.append((tag, dict(values))), texts.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert not any(tag == "script" or "onclick" in values for tag, values in tags)
    assert [values["src"][:11] for tag, values in tags if tag == "img"] == ["data:image/"] * 15
    assert {*ODD_NAMES, "<b onclick=x>.jpg: empty"} <= set(texts)
    scores = [text for text in texts if text.startswith("score ")]
    assert len(scores) == 7 and scores == sorted(scores)


def test_overlays_mark_the_points_and_never_replace_photos(tmp_path, monkeypatch, odd):
    assert "one of the photos" in run("draw", "odd.jsonl", "-o", ".", "--overwrite", status=1).stderr
    monkeypatch.chdir(tmp_path / "x")
    (tmp_path / "odd.jsonl").rename("odd.jsonl")
    assert "--root" in run("draw", "odd.jsonl", "-o", "../drawn", status=1).stderr
    run("draw", "odd.jsonl", "-o", "../drawn", "--root", "..")
    x, y = odd[5].faces[0].points[30].round().astype(int)
    red, green, blue = np.asarray(Image.open(tmp_path / "drawn/y/same.png"), int)[y, x]
    assert green > max(red, blue) + 50 and len(list((tmp_path / "drawn").rglob("*.*"))) == 6


def test_voting_maps_and_weights_are_drawn(tmp_path, results, weights, database):
    run("draw", results, "--maps", "--model", weights, "-o", tmp_path)
    run("draw", weights, "--database", database, "-o", tmp_path / "weights.png")
    for name in ("00.jpg.maps.jpg", "weights.png"):
        assert (np.ptp(np.asarray(Image.open(tmp_path / name)), axis=2) > 100).mean() > 0.005
