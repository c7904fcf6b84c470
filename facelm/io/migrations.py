"""Datasets that a kind of artifact has gained, with the values that stand in for them in an older file."""

import tomllib
from pathlib import Path

import numpy as np

from facelm.core.geometry import Array

_VALUES = Path(__file__).parents[1] / "data" / "migrations.toml"
_ADDED_IN = 3


def added_since(kind: str, version: int) -> dict[str, Array]:
    if version >= _ADDED_IN:
        return {}
    entries = tomllib.loads(_VALUES.read_text("utf-8")).get(kind, {})
    return {name: np.array(values, int if name.endswith("order") else float) for name, values in entries.items()}
