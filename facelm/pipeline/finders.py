"""Finders: from a photo to the regions that may hold a face."""

import math
from collections.abc import Iterable
from typing import Any

from facelm.core.geometry import Frame, face_size
from facelm.core.picture import Picture
from facelm.core.records import Estimate, Region
from facelm.methods.detect.candidates import Candidates
from facelm.pipeline.interfaces import Finder, Setup
from facelm.runtime.dense import sigmoid

_SIZE_SLACK = 0.8


class WholePhoto(Finder):
    """For a fitter that searches by itself."""

    def regions(self, picture: Picture) -> Iterable[Region]:
        return [Region(None)]


class _Doubting(Finder):
    """A refiner's fit is a second opinion: it multiplies the odds by (mean confidence / neutral fit) ** power."""

    _NEUTRAL_FIT, _FIT_POWER = 0.63, 10
    _HOPED_FIT = 0.8  # The best that a doubtful detection can be expected to fit.

    def regions(self, picture: Picture) -> Iterable[Region]:
        detection = self.setup.config.detection
        smallest = detection.min_face or max(48, max(picture.width, picture.height) / 32)
        found = self._detect(picture, smallest)
        hopeful = self._with_fit(found.scores, self._HOPED_FIT) >= detection.min_chance
        found = found.select(hopeful & (abs(found.axes) >= _SIZE_SLACK * smallest))
        return [Region(frame, None, chance) for frame, chance in zip(found.frames(), found.scores.tolist())]

    def presence(self, region: Region, estimate: Estimate, fit: float) -> float:
        return self._with_fit(region.chance, fit) if region.chance < 1 else 1.0

    def _detect(self, picture: Picture, smallest: float) -> Candidates:
        raise NotImplementedError

    def _with_fit(self, chance: Any, fit: float) -> Any:
        support = chance * (fit / self._NEUTRAL_FIT) ** self._FIT_POWER if "refiner" in self.setup.stages else chance
        return support / (support + 1 - chance + 1e-12)


class WordVoteFinder(_Doubting):
    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self.placement = Frame(*content.placement.tolist())

    def _detect(self, picture: Picture, smallest: float) -> Candidates:
        from facelm.methods.detect.detector import detect

        return detect(picture.grey(), self.content, smallest)


class YuNetFinder(_Doubting):
    colour = True

    def _detect(self, picture: Picture, smallest: float) -> Candidates:
        return self.content.detect(picture, smallest)


class NetworkFinder(Finder):
    """The landmark network's opinion counts too, but cannot outweigh a sure detection."""

    colour = True
    # Logistic weights, fitted on held-out scenes: for the detector's logit alone; and for those odds with an opinion.
    _PER_LOGIT, _OFFSET = 1.9, -2.8
    _PER_ODDS, _PER_OPINION, _JOINT_OFFSET = 0.78, 0.67, 2.35
    # Only a small face has an excuse for looking doubtful, and few faces are upside down.
    _PER_LOG_SIZE, _SIZES, _PER_TILT = -0.51, (24, 400), -1.55
    _OPINIONS = (-5.5, 9.0)
    _ASKED_FROM = 3.1  # An opinion is worth its time for detections this far below the odds that are wanted.

    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self.placement = Frame(*content.placement.tolist())

    def regions(self, picture: Picture) -> Iterable[Region]:
        from facelm.methods.network.detector import detect

        detection = self.setup.config.detection
        smallest = detection.min_face or smallest_face(picture.width, picture.height)
        least = _log_odds(detection.min_chance) - self._ASKED_FROM * ("network" in self.setup.stages)
        found = detect(picture, self.content, smallest, max((least - self._OFFSET) / self._PER_LOGIT, -3))
        # A box's size, which people mean by a face's, is a fifth more than that of its landmarks.
        found = found.select(abs(found.axes) >= _SIZE_SLACK * smallest * (1 if detection.min_face else 0.8))
        chances = sigmoid(self._PER_LOGIT * found.scores.astype(float) + self._OFFSET)
        return [Region(frame, None, chance) for frame, chance in zip(found.frames(), chances.tolist())]

    def presence(self, region: Region, estimate: Estimate, fit: float) -> float:
        if face_size(estimate.shape) < _SIZE_SLACK * (self.setup.config.detection.min_face or 0):
            return 0.0
        if estimate.face_odds is None or "network" not in self.setup.stages:
            return region.chance
        axis, opinion = region.frame.axis if region.frame else 1, estimate.face_odds
        if opinion < 0 and abs(axis) > 2 * self._SIZES[0]:
            opinion *= 2
        opinion = min(max(opinion, self._OPINIONS[0]), self._OPINIONS[1])
        odds = self._PER_ODDS * _log_odds(region.chance) + self._PER_OPINION * opinion + self._JOINT_OFFSET
        odds += self._PER_LOG_SIZE * math.log(min(abs(axis), self._SIZES[1]) / self._SIZES[0])
        odds += self._PER_TILT * (1 - axis.real / abs(axis))
        return 1 / (1 + math.exp(-odds))


class SpecimenFinder(Finder):
    """Looks where the labels say that specimens lie, then where the word-vote detector sees one."""

    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self.expected = content.count

    def regions(self, picture: Picture) -> Iterable[Region]:
        from facelm.methods.detect.habits import likely_regions

        detector, either_hand = self.setup.stages["detector"], not self.setup.scheme.mirror
        return likely_regions(picture.grey(), self.content, detector, either_hand=either_hand)

    def presence(self, region: Region, estimate: Estimate, fit: float) -> float:
        """Where every photo has its specimen, the best fit is reported however poor it is."""
        return 1.0 if self.expected or (estimate.face_odds or 0) >= 0 else 0.0


def smallest_face(width: int, height: int) -> float:
    """In pixels: 12 in a thumbnail, 24 from a longer side of 720 up to 1.6 megapixels, and in proportion beyond."""
    return min(max(12, max(width, height) / 30), 24 * max(1, math.sqrt(width * height / 1.6e6)))


def _log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-9), 1 - 1e-9)
    return math.log(chance / (1 - chance))
