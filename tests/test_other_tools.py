"""YOLO, LabelMe, Label Studio, CVAT's tracks, COCO's ids, and TPS files as they are published."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from PIL import Image

import facelm
from facelm.core.records import shape_of
from facelm.io.datasets import load_datasets

TRIANGLE = "LM=3\n10 20\n90 25\n50 100\n"
SHAPE = [10 + 130j, 90 + 125j, 50 + 50j]


@pytest.fixture
def photo(here):
    Image.new("L", (200, 150)).save("plain.png")


def as_geomorph_reads(path):
    """Its `readland.tps` takes any line that holds a key's letters for that key's, and counts those before each LM."""
    specimens = []
    for block in re.split(r"(?m)^(?=.*LM)", Path(path).read_text())[1:]:
        first, *lines = block.splitlines()
        values = {key: [line.split("=")[1] for line in lines if key in line] for key in ("ID", "SCALE")}
        points = np.array([line.split() for line in lines[: int(first.split("=")[1])]], float)
        (name,), scales = values["ID"], values["SCALE"]
        specimens.append((name, points * float(*scales or [1])))
    return specimens


@pytest.mark.parametrize("ending", ["ID=plain.png", "ID=plain", "IMAGE=IMAGE=plain.png", "image = plain.png\nid=7"])
def test_tps_files_name_their_photos_in_many_ways(photo, ending):
    Path("a.tps").write_text(TRIANGLE + ending)
    (label,) = load_datasets(["a.tps"]).annotations
    assert Path(label.image).name == "plain.png" and np.array_equal(label.shape, SHAPE)


def test_shapes_without_photos_are_checked_and_converted(here):
    Path("a.tps").write_text("".join(f"{TRIANGLE}ID={number}\n" for number in range(3)))
    assert [finding.problem for finding in facelm.check("a.tps")] == ["duplicate"] * 2
    facelm.export("a.tps", "b.tps")
    assert [(name, points[0].tolist()) for name, points in as_geomorph_reads("b.tps")] == [(n, [10, 20]) for n in "012"]
    assert "photo" in run("train", "a.tps", "-o", "model", status=1).stderr


def test_curves_alone_are_written_back_whole(photo):
    Path("a.tps").write_text(text := "LM=0\nCURVES=1\nPOINTS=2\n1.5 2\n3 4\nIMAGE=plain.png\nID=4\nSCALE=0.5\n")
    facelm.export("a.tps", "b.tps")
    assert Path("b.tps").read_text() == text


def test_a_list_of_photos_gives_its_ids_and_scales_to_the_export(here, photos, stage):
    shutil.copy(photos / "00.jpg", "one.jpg")
    Image.fromarray(stage(20 + 40j, 300 + 40j)).save("two.png")
    Path("list.tps").write_text("LM=0\r\nIMAGE=one.jpg\r\nID=0\r\nSCALE=0,5\r\nLM=0\r\nIMAGE=two.png\r\nID=1\r\n")
    facelm.localize_to("found.csv", "list.tps", jobs=1)
    facelm.export("found.csv", "found.tps")
    (first, millimetres), *others = as_geomorph_reads("found.tps")
    assert first == "0" and len({first, *(name for name, _ in others)}) == 3
    assert np.allclose(millimetres[:, 0], next(facelm.read_results("found.csv")).faces[0].points[:, 0] / 2)


@pytest.mark.parametrize("kind", ["yolo", "labelme"])
def test_a_folder_format_survives_a_round_trip(here, results, kind):
    facelm.export(results, "out", format=kind)
    labels, faces = load_datasets(["out"]), [record.faces[0] for record in facelm.read_results(results)]
    assert labels.scheme.name == "ibug68" and {label.origin for label in labels.annotations} == {"model"}
    assert np.allclose(labels.shapes, list(map(shape_of, faces)), atol=0.005)


def test_yolo_counts_in_fractions_of_the_photo(photo):
    for folder in ("set/images/val", "set/labels/val"):
        Path(folder).mkdir(parents=True)
    shutil.copy("plain.png", "set/images/val")
    Path("set/data.yaml").write_text("val: images/val\nkpt_shape: [4, 3]\nflip_idx: [1, 0, 2, 3]\nnames: [wing]")
    Path("set/labels/val/plain.txt").write_text("0 .5 .5 .9 .9  0.1 0.2 2  0.9 0.2 2  0.5 0.8 1  0 0 0\r\n")
    labels = load_datasets(["set/data.yaml"], convert=False)
    assert np.allclose(labels.shapes[0, :3], [19.5 + 29.5j, 179.5 + 29.5j, 99.5 + 119.5j])
    assert np.isnan(labels.shapes[0, 3]) and labels.scheme.mirror == ((0, 1),)


def test_labelme_and_label_studio_as_they_save(photo):
    named = list(zip(("tip", "base", "vein"), SHAPE))
    shapes = [{"label": name, "points": [[at.real, at.imag]], "shape_type": "point"} for name, at in named]
    Path("plain.json").write_text(json.dumps({"shapes": shapes, "imagePath": "plain.png", "imageData": None}))
    size = {"type": "keypointlabels", "original_width": 200, "original_height": 150}
    result = [
        size | {"value": {"x": (at.real + 0.5) / 2, "y": (at.imag + 0.5) / 1.5, "keypointlabels": [name]}}
        for name, at in named
    ]
    task = {"data": {"img": "/data/upload/1/0a1b2c3d-plain.png"}, "annotations": [{"result": result}]}
    Path("studio.json").write_text(json.dumps([task]))
    for labels in map(load_datasets, (["plain.json"], ["studio.json"])):
        assert np.allclose(labels.shapes, [SHAPE]) and labels.scheme.points == ("tip", "base", "vein")


def test_cvat_tracks_are_frames_of_a_video(here):
    shapes = "".join(
        f'<points frame="{frame}" outside="{int(frame == 2)}" points="10.5,130.5;90.5,125.5;50.5,50.5"/>'
        for frame in range(3)
    )
    Path("a.xml").write_text(
        "<annotations><meta><task><source>a.mp4</source><original_size><width>200</width><height>150</height>"
        f'</original_size></task></meta><track id="4" label="face">{shapes}</track></annotations>'
    )
    facelm.export("a.xml", "a.jsonl")
    records = list(facelm.read_results("a.jsonl"))
    assert [(each.frame, each.faces[0].track) for each in records] == [(0, 4), (1, 4)]
    assert np.array_equal(shape_of(records[0].faces[0]), SHAPE)


def test_coco_keeps_its_ids(photo):
    annotation = {"id": 900, "image_id": 77, "category_id": 1, "keypoints": [10, 130, 2, 90, 125, 2, 50, 50, 2]}
    images = [{"id": 77, "file_name": "plain.png"}]
    Path("a.json").write_text(json.dumps({"images": images, "annotations": [annotation], "categories": [{"id": 1}]}))
    facelm.export("a.json", "a.csv")
    facelm.export("a.csv", "b.json")
    ((image,), (annotation,)) = map(json.loads(Path("b.json").read_text()).get, ("images", "annotations"))
    assert (image["id"], annotation["image_id"], annotation["id"]) == (77, 77, 900)
