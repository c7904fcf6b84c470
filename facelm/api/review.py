"""`review`."""

import logging
import os
import secrets
import threading
import webbrowser
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import waitress

from facelm.core.errors import FacelmError
from facelm.core.picture import Picture
from facelm.core.records import LabelFrame, Record
from facelm.core.schemes import Scheme
from facelm.core.settings import Config
from facelm.io.files import PathLike, Paths, find_images, split_suffix, walk
from facelm.io.labels.reading import is_results
from facelm.io.labels.sidecars import SIDECAR_SUFFIXES
from facelm.io.outputs import check_output
from facelm.io.results.files import MovedPhotos, result_format
from facelm.io.sources import read_source
from facelm.io.toml import SchemeLike, load_scheme
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import ModelFiles, resolve_model
from facelm.review.server import Review, make_app
from facelm.review.store import Store

log = logging.getLogger(__name__)
_CHECKED_UNASKED = 5000  # Records. More are checked only when the page asks for the flagged ones.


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
    """Serve the page for correcting results, labels or a folder of photos, until Ctrl-C.

    model: What fits drawn boxes and follows moved points. The default is the bundled one, if it has these points.
    points: For a folder without labels or a scheme: how many to place.
    announce: Gets the page's address.
    """
    if not (kind := result_format(output)):
        raise FacelmError(
            f"{output}: corrections go to a .jsonl, .csv or .h5 file; `facelm export` makes other formats"
        )
    check_output(output, [source])
    files = resolve_model(model, boxes=True) if use_model else None
    found, records = _read(source, scheme or (Scheme.unknown(points) if points else None), files, root, label_frame)
    if files and len(files.scheme) != len(found) and model:
        raise FacelmError(f"{source}: {len(found)} points a face, but the model has {len(files.scheme)}")
    fitting = files if files and (model or files.scheme.has_points_of(found)) else None
    with Store(records, found, output, kind, overwrite) as store:
        if not store.entries:
            raise FacelmError(f"{source}: holds no photos")
        chain = cache(lambda: Chain.of(fitting, Config())) if fitting else None
        review, token = Review(store, chain, MovedPhotos(root) if root else None), secrets.token_urlsafe(24)
        try:
            server = waitress.create_server(make_app(review, token), host="127.0.0.1", port=port, threads=6)
        except OSError as error:
            raise FacelmError(f"port {port}: {error.strerror}") from None
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        address = f"http://127.0.0.1:{server.effective_port}/{token}/"
        announce(address)
        log.info("every change is saved as it is made; Ctrl-C ends the review")
        threading.Thread(
            target=_warm_up, args=(chain, review if len(store.entries) <= _CHECKED_UNASKED else None), daemon=True
        ).start()
        if browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.run()
        server.close()
    log.info("%d of %d photos are reviewed", sum(entry.done for entry in store.entries), len(store.entries))


def _read(
    source: PathLike,
    scheme: SchemeLike | None,
    model: ModelFiles | None,
    root: PathLike | None,
    label_frame: LabelFrame | None,
) -> tuple[Scheme, Path | Iterable[Record]]:
    if not os.path.isdir(source):
        is_lines = is_results(source) and result_format(source) == "jsonl"
        found, records = read_source(source, scheme, None if is_results(source) else root, label_frame, with_mean=True)
        return found, Path(source) if is_lines else records
    labelled: dict[str, Record] = {}
    if any(split_suffix(name)[1] in SIDECAR_SUFFIXES for _, names in walk(os.fspath(source)) for name in names):
        found, records = read_source(source, scheme, root, label_frame, with_mean=True)
        labelled = {record.image: record for record in records}
    elif scheme:
        found = load_scheme(scheme)
    elif model:
        found = model.scheme
    else:
        raise FacelmError(f"{source}: has no labels; say which points to place, with --points or --scheme")
    return found, (
        {image: Record(image, "no_face") for image in map(os.path.normpath, find_images([source]))} | labelled
    ).values()


def _warm_up(chain: Callable[[], Chain] | None, review: Review | None) -> None:
    """So that the first refit is as quick as the others."""
    with suppress(FacelmError):  # The request that needs the model says what is wrong with it.
        if chain:
            blank = Picture.of(np.zeros((100, 100, 3), np.uint8))
            chain().faces(blank, chain().regions(blank, [(10, 10, 90, 90)]))
        if review:
            review.findings()
