"""How time and memory grow: with workers, photos, records and exemplars."""

import itertools
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2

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
    for count, jobs in ((1000, 1), (1000, 2), (10_000, 2)):
        folder = _fresh(bench.out / "many")
        for number, photo in zip(range(count), itertools.cycle(bench.afw_photos)):
            (folder / f"{number}.jpg").symlink_to(Path(photo).absolute())
        costs[count, jobs] = run(
            FACELM,
            "localize",
            folder,
            "--jobs",
            jobs,
            "-o",
            bench.out / "many.jsonl",
            repeats=3 if count == 1000 else 1,
        )
        yield f"localize {count} photos, --jobs {jobs}", str(costs[count, jobs])
    yield "2 jobs against 1", f"{costs[1000, 1].seconds / costs[1000, 2].seconds:.2f} times the throughput"
    yield from _records(bench, 100_000, costs[10_000, 2].seconds * 10)


def commands(bench: Bench) -> Rows:
    """The remaining commands, at their defaults, and the quick ones through the API too. IMM is its first 60 photos."""
    out, imm = bench.out, bench.data / "imm"
    yield from zip(("build-db, 300-W", "train-weights, 300-W"), map(str, bench.voting_costs))
    for stage in ("svm", "refiner", "detector"):
        for name, datasets in (("IMM", sorted(imm.glob("*.asf"))[:60]), ("300-W", bench.training)):
            yield (
                f"train-{stage}, {name}",
                str(run(FACELM, f"train-{stage}", *datasets, "-o", out / f"{stage}-{name}.h5")),
            )
    some, svm, results = sorted(imm.glob("*.jpg"))[::24], out / "svm-IMM.h5", out / "afw.h5"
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
    facelm.localize_to(results, bench.afw_photos)
    quick: list[tuple[list[object], Callable[[], object]]] = [
        (["info"], facelm.info),
        (["evaluate", results, "--truth", bench.folder("AFW")], partial(facelm.evaluate, results, bench.folder("AFW"))),
        (
            ["export", results, "-o", out / "afw.json", "--overwrite"],
            partial(facelm.export, results, out / "afw.json", overwrite=True),
        ),
        (["draw", results, "-o", out / "drawn"], partial(facelm.draw, results, out / "drawn")),
        (["report", results, "-o", out / "afw.html"], partial(facelm.report, results, out / "afw.html")),
    ]
    for words, call in quick:
        yield f"{words[0]}, AFW", f"{run(FACELM, *words)}; by the API {seconds(call):.2f} s"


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


def _records(bench: Bench, count: int, making: float) -> Rows:
    results, truth = bench.out / "records.jsonl", _fresh(bench.out / "truth")
    made = list(facelm.localize(bench.afw_photos))
    with results.open("wb") as file:
        for number, record in zip(range(count), itertools.cycle(made)):
            file.write(encode_record(replace(record, image=str(truth / f"{number}.jpg"))))
            (truth / f"{number}.jpg").symlink_to(Path(record.image).absolute())
            shutil.copyfile(Path(record.image).with_suffix(".pts"), truth / f"{number}.pts")
    exported = _fresh(bench.out / "exported")
    jobs = {
        f"export to {kind}": ["export", results, "-f", kind, "-o", exported / f"{kind}.{kind}"]
        for kind in ("h5", "csv", "coco", "cvat", "dlib", "pts")
    }
    jobs |= {f"evaluate {path.suffix}": ["evaluate", path, "--truth", truth] for path in (results, exported / "h5.h5")}
    for name, words in (jobs | {"report": ["report", results, "-o", exported / "report.html"]}).items():
        os.sync()  # Or this command would pay for the last one's writes.
        cost = run(FACELM, *words, repeats=2 if words[0] == "evaluate" else 1)  # The first reads labels from disk.
        yield f"{name}, {count} records", f"{cost}: {making / cost.seconds:.0f} times as fast as 2 jobs made them"
    shutil.rmtree(exported)
    shutil.rmtree(truth)


def _fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
