"""The two kinds of stage. A model is one finder and a chain of fitters, which know of each other only what is here."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture
from facelm.core.records import Estimate, Eyes, Region
from facelm.core.schemes import Scheme
from facelm.core.settings import NEAR_ROLLS, Config
from facelm.methods.detect.candidates import Candidates


class Setup(NamedTuple):
    scheme: Scheme
    config: Config
    threads: int = 1
    least_odds: float = 0.0  # For a finder: the log odds below which no fit could make a region a face.
    detector: Finder | None = None  # For a finder that guides another.
    rough_is_enough: bool = False  # For a fitter: a later one mends a rough shape.


class Stage:
    colour = False  # Whether it needs more than grey.

    def __init__(self, content: Any, setup: Setup) -> None:
        self.content, self.setup = content, setup


class Finder(Stage):
    """Gives regions, each with the log odds that it holds a face."""

    placement: Frame | None = None  # Where the points of the scheme that it was trained for lie in its regions.
    places_exactly = False  # Its regions, and so users' boxes, are the frames of the points themselves.
    expected = 0  # How many faces every photo holds, if that is known.

    def regions(self, picture: Picture) -> Iterable[Region]:
        raise NotImplementedError

    def detect(self, picture: Picture, smallest: float) -> Candidates:
        raise NotImplementedError

    def accepts(self, estimate: Estimate) -> bool:
        return True

    def verify(self, picture: Picture, frame: Frame) -> float | None:
        """The log odds of a face in one region, if it can tell without searching."""
        return None


class Fitter(Stage):
    """Every fitter of a chain approaches from each start that is tried. Then each finishes the best attempt."""

    good_fit: float | None = None  # After `approach`, a mean confidence that wrong fits seldom reach.
    usual_roll = 90.0  # Degrees. A fit that has turned this far from its region is much less plausible.
    searches = False  # Whether it needs only one start, or none.
    mends_rough_shapes = False
    most_support = 0.0  # A region this far below the log odds that are wanted is still worth a fit.

    @property
    def error_modes(self) -> Array | None:
        """(K, 2 L) How its errors vary together, if it knows."""
        return None

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate | None:
        """`earlier` is the fitter's before, or for the first, a shape in the region. None: there is no face."""
        return earlier

    def look_again(self, picture: Picture, earlier: Estimate) -> Estimate:
        """What is worth its time for a photo, but not for each frame of a video."""
        return earlier

    def finish(self, picture: Picture, earlier: Estimate) -> Estimate:
        return earlier

    def read_eyes(self, picture: Picture, shape: Array) -> Eyes | None:
        return None

    def weigh(self, odds: float, region: Region, estimate: Estimate, fit: float) -> float:
        """A region's log odds, now that it has been fitted with a mean confidence of `fit`."""
        return odds

    def retries(self, region: Region) -> Sequence[float]:
        """As the first of a chain: the degrees by which to turn the region while the fit is poor."""
        if not region.box and region.odds <= 0:  # A doubtful detection is not worth the time.
            return ()
        return self.setup.config.search.rolls(self.own_retries(region))

    def own_retries(self, region: Region) -> tuple[float, ...]:
        return NEAR_ROLLS if region.box else NEAR_ROLLS[:2]  # A detector has roughly found the roll.
