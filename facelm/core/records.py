"""What goes in and what comes out: labelled faces, and the result record of an image."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.fields import CORNERS, EYES, POINTS, XY, declared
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
UNSEEN = (None, None)  # Of both eyes.


@dataclass(frozen=True, eq=False, slots=True)
class Face:
    """Coordinates are (x, y), 0-based, with pixel centres at whole numbers, in the image as a viewer shows it.

    A field that the model or the scheme cannot supply is None.
    """

    box: Box = declared(
        "number", CORNERS, required=True, meaning="The box that was given, or the one around the points."
    )
    score: float = declared("number", required=True, meaning="From 0 to 1: how sure the face and its points are.")
    points: Array = declared(
        "number", POINTS, XY, required=True, gaps=True, meaning="To 0.01 px. `null` where a person left a point out."
    )
    confidence: Array = declared("number", POINTS, required=True, meaning="The chance that the point is right.")
    visible: Array = declared("flag", POINTS, required=True, meaning="False on the far side of a turned head.")
    rhat: float | None = declared("number", meaning="Gibbs sampling's convergence figure.")
    covered: Array | None = declared("flag", POINTS, meaning="Behind something, or outside the photo.")
    yaw: float | None = declared("number", meaning="Degrees; positive with the nose toward the image's left.")
    pitch: float | None = declared("number", meaning="Degrees; positive looking up.")
    roll: float | None = declared("number", meaning="Degrees; positive clockwise on screen.")
    size: float | None = declared("number", meaning="Pixels: the mean of the upright face's width and height.")
    sharpness: float | None = declared("number", meaning="The share of the contrast that is in the finest detail.")
    eye_openness: tuple[float | None, float | None] | None = declared(
        "number", EYES, gaps=True, meaning="Height over width. `null` for an eye that cannot be seen."
    )
    mouth_openness: float | None = declared(
        "number", needs="lips", meaning="The same for the inner lips. `null` if they cannot be seen."
    )
    track: int | None = declared("whole", meaning="In a video: the same number while one person stays in view.")
    origin: Origin = declared(
        "text",
        default="model",
        choices=get_args(Origin),
        meaning="`accepted` or `corrected` by a person, or `labelled` in another tool. Without it, model-labelled.",
    )
    notes: dict[str, str] | None = declared(
        "notes", meaning="What a label file said besides the points, such as an id."
    )
    eyes_closed: tuple[float | None, float | None] | None = declared(
        "number", EYES, gaps=True, meaning="The chance that the eye is shut. `null` if it cannot be seen."
    )
    pupils: tuple[tuple[float, float] | None, tuple[float, float] | None] | None = declared(
        "number", EYES, XY, gaps=True, column="pupil", meaning="`null` for an eye that is shut or cannot be seen."
    )
    pinned: Array | None = declared(
        "flag", POINTS, listed=True, meaning="A person placed the point, or left it out. No refit moves it."
    )
    confirmed: bool = declared("flag", default=False, meaning="A person has finished with it in `review`.")


@dataclass(frozen=True, eq=False, slots=True)
class Record:
    """The result for one photo or one frame. Faces come in the order of their boxes, or else best score first."""

    image: str = declared("text", required=True, meaning="The path as given.")
    status: Status = declared("text", required=True, choices=get_args(Status), meaning="`ok`, `no_face` or `error`.")
    width: int = declared("whole", default=0, always=True, meaning="In pixels, as shown; 0 for an error.")
    height: int = declared("whole", default=0, always=True, meaning="Likewise.")
    faces: tuple[Face, ...] = ()
    error: str = declared("text", default="", meaning="What went wrong.")
    run: str = declared("text", default="", meaning="A fingerprint of the model and settings.")
    content: str = declared("text", default="", meaning="A fingerprint of the photo's or the video's file.")
    frame: int | None = declared("whole", meaning="In a video: its number, from 0.")
    time: float | None = declared("number", meaning="In a video: seconds from the first frame.")
    orientation: int = declared("whole", default=1, choices=tuple(range(1, 9)), meaning="The photo's EXIF tag.")
    reviewed: bool = declared("flag", default=False, meaning="A person has confirmed all its faces in `review`.")
    scheme: Scheme | None = None
    edited: bool = declared("flag", default=False, meaning="A person has worked on it in `review`.")
    filtered: bool = declared("flag", default=False, meaning="`filter` took some of its faces out.")
    notes: dict[str, str] | None = declared(
        "notes", column="photo_notes", meaning="What a label file said about the photo, such as its scale."
    )


def as_records(given: object) -> Iterator[Record]:
    """For what a caller in Python says are records."""
    if not isinstance(given, Iterable):
        raise FacelmError(f"expected records, as from read_results, not {type(given).__name__}")
    for record in given:
        if not isinstance(record, Record):
            raise FacelmError(f"expected records, as from read_results, not {type(record).__name__}")
        yield record


def with_faces(record: Record, faces: Iterable[Face]) -> Record:
    own = tuple(faces)
    return replace(record, faces=own, status="ok" if own else "no_face", error="")


def with_unseen_eyes(values: dict[str, Any], scheme: Scheme | None) -> dict[str, Any]:
    """Fields of a face from a table, where eyes that cannot be seen look like eyes that were never measured."""
    if scheme and scheme.eyelids and values["size"] is not None and values["eye_openness"] is None:
        values["eye_openness"] = values["eyes_closed"] = UNSEEN
    if values["eyes_closed"] and not values["pupils"]:
        values["pupils"] = UNSEEN
    return values


def shape_of(face: Face) -> Array:
    return to_complex(face.points)


def is_finished(face: Face) -> bool:
    """False while a person is still placing its points."""
    return face.pinned is None or not (np.isnan(face.points[:, 0]) & ~face.pinned).any()


def is_a_persons_work(record: Record) -> bool:
    return record.reviewed or record.edited or any(face.origin != "model" for face in record.faces)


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
    def of(cls, records: Iterable[Record]) -> Summary:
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
    content: str = ""  # The fingerprint of the photo that was labelled, if the file has it.
    video_frame: int | None = None
    track: int | None = None


class Region(NamedTuple):
    """Where to look for one face."""

    frame: Frame | None  # None: anywhere in the photo.
    box: Box | None = None  # If the user gave one.
    odds: float = math.inf  # The logarithm of the odds that there is a face.
    mirrored: bool = False  # The frame is one of `Picture.mirrored`.
    tables: Any = None  # Gibbs sampling's, if they have been stored.


class Eyes(NamedTuple):
    """Fields are (2,), with the person's right eye first."""

    pupils: Array
    closed: Array  # Chances.
    hidden: Array


class Estimate(NamedTuple):
    """What a fitter makes of one face. Arrays are (L,)."""

    shape: Array
    confidence: Array
    rhat: float | None = None
    errors: Array | None = None  # Expected, in face sizes.
    covered: Array | None = None  # Chances.
    face_odds: float | None = None  # The logarithm of the odds that it is a face at all.
    eyes: Eyes | None = None
