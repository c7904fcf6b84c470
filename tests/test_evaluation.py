import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import run
from PIL import Image

import facelm
from facelm.core.geometry import face_size
from facelm.core.records import plain_face, shape_of
from facelm.io.datasets import load_datasets
from facelm.io.results.jsonl import encode_record


@pytest.fixture
def perfect(photos):
    labels = load_datasets([photos]).annotations
    return [facelm.Record(label.image, "ok", 240, 230, (plain_face(label.shape),)) for label in labels]


def moved(record, *shifts):
    return replace(record, faces=tuple(plain_face(shape_of(record.faces[0]) + shift) for shift in shifts))


def saved(folder, records):
    (folder / "results.jsonl").write_bytes(b"".join(map(encode_record, records)))
    return folder / "results.jsonl"


@pytest.mark.parametrize(
    ("normaliser", "length"),
    [
        (None, lambda shape: abs(shape[36] - shape[45])),
        ("pupils", lambda shape: abs(shape[36:42].mean() - shape[42:48].mean())),
        ("face-size", face_size),
    ],
)
def test_known_errors(tmp_path, photos, perfect, normaliser, length):
    jaw_only = np.where(np.arange(68) < 17, 3 + 4j, 0)
    results = saved(tmp_path, [moved(record, jaw_only) for record in perfect])
    expected = [100 * 5 * 17 / 68 / length(shape_of(record.faces[0])) for record in perfect]
    assert np.allclose(facelm.evaluate(results, photos, normaliser=normaliser)[0].errors, expected)
    assert np.allclose(facelm.evaluate(results, photos, normaliser=normaliser, subset="49")[0].errors, 0)


def test_misses_count_and_faces_match_by_position(tmp_path, photos, perfect):
    records = [
        *perfect[:2],
        moved(perfect[2], 90, 0),
        moved(perfect[3], 90),
        replace(perfect[4], status="no_face", faces=()),
    ]
    done = run("evaluate", saved(tmp_path, records), "--truth", photos, "--json", "--plot", tmp_path / "curves.png")
    printed = json.loads(done.stdout)
    assert (printed["normaliser"], printed["subset"]) == ("eye-corners", "all") and "have no record" in done.stderr
    expected = {"faces": 6, "missed": 3, "mean": 0, "failure_rate": 0.5, "auc": 0.5, "extra_faces": 2}
    assert expected.items() <= printed["results"][0].items()
    assert Image.open(tmp_path / "curves.png").width > 500
    (tmp_path / "others.csv").write_text("image,x0,y0,x1,y1\n02.jpg,150,0,300,230")
    assert facelm.evaluate(tmp_path / "results.jsonl", photos, other_faces=tmp_path / "others.csv")[0].extra_faces == 1


def test_the_truth_of_other_photos_is_noticed(tmp_path, photos, perfect):
    namesakes = [replace(moved(record, 200), width=500) for record in perfect]
    with pytest.raises(facelm.FacelmError, match="different photos"):
        facelm.evaluate(saved(tmp_path, namesakes), photos)
    with pytest.raises(facelm.FacelmError, match="none of its photos"):
        facelm.evaluate(saved(tmp_path, [replace(perfect[0], image="other.jpg")]), photos)


def test_a_torn_result_file_names_its_line(tmp_path, photos, results):
    (tmp_path / "torn.jsonl").write_bytes(results.read_bytes()[:-100])
    assert "torn.jsonl: line 6" in run("evaluate", tmp_path / "torn.jsonl", "--truth", photos, status=1).stderr
