"""A review from start to end: what it works on, and its server."""

import logging
import os
import secrets
import threading
import webbrowser
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import waitress
from flask import Flask
from waitress.wasyncore import close_all

from facelm.core.errors import FacelmError
from facelm.core.picture import Picture
from facelm.core.records import LabelFrame, Record
from facelm.core.schemes import Scheme
from facelm.core.settings import Config
from facelm.io.files import PathLike, is_photo
from facelm.io.inputs import find_inputs
from facelm.io.labels.reading import holds_labels, is_results
from facelm.io.labels.tps import read_tps
from facelm.io.moved import MovedPhotos, near_results
from facelm.io.results.files import result_format
from facelm.io.sources import read_source
from facelm.io.toml import SchemeLike, builtin_schemes, load_scheme
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import ModelFiles
from facelm.review.server import Review, make_app
from facelm.review.store import Store

log = logging.getLogger(__name__)
_CHECKED_UNASKED = 5000  # Records. More are checked only when the page asks for the flagged ones.


class Material(NamedTuple):
    scheme: Scheme
    records: Iterable[Record]
    lines: Path | None  # The JSON Lines file that they are from.
    locate: Callable[[Record], str]


def material_of(
    source: str, scheme: SchemeLike | None, model: ModelFiles | None, root: PathLike | None, frame: LabelFrame | None
) -> Material:
    moved, are_photos = MovedPhotos(root) if root else None, os.path.isdir(source) or is_photo(source)

    def locate(record: Record) -> str:
        return moved.find(record.image, record.content) if moved else near_results(record, source)

    if not os.path.exists(source) and source != "-":
        raise FacelmError(f"{source}: no such file or folder")
    is_list = source.lower().endswith(".tps") and not any(len(each.shape) for each in read_tps(source))
    if is_list or (are_photos and not (os.path.isdir(source) and holds_labels(source))):
        if not (scheme := scheme or (model.scheme if model else None)):
            raise FacelmError(f"{source}: has no labels; say which points to place, with --points or --scheme")
        if not is_list:
            return Material(load_scheme(scheme), _unlabelled(source).values(), None, locate)
    found, records = read_source(source, scheme, None if is_results(source) else root, frame, with_mean=True)
    if are_photos:
        records = iter((_unlabelled(source) | {record.image: record for record in records}).values())
    return Material(found, records, Path(source) if result_format(source) == "jsonl" else None, locate)


def _unlabelled(source: str) -> dict[str, Record]:
    return {image: Record(image, "no_face") for image in map(os.path.normpath, filter(is_photo, find_inputs([source])))}


def serve(
    material: Material,
    model: ModelFiles | None,
    store: Store,
    port: int,
    announce: Callable[[str], object],
    *,
    browser: bool,
) -> None:
    """Until Ctrl-C."""
    scheme, chain = material.scheme, cache(lambda: Chain.of(model, Config())) if model else None
    on_faces = scheme.name in builtin_schemes() or scheme.eye_corners or (model and "habits" not in model.paths)
    review = Review(store, chain, material.locate, "face" if on_faces else "specimen")
    token = secrets.token_urlsafe(24)
    checked = review if len(store.entries) <= _CHECKED_UNASKED else None
    # It is waited for: a process that exits while a thread is within HDF5 or ONNX Runtime hangs or crashes.
    with ThreadPoolExecutor(1) as background, _serving(make_app(review, token), port) as (site, thread):
        background.submit(_warm_up, chain, checked)
        with suppress(KeyboardInterrupt, SystemExit):  # The second is how the command hears of SIGTERM.
            announce(address := f"{site}/{token}/")
            log.info("every change is saved as it is made; Ctrl-C ends the review")
            if browser:
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            while thread.is_alive():
                thread.join(0.2)  # On Windows, Ctrl-C does not end a wait.


@contextmanager
def _serving(app: Flask, port: int) -> Iterator[tuple[str, threading.Thread]]:
    """The site's address, and its thread. In the main thread, Ctrl-C could strike while the server holds a lock."""
    sockets: dict[int, Any] = {}
    try:
        server = waitress.create_server(app, sockets, host="127.0.0.1", port=port, threads=6)
    except (OSError, OverflowError, ValueError) as error:
        raise FacelmError(f"port {port}: {getattr(error, 'strerror', error)}") from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}", thread
    finally:
        server.task_dispatcher.shutdown()  # A change that is being saved is finished, and answered.
        server.trigger.pull_trigger(lambda: close_all(sockets))
        thread.join()


def _warm_up(chain: Callable[[], Chain] | None, review: Review | None) -> None:
    """So that the first refit is as quick as the others."""
    with suppress(FacelmError):  # The request that needs the model says what is wrong with it.
        if chain:
            blank = Picture.of(np.zeros((100, 100, 3), np.uint8))
            chain().faces(blank, chain().regions(blank, [(10, 10, 90, 90)]))
        if review:
            review.findings()
