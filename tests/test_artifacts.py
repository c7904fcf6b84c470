import resource
import shutil

import h5py
import pytest
from conftest import run

import facelm


def limit_files(size):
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
