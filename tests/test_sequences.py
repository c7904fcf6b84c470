"""Random sequences of commands and of a user's edits, over one small folder."""

import csv
import json
import os
import shutil
import tempfile
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from PIL import Image

import facelm
from facelm.batch import workers
from facelm.batch.job import Processor
from facelm.io.files import file_fingerprint

RESULTS = st.sampled_from(["a.jsonl", "b.jsonl", "c.csv"])
FOLDERS = st.sampled_from(["monday", "tuesday"])
TINTS = [(red, 0, blue) for red in (0, 120, 240) for blue in (0, 120, 240)]


def tint_of(path):
    """Each photo has a corner of its own colour, by which a drawing tells which one it shows."""
    return min(TINTS, key=lambda tint: abs(np.asarray(Image.open(path), int)[4, 4] - tint).sum())


def held(path):
    """Each face by its photo's content, and who placed it."""
    records = facelm.read_results(path) if os.path.exists(path) else ()
    return {(record.content, face.origin) for record in records for face in record.faces}


class Folder(RuleBasedStateMachine):
    stock = ()  # Photos of one size.

    def __init__(self):
        super().__init__()
        self.corrected, self.unused = set(), list(self.stock)
        self.tints = {file_fingerprint(path): tint_of(path) for path in self.stock}

    @initialize()
    def begin(self):
        os.chdir(tempfile.mkdtemp(dir=self.stock[0].parent))
        for name in ("monday/a.png", "monday/b.png", "tuesday/a.png"):
            Path(name).parent.mkdir(exist_ok=True)
            shutil.copy(self.unused.pop(), name)
        facelm.localize_to("a.jsonl", "monday")
        facelm.export("a.jsonl", "c.csv")

    @contextmanager
    def keeping(self, output, may_go=lambda content: False):
        """A command may refuse. But of what its output held, nothing is lost unless `may_go`."""
        before = held(output)
        with suppress(facelm.FacelmError):
            yield
        assert all(origin == "model" and may_go(content) for content, origin in before - held(output))

    @rule(folder=FOLDERS, output=RESULTS, resume=st.booleans())
    def localize(self, folder, output, resume):
        present = {file_fingerprint(path) for path in Path().glob("*day/*.png")}
        with self.keeping(output, lambda content: content not in present):  # Its photo has been replaced.
            facelm.localize_to(output, folder, resume=resume)

    @rule(source=RESULTS, output=RESULTS, least=st.sampled_from([1, 9999]))
    def filter(self, source, output, least):
        still_there = {content for content, _ in held(source)} if source != output else set()
        with self.keeping(output, still_there.__contains__):
            facelm.filter(source, output, min_size=least)

    @rule(source=RESULTS, output=RESULTS)
    def export(self, source, output):
        with self.keeping(output):
            facelm.export(source, output)
            assert held(output) == held(source)

    @rule(source=RESULTS)
    def draw_and_crop(self, source):
        with tempfile.TemporaryDirectory() as out, suppress(facelm.FacelmError):
            meant = {self.tints[record.content] for record in facelm.read_results(source) if record.content}
            facelm.draw(source, f"{out}/drawn")
            assert {tint_of(path) for path in Path(out).rglob("*.png")} <= meant
            facelm.crop(source, f"{out}/crops")
            lines = Path(out, "crops/index.jsonl").read_text().splitlines()
            assert {tint_of(json.loads(line)["image"]) for line in lines} <= meant

    @rule(name=RESULTS)
    def sort(self, name):
        if os.path.exists(name):
            before, lines = held(name), Path(name).read_text().splitlines(keepends=True)
            titles = name.endswith(".csv")
            Path(name).write_text("".join(lines[:titles] + lines[titles:][::-1]))
            assert held(name) == before

    @rule()
    def concatenate(self):
        if os.path.exists("b.jsonl"):
            both = held("a.jsonl") | held("b.jsonl")
            Path("a.jsonl").write_bytes(Path("a.jsonl").read_bytes() + Path("b.jsonl").read_bytes())
            assert held("a.jsonl") == both - {(content, "model") for content, origin in both if origin == "corrected"}

    @rule()
    def move_a_point(self):
        rows = list(csv.DictReader(Path("c.csv").read_text().splitlines()))
        if row := next((row for row in rows if row.get("x_0")), None):
            row["x_0"] = "1.5"
            self.corrected.add(row["content"].lstrip("'"))
            with open("c.csv", "w", newline="") as file:
                csv.writer(file).writerows([rows[0].keys(), *(each.values() for each in rows)])
            assert "corrected" in dict(held("c.csv")).values()

    @rule(folder=FOLDERS)
    def replace_a_photo(self, folder):
        if self.unused:
            shutil.copy(self.unused.pop(), f"{folder}/a.png")

    @rule()
    def move_the_folders(self):
        for old, new in (("monday", "away"), ("tuesday", "monday"), ("away", "tuesday")):
            os.rename(old, new)

    @invariant()
    def only_people_change_origins(self):
        for content, origin in held("a.jsonl") | held("b.jsonl") | held("c.csv"):
            assert origin == "model" or (origin == "corrected" and content in self.corrected)


@pytest.fixture
def without_workers(monkeypatch):
    """Starting a process for each of hundreds of runs would take minutes."""
    loaded = {}

    @contextmanager
    def in_this_process(job, _):
        if job.folder not in loaded:
            loaded[job.folder] = Processor(job)
        yield (lambda task: list(loaded[job.folder](task))), 1

    monkeypatch.setattr(workers, "local_workers", in_this_process)


def test_no_sequence_loses_work_or_shows_another_photo(tmp_path, photos, without_workers):
    for number, tint in enumerate(TINTS):
        pixels = np.array(Image.open(photos / f"{number % 6:02}.jpg"))
        pixels[:9, :9] = tint
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    Folder.stock = sorted(tmp_path.glob("*.png"))
    with chdir(tmp_path):
        run_state_machine_as_test(Folder, settings=settings(max_examples=30, stateful_step_count=16))
