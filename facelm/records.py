"""What goes in and what comes out: labelled faces, and the result record of an image."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from facelm.geometry import Array, bounding_box, to_complex, to_xy

Box = tuple[float, float, float, float]  # x0, y0, x1, y1
Status = Literal["ok", "no_face", "error"]
CONFIDENT_WITHIN = 0.05  # A confidence is the chance that a point is within this many face sizes of its label.


@dataclass(frozen=True, eq=False, slots=True)
class Face:
    """Coordinates are (x, y), 0-based, with pixel centres at whole numbers, in the image as a viewer shows it."""

    box: Box
    score: float
    points: Array  # (L, 2)
    confidence: Array  # (L,)
    visible: Array  # (L,) bool
    rhat: float | None = None  # Gibbs sampling's convergence figure.

    @classmethod
    def of_shape(cls, shape: Array) -> "Face":
        """A face of which only the points are known."""
        return cls(
            tuple(bounding_box(shape).tolist()), 1.0, to_xy(shape), np.ones(len(shape)), np.ones(len(shape), bool)
        )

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


@dataclass(frozen=True)
class Summary:
    """How many records have each status, and how many faces they hold."""

    ok: int = 0
    no_face: int = 0
    error: int = 0
    faces: int = 0

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Summary":
        counts: Counter[str] = Counter()
        for record in records:
            counts[record.status] += 1
            counts["faces"] += len(record.faces)
        return cls(**counts)

    @property
    def images(self) -> int:
        return self.ok + self.no_face + self.error

    def __str__(self) -> str:
        found = f"{self.ok} with faces ({self.faces} in all)"
        return f"{self.images} image{'s' * (self.images != 1)}: {found}, {self.no_face} without, {self.error} failed"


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
