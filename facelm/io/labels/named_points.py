"""Objects from loose, named points, as LabelMe and Label Studio store them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from facelm.core.records import Annotation


class NamedPoint(NamedTuple):
    group: Hashable  # None if it is in none.
    name: str
    place: complex
    is_covered: bool = False


def objects_of(photo: Annotation, points: Iterable[NamedPoint]) -> Iterator[tuple[Hashable, Annotation]]:
    """Each group is one. Of other points, a name's second use begins the second object, unless all have one name."""
    groups: dict[Hashable, list[NamedPoint]] = {}
    uses: Counter[str] = Counter()
    own = list(points)
    is_one_name = len({point.name for point in own}) == 1
    for point in own:
        uses[point.name] += point.group is None and not is_one_name
        groups.setdefault((point.group, uses[point.name] * (point.group is None)), []).append(point)
    for members in groups.values():
        names = tuple(point.name for point in members)
        covered = np.array([point.is_covered for point in members])
        yield (
            members[0].group,
            photo._replace(
                shape=np.array([point.place for point in members]),
                names=() if is_one_name else names,
                covered=covered if covered.any() else None,
            ),
        )
