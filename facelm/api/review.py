"""`review`."""

import logging
from collections.abc import Callable

from facelm.core.errors import FacelmError, whole_number
from facelm.core.records import LabelFrame
from facelm.core.schemes import MIN_POINTS, Scheme
from facelm.io.files import PathLike, Paths, as_path
from facelm.io.replacement import check_output, unless_reviewed
from facelm.io.results.files import required_format
from facelm.io.toml import SchemeLike
from facelm.pipeline.model import resolve_model
from facelm.review.session import material_of, serve
from facelm.review.store import Store

log = logging.getLogger(__name__)


def serve_review(
    source: PathLike,
    output: PathLike,
    *,
    model: Paths = (),
    use_model: bool = True,
    points: int | None = None,
    scheme: SchemeLike | None = None,
    root: PathLike | None = None,
    label_frame: LabelFrame | None = None,
    port: int = 0,
    browser: bool = True,
    announce: Callable[[str], object] = print,
    overwrite: bool = False,
) -> None:
    """Serve the page for correcting results, labels or photos, until Ctrl-C.

    model: What fits drawn boxes and follows moved points. The default is the bundled one, if it has these points.
    points: For photos without labels or a scheme: how many to place.
    announce: Gets the page's address.
    """
    required_format(output)
    check_output(output, [as_path(source)], overwrite, unless_reviewed)
    files = resolve_model(model, boxes=True) if use_model else None
    wanted = scheme or (None if points is None else Scheme.unknown(whole_number("points", points, MIN_POINTS)))
    material = material_of(as_path(source), wanted, files, root, label_frame)
    if files and model and len(files.scheme) != len(material.scheme):
        raise FacelmError(f"{source}: {len(material.scheme)} points a face, but the model has {len(files.scheme)}")
    fitting = files if files and (model or files.scheme.has_points_of(material.scheme)) else None
    with Store(material.records, material.lines, material.scheme, output, overwrite) as store:
        if not store.entries:
            raise FacelmError(f"{source}: holds no photos")
        serve(material, fitting, store, port, announce, browser=browser)
    log.info("%d of %d photos are reviewed", sum(entry.done for entry in store.entries), len(store.entries))
