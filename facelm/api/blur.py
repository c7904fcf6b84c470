"""`blur`."""

import logging

from facelm.batch.run import RunOptions
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike, SchemeLike
from facelm.pipeline.stages import Method
from facelm.rendering.copies import check_single_target, write_copies
from facelm.rendering.hiding import Hider, favouring_recall, paint_of
from facelm.rendering.masks import Mask
from facelm.rendering.subjects import is_unlabelled, subjects_of

log = logging.getLogger(__name__)


def blur(
    source: Paths,
    output: PathLike,
    *,
    mask: Mask = "blur",
    colour: str | None = None,
    root: PathLike | None = None,
    scheme: SchemeLike | None = None,
    model: Paths = (),
    method: Method | None = None,
    boxes: PathLike | None = None,
    detector: PathLike | None = None,
    min_face: int | None = None,
    max_faces: int | None = None,
    every: int = 1,
    jobs: int | None = None,
    scheduler: str | None = None,
    config: ConfigLike = None,
    overwrite: bool = False,
) -> int:
    """Write copies of photos and videos with their faces hidden. Returns how many files failed; those get no copy.

    source: Photos, videos and folders, in which even small and doubtful faces are looked for; or results or labels.
    output: A folder; for one photo or video, also a file.
    mask, colour: A blur, blocks, or a solid colour, which is a name or "#rrggbb" and by default black.
    The options from `model` to `config` are those of `localize`.
    """
    options, paint = RunOptions.among(locals()), paint_of(mask, colour)
    if is_unlabelled(source):
        check_single_target(source, output, "blur", overwrite)
        options = favouring_recall(options)
    else:
        log.info("hiding the listed faces, and no others")
    subjects = subjects_of(source, options, scheme, root, outlines_only=not (model or method or boxes or max_faces))
    hider = Hider(subjects.scheme, paint, with_doubtful=subjects.are_new)
    failed = write_copies(subjects, output, hider.renderer, overwrite, jobs)
    hider.say_what_was_hidden()
    return failed
