"""Random choices that do not depend on how threads are scheduled."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def streams(rng: np.random.Generator) -> Callable[[int], np.random.Generator]:
    """A generator for each numbered piece of work."""
    seed = int(rng.integers(2**32))
    return lambda number: np.random.default_rng([seed, number])


def pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]
