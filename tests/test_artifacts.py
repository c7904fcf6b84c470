import json
import shutil
import subprocess
import zipfile
from dataclasses import fields, make_dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import posix_only, run

import facelm
from facelm.io import artifacts
from facelm.io.layouts import LAYOUTS, leaves
from facelm.pipeline.model import BUNDLED


def limit_files(size):
    import resource

    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def make_newer(path):
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 99


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "truncated"),
        (lambda path: path.write_text("hello"), "not a facelm artifact"),
        (lambda path: h5py.File(path, "w").close(), "not a facelm artifact"),
        (lambda path: path.unlink(), "no such file"),
        (make_newer, "newer"),
    ],
)
def test_a_bad_artifact_gets_one_line(tmp_path, photos, weights, spoil, cause):
    spoil(path := shutil.copy(weights, tmp_path / "model.h5"))
    (line,) = run("localize", photos, "--model", path, status=1).stderr.splitlines()
    assert str(path) in line and cause in line


def test_the_wrong_kind_is_named(photos, database):
    assert "a database artifact, where weights" in run("localize", photos, "--model", database, status=1).stderr


@posix_only
def test_a_full_disk_leaves_the_earlier_output_whole(tmp_path, database, weights):
    output = shutil.copy(weights, tmp_path / "weights.h5")
    assert str(output) in run("train-weights", database, "-o", output, status=1, preexec_fn=limit_files(20_000)).stderr
    assert output.read_bytes() == weights.read_bytes() and list(tmp_path.iterdir()) == [output]


def test_a_stage_replaces_neither_its_input_nor_another_file(tmp_path, database):
    (tmp_path / "notes.h5").write_text("mine")
    for output in (database, tmp_path / "notes.h5"):
        with pytest.raises(facelm.FacelmError, match="choose another output"):
            facelm.train_weights(database, output)


def test_info(database, weights):
    (built,), (trained,) = facelm.info(database), facelm.info(weights)
    assert (built["exemplars"], built["scheme"], trained["inputs"]) == (48, "ibug68", built["fingerprint"])
    described = run("info").stdout.decode()
    assert "Non-commercial research" in described and "helen/trainset" in described and "testset" not in described
    assert sum(artifact["megabytes"] for artifact in facelm.info()) <= 30


@pytest.fixture
def released(here):
    """What format version 1 stored, from a five-point model trained on the sample photo. Never make these again."""
    with zipfile.ZipFile(Path(__file__).parent / "fixtures/version1.zip") as archive:
        archive.extractall(here)
    return here


def figures(records):
    return [
        (
            record.status,
            [(face.box, face.score, face.points.tolist(), face.confidence.tolist()) for face in record.faces],
        )
        for record in records
    ]


def test_version_1_artifacts_open_whole(released):
    described = facelm.info(released)
    assert {each["kind"] for each in described} == {
        "database",
        "weights",
        "svm",
        "refiner",
        "detector",
        "tables",
        "results",
    }
    assert {each["format_version"] for each in described} == {1}
    facelm.train_weights("database.h5", "again.h5")
    assert facelm.info("again.h5")[0]["exemplars"] == 8


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ("results.jsonl", {"model": ["weights.h5", "refiner.h5", "detector.h5"]}),
        ("voting.jsonl", {"model": "weights.h5", "boxes": "boxes.csv"}),
        ("gibbs.jsonl", {"model": "svm.h5", "tables": "tables.h5"}),
    ],
)
def test_version_1_models_give_the_results_that_they_gave(released, stored, options):
    (now,), (then,) = next(facelm.localize("photo.jpg", **options)).faces, next(facelm.read_results(stored)).faces
    # Processors differ in how they round sums, which a chain of random draws can magnify.
    slack = 3 if "tables" in options else 0.05
    assert np.allclose(now.points, then.points, atol=slack) and now.score == pytest.approx(then.score, abs=0.01)


def test_version_1_results_open_in_every_format(released):
    lines, rows, columns = (figures(facelm.read_results(f"results.{kind}")) for kind in ("jsonl", "csv", "h5"))
    assert lines == rows == columns and [status for status, _ in lines] == ["ok", "error"]
    assert lines[0][1][0][2][0] == [44.95, 60.75]
    for kind in ("jsonl", "csv", "h5"):
        facelm.export(f"results.{kind}", f"{kind}.json")
        assert facelm.draw(f"results.{kind}", "drawn") == 0


@pytest.fixture
def released_2(here):
    """What format version 2 stored for the sample photo. Never make these again."""
    with zipfile.ZipFile(Path(__file__).parent / "fixtures/version2.zip") as archive:
        archive.extractall(here)


def test_version_2_results_and_exports_open_whole(released_2):
    stored = json.loads(Path("results.jsonl").read_text())["faces"][0]
    for name in ("results.jsonl", "results.csv", "results.h5", "cvat.xml", "coco.json"):
        facelm.export(name, "again.jsonl", overwrite=True)
        (face,) = json.loads(Path("again.jsonl").read_text())["faces"]
        assert face["points"] == stored["points"] and "origin" not in face
        assert face == stored or not name.startswith("results")


def test_the_version_2_model_gives_the_results_that_it_gave(released_2):
    for name in ("detector", "network", "polisher", "pose"):
        command = ["git", "-C", Path(__file__).parent, "show", f"2ad4c0a:facelm/data/model/{name}.h5"]
        if not shutil.which("git") or (shown := subprocess.run(command, capture_output=True)).returncode:
            pytest.skip("that model is in the project's history, which is not here")
        Path(f"old-{name}.h5").write_bytes(shown.stdout)
    (now,), (then,) = facelm.Localizer(list(Path().glob("old-*")))("photo.jpg"), faces_of("results.jsonl")
    assert abs(now.points - then.points).mean() < 0.3 and now.score == pytest.approx(then.score, abs=0.01)
    assert now.yaw == pytest.approx(then.yaw, abs=1)


def faces_of(path):
    return next(facelm.read_results(path)).faces


def test_any_flipped_bit_of_a_new_artifact_is_refused(tmp_path):
    whole, rng = (BUNDLED / "detector.h5").read_bytes(), np.random.default_rng(0)
    for place in [*range(0, 4000, 200), *rng.integers(len(whole) - 40, size=20), len(whole) - 3]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        (tmp_path / "detector.h5").write_bytes(damaged)
        with pytest.raises(facelm.FacelmError, match="detector.h5: truncated or damaged"):
            facelm.Localizer(detector=tmp_path / "detector.h5")


@pytest.mark.parametrize("change", ["value", "shape", "type", "missing"])
def test_a_changed_version_1_artifact_is_refused(released, change):
    with h5py.File("refiner.h5", "a") as file:
        scales = file.pop("judge/network/direct/scales")[()]
        changed = {"value": scales * 2, "shape": scales.reshape(2, -1), "type": scales.view("i4")}
        if change in changed:
            file["judge/network/direct/scales"] = changed[change]
    with pytest.raises(facelm.FacelmError, match="refiner.h5: truncated or damaged"):
        facelm.Localizer("refiner.h5")


def test_stored_names_do_not_follow_the_names_in_the_code():
    detector = artifacts.load(BUNDLED / "detector.h5")[1]
    renamed = make_dataclass("Renamed", ["four", "quite", "other", "names"])(
        *(getattr(detector, each.name) for each in fields(detector))
    )
    names = [name for name, _ in leaves(renamed, LAYOUTS["network_detector"])]
    assert names == ["/graph/onnx", "/placement", "/verifiers/0/onnx", "/calibration"]


@pytest.mark.parametrize("mode", ["r", "a"])
def test_results_that_the_caller_has_open_can_be_read(tmp_path, photos, mode):
    facelm.localize_to(tmp_path / "out.h5", photos / "00.jpg")
    with h5py.File(tmp_path / "out.h5", mode):
        assert [record.status for record in facelm.read_results(tmp_path / "out.h5")] == ["ok"]
