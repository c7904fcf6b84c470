"""Cumulative error curves, and how a figure becomes a file's bytes."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.evaluation.scoring import Score
from facelm.io.files import PathLike, split_suffix
from facelm.io.stamps import DRAWN
from facelm.runtime.messages import printable

PLOT_FORMATS = ("png", "svg", "pdf")


class Curve(NamedTuple):
    """What a curve needs of a `Score`."""

    name: str
    normaliser: str
    subset: str
    threshold: float
    errors: Array


def draw_curves(axes: Axes, scores: Sequence[Score | Curve]) -> None:
    """The share of all labelled faces, missed ones included, whose error is at most each value."""
    steps = np.linspace(0, 1.5 * scores[0].threshold, 400)
    lines = [
        axes.plot(steps, np.sort(each.errors).searchsorted(steps, "right") / len(each.errors))[0] for each in scores
    ]
    legend = axes.legend(lines, [f" {printable(score.name)}" for score in scores], loc="lower right", fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set_xlabel(f"mean error, % of {scores[0].normaliser} (subset: {scores[0].subset})", parse_math=False)
    axes.set(ylabel="share of faces", xlim=(0, steps[-1]), ylim=(0, 1))
    axes.grid(alpha=0.3)


def curves_figure(scores: Sequence[Score | Curve]) -> Figure:
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    draw_curves(figure.subplots(), scores)
    return figure


def plot_format(path: PathLike) -> str:
    if (suffix := split_suffix(str(path))[1][1:]) not in PLOT_FORMATS:
        raise FacelmError(f"{path}: a plot's name must end in .png, .svg or .pdf")
    return suffix


def render(figure: Figure, kind: str = "png") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=110, metadata={"Creator": DRAWN})
    return buffer.getvalue()
