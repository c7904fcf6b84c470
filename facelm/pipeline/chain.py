"""From one photo to its faces: a finder's regions, each through the chain of fitters, then measured."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import (
    Array,
    Frame,
    bounding_box,
    box_frame,
    face_size,
    frame_of,
    inside,
    logit,
    sigmoid,
    to_xy,
)
from facelm.core.head import Head
from facelm.core.picture import Picture
from facelm.core.records import Box, Estimate, Face, Region
from facelm.core.schemes import Scheme, mean_shape
from facelm.core.settings import Config
from facelm.faces.measures import Measurer
from facelm.io.toml import builtin_schemes
from facelm.methods.detect.candidates import Candidates
from facelm.pipeline.attempts import best_attempt
from facelm.pipeline.finders import WholePhoto
from facelm.pipeline.interfaces import Finder, Fitter, Setup
from facelm.pipeline.model import ModelFiles
from facelm.pipeline.stages import KINDS, kinds_of

_AS_IS = Frame(0j, 1 + 0j)
# Where an unknown scheme's points may sit in a face box: all over it, or only in its middle.
_GUESSED_PLACEMENTS = (_AS_IS, Frame(0j, 0.75 + 0j), Frame(-0.1j, 0.55 + 0j))
_SAME_PLACE, _SAME_SIZE = 0.35, 2.0  # Two fits are one face within this many sizes, and this ratio of sizes.
_SURE_SCORE = 0.85
_WELL_STARTED = 0.1  # In sizes, for the shift and the change of axis together.
_MOST_RESTARTS = 4
_SLID_FROM, _NEIGHBOURS_APART, _FAIR_SCORE = 0.2, 0.7, 0.4  # The first two are in sizes.
_SIZE_SLACK = 0.7  # Of --min-face, which people think of as a box with the forehead.
_OUTSIDE_CONFIDENCE = 0.25
_SCORE_AN_ERROR = 2  # So that scores rank results even when every point is within the tolerance.


class Fit(NamedTuple):
    estimate: Estimate
    frame: Frame  # Of its shape.
    region: Region
    visible: Array
    score: float


class Chain:
    def __init__(
        self, stages: Mapping[str, Any], scheme: Scheme, config: Config, *, threads: int = 1, own_detector: bool = True
    ) -> None:
        """`stages` has each artifact's content, by kind. An `own_detector` was trained or placed for this scheme."""
        self.scheme, self.config, self.mean = scheme, config, mean_shape(scheme)
        self.fitters = _fitters(stages, Setup(scheme, config, threads))
        least_odds = float(logit(config.detection.min_chance)) - sum(fitter.most_support for fitter in self.fitters)
        self.finder = _finder(stages, Setup(scheme, config, threads, least_odds))
        self.fits_in_colour = any(fitter.colour for fitter in self.fitters)
        self.colour = self.fits_in_colour or self.finder.colour
        self._head, self.measurer = Head.of(scheme), Measurer(scheme, stages.get("pose"))
        self.error_modes = next((each.error_modes for each in self.fitters[::-1] if each.error_modes is not None), None)
        self._good_fit = next((each.good_fit for each in reversed(self.fitters) if each.good_fit), 0.0)
        guessed: Sequence[Frame] = (_AS_IS,) if scheme.name in builtin_schemes() else _GUESSED_PLACEMENTS
        self._box_placements = self._found_placements = guessed
        if self.finder.places_exactly:
            self._box_placements = self._found_placements = (_AS_IS,)
        elif own_detector and (learned := self.finder.placement):
            self._found_placements = (learned,)
            if learned != _AS_IS:  # A user's box may be a face detector's, or drawn around the points.
                self._box_placements = (learned, _AS_IS)

    @classmethod
    def of(cls, files: ModelFiles, config: Config, threads: int = 1) -> Chain:
        loaded = files.load()
        own = any(loaded[kind][0].scheme.has_points_of(files.scheme) for kind in kinds_of("detector") if kind in loaded)
        stages = {kind: content for kind, (_, content) in loaded.items()}
        return cls(stages, files.scheme, config, threads=threads, own_detector=own)

    def regions(self, picture: Picture, boxes: Iterable[Sequence[float]] | None = None) -> Iterable[Region]:
        if boxes is None:
            return self.finder.regions(picture)
        try:
            corners = [tuple(map(float, np.ravel(box))) for box in boxes]
        except TypeError, ValueError:
            raise FacelmError("boxes must be a list of (x0, y0, x1, y1), in pixels") from None
        return [_box_region(box, picture) for box in corners]

    def faces(self, picture: Picture, regions: Iterable[Region]) -> tuple[Face, ...]:
        return tuple(self.face(picture, fit) for fit in self.fits(picture, regions))

    def fits(self, picture: Picture, regions: Iterable[Region], *, in_video: bool = False) -> list[Fit]:
        """Those of boxes keep their order. Others come best first, and no two are the same face."""
        most, fits = self.config.detection.max_faces, list[Fit]()
        for region in regions:
            if fit := self.fit(picture, region, in_video=in_video):
                fits.append(self._settled(picture, fit) if self.finder.places_exactly and not region.box else fit)
            wanted = 0 if region.box or not self.finder.expected else most or self.finder.expected
            if wanted and sum(fit.score > _SURE_SCORE for fit in distinct(fits)) >= wanted:
                break
        if fits and fits[0].region.box:
            best = sorted(range(len(fits)), key=lambda number: -fits[number].score)[:most]
            return [fits[number] for number in sorted(best)]
        if not self.finder.places_exactly:
            fits = [self._on_its_own_face(picture, fit, fits, in_video) for fit in fits]
        return distinct(fits)[: most or self.finder.expected or None]

    def fit(self, picture: Picture, region: Region, *, in_video: bool = False) -> Fit | None:
        seen = picture.mirrored() if region.mirrored else picture
        if (estimate := self.best_approach(seen, region)) is None:
            return None
        # Most false detections end here, before the costlier steps.
        if self.presence(region, estimate, 1.0) < self.config.detection.min_chance:
            return None
        for fitter in () if in_video else self.fitters:
            estimate = fitter.look_again(seen, estimate)
        estimate = self._finish(seen, estimate)
        if region.mirrored:
            estimate = estimate._replace(shape=-estimate.shape.conj())
        return self.judge(picture, region, estimate)

    def _settled(self, picture: Picture, fit: Fit) -> Fit:
        """A fit that began far off may stop short, and look sure of itself. It is tried again from where it ended."""
        for _ in range(_MOST_RESTARTS):
            region, shape = fit.region, fit.estimate.shape
            start, reached = self.frames(region)[0], frame_of(-shape.conj() if region.mirrored else shape, self.mean)
            is_near = abs(start.to_face(reached.centre)) + abs(reached.axis / start.axis - 1) < _WELL_STARTED
            again = None if is_near else self.fit(picture, region._replace(frame=reached))
            if not again or again.score <= fit.score:
                break
            fit = again
        return fit

    def _on_its_own_face(self, picture: Picture, fit: Fit, fits: Sequence[Fit], in_video: bool) -> Fit:
        """Cheek to cheek, a fit can slide onto the plainer face. It is tried again from farther off."""
        if not (found := fit.region.frame):
            return fit
        start, size = self.frames(fit.region)[0], abs(fit.frame.axis)
        away = (start.centre - fit.frame.centre) / size
        others = (other.frame.centre for other in fits if other is not fit)
        if abs(away) < _SLID_FROM or all(abs(centre - fit.frame.centre) > _SAME_PLACE * size for centre in others):
            return fit
        shift = size * away * (_NEIGHBOURS_APART / abs(away) - 1)
        moved = Frame(found.centre + shift, found.axis * size / abs(start.axis))
        again = self.fit(picture, fit.region._replace(frame=moved), in_video=in_video)
        return again if again and again.score > _FAIR_SCORE and len(distinct([fit, again])) == 2 else fit

    def follow(self, picture: Picture, frame: Frame, shape: Array | None = None) -> Estimate | None:
        """One attempt, from a face's own frame and, if there is one, an earlier shape in it."""
        estimate = self._approach(picture, Region(frame), shape)
        return estimate and self._finish(picture, estimate)

    def judge(self, picture: Picture, region: Region, estimate: Estimate) -> Fit | None:
        if estimate.covered is not None:
            is_inside = inside(estimate.shape, picture.width, picture.height)
            doubted = np.where(is_inside, estimate.confidence, np.minimum(estimate.confidence, _OUTSIDE_CONFIDENCE))
            estimate = estimate._replace(confidence=doubted, covered=np.where(is_inside, estimate.covered, 1.0))
        visible = self._head.visible(estimate.shape)
        fit = float(estimate.confidence.astype(np.float64)[visible].mean())
        presence = self.presence(region, estimate, fit)
        if presence < self.config.detection.min_chance or not (region.box or self.finder.accepts(estimate)):
            return None
        if estimate.errors is not None:
            fit *= float(np.exp(-_SCORE_AN_ERROR * estimate.errors[visible].mean()))
        return Fit(estimate, frame_of(estimate.shape, self.mean), region, visible, round(presence * fit, 4))

    def face(self, picture: Picture, fit: Fit, track: int | None = None) -> Face:
        """Figures are rounded here, so that every result format holds the same ones."""
        estimate = fit.estimate
        covered = (
            None if estimate.covered is None else (estimate.covered == 1) | ((estimate.covered > 0.5) & fit.visible)
        )
        return Face(
            fit.region.box or tuple(bounding_box(estimate.shape).round(2).tolist()),
            fit.score,
            to_xy(estimate.shape).round(2),
            estimate.confidence.astype(np.float64).round(3),
            fit.visible,
            None if estimate.rhat is None else round(estimate.rhat, 3),
            covered,
            track=track,
            **self.measurer(picture, estimate.shape, fit.frame, fit.visible, covered, estimate.eyes),
        )

    def verify(self, picture: Picture, frame: Frame) -> float | None:
        """The finder's log odds for the frame of a fitted shape."""
        placement = self._found_placements[0]
        return self.finder.verify(picture, frame.then(Frame(placement.to_face(0), 1 / placement.axis)))

    def frames(self, region: Region) -> list[Frame]:
        """Where the scheme's points may lie in a region."""
        placements = self._box_placements if region.box else self._found_placements
        return [(region.frame or _AS_IS).then(placement) for placement in placements]

    def first_start(self, region: Region) -> Region:
        return region._replace(frame=region.frame and self.frames(region)[0])

    def presence(self, region: Region, estimate: Estimate, fit: float) -> float:
        """The chance that a region holds a face, by all the stages' evidence."""
        smallest, odds = self.config.detection.min_face, region.odds
        if smallest and not region.box and face_size(estimate.shape) < _SIZE_SLACK * smallest:
            return -1.0
        if odds == math.inf:
            return 1.0
        for fitter in self.fitters:
            odds = fitter.weigh(odds, region, estimate, fit)
        return float(sigmoid(odds))

    def best_approach(self, picture: Picture, region: Region) -> Estimate | None:
        first, frames = self.fitters[0], self.frames(region)
        if first.searches:
            return self._approach(picture, self.first_start(region))

        def attempt(frame: Frame) -> Estimate:
            estimate = self._approach(picture, region._replace(frame=frame))
            assert estimate
            return estimate

        return best_attempt(attempt, frames, first.retries(region), self.mean, self._good_fit, first.usual_roll)

    def _approach(self, picture: Picture, region: Region, shape: Array | None = None) -> Estimate | None:
        start = (region.frame or _AS_IS).to_image(self.mean) if shape is None else shape
        estimate: Estimate | None = Estimate(start, np.zeros(len(start)))
        for fitter in self.fitters:
            estimate = estimate and fitter.approach(picture, region, estimate)
        return estimate

    def _finish(self, picture: Picture, estimate: Estimate) -> Estimate:
        for fitter in self.fitters:
            estimate = fitter.finish(picture, estimate)
        return estimate


def _fitters(stages: Mapping[str, Any], setup: Setup) -> list[Fitter]:
    fitters: list[Fitter] = []
    for kind in reversed([kind for kind in kinds_of("fitter", "measure") if kind in stages and KINDS[kind].runner]):
        rough_is_enough = any(later.mends_rough_shapes for later in fitters)
        fitters.insert(0, KINDS[kind].build(stages[kind], setup._replace(rough_is_enough=rough_is_enough)))
    return fitters


def _finder(stages: Mapping[str, Any], setup: Setup) -> Finder:
    finder: Finder = WholePhoto(None, setup)
    for kind in filter(stages.__contains__, kinds_of("detector", "finder")):
        finder = KINDS[kind].build(stages[kind], setup._replace(detector=finder))
    return finder


def distinct(fits: Sequence[Fit]) -> list[Fit]:
    """Best first. Two regions may have settled on one face."""
    if len(fits) < 2:
        return list(fits)
    centres, sizes = box_frame(bounding_box(np.array([fit.estimate.shape for fit in fits])))
    candidates = Candidates(centres, sizes + 0j, np.array([fit.score for fit in fits]))
    return [fits[number] for number in candidates.survivors(_SAME_PLACE, _SAME_SIZE)]


def _box_region(box: tuple[float, ...], picture: Picture) -> Region:
    if len(box) != 4:
        raise FacelmError(f"boxes must be a list of (x0, y0, x1, y1), in pixels; one is {box}")
    corners: Box = (box[0], box[1], box[2], box[3])
    x0, y0, x1, y1 = corners
    if not (x0 + 1 <= x1 and y0 + 1 <= y1 and x1 - x0 + y1 - y0 < 1e7):
        raise FacelmError(f"the box {box} is not x0, y0, x1, y1 in pixels")
    if x1 < 0 or y1 < 0 or x0 >= picture.width or y0 >= picture.height:
        raise FacelmError(f"the box {box} lies outside the {picture.width}×{picture.height} photo")
    return Region(Frame(*map(complex, box_frame(np.array(corners)))), corners)
