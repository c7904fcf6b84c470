"""The Python interface."""

import inspect
import io
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_info

import facelm
from facelm.io import artifacts
from facelm.pipeline.model import BUNDLED


def test_every_option_is_a_named_keyword(photos):
    for name in set(facelm.__all__) - {"load_config", "FacelmError"}:
        kinds = {parameter.kind for parameter in inspect.signature(getattr(facelm, name)).parameters.values()}
        assert inspect.Parameter.VAR_KEYWORD not in kinds, name
    with pytest.raises(TypeError, match="modle"):
        facelm.localize(photos, modle="mine")
    assert [record.status for record in facelm.localize(photos / "00.jpg", min_face=200)] == ["no_face"]


def test_a_localizer_takes_any_kind_of_image(bundled, astronaut, face):
    Image.fromarray(astronaut).save(file := io.BytesIO(), "PNG")
    for image in (
        Image.fromarray(astronaut),
        file.getvalue(),
        io.BytesIO(file.getvalue()),
        astronaut[:, ::-1][:, ::-1],
    ):
        assert np.array_equal(bundled(image)[0].points, face.points)


@pytest.mark.parametrize("image", [None, 3, b"", b"words", io.StringIO("a"), np.zeros((9, 9)), [[1, 2]]])
def test_what_is_no_image_is_refused(bundled, image):
    with pytest.raises(facelm.FacelmError):
        bundled(image)


@pytest.mark.parametrize(
    "boxes", [(1, 2, 30, 40), [(1, 2, 3)], [(1, 2, "x", 4)], [None], 7, [(0, 0, np.nan, 9)], [(9, 9, 1, 1)]]
)
def test_malformed_boxes_are_refused(bundled, astronaut, boxes):
    with pytest.raises(facelm.FacelmError, match="box"):
        bundled(astronaut, boxes)


def test_faces_come_in_the_order_of_their_boxes(here, bundled, astronaut, face):
    boxes = [(300.0, 300.0, 400.0, 400.0), face.box, (20.0, 400.0, 90.0, 470.0)]
    faces = bundled(astronaut, np.array(boxes))
    assert [each.box for each in faces] == boxes and faces[1].score > 0.8 > 0.3 > faces[0].score
    Image.fromarray(astronaut).save("a.png")
    (here / "boxes.csv").write_text(
        "\n".join(["image,x0,y0,x1,y1", *(",".join(["a.png", *map(str, box)]) for box in boxes)])
    )
    facelm.localize_to("out.csv", "a.png", boxes="boxes.csv")
    assert [each.box for each in next(facelm.read_results("out.csv")).faces] == boxes


def test_results_as_a_table(results, photos):
    table = facelm.to_dataframe(results)
    first = next(facelm.read_results(results))
    assert len(table) == 6 and table.loc[0, ["x_30", "y_30"]].tolist() == first.faces[0].points[30].tolist()
    assert table.loc[0, "eye_openness_right"] == first.faces[0].eye_openness[0] and "track" not in table
    assert facelm.to_dataframe(facelm.localize([photos / "absent.jpg"])).status.tolist() == ["error"]


def test_public_types_hold_no_complex_numbers(bundled, face, results, photos):
    for value in (face, bundled.scheme, facelm.evaluate(results, photos)[0]):
        assert not any(
            np.iscomplexobj(item)
            for name in dir(value)
            if isinstance(item := getattr(value, name), np.ndarray | complex)
        )
    assert isinstance(bundled.scheme, facelm.Scheme) and facelm.__version__[0].isdecimal()


def test_the_callers_warning_filters_are_left_alone(photos):
    # The libraries that facelm stands on add filters of their own when they are imported.
    script = f"""import warnings, cv2, h5py, numba, numpy, onnxruntime, scipy.linalg, PIL.Image, facelm
before = [each for each in warnings.filters]
facelm.Localizer()({str(photos / "00.jpg")!r})
assert warnings.filters == before"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the home folder cannot be moved so")
def test_running_a_network_stores_no_telemetry(photos, tmp_path):
    own = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    script = f"import facelm; assert facelm.Localizer()({str(photos / '00.jpg')!r})"
    subprocess.run([sys.executable, "-c", script], check=True, env=own | {"HOME": str(tmp_path)})
    assert not list(tmp_path.rglob("*onnxruntime*"))


class Landmarks:
    """A PyTorch dataset."""

    def __init__(self, localizer, photos):
        self.localizer, self.photos = localizer, photos

    def __len__(self):
        return len(self.photos)

    def __getitem__(self, number):
        return self.localizer(self.photos[number])[0].points


def test_a_used_localizer_works_in_a_process_pool(bundled, face, astronaut):
    with ProcessPoolExecutor(1) as pool:
        assert np.array_equal(pool.submit(bundled, astronaut).result()[0].points, face.points)


@pytest.mark.parametrize("start", ["spawn", *["fork"] * (sys.platform == "linux")])
def test_a_used_localizer_works_in_a_data_loader(bundled, face, astronaut, start):
    torch = pytest.importorskip("torch")
    loader = torch.utils.data.DataLoader(Landmarks(bundled, [astronaut]), num_workers=1, multiprocessing_context=start)
    assert np.array_equal(next(iter(loader))[0], face.points)


def test_the_callers_thread_settings_stay_as_they_are(astronaut):
    def settings():
        return cv2.getNumThreads(), {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

    opencv, pools = settings()
    assert facelm.Tracker()(astronaut) and facelm.Localizer()(astronaut)
    assert settings()[0] == opencv and settings()[1].items() >= pools.items()


def test_coordinates_are_not_rounded_to_the_networks_8_bits(astronaut):
    graph = artifacts.load(BUNDLED / "network.h5")[1].graph
    (points,), _ = graph(cv2.resize(astronaut[50:190, 155:295], (128, 128))[None])
    assert len(np.unique(points[:, :2])) == 2 * 68
