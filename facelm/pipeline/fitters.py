"""Fitters: from a region or an earlier shape to a better one. Each imports its method only when it is used."""

import math
from typing import Any

import numpy as np

from facelm.core.geometry import Array, Frame, frame_of
from facelm.core.picture import Picture
from facelm.core.records import Estimate, Eyes, Region
from facelm.core.schemes import mean_shape
from facelm.pipeline.interfaces import Fitter, Setup

_LOOKED_AT_AGAIN_FROM, _EYES_SEEN_FROM = 64, 28  # Pixels.
_CLEAR_FROM_PIXELS, _UPRIGHT_COSINE = 32, 0.7  # A smaller face looks doubtful to the network at every roll.


class VotingFitter(Fitter):
    good_fit = 0.45

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate:
        from facelm.methods.voting.localize import first_vote, localize

        vote, config = first_vote if self.setup.rough_is_enough else localize, self.setup.config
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
    most_support = 1.5

    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self._mean = mean_shape(setup.scheme)
        self._own_frame = Frame(0j, 1 + 0j)  # That of the network's points, in units of the scheme's.
        if len(content.mapping):
            placed = frame_of(content.mapping @ content.mean, self._mean)
            self._own_frame = Frame(placed.to_face(0), 1 / placed.axis)

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate:
        from facelm.methods.network.landmarks import localize

        assert region.frame
        return localize(picture, region.frame.then(self._own_frame), self.content)

    def look_again(self, picture: Picture, earlier: Estimate) -> Estimate:
        from facelm.methods.network.landmarks import with_mirrored_look

        frame = frame_of(earlier.shape, self._mean).then(self._own_frame)
        if not len(self.content.mirror_order) or abs(frame.axis) < _LOOKED_AT_AGAIN_FROM:
            return earlier
        return with_mirrored_look(picture, frame, earlier, self.content)

    def weigh(self, odds: float, region: Region, estimate: Estimate, fit: float) -> float:
        from facelm.methods.network.landmarks import presence_evidence

        assert region.frame
        return float(self.content.presence_weights @ presence_evidence(odds, region.frame.axis, estimate))

    def own_retries(self, region: Region) -> tuple[float, ...]:
        """It reaches farther than voting does. A detector that mistakes the roll does so by right angles."""
        if region.box:
            return (-50, 50, -105, 105, 180)
        axis = region.frame.axis if region.frame else 1
        is_small_and_upright = _UPRIGHT_COSINE * abs(axis) < axis.real < _CLEAR_FROM_PIXELS
        return () if is_small_and_upright else (180, 90, -90)

    @property
    def error_modes(self) -> Array | None:
        return self.content.error_modes if self.content.error_modes.size and not len(self.content.mapping) else None


class RefinerFitter(Fitter):
    good_fit, mends_rough_shapes, most_support = 0.75, True, 2.4

    def approach(self, picture: Picture, region: Region, earlier: Estimate) -> Estimate:
        from facelm.methods.refine.cascade import approach

        return approach(picture.grey(), earlier.shape, self.content)._replace(rhat=earlier.rhat)

    def finish(self, picture: Picture, earlier: Estimate) -> Estimate:
        from facelm.methods.refine.cascade import finish

        return finish(picture.grey(), earlier.shape, self.content)._replace(rhat=earlier.rhat)

    def weigh(self, odds: float, region: Region, estimate: Estimate, fit: float) -> float:
        return odds + float(self.content.support @ [math.log(max(fit, 1e-6)), 1])


class EyeFitter(Fitter):
    colour = True

    def __init__(self, content: Any, setup: Setup) -> None:
        super().__init__(content, setup)
        self._mean = mean_shape(setup.scheme)
        self._corners = np.array([eye[:2] for eye in setup.scheme.eyelids]).T

    def read_eyes(self, picture: Picture, shape: Array) -> Eyes:
        from facelm.methods.network.eyes import read_eyes

        one, other = shape[self._corners]
        centres, axis = (one + other) / 2, frame_of(shape, self._mean).axis
        if abs(axis) < _EYES_SEEN_FROM:
            return Eyes(centres, np.zeros(2), np.ones(2, bool))
        return read_eyes(picture, centres, axis, self.content)

    def finish(self, picture: Picture, earlier: Estimate) -> Estimate:
        from facelm.methods.network.eyes import with_lids_shut

        eyes = self.read_eyes(picture, earlier.shape)
        return earlier._replace(shape=with_lids_shut(earlier.shape, self.setup.scheme.eyelids, eyes), eyes=eyes)


class PolisherFitter(Fitter):
    @property
    def error_modes(self) -> Array | None:
        return self.content.error_modes

    def finish(self, picture: Picture, earlier: Estimate) -> Estimate:
        from facelm.methods.refine.polish import polish

        return polish(picture.grey(), earlier, self.content)
