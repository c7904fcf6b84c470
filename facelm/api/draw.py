"""`draw`."""

from dataclasses import replace
from functools import partial

from facelm.batch.run import RunOptions
from facelm.core.records import LabelFrame
from facelm.evaluation.drawing import overlay
from facelm.io import artifacts
from facelm.io.files import PathLike, Paths, as_list
from facelm.io.results.files import result_format
from facelm.io.toml import ConfigLike, SchemeLike
from facelm.pipeline.stages import Method
from facelm.rendering.copies import check_single_target, write_copies
from facelm.rendering.overlays import overlay_renderer
from facelm.rendering.subjects import is_unlabelled, subjects_of


def draw(
    source: Paths,
    output: PathLike,
    *,
    numbers: bool = False,
    pose: bool = False,
    maps: bool = False,
    database: PathLike | None = None,
    root: PathLike | None = None,
    scheme: SchemeLike | None = None,
    label_frame: LabelFrame | None = None,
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
    overwrite: bool = False,
) -> int:
    """Draw the faces of photos, videos, results or labels, or draw a weights artifact. Returns how many files failed.

    output: A folder; for one photo or video, also a file.
    numbers, pose: Add each point's number, or the head's axes.
    maps: Draw each face's voting maps instead, with `model` and `config`.
    database: For weights, the database whose faces go behind them.
    The options from `model` to `config` are those of `localize`.
    """
    options, are_photos = RunOptions.among(locals()), is_unlabelled(source)
    first = as_list(source)[0]
    if result_format(first) == "h5" and artifacts.read_header(first, "results", "weights").kind == "weights":
        from facelm.rendering.voting import draw_weights

        draw_weights(first, database, output, overwrite)
        return 0
    if are_photos:
        check_single_target(source, output, "draw", overwrite)
    elif maps:
        options = replace(options, model=(), config=None)
    subjects = subjects_of(source, options, scheme, root, label_frame)
    renderer = overlay_renderer(partial(overlay, scheme=subjects.scheme, numbers=numbers, pose=pose))
    if maps:
        from facelm.rendering.voting import map_painter

        renderer = overlay_renderer(map_painter(first, model, config, subjects.scheme), ".maps.jpg")
        subjects = subjects._replace(records=(each for each in subjects.records if each.status != "no_face"))
    return write_copies(subjects, output, renderer, overwrite, jobs)
