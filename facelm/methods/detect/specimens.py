"""What labels say about photos of specimens: how many each holds, and where, how large and how turned they lie."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from facelm.core.geometry import Array, Frame, rotation
from facelm.core.picture import Picture
from facelm.core.records import Region
from facelm.methods.detect.candidates import Candidates

type Detect = Callable[[Picture, float], Candidates]  # From a photo and the smallest size.
_MOST_FRAMES = 4
_SIZE_SLACK = 2.2  # How much smaller or larger than any labelled specimen another may be.
_SPARE_DETECTIONS = 3
_ZOOMS = (0.7, 1.35, 0.5)


@dataclass(frozen=True)
class SpecimenPrior:
    count: int  # Specimens in every photo; 0 if that varies.
    frames: Array  # (K, 2) Typical centres and axes, in units of the photo; the commonest first.
    sizes: Array  # The least and the most, in those units.


def learn_prior(photos: Sequence[str], sizes: Sequence[tuple[int, int]], frames: Frame) -> SpecimenPrior:
    """For each labelled specimen: its photo, that photo's width and height, and its frame. Fields are (N,)."""
    widths, heights = np.array(sizes).T
    places = np.c_[
        frames.centre.real / widths + 1j * frames.centre.imag / heights, frames.axis / np.sqrt(widths * heights)
    ]
    some = places[:: 1 + len(places) // 1000]
    distances = abs(some[:, None] - some).sum(2) / abs(some[:, 1])
    chosen = [int(np.median(distances, axis=1).argmin())]
    while len(chosen) < _MOST_FRAMES and (nearest := distances[:, chosen].min(1)).max() > 0.25:
        chosen.append(int(nearest.argmax()))
    counts = set(Counter(photos).values())
    return SpecimenPrior(counts.pop() if len(counts) == 1 else 0, some[chosen], np.quantile(abs(places[:, 1]), (0, 1)))


def likely_regions(picture: Picture, prior: SpecimenPrior, detect: Detect, *, either_hand: bool) -> Iterator[Region]:
    """The likeliest first, so that a caller who has found enough can stop.

    With `either_hand`, mirror images are tried last.
    """
    unit = np.sqrt(picture.width * picture.height)
    usual = [
        Frame(complex(centre.real * picture.width, centre.imag * picture.height), axis * unit)
        for centre, axis in (prior.frames.tolist() if prior.count == 1 else ())
    ]
    smallest, largest = prior.sizes * unit * (1 / _SIZE_SLACK, _SIZE_SLACK)

    def detected(quarter_turns: int, mirrored: bool = False) -> Iterator[Region]:
        """The detector knows upright specimens, so the photo is turned for it."""
        step, turn = max(1, smallest / 64), rotation(90 * quarter_turns)
        width, height = (
            round(side / step) + 1 for side in (picture.width, picture.height)[:: 1 - 2 * (quarter_turns % 2)]
        )
        middle = complex(picture.width * (-1 if mirrored else 1), picture.height) / 2
        grid = Frame(middle - step * turn * complex(width, height) / 2, step * turn)
        pixels = (picture.mirrored() if mirrored else picture).crop(grid, width, height)
        found = detect(Picture.of(pixels), max(smallest / step, 16))
        frames = [grid.then(frame) for frame in found.frames() if abs(frame.axis) * step < largest]
        return (
            Region(frame, mirrored=mirrored)
            for frame in frames[: prior.count + _SPARE_DETECTIONS if prior.count else None]
        )

    def placed(change: complex) -> Iterator[Region]:
        return (Region(Frame(frame.centre, frame.axis * change)) for frame in usual[:1])

    yield from map(Region, usual)
    yield from detected(0)
    yield from placed(-1)
    for zoom in _ZOOMS:
        yield from placed(zoom)
    for quarter_turns in (2, 1, 3):
        yield from detected(quarter_turns)
    for quarter_turns in (0, 2) if either_hand else ():
        for frame in usual[:1]:
            centre = frame.centre - picture.width if quarter_turns == 0 else -frame.centre.conjugate()
            yield Region(Frame(centre, frame.axis * rotation(90 * quarter_turns)), mirrored=True)
        yield from detected(quarter_turns, mirrored=True)
