"""`crop`."""

from pathlib import Path
from typing import Literal

from facelm.batch.run import RunOptions
from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.core.records import Face, shape_of
from facelm.faces.crops import MARGIN, Style, checked_size, crop_grid, cut_crop
from facelm.io.datasets import recognise
from facelm.io.files import PathLike, Paths, as_list, as_path
from facelm.io.inputs import CROP_INDEX
from facelm.io.photos import Photo, open_picture
from facelm.io.replacement import check_output
from facelm.io.toml import ConfigLike, SchemeLike, load_scheme
from facelm.pipeline.stages import Method
from facelm.rendering.cropping import Cut, write_crops
from facelm.rendering.subjects import subjects_of


def crop_face(
    image: Photo,
    face: Face,
    style: Style = "box",
    *,
    size: int | None = None,
    margin: float = MARGIN,
    scheme: SchemeLike | None = None,
) -> Array:
    """One face of an image as uint8 RGB (size, size, 3). The options are those of `crop`.

    scheme: Needed unless the points are in a built-in one; a `Localizer` and a `Record` each have theirs.
    """
    if not isinstance(face, Face):
        raise FacelmError(f"face must be a Face, such as a Localizer gives, not {type(face).__name__}")
    shape = shape_of(face)
    found = load_scheme(scheme) if scheme else recognise([shape], lenient=True)
    size = checked_size(found, style, size, margin)
    if len(found) != len(shape):
        raise FacelmError(f"the face has {len(shape)} points, but the scheme {found.name} has {len(found)}")
    return cut_crop(open_picture(image, colour=True), crop_grid(shape, found, style, size, margin), size, style)


def crop(
    results: Paths,
    output: PathLike,
    *,
    style: Style = "box",
    size: int | None = None,
    margin: float = MARGIN,
    format: Literal["png", "jpg"] = "png",
    root: PathLike | None = None,
    scheme: SchemeLike | None = None,
    model: Paths = (),
    method: Method | None = None,
    boxes: PathLike | None = None,
    detector: PathLike | None = None,
    min_face: int | None = None,
    max_faces: int | None = None,
    videos: bool = False,
    every: int = 1,
    smoothing: bool | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    config: ConfigLike = None,
) -> int:
    """Write each face of photos, videos, results or labels into a folder, aligned, and list it in `index.jsonl`.

    A crop that exists is not made again, and one whose face has been corrected gives way to the new one.
    Returns how many files failed.

    size: The side in pixels. The default is 112 for `arcface`, and else 256.
    margin: For `box`: face sizes on each side.
    The options from `model` to `config` are those of `localize`.
    """
    options = RunOptions.among(locals())
    if format not in ("png", "jpg"):
        raise FacelmError(f"a crop's format is png or jpg, not {format!r}")
    check_output(Path(as_path(output), CROP_INDEX), as_list(results), False, lambda _: None)
    subjects = subjects_of(results, options, scheme, root)
    return write_crops(
        subjects, output, Cut(style, checked_size(subjects.scheme, style, size, margin), margin, format), jobs
    )
