"""How time and memory grow: with workers, photos, records and exemplars."""

import itertools
import json
import os
import shutil
import subprocess
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import cv2
import numpy as np

import facelm
from benchmarks.imm_figures import sweep_seconds
from benchmarks.measure import FACELM, ROOT, Bench, Rows, one_core, run, seconds
from facelm.core.geometry import Frame
from facelm.io import artifacts
from facelm.io.photos import open_picture
from facelm.io.results.jsonl import encode_record
from facelm.methods.gibbs.tables import build_tables


def batches(bench: Bench) -> Rows:
    """Links to AFW's distinct photos, over and over."""
    costs = {}
    for count, jobs in ((1000, 1), (1000, 2), (5000, 2)):
        folder = _fresh(bench.out / "many")
        for number, photo in zip(range(count), itertools.cycle(bench.afw_photos)):
            (folder / f"{number}.jpg").symlink_to(Path(photo).absolute())
        costs[count, jobs] = run(
            FACELM,
            "localize",
            folder,
            "--jobs",
            jobs,
            "--overwrite",
            "-o",
            bench.out / "many.jsonl",
            repeats=3 if count == 1000 else 1,
        )
        yield f"localize {count} photos, --jobs {jobs}", str(costs[count, jobs])
    yield "2 jobs against 1", f"{costs[1000, 1].seconds / costs[1000, 2].seconds:.2f} times the throughput"


def commands(bench: Bench) -> Rows:
    """The papers' stages, at their defaults. IMM is its first 60 photos."""
    out, imm = bench.out, bench.data / "imm"
    yield "build-db, 300-W", str(run(FACELM, "build-db", *bench.training, "-o", out / "db.h5"))
    yield "train-weights, 300-W", str(run(FACELM, "train-weights", out / "db.h5", "-o", out / "weights.h5"))
    for stage in ("svm", "refiner", "detector"):
        for name, datasets in (("IMM", sorted(imm.glob("*.asf"))[:60]), ("300-W", bench.training)):
            yield (
                f"train-{stage}, {name}",
                str(run(FACELM, f"train-{stage}", *datasets, "-o", out / f"{stage}-{name}.h5")),
            )
    some, svm = sorted(imm.glob("*.jpg"))[::24], out / "svm-IMM.h5"
    cost = run(FACELM, "build-tables", *some, "--model", svm, "-o", out / "tables.h5")
    yield (
        f"build-tables, {len(some)} IMM photos",
        f"{cost}; {(out / 'tables.h5').stat().st_size / len(some) / 1e6:.1f} MB a photo",
    )
    yield "localize --tables, the same", str(run(FACELM, "localize", "--model", svm, "--tables", out / "tables.h5"))
    cv2.imwrite(str(out / "24mp.jpg"), cv2.resize(cv2.imread(str(some[0])), (5656, 4242)))
    yield "Gibbs sampling, 24 megapixels", str(run(FACELM, "localize", out / "24mp.jpg", "--model", svm))
    facelm.train_svm(imm, out / "svm-paper.h5", config=(paper := ROOT / "configs/vogt2015.toml"))
    yield (
        "Gibbs sampling, the paper's settings",
        str(run(FACELM, "localize", some[0], "--model", out / "svm-paper.h5", "--config", paper)),
    )
    model, picture = artifacts.load(out / "svm-paper.h5")[1], open_picture(some[0], colour=True)
    for width in (160, 320, 640, 1280):
        tables = build_tables(picture, Frame(0j, 640 / width + 0j), width, width * 3 // 4, model)
        yield (
            f"a sweep at {width}×{width * 3 // 4}",
            f"{1000 * sweep_seconds(tables, model, facelm.Config().sampling, 500):.3f} ms",
        )


def exemplars(bench: Bench) -> Rows:
    """Up to the 17,685 of Smith et al., from augmented copies of the training faces."""
    cases = [(open_picture(photo).level(1).pixels, [box]) for photo, box in list(bench.boxes("AFW").items())[::6]]
    config, database, weights = (
        bench.out / "exemplars.toml",
        bench.out / "scaled-db.h5",
        bench.out / "scaled-weights.h5",
    )
    for count in (1768, 4421, 8842, 17_685):
        config.write_text(f"[database]\nexemplars = {count}\n")
        built = run(FACELM, "build-db", *bench.training, "--config", config, "-o", database)
        trained = run(FACELM, "train-weights", database, "-o", weights)
        opening, localizer = seconds(partial(artifacts.load, weights), 1), facelm.Localizer(weights)
        with one_core():
            query = min(seconds(partial(list, itertools.starmap(localizer, cases)), 1) for _ in range(2)) / len(cases)
        store = f"store {weights.stat().st_size / 1e6:.0f} MB, opens in {1000 * opening:.0f} ms"
        yield f"{count} exemplars", f"build {built}; weights {trained}; {store}; a face {1000 * query:.1f} ms"


def records(bench: Bench) -> Rows:
    """The stages after `localize`, on AFW's photos and on those over and over."""
    making = run(FACELM, "localize", *bench.afw_photos * 4, "--jobs", 2).seconds / (4 * len(bench.afw_photos))
    made = list(facelm.localize(bench.afw_photos))
    for count in (len(made), 100_000):
        results, truth, out = bench.out / "records.jsonl", _fresh(bench.out / "truth"), _fresh(bench.out / "exported")
        with results.open("wb") as file:
            for number, record in zip(range(count), itertools.cycle(made)):
                file.write(encode_record(replace(record, image=str(truth / f"{number}.jpg"))))
                (truth / f"{number}.jpg").symlink_to(Path(record.image).absolute())
                shutil.copyfile(Path(record.image).with_suffix(".pts"), truth / f"{number}.pts")
        jobs: dict[str, list[object]] = {
            f"export to {kind}": ["export", results, "-f", kind, "-o", out / f"{kind}.{kind}"]
            for kind in ("h5", "csv", "coco", "cvat", "dlib", "tps", "pts", "labelme")
        }
        jobs["filter"] = ["filter", results, "--min-size", 80, "--max-yaw", 30]
        jobs["evaluate"] = ["evaluate", results, "--truth", truth]
        jobs["check"] = ["check", truth]
        jobs["report"] = ["report", results, "-o", out / "report.html"]
        if count == len(made):
            jobs["crop"] = ["crop", results, "--style", "arcface", "-o", out / "crops"]
            jobs["export to yolo"] = ["export", results, "-f", "yolo", "-o", out / "yolo"]
            jobs["blur"] = ["blur", results, "-o", out / "hidden"]
            jobs["draw"] = ["draw", results, "-o", out / "drawn"]
        yield f"review, {count} records", _review_times(results, out / "corrected.jsonl")
        for name, words in jobs.items():
            os.sync()  # Or this command would pay for the last one's writes.
            cost = run(FACELM, *words)
            yield (
                f"{name}, {count} records",
                f"{cost}: {making * count / cost.seconds:.1f} times as fast as 2 jobs made them",
            )
    shutil.rmtree(out)
    shutil.rmtree(truth)


def _review_times(results: Path, output: Path) -> str:
    """As the page would ask. Its own drawing is not included."""

    def ask(path: str, body: object = None) -> bytes:
        request = Request(address + path, body and json.dumps(body).encode(), {"Content-Type": "application/json"})  # type: ignore[arg-type]
        with urlopen(request) as response:
            return response.read()

    start = time.perf_counter()
    with subprocess.Popen(
        [FACELM, "-q", "review", results, "-o", output, "--no-browser"], stdout=subprocess.PIPE
    ) as server:
        assert server.stdout
        address = server.stdout.readline().decode().strip()
        ask("state")
        queue = json.loads(ask("queue/unreviewed"))
        ask(f"records/{queue[0]}/photo")
        opening = time.perf_counter() - start
        time.sleep(3)  # The model loads while a person looks at the first face.
        showing = (
            seconds(lambda: [ask(f"records/{number}{part}") for number in queue[1:11] for part in ("", "/photo")], 1)
            / 10
        )
        points = json.loads(ask(f"records/{queue[11]}"))["faces"][0]["points"]
        pins = [[points[0][0] + 40, points[0][1]], *[[None, None]] * (len(points) - 1)]
        refitting = seconds(partial(ask, f"records/{queue[11]}/refit", {"points": points, "pins": pins}), 1)
        server.terminate()
    return f"opens in {opening:.1f} s; a photo in {1000 * showing:.0f} ms; a refit in {1000 * refitting:.0f} ms"


def memory(bench: Bench) -> Rows:
    """The largest inputs."""
    portrait = cv2.imread(next(iter(bench.boxes("IBUG"))))
    photos = {
        "a crowd of 500": np.tile(cv2.resize(portrait, (120, 120)), (20, 25, 1)),
        "250 megapixels": cv2.resize(portrait, (15_800, 15_800)),
    }
    for name, pixels in photos.items():
        cv2.imwrite(str(bench.out / "large.jpg"), pixels)
        cost = run(FACELM, "localize", bench.out / "large.jpg", "--overwrite", "-o", bench.out / "large.jsonl")
        yield name, f"{cost}; {facelm.Summary.of(facelm.read_results(bench.out / 'large.jsonl'))}"


def _fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
