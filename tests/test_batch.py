"""Pipelines, long runs and clusters, with real processes."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from clips import write_clip
from conftest import FACELM, posix_only, run, wait_until
from distributed import LocalCluster
from PIL import Image
from test_artifacts import limit_files

import facelm
from facelm.batch import cluster

MEASURES = ["yaw", "pitch", "roll", "size", "sharpness", "eye_openness", "mouth_openness", "eyes_closed", "pupils"]


@pytest.fixture(scope="module")
def many(tmp_path_factory, photos):
    folder = tmp_path_factory.mktemp("many")
    for number in range(60):
        shutil.copy(photos / f"{number % 6:02}.jpg", folder / f"{number:02}.jpg")
    (folder / "30.jpg").write_text("broken")
    return folder


@pytest.fixture(scope="module")
def unbroken(many):
    return run("localize", many, "--jobs", 1, status=1).stdout


def start(*words, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    return subprocess.Popen([FACELM, *map(str, words)], **pipes, **options)


def lines(paths):
    return b"".join(os.fsencode(path) + b"\n" for path in paths)


def unsealed(path):
    return re.sub(rb',"check":"\w+"', b"", path.read_bytes())


def test_records_follow_the_contract_whatever_the_jobs(many, unbroken):
    done = run("localize", many, "--jobs", 3, status=1)
    assert done.stdout == unbroken and "60 images: 59 with faces" in done.stderr and "\r" not in done.stderr
    records = list(map(json.loads, unbroken.splitlines()))
    assert [record["image"] for record in records] == sorted(map(str, many.iterdir()))
    assert list(records[0]["faces"][0]) == ["box", "score", "points", "confidence", "visible", "covered", *MEASURES]
    assert (records[0]["status"], records[0]["width"], records[0]["height"]) == ("ok", 240, 230)
    assert (records[30]["status"], records[30]["faces"]) == ("error", [])


@posix_only
def test_names_on_stdin_by_line_or_nul(tmp_path, photos):
    odd = [shutil.copy(photos / "00.jpg", tmp_path / os.fsdecode(name)) for name in (b"a\nb.jpg", b"\xff -$(x).JPG")]
    for names, stdin in ((odd, b"\0".join(map(os.fsencode, odd))), (odd[1:], b"\r\n" + os.fsencode(odd[1]) + b"\r\n")):
        records = map(json.loads, run("localize", "-", stdin=stdin).stdout.splitlines())
        assert [(record["image"], record["status"]) for record in records] == [(str(name), "ok") for name in names]


def test_a_pipeline_into_evaluate(photos):
    found = run("localize", "-", stdin=lines(photos.glob("*.jpg"))).stdout
    (figures,) = json.loads(run("evaluate", "-", "--truth", photos, "--json", stdin=found).stdout)["results"]
    assert (figures["faces"], figures["missed"]) == (6, 0) and figures["mean"] < 3


def test_records_stream_and_a_closed_pipe_ends_quietly(photos):
    with start("localize", "-") as process:
        process.stdin.write(lines([photos / "00.jpg"]))
        assert json.loads(process.stdout.readline())["status"] == "ok"
        process.stdout.close()
        process.stdin.write(lines([photos / "01.jpg"]))
        assert process.wait(60) == 0
        assert not [line for line in process.stderr if b"DXGI" not in line]  # ONNX Runtime's remark under Wine.


def test_a_killed_worker_loses_nothing(many, unbroken):
    with start("localize", "-", "--jobs", 2) as process:
        paths = sorted(many.iterdir())
        process.stdin.write(lines(paths[:20]))
        first = process.stdout.readline()
        for worker in psutil.Process(process.pid).children(recursive=True):
            if "facelm.batch.workers" in worker.cmdline():
                worker.kill()
        assert first + process.communicate(lines(paths[20:]))[0] == unbroken


@posix_only
@pytest.mark.parametrize(("suffix", "how"), [("jsonl", "SIGKILL"), ("h5", "SIGINT"), ("csv", "SIGTERM")])
def test_resume_gives_the_bytes_of_an_unbroken_run(tmp_path, many, suffix, how):
    output, journal = tmp_path / f"out.{suffix}", tmp_path / f"out.{suffix}.journal"
    with start(
        "localize", "-", "-o", output, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        process.stdin.write(lines(sorted(many.iterdir())[:10]))
        wait_until(lambda: journal.exists() and journal.read_bytes().count(b"\n") == 10)
        assert "another run" in run("localize", many, "-o", output, status=1).stderr
        workers = psutil.Process(process.pid).children()
        process.send_signal(getattr(signal, how))
        assert process.wait(60) != 0 and b"Traceback" not in process.stderr.read()
    wait_until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))
    assert not output.exists()
    journal.write_bytes(journal.read_bytes()[:-50])
    assert "other settings" in run("localize", many, "-o", output, "--resume", "--min-face", 60, status=1).stderr
    assert "9 photos are done" in run("localize", many, "-o", output, "--resume", status=1).stderr
    facelm.localize_to(whole := tmp_path / f"whole.{suffix}", many)
    assert output.read_bytes() == whole.read_bytes() and not journal.exists()
    assert "59 photos are done" in run("localize", many, "-o", output, "--resume", status=1).stderr
    assert output.read_bytes() == whole.read_bytes()


@posix_only
def test_resume_after_a_full_disk(tmp_path, many, unbroken):
    output = tmp_path / "out.jsonl"
    assert "--resume" in run("localize", many, "-o", output, status=1, preexec_fn=limit_files(30_000)).stderr
    run("localize", many, "-o", output, "--resume", status=1)
    assert unsealed(output) == unbroken


def test_resume_takes_in_new_and_changed_photos(tmp_path, photos):
    folder, output = shutil.copytree(photos, tmp_path / "photos"), tmp_path / "out.jsonl"
    facelm.localize_to(output, folder)
    for name in ("0.jpg", "05.jpg"):
        shutil.copy(folder / "00.jpg", folder / name)
    run("localize", folder, "-o", output, "--resume")
    assert unsealed(output) == run("localize", folder).stdout


def test_outputs_spare_inputs_and_annotations(tmp_path, photos, boxes):
    facelm.localize_to(edited := tmp_path / "out.csv", photos / "00.jpg")
    facelm.localize_to(edited, [photos / "00.jpg", photos / "01.jpg"])
    edited.write_text(edited.read_text().replace(",240,230,", ",240,231,"))
    for output, cause in ((edited, "--overwrite"), (boxes, "also an input"), (photos / "00.jpg", ".jsonl")):
        before = output.read_bytes()
        assert cause in run("localize", photos, "--boxes", boxes, "-o", output, status=1).stderr
        assert output.read_bytes() == before


def test_a_photo_without_a_box_gets_an_error_record(tmp_path, photos, boxes):
    other = shutil.copy(photos / "00.jpg", tmp_path / "other.jpg")
    boxed, unboxed = facelm.localize([photos / "00.jpg", other], boxes=boxes)
    assert (boxed.status, unboxed.status) == ("ok", "error") and "no box" in unboxed.error


def test_wrong_usage_exits_with_2(photos):
    for words in (["localize"], ["localize", photos, "--resume"], ["localize", photos, "--jobs", 0], ["nothing"]):
        assert "Usage" in run(*words, status=2).stderr


def test_help_imports_nothing_heavy():
    script = (
        "from facelm_cli.main import facelm; import sys; facelm(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    assert not {b"numpy", b"numba", b"h5py"} & set(subprocess.check_output([sys.executable, "-c", script]).split())


def test_a_dask_cluster_survives_losing_a_worker(tmp_path, many, unbroken):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, paths = f"tcp://127.0.0.1:{port}", sorted(many.iterdir())
    with ExitStack() as stack:

        def dask(*words):
            command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0"]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", str(port))
        victim = dask("worker", address, "--nthreads", "1", "--no-nanny")
        process = stack.enter_context(start("localize", "-", "--scheduler", address))
        process.stdin.write(lines(paths[:50]))
        first = process.stdout.readline()
        victim.kill()
        dask("worker", address, "--nthreads", "2", "--no-nanny")
        assert first + process.communicate(lines(paths[50:]), timeout=120)[0] == unbroken
        clip = write_clip(tmp_path / "clip.mp4", [np.asarray(Image.open(paths[0]))] * 120)
        assert run("localize", clip, "--scheduler", address).stdout == run("localize", clip).stdout


def test_a_run_gives_up_when_no_dask_worker_is_left(monkeypatch, photos):
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 1)
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as workers:

        def names():
            workers.scale(0)
            wait_until(lambda: not workers.scheduler.workers)
            yield photos / "00.jpg"

        with pytest.raises(facelm.FacelmError, match="no worker is left"):
            list(facelm.localize(names(), scheduler=workers.scheduler_address))
