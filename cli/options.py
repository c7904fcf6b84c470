"""Options that several commands share."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def command(name: str, *examples: str, **settings: Any) -> Callable[[Callable[..., None]], click.Command]:
    # After \b, click leaves a paragraph's lines as they are.
    return click.command(name, epilog="\n  ".join([f"\b\nExample{'s' * (len(examples) > 1)}:", *examples]), **settings)


def output(description: str, metavar: str = "FILE") -> Decorator:
    return together(click.option("-o", "--output", required=True, metavar=metavar, help=description), overwrite)


overwrite = click.option("--overwrite", is_flag=True, help="Replace an output even if that loses something.")
config = click.option("--config", metavar="FILE", help="Settings in TOML, over the defaults.")
model = click.option(
    "--model", multiple=True, metavar="PATH", help="An artifact or a folder of them; may repeat. [default: bundled]"
)
root = click.option("--root", metavar="FOLDER", help="Where the photos are, if not where the file says.")
scheme = click.option("--scheme", metavar="NAME|FILE", help="The landmark scheme, if it is not recognised.")
schemes = click.option(
    "--scheme", multiple=True, metavar="NAME|FILE", help="A built-in scheme or a TOML file; may repeat."
)
label_frame = click.option(
    "--label-frame",
    type=click.Choice(["shown", "stored", "y-up"]),
    help="If the labels do not tell: they are on the photo as shown, on its stored pixels, or have y from the bottom.",
)
backgrounds = click.option("--backgrounds", multiple=True, metavar="FOLDER", help="Photos without faces; may repeat.")
method = click.option(
    "--method", type=click.Choice(["network", "voting", "gibbs"]), help="Which to use, if the model has several."
)
covered = click.option(
    "--covered", metavar="FILE", help="For a network: CSV with the columns image and covered_points."
)
network_data = together(
    click.option("--scenes", metavar="FILE", help="For a network: CSV with a box for every face of its photos."),
    click.option("--trunk", metavar="FILE", help="The pretrained trunk's .safetensors, or 'none'. [default: download]"),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
training = together(click.argument("datasets", nargs=-1, required=True), schemes, label_frame, root, config)
videos = together(
    click.option("--videos", is_flag=True, help="Also take the videos in folders that have photos."),
    click.option("--no-smoothing", "smoothing", flag_value=False, default=None, help="Do not steady a video's points."),
)


def regions(smallest: str = "[default: 24; less in small photos, more from 1.6 megapixels]") -> Decorator:
    return together(
        click.option("--boxes", metavar="FILE", help="Face boxes: a 300-W .mat, or CSV with image,x0,y0,x1,y1."),
        click.option(
            "--detector", metavar="FILE", help="A detector artifact, OpenCV's YuNet .onnx file, or 'bundled'."
        ),
        click.option(
            "--min-face", type=click.IntRange(12), metavar="PIXELS", help=f"The smallest to look for. {smallest}"
        ),
    )


def finding(*smallest: str) -> Decorator:
    """For every command that finds faces."""
    return together(
        model,
        method,
        regions(*smallest),
        click.option("--max-faces", type=click.IntRange(1), help="Keep only the best so many faces of each photo."),
        click.option(
            "--every", type=click.IntRange(1), default=1, metavar="N", help="Take every Nth frame of a video."
        ),
        click.option(
            "-j", "--jobs", type=click.IntRange(1), help="How many to work on at once. [default: the cores available]"
        ),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
        config,
    )


class WithTruth(click.Command):
    """Lets `--truth` take every word up to the next option, as a shell's wildcard needs."""

    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in words:
            if spelled[-2:-1] == ["--truth"] and not word.startswith("-"):
                spelled.append("--truth")
            spelled.append(word)
        return super().parse_args(context, spelled)


def with_stdin(inputs: Sequence[str]) -> Iterable[str]:
    """The inputs, with the names on stdin in the place of "-"."""
    if "-" not in inputs:
        return inputs
    return (name for given in inputs for name in (_names_on_stdin() if given == "-" else [given]))


def exit_if(failed: int) -> None:
    if failed:
        sys.exit(1)


def _names_on_stdin() -> Iterator[str]:
    """Names end in NUL if the first piece that arrives has one, else in line breaks."""
    held, separator = b"", b""
    while piece := os.read(sys.stdin.fileno(), 1 << 16):
        held = held + piece if separator else (held + piece).removeprefix(b"\xef\xbb\xbf")
        separator = separator or next((mark for mark in (b"\0", b"\n", b"\r") if mark in held), b"")
        if separator:
            *names, held = held.split(separator)
            yield from _decoded(names, separator)
    yield from _decoded([held], separator)


def _decoded(names: list[bytes], separator: bytes) -> Iterator[str]:
    return (os.fsdecode(name if separator == b"\0" else name.removesuffix(b"\r")) for name in names if name.strip())
