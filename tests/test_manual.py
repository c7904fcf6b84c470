"""The manual's links lead somewhere, its commands run, and its table of fields is the code's."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import click
import pytest
from conftest import FACELM, posix_only, run
from facelm_cli.main import facelm as commands

import facelm
from facelm.core.fields import fields_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EVERYDAY = ["README.md", "docs/annotating.md", "docs/measuring.md", "docs/video.md", "docs/blur.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", Path(ROOT, page).read_text("utf-8"), re.DOTALL)


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_every_command_in_the_manual_and_the_help_is_well_formed():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    lines += [line.strip(" $") for line in run("--help").stdout.decode().splitlines() if "$ facelm" in line]
    parts = [shlex.split(part, comments=True) for line in lines for part in line.split(" | ")]
    calls = [words[1:] for words in parts if words[:1] == ["facelm"]]
    assert len(calls) > 60
    for name, *words in calls:
        context = click.Context(commands)
        commands.get_command(context, name).make_context(name, words, context)


@posix_only
@pytest.mark.parametrize("page", EVERYDAY)
def test_the_everyday_pages_run_as_they_are_written(here, photos, plain, page):
    shutil.copytree(photos, "labelled")
    shutil.copytree(photos, "photos", ignore=shutil.ignore_patterns("*.pts", "0[2-5].jpg"))
    for source, name in ((photos / "00.jpg", "photo.jpg"), (plain, "interview.mp4"), (plain, "clips/a.mp4")):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(source, name)
    facelm.localize_to("faces.jsonl", "photos", jobs=1)
    environment = os.environ | {"PATH": f"{Path(FACELM).parent}{os.pathsep}{os.environ['PATH']}"}
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    # The others wait for a person or for a cluster, and have tests of their own.
    runnable = [
        line for line in lines if "facelm " in line and not re.search("review|corrected|scheduler|train ", line)
    ]
    assert runnable
    for line in runnable:
        done = subprocess.run(["bash", "-o", "pipefail", "-c", line], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
    for block in blocks(page, "python"):
        exec(block, {})


def test_the_table_of_fields_is_the_codes():
    manual = (ROOT / "docs/formats.md").read_text("utf-8")
    for owner in (facelm.Record, facelm.Face):
        assert "".join(f"| `{each.name}` | {each.meaning} |\n" for each in fields_of(owner)) in manual


@posix_only
def test_a_terminal_gets_a_table_and_a_command_that_saves(here, photos):
    import pty

    reader, terminal = pty.openpty()
    subprocess.run([FACELM, "localize", photos / "00.jpg"], stdout=terminal, check=True)
    title, row, hint = os.read(reader, 4096).decode().splitlines()
    assert title.split()[:2] == ["faces", "score"] and row.split()[0] == "1"
    run(*shlex.split(hint.partition(": facelm ")[2]))
    assert len(next(facelm.read_results("faces.jsonl")).faces) == 1
