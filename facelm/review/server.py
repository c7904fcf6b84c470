"""The page's server. Every address starts with the token, and photos are reached only by their record's number."""

import hmac
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import flask
import msgspec
import numpy as np
from werkzeug.exceptions import HTTPException

from facelm.core.errors import FacelmError
from facelm.core.geometry import bounding_box, box_frame, to_complex, to_xy
from facelm.core.picture import Picture
from facelm.core.records import MEASURES, Annotation, Face, Record, plain_face, shape_of
from facelm.core.schemes import MIN_POINTS, mean_shape
from facelm.evaluation.checks import find_problems
from facelm.io.photos import open_picture, read_info
from facelm.io.results.files import MovedPhotos
from facelm.io.results.jsonl import decode_record, encode_record
from facelm.pipeline.chain import Chain
from facelm.review.refit import refit
from facelm.review.store import Stale, Store
from facelm.runtime.messages import printable

LOW_SCORE = 0.7
_PAGE = Path(__file__).parent / "page"
_LONGEST_SIDE = 8192  # Of a picture that has to be made for the browser.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_TYPES = {".js": "text/javascript", ".css": "text/css"}  # Windows' registry often has the first wrong.


class _Refit(msgspec.Struct):
    points: list[tuple[float | None, float | None]]
    pins: list[tuple[float | None, float | None]]


class Review:
    """One method for each address."""

    def __init__(self, store: Store, chain: Callable[[], Chain] | None, moved: MovedPhotos | None) -> None:
        self._store, self._chain, self._moved = store, chain, moved
        self._picture = lru_cache(2)(self._open)
        self._findings: dict[int, list[str]] | None = None
        self._checking = threading.Lock()

    def page(self) -> str:
        return flask.render_template("index.html", output=printable(self._store.output.name))

    def asset(self, name: str) -> flask.Response:
        if Path(name).suffix not in _TYPES:
            flask.abort(404)
        return flask.send_from_directory(_PAGE, name, mimetype=_TYPES[Path(name).suffix])

    def state(self) -> dict[str, Any]:
        scheme, entries = self._store.scheme, self._store.entries
        return {
            "names": scheme.points,
            "outlines": scheme.outlines,
            "hasModel": self._chain is not None,
            "hasMean": bool(scheme.mean),
            "total": len(entries),
            "done": sum(entry.done for entry in entries),
            "failure": printable(self._store.failure),
        }

    def queue(self, wanted: str) -> list[int]:
        """Least confident first, then the photos without a face."""
        entries = self._store.entries
        filters: dict[str, Callable[[int], bool]] = {
            "all": lambda _: True,
            "unreviewed": lambda number: not entries[number].done,
            "no-face": lambda number: entries[number].score is None,
            "low-score": lambda number: entries[number].score is not None and scores[number] < LOW_SCORE,
            "flagged": lambda number: number in self.findings(),
        }
        scores = [2.0 if entry.score is None else entry.score for entry in entries]
        return sorted(filter(filters.get(wanted) or flask.abort(404), range(len(entries))), key=scores.__getitem__)

    def record(self, number: int) -> dict[str, Any]:
        record, version = self._get(number)
        try:
            width, height = self._size(record)
        except FacelmError as error:
            width, height, record = record.width, record.height, replace(record, error=str(error))
        return {
            "name": printable(record.image),
            "width": width,
            "height": height,
            "error": printable(record.error),
            "reviewed": record.reviewed,
            "faces": _as_json(record.faces),
            "findings": (self._findings or {}).get(number, []),
            "version": version,
        }

    def save(self, number: int) -> tuple[dict[str, Any], int]:
        sent, (record, _) = flask.request.get_json(), self._get(number)
        faces = tuple(
            map(
                self._settled,
                decode_record(msgspec.json.encode({"image": "", "status": "ok", "faces": sent["faces"]})).faces,
            )
        )
        width, height = self._size(record)
        changed = replace(
            record,
            status="ok" if faces else "no_face",
            error="",
            width=width,
            height=height,
            faces=faces,
            reviewed=bool(sent["reviewed"]),
        )
        try:
            return {"version": self._store.put(number, changed, sent["version"]), "done": self.state()["done"]}, 200
        except Stale:
            return {"error": "This photo was changed in another tab."}, 409

    def photo(self, number: int) -> flask.Response:
        record = self._get(number)[0]
        self._size(record)
        if read_info(path := self._path(record))[2:] == (1, "JPEG"):
            return flask.Response(Path(path).read_bytes(), mimetype="image/jpeg")
        picture = self._picture(number)
        pixels = picture.resized(max(1, max(picture.width, picture.height) / _LONGEST_SIDE))[0]
        encoded = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 96])[1]
        return flask.Response(encoded.tobytes(), mimetype="image/jpeg")

    def fit(self, number: int) -> dict[str, Any]:
        box = msgspec.convert(flask.request.get_json()["box"], tuple[float, float, float, float])
        if self._chain:
            chain, picture = self._chain(), self._picture(number)
            (face,) = chain.faces(picture, chain.regions(picture, [box]))
        else:
            face = replace(plain_face(box_frame(np.array(box)).to_image(mean_shape(self._store.scheme))), score=0.0)
        return {"face": _as_json((face,))[0]}

    def refit(self, number: int) -> dict[str, Any]:
        sent = msgspec.convert(flask.request.get_json(), _Refit)
        shape, pins = (
            to_complex(np.array(points, float).reshape(len(self._store.scheme), 2))
            for points in (sent.points, sent.pins)
        )
        moved = refit(self._picture(number), shape, pins, self._chain() if self._chain else None)
        return {"points": msgspec.json.decode(msgspec.json.encode(to_xy(moved).round(2).tolist()))}

    def findings(self) -> dict[int, list[str]]:
        """What `check` says of each record, as of the first time that it is asked."""
        with self._checking:
            if self._findings is None:
                faces, sizes, findings = [], {}, dict[int, list[str]]()
                for number, record in enumerate(self._store.records()):
                    sizes[record.image] = record.width, record.height
                    whole = (face for face in record.faces if (~np.isnan(face.points[:, 0])).sum() >= MIN_POINTS)
                    faces += [Annotation(record.image, shape_of(face), record.image, part=number) for face in whole]
                for finding in find_problems(faces, self._store.scheme, sizes):
                    findings.setdefault(faces[finding.face].part, []).append(printable(finding.detail))
                self._findings = findings
            return self._findings

    def _get(self, number: int) -> tuple[Record, int]:
        return self._store.get(number) if number < len(self._store.entries) else flask.abort(404)

    def _path(self, record: Record) -> str:
        path = self._moved.find(record.image, record.content) if self._moved else record.image
        if not os.path.exists(path):
            raise FacelmError(f"{record.image}: no such file (see --root)")
        return path

    def _size(self, record: Record) -> tuple[int, int]:
        size = read_info(self._path(record))[:2]
        if record.width and size != (record.width, record.height):
            raise FacelmError(f"{record.image}: not the {record.width}×{record.height} photo of these results")
        return size

    def _open(self, number: int) -> Picture:
        return open_picture(self._path(self._get(number)[0]), colour=True)

    def _settled(self, face: Face) -> Face:
        """What was measured on a model's points does not hold for a person's."""
        if len(face.points) != len(self._store.scheme) or np.isnan(face.points).all() or (abs(face.points) > 1e7).any():
            raise ValueError("a face has other points than the scheme")
        if face.origin != "corrected":
            return face
        box = tuple(bounding_box(shape_of(face)).round(2).tolist())
        return replace(face, box=box, points=face.points.round(2), rhat=None, **dict.fromkeys(MEASURES))  # type: ignore[arg-type]


def make_app(review: Review, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None, template_folder=_PAGE)
    app.config["MAX_CONTENT_LENGTH"] = 1 << 25
    for method, rule, view in (
        ("GET", "", review.page),
        ("GET", "page/<name>", review.asset),
        ("GET", "state", review.state),
        ("GET", "queue/<wanted>", review.queue),
        ("GET", "records/<int:number>", review.record),
        ("PUT", "records/<int:number>", review.save),
        ("GET", "records/<int:number>/photo", review.photo),
        ("POST", "records/<int:number>/fit", review.fit),
        ("POST", "records/<int:number>/refit", review.refit),
    ):
        app.add_url_rule(f"/{token}/{rule}", view_func=view, methods=[method])

    @app.before_request
    def admit() -> None:
        """The Host keeps out a name that has been pointed at this machine, and the Origin other sites' pages."""
        request = flask.request
        hosts = [f"{name}:{request.environ['SERVER_PORT']}" for name in ("127.0.0.1", "localhost")]
        has_token = hmac.compare_digest(request.path.split("/")[1].encode(), token.encode())
        if not (has_token and request.host in hosts and request.origin in (None, f"http://{request.host}")):
            flask.abort(403)

    @app.after_request
    def guard(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    def refuse(error: Exception) -> tuple[dict[str, str], int]:
        if isinstance(error, HTTPException):
            return {"error": error.name}, error.code or 400
        return {"error": printable(str(error))}, 500 if isinstance(error, OSError) else 400

    for kind in (
        HTTPException,
        FacelmError,
        OSError,
        ValueError,
        KeyError,
        TypeError,
        RecursionError,
        msgspec.DecodeError,
    ):
        app.register_error_handler(kind, refuse)
    return app


def _as_json(faces: tuple[Face, ...]) -> list[Any]:
    return msgspec.json.decode(encode_record(Record("", "ok", faces=faces)))["faces"]
