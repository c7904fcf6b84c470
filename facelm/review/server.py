"""The page's server. Every address starts with the token, and photos are reached only by their record's number."""

import hmac
import re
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
from facelm.core.geometry import box_frame, to_complex, to_xy
from facelm.core.picture import Picture
from facelm.core.records import Annotation, Face, Record, is_finished, plain_face, shape_of, with_faces
from facelm.core.schemes import MIN_POINTS, mean_shape
from facelm.evaluation.checks import find_problems
from facelm.evaluation.metrics import is_same_face
from facelm.io.files import file_fingerprint
from facelm.io.originals import check_original, check_size, open_original
from facelm.io.photos import read_info
from facelm.io.results.jsonl import decode_record, encode_record
from facelm.pipeline.chain import Chain
from facelm.review.refit import corrected, refit
from facelm.review.store import Stale, Store
from facelm.runtime.messages import printable

LOW_SCORE = 0.7
_PAGE = Path(__file__).parent / "page"
_LONGEST_SIDE = 8192  # Of a picture that has to be made for the browser.
_SMALLEST_BOX, _EXAMPLES = 8, 2000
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

    def __init__(
        self, store: Store, chain: Callable[[], Chain] | None, locate: Callable[[Record], str], noun: str
    ) -> None:
        """`locate` gives the file of a record's photo, and `noun` is what the page calls a face."""
        self._store, self._chain, self._locate, self._noun = store, chain, locate, noun
        self._picture = lru_cache(2)(self._open)
        self._findings: dict[int, list[tuple[bytes, str]]] | None = None  # Each with the points that it is about.
        self._checking = threading.Lock()

    def page(self) -> str:
        return flask.render_template("index.html", output=printable(self._store.output.name), noun=self._noun)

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
            "mean": scheme.mean,
            "noun": self._noun,
            "example": self._example(),
            "total": len(entries),
            "done": sum(entry.done for entry in entries),
            "failure": printable(self._store.failure),
        }

    def queue(self, wanted: str) -> list[int]:
        """What was begun and not finished, then the least confident, then the photos without a face."""
        entries = self._store.entries
        filters: dict[str, Callable[[int], bool]] = {
            "all": lambda _: True,
            "unreviewed": lambda number: not entries[number].done,
            "no-face": lambda number: entries[number].score is None,
            "low-score": lambda number: entries[number].score is not None and scores[number] < LOW_SCORE,
            "flagged": lambda number: number in self.findings() and bool(self._warnings(number, self._get(number)[0])),
        }
        scores = [2.0 if entry.score is None else entry.score for entry in entries]
        chosen = filter(filters.get(wanted) or flask.abort(404), range(len(entries)))
        return sorted(chosen, key=lambda number: (entries[number].done or not entries[number].is_begun, scores[number]))

    def record(self, number: int) -> dict[str, Any]:
        record, version = self._get(number)
        try:
            record = replace(record, **self._identity(record))
        except FacelmError as error:
            record = replace(record, error=str(error))
        return {
            "name": printable(record.image),
            "width": record.width,
            "height": record.height,
            "error": printable(record.error),
            "wasSearched": bool(record.run) and not record.edited,
            "reviewed": record.reviewed,
            "edited": record.edited or record.reviewed,
            "faces": _as_json(record.faces),
            "findings": self._warnings(number, record),
            "version": version,
        }

    def save(self, number: int) -> tuple[dict[str, Any], int]:
        sent, (record, _) = flask.request.get_json(), self._get(number)
        faces = decode_record(msgspec.json.encode({"image": "", "status": "ok", "faces": sent["faces"]})).faces
        if any(len(face.points) != len(self._store.scheme) or not (abs(face.points) < 1e7).any() for face in faces):
            raise ValueError("a face has other points than the scheme")
        stored, identity = {_state_of(face) for face in record.faces}, self._identity(record)
        # An undo brings faces back as they were, so only one that has just changed is measured again.
        is_new = [not sent.get("restores") and _state_of(face) not in stored for face in faces]
        settled = (self._settled(face, number) if own else face for face, own in zip(faces, is_new))
        flags: dict[str, Any] = {"reviewed": bool(sent["reviewed"]), "edited": bool(sent.get("edited", True))}
        try:
            self._store.put(number, replace(with_faces(record, settled), **identity, **flags), sent["version"])
        except Stale:
            return {"error": "This photo was changed in another tab, and is now shown as that left it."}, 409
        return {"record": self.record(number), "state": self.state()}, 200

    def photo(self, number: int) -> flask.Response:
        record = self._get(number)[0]
        self._identity(record)
        if read_info(path := self._locate(record))[2:] == (1, "JPEG"):
            return flask.Response(Path(path).read_bytes(), mimetype="image/jpeg")
        picture = self._picture(number)
        pixels = picture.resized(max(1, max(picture.width, picture.height) / _LONGEST_SIDE))[0]
        encoded = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 96])[1]
        return flask.Response(encoded.tobytes(), mimetype="image/jpeg")

    def fit(self, number: int) -> dict[str, Any]:
        box = msgspec.convert(flask.request.get_json()["box"], tuple[float, float, float, float])
        if min(box[2] - box[0], box[3] - box[1]) < _SMALLEST_BOX:
            raise FacelmError(f"That box is too small to hold a {self._noun}.")
        if self._chain:
            chain, picture = self._chain(), self._picture(number)
            (face,) = chain.faces(picture, chain.regions(picture, [box]))
        else:
            face = replace(plain_face(box_frame(np.array(box)).to_image(mean_shape(self._store.scheme))), score=0.0)
        for other in map(shape_of, filter(is_finished, self._get(number)[0].faces)):
            if is_same_face(shape_of(face), other):
                raise FacelmError(f"There is a {self._noun} there already; drag its points, or reject it first.")
        return {"face": _as_json((face,))[0]}

    def refit(self, number: int) -> dict[str, Any]:
        sent = msgspec.convert(flask.request.get_json(), _Refit)
        shape, pins = (
            to_complex(np.array(points, float).reshape(len(self._store.scheme), 2))
            for points in (sent.points, sent.pins)
        )
        moved = refit(self._picture(number), shape, pins, self._chain() if self._chain else None)
        return {"points": msgspec.json.decode(msgspec.json.encode(to_xy(moved).round(2).tolist()))}

    def findings(self) -> dict[int, list[tuple[bytes, str]]]:
        """What `check` says of each record, as of the first time that it is asked."""
        with self._checking:
            if self._findings is None:
                faces, sizes, findings = [], {}, dict[int, list[tuple[bytes, str]]]()
                for number, record in enumerate(self._store.records()):
                    sizes[record.image] = record.width, record.height
                    whole = (face for face in record.faces if (~np.isnan(face.points[:, 0])).sum() >= MIN_POINTS)
                    faces += [Annotation(record.image, shape_of(face), record.image, part=number) for face in whole]
                for finding in find_problems(faces, self._store.scheme, sizes):
                    face = faces[finding.face]
                    findings.setdefault(face.part, []).append((face.shape.tobytes(), printable(finding.detail)))
                self._findings = findings
            return self._findings

    def _warnings(self, number: int, record: Record) -> list[str]:
        """Those about points that are still as they were."""
        present = {face.points.tobytes() for face in record.faces}
        return [detail for points, detail in (self._findings or {}).get(number, []) if points in present]

    def _example(self) -> int | None:
        """A photo that shows where each point belongs."""
        shown = [(entry.done, -number) for number, entry in enumerate(self._store.entries[:_EXAMPLES]) if entry.score]
        return -max(shown)[1] if shown else None

    def _get(self, number: int) -> tuple[Record, int]:
        return self._store.get(number) if number < len(self._store.entries) else flask.abort(404)

    def _identity(self, record: Record) -> dict[str, Any]:
        """The fields that tie a record to its photo, once that has proved to be the right one."""
        check_original(path := self._locate(record), record.content)
        width, height, orientation, _ = read_info(path)
        check_size(record, width, height)
        content = record.content or file_fingerprint(path)
        return {"width": width, "height": height, "orientation": orientation, "content": content}

    def _open(self, number: int) -> Picture:
        record = self._get(number)[0]
        return open_original(replace(record, image=self._locate(record)))

    def _settled(self, face: Face, number: int) -> Face:
        if face.origin == "model":
            return face
        if face.origin != "corrected":
            return replace(face, score=1.0)
        return corrected(face, self._picture(number), self._store.scheme, self._chain() if self._chain else None)


def _state_of(face: Face) -> tuple[object, ...]:
    return face.points.tobytes(), face.origin, None if face.covered is None else face.covered.tobytes()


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
        is_local = re.fullmatch(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", request.host)  # A tunnel has its own port.
        has_token = hmac.compare_digest(request.path.split("/")[1].encode(), token.encode())
        if not (has_token and is_local and request.origin in (None, f"http://{request.host}")):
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
