"""Between commands: no wrong photo, no lost work, and no meaning in the order of rows."""

import csv
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import posix_only, run

import facelm
from facelm import FacelmError
from facelm.io import artifacts
from facelm.io.outputs import locked
from facelm.io.results.jsonl import encode_records
from facelm.pipeline.model import BUNDLED
from facelm.runtime.graphs import Graph


@pytest.fixture
def monday(here, photos):
    """Results for monday/a.jpg and b.jpg. There is a tuesday/ too."""
    for number, name in enumerate(("monday/a", "monday/b", "tuesday/a")):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(photos / f"{number:02}.jpg", f"{name}.jpg")
    facelm.localize_to("all.jsonl", "monday", jobs=1)
    return here / "all.jsonl"


def faces_in(path):
    return [face for record in facelm.read_results(path) for face in record.faces]


def edit_rows(path, change):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(change(rows))


@pytest.mark.parametrize(
    "words", ["crop -o out", "draw -o out", "blur -o out", "export -o out.json", "report -o r.html"]
)
def test_a_replaced_photo_is_never_used(monday, words):
    shutil.copy("tuesday/a.jpg", "monday/a.jpg")
    command, *options = words.split()
    assert "a.jpg" in run(command, monday, *options, status=1).stderr
    assert not list(Path().glob("out/**/a[._]*")) and not Path("out.json").exists()


def test_an_export_names_photos_that_are_gone(monday):
    os.remove("monday/b.jpg")
    assert "b.jpg" in run("export", monday, "-o", "out.json").stderr


def test_finished_results_are_replaced_only_by_a_run_that_covers_them(monday):
    before = monday.read_bytes()
    facelm.localize_to("other.jsonl", "tuesday", jobs=1)
    for lossy in (
        lambda: facelm.localize_to(monday, "tuesday", jobs=1),
        lambda: facelm.localize_to(monday, "monday/a.jpg"),
        lambda: facelm.filter("other.jsonl", monday),
    ):
        with pytest.raises(FacelmError, match="--overwrite"):
            lossy()
    run("filter", "-", "--min-size", 9999, "-o", monday, stdin=before, status=1)
    assert monday.read_bytes() == before
    assert facelm.localize_to(monday, ["monday", "tuesday"], jobs=1).faces == 3


def test_resume_brings_back_what_a_filter_took(monday):
    facelm.filter(monday, "few.jsonl", min_size=9999)
    assert not faces_in("few.jsonl")
    assert facelm.localize_to("few.jsonl", "monday", resume=True, jobs=1).faces == 2


def test_train_spares_another_model(here, training, small):
    shutil.copytree(BUNDLED, "m", ignore=shutil.ignore_patterns("weights.h5", "refiner.h5"))
    before = {path: path.read_bytes() for path in Path("m").iterdir()}
    with pytest.raises(FacelmError, match="--overwrite"):
        facelm.train(training, "m", config=small)
    assert {path: path.read_bytes() for path in Path("m").iterdir()} == before


def rounded(row, decimals):
    return row | {key: f"{float(row[key]):.{decimals}f}" for key in row if re.fullmatch(r"[xy]_\d+", key)}


@pytest.mark.parametrize(
    ("change", "origin"),
    [
        (lambda row: rounded(row, 1), "model"),
        (lambda row: rounded(row, 0), "model"),
        (lambda row: row | {"origin": ""}, "model"),
        (lambda row: row | {"origin": row["origin"].replace(" ", "\xa0") + "\xa0"}, "model"),
        (lambda row: row | {"x_3": float(row["x_3"]) + 2}, "corrected"),
        (lambda row: rounded(row, 1) | {"y_9": round(float(row["y_9"]) - 1, 1)}, "corrected"),
    ],
)
def test_only_moving_a_point_changes_an_origin_in_a_spreadsheet(monday, change, origin):
    facelm.export(monday, "all.csv")
    edit_rows("all.csv", lambda rows: map(change, rows))
    assert [face.origin for face in faces_in("all.csv")] == [origin] * 2


def test_cvat_calling_everything_a_file_makes_no_truth(monday):
    facelm.export(monday, "all.xml", format="cvat")
    text = re.sub(r'source="\w+"', 'source="file"', Path("all.xml").read_text())
    Path("all.xml").write_text(re.sub(r'<attribute name="origin">.*?</attribute>', "", text))
    facelm.export("all.xml", "back.jsonl")
    assert [face.origin for face in faces_in("back.jsonl")] == ["model"] * 2


def test_rows_may_be_sorted_joined_or_cut(monday):
    first, second = facelm.read_results(monday)
    moved = [replace(each.faces[0], points=each.faces[0].points + 90, score=0.6) for each in (first, second)]
    records = [replace(each, faces=(*each.faces, other)) for each, other in zip((first, second), moved)]
    Path("two.jsonl").write_bytes(lines := b"".join(encode_records(records)))
    facelm.export("two.jsonl", "two.csv")
    edit_rows("two.csv", lambda rows: sorted(rows, key=lambda row: row["score"]))
    facelm.export("two.csv", "pts", format="pts")
    assert len(list(Path("pts").rglob("*.pts"))) == 4
    for joined in (lines * 2, monday.read_bytes() + lines, lines.replace(b"\n", b"\r")):
        Path("joined.jsonl").write_bytes(joined)
        assert [len(record.faces) for record in facelm.read_results("joined.jsonl")] == [2, 2]


def test_any_record_knows_its_scheme(here, photos, face):
    scheme = replace(facelm.Scheme.unknown(4), name="own", points=tuple("abcd"))
    four = facelm.Face(face.box, 1, face.points[:4], face.confidence[:4], face.visible[:4])
    records = [facelm.Record(f"{number}.jpg", "ok", 9, 9, (four,), scheme=scheme) for number in range(3)]
    Path("cut.jsonl").write_bytes(b"".join(list(encode_records(records))[1:]))
    assert next(facelm.read_results("cut.jsonl")).scheme.points == scheme.points


def test_cropping_again_after_a_correction_leaves_one_crop(monday):
    facelm.crop(monday, "crops")
    first, second = facelm.read_results(monday)
    face = replace(first.faces[0], points=first.faces[0].points + 3, origin="corrected")
    Path("corrected.jsonl").write_bytes(b"".join(encode_records([replace(first, faces=(face,)), second])))
    facelm.crop("corrected.jsonl", "crops")
    listed = [json.loads(line)["crop"] for line in Path("crops/index.jsonl").read_text().splitlines()]
    assert len(listed) == 2 and sorted(listed) == sorted(path.name for path in Path("crops").glob("*.png"))


def test_own_drawings_and_crops_are_no_photos(monday):
    facelm.draw(monday, "monday/drawn")
    facelm.crop(monday, "monday/crops")
    assert [Path(record.image).name for record in facelm.localize("monday", jobs=1)] == ["a.jpg", "b.jpg"]


def test_a_result_with_missing_points_is_a_miss(here, photos):
    record = next(facelm.localize(photos / "00.jpg"))
    record.faces[0].points[:60] = np.nan
    Path("out.jsonl").write_bytes(b"".join(encode_records([record])))
    assert facelm.evaluate("out.jsonl", photos / "00.pts")[0].summary()["missed"] == 1


def test_a_setting_acts_or_is_refused(astronaut, face):
    with pytest.raises(FacelmError, match="no effect"):
        facelm.Localizer(config=facelm.load_config(sampling={"chains": 8}))
    turned, box = astronaut[::-1, ::-1], (511 - np.array(face.box))[[2, 3, 0, 1]]
    tried, untried = (
        facelm.Localizer(config=facelm.load_config(search=search))(turned, [box])[0] for search in ({}, {"retries": []})
    )
    assert abs(511 - tried.points - face.points).mean() < 1 < 10 < abs(511 - untried.points - face.points).mean()


def test_a_graph_that_names_external_data_is_refused(tmp_path):
    onnx = pytest.importorskip("onnx")
    header, detector = artifacts.load(BUNDLED / "detector.h5")
    model = onnx.load_from_string(detector.proposer.onnx.tobytes())
    onnx.external_data_helper.set_external_data(max(model.graph.initializer, key=lambda each: len(each.raw_data)), "x")
    graph = object.__new__(Graph)
    object.__setattr__(graph, "onnx", np.frombuffer(model.SerializeToString(), np.uint8))
    artifacts.save(tmp_path / "detector.h5", header, replace(detector, proposer=graph))
    assert h5py.is_hdf5(tmp_path / "detector.h5")
    with pytest.raises(FacelmError, match="external data"):
        facelm.Localizer(detector=tmp_path / "detector.h5")


@posix_only
def test_a_lock_has_one_holder_however_often_it_changes_hands(here):
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import suppress

    def compete(_):
        with suppress(FacelmError), locked(Path("out.journal"), "out"):
            os.mkdir("held")
            os.rmdir("held")
            return 1
        return 0

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(compete, range(600))) > 1


@pytest.mark.parametrize(
    "call",
    [
        lambda: facelm.Tracker()(np.zeros((9, 9), np.uint8), float("nan")),
        lambda: facelm.Tracker(fps="fast"),
        lambda: facelm.Localizer(min_face="big"),
        lambda: facelm.Localizer(model=3),
        lambda: list(facelm.localize(7)),
        lambda: list(facelm.filter_records([1])),
        lambda: list(facelm.read_results(None)),
        lambda: facelm.export(None, "a.csv"),
        lambda: facelm.timeline(3),
        lambda: facelm.blur(3, "out"),
        lambda: facelm.evaluate(1, 2),
    ],
)
def test_wrong_types_get_facelms_own_error(here, call):
    with pytest.raises(FacelmError):
        call()
