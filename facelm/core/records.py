"""What goes in and what comes out: labelled faces, and the result record of an image."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from facelm.core.geometry import Array, Frame, bounding_box, to_complex, to_xy
from facelm.core.schemes import Scheme

Box = tuple[float, float, float, float]  # x0, y0, x1, y1
Status = Literal["ok", "no_face", "error"]
# Who placed a face's points: a model alone; a model, and a person accepted or corrected them; or a label file's maker.
Origin = Literal["model", "accepted", "corrected", "labelled"]
# What labels are measured in: the photo as a viewer shows it, its stored pixels, or those with y from the bottom.
LabelFrame = Literal["shown", "stored", "y-up"]
CONFIDENT_WITHIN = 0.05  # Unless a model says otherwise, a point is right within this many face sizes of its label.
NO_POINTS = np.zeros(0, complex)  # The shape of an `Annotation` that only names a photo.
MEASURES = ("yaw", "pitch", "roll", "size", "sharpness", "eye_openness", "mouth_openness")


@dataclass(frozen=True, eq=False, slots=True)
class Face:
    """Coordinates are (x, y), 0-based, with pixel centres at whole numbers, in the image as a viewer shows it.

    A field that the model or the scheme cannot supply is None. docs/formats.md defines each.
    """

    box: Box
    score: float
    points: Array  # (L, 2) pixels. Only labels may lack a point, which is then NaN.
    confidence: Array  # (L,)
    visible: Array  # (L,) bool
    rhat: float | None = None  # Gibbs sampling's convergence figure.
    covered: Array | None = None  # (L,) bool
    yaw: float | None = None  # Degrees, as are the next two.
    pitch: float | None = None
    roll: float | None = None
    size: float | None = None  # Pixels.
    sharpness: float | None = None
    eye_openness: tuple[float, float] | None = None  # The person's right eye first.
    mouth_openness: float | None = None
    track: int | None = None
    origin: Origin = "model"
    notes: dict[str, str] | None = None  # What a TPS file says besides the points.


@dataclass(frozen=True, eq=False, slots=True)
class Record:
    """The result for one photo or one frame. Faces come in the order of their boxes, or else best score first."""

    image: str
    status: Status
    width: int = 0
    height: int = 0
    faces: tuple[Face, ...] = ()
    error: str = ""
    run: str = ""  # A fingerprint of the model and settings.
    content: str = ""  # A fingerprint of the photo's or the video's file.
    frame: int | None = None
    time: float | None = None  # Seconds.
    orientation: int = 1  # The photo's EXIF tag. Points are in the frame to which it leads.
    reviewed: bool = False  # A person has looked at it in `review`.
    scheme: Scheme | None = None


def shape_of(face: Face) -> Array:
    return to_complex(face.points)


def plain_face(shape: Array) -> Face:
    """A face of which only the points, (L,) in pixels, are known."""
    return Face(tuple(bounding_box(shape).tolist()), 1.0, to_xy(shape), np.ones(len(shape)), np.ones(len(shape), bool))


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
        deque(cls.counting(records, counts), 0)
        return cls(**counts)

    @staticmethod
    def counting(records: Iterable[Record], counts: Counter[str]) -> Iterator[Record]:
        """Pass records on, and count them under the names of a summary's fields."""
        for record in records:
            counts[record.status] += 1
            counts["faces"] += len(record.faces)
            yield record

    @property
    def images(self) -> int:
        return self.ok + self.no_face + self.error

    def __str__(self) -> str:
        found = f"{self.ok} with faces ({self.faces} in all)"
        return f"{self.images} image{'s' * (self.images != 1)}: {found}, {self.no_face} without, {self.error} failed"


class Annotation(NamedTuple):
    """One labelled face."""

    image: str
    shape: Array  # (L,) pixels; NaN where a point is not labelled.
    source: str  # The file that labels it, for messages.
    size: tuple[int, int] | None = None  # The image's width and height, if that file states them.
    name: str = ""  # What that file calls the image.
    names: tuple[str, ...] = ()  # Of the points.
    kind: str = ""  # The label or category, in formats that hold several kinds of object.
    frame: LabelFrame | Literal["probably stored", "probably y-up", None] = None  # As far as the format tells.
    origin: Origin = "labelled"
    covered: Array | None = None
    notes: dict[str, str] | None = None
    part: int = 0  # Which of several datasets it is from.


class Region(NamedTuple):
    """Where to look for one face."""

    frame: Frame | None  # None: anywhere in the photo.
    box: Box | None = None  # If the user gave one.
    chance: float = 1.0  # That there is a face.
    mirrored: bool = False  # The frame is one of `Picture.mirrored`.
    tables: Any = None  # Gibbs sampling's, if they have been stored.


class Estimate(NamedTuple):
    """What a fitter makes of one face. Arrays are (L,)."""

    shape: Array
    confidence: Array
    rhat: float | None = None
    errors: Array | None = None  # Expected, in face sizes.
    covered: Array | None = None  # Chances.
    face_odds: float | None = None  # The logarithm of the odds that it is a face at all.
