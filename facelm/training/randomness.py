"""Random choices that do not depend on how threads are scheduled."""

from collections.abc import Callable, Sequence

import numpy as np


def streams(rng: np.random.Generator) -> Callable[[int], np.random.Generator]:
    """A generator for each numbered piece of work."""
    seed = int(rng.integers(2**32))
    return lambda number: np.random.default_rng([seed, number])


def pick[Item](items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    low, high = bounds
    return low * (high / low) ** rng.random()
