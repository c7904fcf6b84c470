"""From one photo to its faces: regions, then a method, then the refiner."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from facelm import artifacts
from facelm.attempts import best_attempt
from facelm.detect.detector import Detector, detect
from facelm.detect.proposals import Candidates
from facelm.detect.yunet import YuNet
from facelm.errors import FacelmError
from facelm.files import PathLike, Paths
from facelm.formats.toml import ConfigLike, as_config, builtin_schemes
from facelm.geometry import Array, Frame, bounding_box, box_frame, to_xy
from facelm.gibbs import localize as gibbs
from facelm.gibbs.model import GibbsModel
from facelm.gibbs.tables import Tables
from facelm.gibbs.working_image import tables_around, tables_of_photo
from facelm.images import array_picture, open_picture
from facelm.model_files import Method, ModelFiles, resolve_model, same_points
from facelm.picture import Picture
from facelm.pose import Head
from facelm.records import Box, Estimate, Face
from facelm.refine.cascade import GOOD_APPROACH, Refiner, approach, finish
from facelm.voting import localize as voting
from facelm.voting.weights import WeightStore

_AS_IS = Frame(0j, 1 + 0j)
# Where an unknown scheme's points may sit in a face box: all over it, or only in its middle.
_GUESSED_PLACEMENTS = (_AS_IS, Frame(0j, 0.75 + 0j), Frame(-0.1j, 0.55 + 0j))
_SMALLEST_FACE, _SMALLEST_SHARE = 48, 1 / 32
_SIZE_SLACK = 0.8
# The fit is a second opinion on a detection: it multiplies the odds by (mean confidence / _NEUTRAL_FIT)^_FIT_POWER.
_NEUTRAL_FIT, _FIT_POWER = 0.63, 10
_HOPED_FIT = 0.8  # The best that a doubtful detection can be expected to fit.


class Region(NamedTuple):
    """Where to look for one face."""

    frame: Frame | None  # None: anywhere in the photo.
    box: Box | None = None  # If the user gave one.
    chance: float = 1.0  # That there is a face.


class Localizer:
    """A loaded model. Call it with a photo's path, or a uint8 array in grey or RGB, to get the photo's faces."""

    def __init__(
        self,
        model: Paths | ModelFiles = (),
        *,
        config: ConfigLike = None,
        method: Method | None = None,
        detector: PathLike | None = None,
        threads: int = 1,
    ) -> None:
        files = model if isinstance(model, ModelFiles) else resolve_model(model, method, detector)
        loaded = {kind: artifacts.load(path) for kind, path in files.paths.items() if kind != "yunet"}
        stages: dict[str, Any] = {kind: content for kind, (_, content) in loaded.items()}
        self.scheme, self.config, self._threads = files.scheme, as_config(config), threads
        self._store: WeightStore | None = stages.get("weights")
        self._svm: GibbsModel | None = stages.get("svm")
        self._refiner: Refiner | None = stages.get("refiner")
        self._detector: Detector | None = stages.get("detector")
        self._yunet = YuNet(files.paths["yunet"]) if "yunet" in files.paths else None
        self._head, self._mean = Head.of(self.scheme), self.scheme.mean_shape
        self._box_placements: Sequence[Frame] = (
            (_AS_IS,) if self.scheme.name in builtin_schemes() else _GUESSED_PLACEMENTS
        )
        self._detection_placements = self._box_placements
        if self._detector and same_points(loaded["detector"][0].scheme, self.scheme):
            learned = Frame(*self._detector.placement.tolist())
            self._detection_placements = (learned,)
            if learned != _AS_IS:  # A user's box may be a face detector's, or drawn around the points.
                self._box_placements = (learned, _AS_IS)

    def __call__(self, image: PathLike | Array, boxes: Sequence[Sequence[float]] | None = None) -> tuple[Face, ...]:
        """Faces, best score first. With boxes (x0, y0, x1, y1), exactly one for each."""
        picture = self.open(image)
        return self.faces(picture, self.regions(picture, boxes))

    def open(self, image: PathLike | Array) -> Picture:
        colour = bool(self._svm or self._yunet)
        return (
            array_picture(image, colour=colour) if isinstance(image, np.ndarray) else open_picture(image, colour=colour)
        )

    def regions(self, picture: Picture, boxes: Sequence[Sequence[float]] | None) -> list[Region]:
        if boxes is not None:
            return [_box_region(box, picture) for box in boxes]
        smallest = self.config.detection.min_face or max(
            _SMALLEST_FACE, _SMALLEST_SHARE * max(picture.width, picture.height)
        )
        if self._yunet:
            found = self._yunet.detect(picture, smallest)
        elif self._detector:
            found = detect(picture.grey(), self._detector, smallest)
        else:
            return [Region(None)]
        hopeful = self._presence(found.scores, _HOPED_FIT) >= self.config.detection.min_chance
        found = found.select(hopeful & (abs(found.axes) >= _SIZE_SLACK * smallest))
        return [Region(frame, None, chance) for frame, chance in zip(found.frames(), found.scores.tolist())]

    def tables(self, picture: Picture, region: Region) -> Tables:
        """Gibbs sampling's potentials for a region."""
        if not self._svm:
            raise FacelmError("tables need an svm artifact in --model")
        if region.frame is None:
            return tables_of_photo(picture, self._svm, self._threads)
        return tables_around(picture, self._frames(region)[0], self._svm, self._threads)

    def faces(
        self, picture: Picture, regions: Sequence[Region], tables: Callable[[int], Tables] | None = None
    ) -> tuple[Face, ...]:
        """`tables` gives each region's stored tables, by its number."""
        faces = []
        for number, region in enumerate(regions):
            if self._svm:
                own_tables = tables(number) if tables else self.tables(picture, region)
                estimate = self._sample(picture.grey(), region, own_tables)
            else:
                estimate = self._vote(picture.grey(), region)
            if estimate and (face := self._face(estimate, region)):
                faces.append(face)
        faces.sort(key=lambda face: -face.score)
        if len(faces) > 1 and regions[0].box is None:
            faces = _distinct(faces)
        return tuple(faces[: self.config.detection.max_faces])

    def _frames(self, region: Region) -> list[Frame]:
        placements = self._box_placements if region.box else self._detection_placements
        return [(region.frame or _AS_IS).then(placement) for placement in placements]

    def _vote(self, picture: Picture, region: Region) -> Estimate:
        store, refiner, search = self._store, self._refiner, self.config.search
        vote = voting.first_vote if refiner else voting.localize

        def attempt(frame: Frame) -> Estimate:
            if store:
                estimate = vote(picture, frame, store, search, self.config.seed)
            else:
                estimate = Estimate(frame.to_image(self._mean), np.zeros(0))
            return approach(picture, estimate.shape, refiner) if refiner else estimate

        retries = search.retries
        if not region.box:  # A detector has roughly found the roll, and a doubtful detection is not worth the time.
            retries = retries[:2] if region.chance > 0.5 else ()
        enough = GOOD_APPROACH if refiner else voting.GOOD_FIT
        estimate = best_attempt(attempt, self._frames(region), retries, self._mean, enough)
        return finish(picture, estimate.shape, refiner) if refiner else estimate

    def _sample(self, picture: Picture, region: Region, tables: Tables) -> Estimate | None:
        assert self._svm
        estimate, is_face = gibbs.localize(
            tables, self._svm, self.config.sampling, self.config.seed, threads=self._threads
        )
        if not (is_face or region.frame):
            return None
        if not self._refiner:
            return estimate
        approached = approach(picture, estimate.shape, self._refiner)
        return finish(picture, approached.shape, self._refiner)._replace(rhat=estimate.rhat)

    def _presence(self, chance: Any, fit: float) -> Any:
        support = chance * (fit / _NEUTRAL_FIT) ** _FIT_POWER if self._refiner else chance
        return support / (support + 1 - chance + 1e-12)

    def _face(self, estimate: Estimate, region: Region) -> Face | None:
        """Figures are rounded here, so that every result format holds the same ones."""
        visible, confidence = self._head.visible(estimate.shape), estimate.confidence.astype(np.float64)
        fit = float(confidence[visible].mean())
        presence = self._presence(region.chance, fit) if region.chance < 1 else 1.0
        if presence < self.config.detection.min_chance:
            return None
        box = region.box or tuple(bounding_box(estimate.shape).round(2).tolist())
        rhat = None if estimate.rhat is None else round(estimate.rhat, 3)
        return Face(box, round(presence * fit, 4), to_xy(estimate.shape).round(2), confidence.round(3), visible, rhat)


def _box_region(box: Sequence[float], picture: Picture) -> Region:
    x0, y0, x1, y1 = map(float, box)
    if not (x0 + 1 <= x1 and y0 + 1 <= y1 and x1 - x0 + y1 - y0 < 1e7):
        raise FacelmError(f"the box {x0, y0, x1, y1} is not x0, y0, x1, y1 in pixels")
    if x1 < 0 or y1 < 0 or x0 >= picture.width or y0 >= picture.height:
        raise FacelmError(f"the box {x0, y0, x1, y1} lies outside the {picture.width}×{picture.height} photo")
    return Region(Frame(*map(complex, box_frame(np.array([x0, y0, x1, y1])))), (x0, y0, x1, y1))


def _distinct(faces: list[Face]) -> list[Face]:
    """Two detections may settle on one face."""
    centres, sizes = box_frame(np.array([face.box for face in faces]))
    ranks = Candidates(centres, sizes + 0j, -np.arange(len(faces))).distinct(0.35, 2.0).scores
    return [faces[-rank] for rank in ranks]
