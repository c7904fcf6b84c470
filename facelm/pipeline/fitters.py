"""Fitters: from a region or an earlier shape to a better one. Each imports its method only when it is used."""

from collections.abc import Sequence
from typing import Any

from facelm.core.geometry import Frame, frame_of
from facelm.core.picture import Picture
from facelm.core.records import Estimate, Region
from facelm.core.schemes import mean_shape
from facelm.pipeline.interfaces import Fitter, Setup

_CLEAR_FROM_PIXELS, _UPRIGHT_COSINE = 32, 0.7  # A smaller face looks doubtful to the network at every roll.


class VotingFitter(Fitter):
    good_fit = 0.45

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate:
        from facelm.methods.voting.localize import first_vote, localize

        vote, config = first_vote if "refiner" in self.setup.stages else localize, self.setup.config
        assert region.frame
        return vote(picture.grey(), region.frame, self.content, config.search, config.seed)


class GibbsFitter(Fitter):
    colour = searches = True

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate | None:
        from facelm.methods.gibbs.localize import localize

        config, tables = self.setup.config, self.tables(picture, region) if region.tables is None else region.tables
        estimate, is_face = localize(tables, self.content, config.sampling, config.seed, threads=self.setup.threads)
        return estimate if is_face or region.frame else None

    def tables(self, picture: Picture, region: Region) -> Any:
        from facelm.methods.gibbs.working_image import tables_around, tables_of_photo

        if region.frame is None:
            return tables_of_photo(picture, self.content, self.setup.threads)
        return tables_around(picture, region.frame, self.content, self.setup.config.search, self.setup.threads)


class NetworkFitter(Fitter):
    colour, good_fit, usual_roll = True, 0.6, 240.0

    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self._own_frame = Frame(0j, 1 + 0j)  # That of the network's points, in units of the scheme's.
        if len(content.mapping):
            placed = frame_of(content.mapping @ content.mean, mean_shape(setup.scheme))
            self._own_frame = Frame(placed.to_face(0), 1 / placed.axis)

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate:
        from facelm.methods.network.landmarks import localize

        assert region.frame
        return localize(picture, region.frame.then(self._own_frame), self.content)

    def retries(self, region: Region) -> Sequence[float]:
        """It reaches farther than voting does. A detector that mistakes the roll does so by right angles."""
        if not self.setup.config.search.retries:
            return ()
        if region.box:
            return (-50, 50, -105, 105, 180)
        axis = region.frame.axis if region.frame else 1
        is_small_and_upright = _UPRIGHT_COSINE * abs(axis) < axis.real < _CLEAR_FROM_PIXELS
        return (180, 90, -90) if region.chance > 0.5 and not is_small_and_upright else ()


class RefinerFitter(Fitter):
    good_fit = 0.75

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate:
        from facelm.methods.refine.cascade import approach

        return approach(picture.grey(), earlier.shape, self.content)._replace(rhat=earlier.rhat)

    def finish(self, picture: Picture, earlier: Estimate) -> Estimate:
        from facelm.methods.refine.cascade import finish

        return finish(picture.grey(), earlier.shape, self.content)._replace(rhat=earlier.rhat)


class PolisherFitter(Fitter):
    def finish(self, picture: Picture, earlier: Estimate) -> Estimate:
        from facelm.methods.refine.polish import polish

        return polish(picture.grey(), earlier, self.content)
