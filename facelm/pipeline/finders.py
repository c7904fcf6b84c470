"""Finders: from a photo to the regions that may hold a face."""

import math
from collections.abc import Iterable
from typing import Any

from facelm.core.geometry import Frame, logit
from facelm.core.picture import Picture
from facelm.core.records import Estimate, Region
from facelm.methods.detect.candidates import Candidates
from facelm.pipeline.interfaces import Finder, Setup


class WholePhoto(Finder):
    """For a fitter that searches by itself."""

    def regions(self, picture: Picture) -> Iterable[Region]:
        return [Region(None)]


class _Detecting(Finder):
    size_slack = 0.8  # Of the smallest size, since a detection's is only rough.

    def regions(self, picture: Picture) -> Iterable[Region]:
        smallest = self.setup.config.detection.min_face or self.smallest(picture.width, picture.height)
        found = self.detect(picture, smallest)
        found = found.select((found.scores >= self.setup.least_odds) & (abs(found.axes) >= self.size_slack * smallest))
        return [Region(frame, None, odds) for frame, odds in zip(found.frames(), found.scores.tolist())]

    def smallest(self, width: int, height: int) -> float:
        return max(48, max(width, height) / 32)


class WordVoteFinder(_Detecting):
    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self.placement = Frame(*content.placement.tolist())

    def detect(self, picture: Picture, smallest: float) -> Candidates:
        from facelm.methods.detect.detector import detect

        return _with_log_odds(detect(picture.grey(), self.content, smallest))


class YuNetFinder(_Detecting):
    colour = True

    def detect(self, picture: Picture, smallest: float) -> Candidates:
        return _with_log_odds(self.content.detect(picture, smallest))


class NetworkFinder(_Detecting):
    colour = True
    size_slack = 0.64  # A box's size, which people mean by a face's, is a fifth more than that of its landmarks.

    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self.placement = Frame(*content.placement.tolist())

    def detect(self, picture: Picture, smallest: float) -> Candidates:
        from facelm.methods.network.detector import detect

        return detect(picture, self.content, smallest, self.setup.least_odds)

    def verify(self, picture: Picture, frame: Frame) -> float | None:
        from facelm.methods.network.detector import checked_crop

        outputs = (verifier(checked_crop(picture, frame)[None])[0] for verifier in self.content.verifiers)
        return next((float(own[0, 0]) for own in outputs), None)

    def smallest(self, width: int, height: int) -> float:
        """12 px in a thumbnail, 24 from a longer side of 720 up to 1.6 megapixels, and in proportion beyond."""
        return min(max(12, max(width, height) / 30), 24 * max(1, math.sqrt(width * height / 1.6e6)))


class SpecimenFinder(Finder):
    """Looks where the labels say that specimens lie, then where the detector sees one."""

    places_exactly = True

    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self.expected = content.count

    def regions(self, picture: Picture) -> Iterable[Region]:
        from facelm.methods.detect.specimens import likely_regions

        assert self.setup.detector
        either_hand = not self.setup.scheme.mirror
        return likely_regions(picture.grey(), self.content, self.setup.detector.detect, either_hand=either_hand)

    def accepts(self, estimate: Estimate) -> bool:
        """Where every photo has its specimen, the best fit is reported however poor it is."""
        return bool(self.expected) or (estimate.face_odds or 0) >= logit(self.setup.config.detection.min_chance)


def _with_log_odds(found: Candidates) -> Candidates:
    return found._replace(scores=logit(found.scores.astype(float)))
