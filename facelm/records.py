"""What goes in and what comes out: labelled faces, and the result record of an image."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from facelm.geometry import Array, to_complex

Status = Literal["ok", "no_face", "error"]
CONFIDENT_WITHIN = 0.05  # A confidence is the chance that a point is within this many face sizes of its label.


@dataclass(frozen=True, eq=False, slots=True)
class Face:
    """Coordinates are (x, y), 0-based, with pixel centres at whole numbers, in the image as a viewer shows it."""

    box: tuple[float, float, float, float]  # x0, y0, x1, y1
    score: float
    points: Array  # (L, 2)
    confidence: Array  # (L,)
    visible: Array  # (L,) bool
    rhat: float | None = None  # Gibbs sampling's convergence figure.

    @property
    def shape(self) -> Array:
        return to_complex(self.points)


@dataclass(frozen=True, eq=False, slots=True)
class Record:
    """The result for one image. Faces come best score first."""

    image: str
    status: Status
    width: int = 0
    height: int = 0
    faces: tuple[Face, ...] = ()
    error: str = ""
    run: str = ""  # A fingerprint of the model and settings.


class Annotation(NamedTuple):
    """One labelled face."""

    image: str
    shape: Array
    source: str  # The file that labels it.
    size: tuple[int, int] | None = None  # The image's width and height, if that file states them.


class Estimate(NamedTuple):
    """What a method makes of one face."""

    shape: Array
    confidence: Array
    rhat: float | None = None
