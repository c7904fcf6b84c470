"""`localize`."""

from collections.abc import Iterator

from facelm.batch.run import Inputs, Run, RunOptions
from facelm.core.records import Record, Summary
from facelm.core.settings import Loss
from facelm.io.files import PathLike, Paths
from facelm.io.toml import ConfigLike
from facelm.pipeline.stages import Method


def localize(
    inputs: Inputs,
    *,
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
    tables: PathLike | None = None,
    loss: Loss | None = None,
    exact: bool | None = None,
    seed: int | None = None,
    config: ConfigLike = None,
) -> Iterator[Record]:
    """A record for each photo or frame among the files and folders, in order, as soon as it is ready.

    model, method, detector, min_face, max_faces, config: As for `Localizer`.
    boxes: A file of face boxes, which replaces detection.
    videos: Also take the videos in folders that have photos.
    every: Take only every so many frames of a video.
    smoothing: Whether to steady the points in a video; by default it does. The eyes are never smoothed.
    jobs: Worker processes. The default is the cores available.
    scheduler: The address of a Dask cluster to run on.
    tables, loss, exact: Gibbs sampling's stored tables, its estimate, and whether to use the exact sampler.
    seed: For the papers' methods, which draw at random.
    """
    return Run.prepare(inputs, RunOptions.among(locals())).records()


def localize_to(
    output: PathLike,
    inputs: Inputs,
    *,
    resume: bool = False,
    overwrite: bool = False,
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
    tables: PathLike | None = None,
    loss: Loss | None = None,
    exact: bool | None = None,
    seed: int | None = None,
    config: ConfigLike = None,
) -> Summary:
    """Write the records of `localize` to a `.h5`, `.jsonl` or `.csv` file, with a journal beside it until it is whole.

    resume: Keep what the output already holds, and do only what is new, changed or failed.
    overwrite: Replace the output even if that loses something.
    """
    from facelm.batch.saving import save_run

    options = RunOptions.among(locals())
    return save_run(Run.prepare(inputs, options), output, resume=resume, overwrite=overwrite)
