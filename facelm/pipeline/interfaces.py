"""The two kinds of stage. A model is one finder and a chain of fitters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from facelm.core.geometry import Frame
from facelm.core.picture import Picture
from facelm.core.records import Estimate, Region
from facelm.core.schemes import Scheme
from facelm.core.settings import Config


class Setup(NamedTuple):
    """What a stage may know of its model."""

    scheme: Scheme
    config: Config
    stages: Mapping[str, Any]  # Each artifact's content, by kind.
    threads: int


class Stage:
    colour = False  # Whether it needs more than grey.

    def __init__(self, content: Any, setup: Setup) -> None:
        self.content, self.setup = content, setup


class Finder(Stage):
    placement: Frame | None = None  # Where the points of the scheme that it was trained for lie in its regions.
    expected = 0  # How many faces every photo holds, if that is known.

    def regions(self, picture: Picture) -> Iterable[Region]:
        raise NotImplementedError

    def presence(self, region: Region, estimate: Estimate, fit: float) -> float:
        """The chance that a region holds a face, now that it has been fitted with a mean confidence of `fit`."""
        return 1.0


class Fitter(Stage):
    """Every fitter of a chain approaches from each start that is tried. Then each finishes the best attempt."""

    good_fit: float | None = None  # After `approach`, a mean confidence that wrong fits seldom reach.
    usual_roll = 90.0  # Degrees. A fit that has turned this far from its region is much less plausible.
    searches = False  # Whether it needs only one start, or none.

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate | None:
        """`earlier` is the fitter's before, or for the first, a shape in the region. None: there is no face."""
        return earlier

    def finish(self, picture: Picture, earlier: Estimate) -> Estimate:
        return earlier

    def retries(self, region: Region) -> Sequence[float]:
        """As the first of a chain: the degrees by which to turn the region while the fit is poor."""
        retries = self.setup.config.search.retries
        if region.box:
            return retries
        # A detector has roughly found the roll, and a doubtful detection is not worth the time.
        return retries[:2] if region.chance > 0.5 else ()
