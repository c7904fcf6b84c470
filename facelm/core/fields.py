"""How a field of a result is declared. The result formats, the data frame and the manual's table follow from it."""

from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache
from itertools import product
from typing import Any, Literal

POINTS, EYES = "points", "eyes"  # Axes: one entry for each landmark; one for each eye, the person's right one first.
XY, CORNERS = ("x", "y"), ("x0", "y0", "x1", "y1")
type Kind = Literal["number", "whole", "flag", "text", "notes"]
type Axis = str | tuple[str, ...]


@dataclass(frozen=True)
class Field:
    kind: Kind
    axes: tuple[Axis, ...]  # With an axis of points the value is an array; with others, a tuple.
    meaning: str
    always: bool  # Written even where it has its default.
    gaps: bool  # A single entry may be null.
    choices: tuple[Any, ...]
    column: str  # What its columns' names start with in a table, if not its name.
    listed: bool  # A table has the numbers of the flagged points in one cell.
    needs: str  # The part of a scheme without which it is left out, and with which it is null if it cannot be seen.
    name: str = ""
    default: Any = None

    @property
    def per_point(self) -> bool:
        return POINTS in self.axes

    def labels(self, point_count: int) -> list[tuple[str, ...]]:
        """For each axis, the names of its entries."""
        named = {POINTS: tuple(map(str, range(point_count))), EYES: ("right", "left")}
        return [named[axis] if isinstance(axis, str) else axis for axis in self.axes]

    def shape(self, point_count: int) -> tuple[int, ...]:
        return tuple(map(len, self.labels(point_count)))

    def columns(self, point_count: int) -> list[str]:
        if self.axes == (POINTS, XY):
            return [f"{axis}_{point}" for point in range(point_count) for axis in XY]
        labels = [] if self.listed else self.labels(point_count)
        return ["_".join([self.column or self.name, *entry]) for entry in product(*labels)]

    def flat(self, value: Any) -> list[Any]:
        """A value that has no axis of points, with None for each gap."""
        if not self.axes:
            return [value]
        if len(self.axes) == 1:
            return list(value or [None] * self.shape(0)[0])
        return [number for pair in value or (None, None) for number in pair or (None, None)]

    def folded(self, entries: list[Any]) -> Any:
        """The reverse of `flat`. Nothing but gaps is no value."""
        if entries.count(None) == len(entries):
            return self.default
        if len(self.axes) == 2:
            return tuple(None if None in pair else pair for pair in zip(entries[::2], entries[1::2]))
        return tuple(entries) if self.axes else int(entries[0]) if self.kind == "whole" else entries[0]


def declared(
    kind: Kind,
    *axes: Axis,
    meaning: str,
    default: Any = None,
    required: bool = False,
    always: bool = False,
    gaps: bool = False,
    choices: tuple[Any, ...] = (),
    column: str = "",
    listed: bool = False,
    needs: str = "",
) -> Any:
    declaration = Field(kind, axes, meaning, always or required, gaps, choices, column, listed, needs)
    return field(metadata={Field: declaration}) if required else field(default=default, metadata={Field: declaration})


@cache
def fields_of(owner: type) -> tuple[Field, ...]:
    """Those that are declared, in their order. A required one has `MISSING` for its default."""
    return tuple(
        replace(each.metadata[Field], name=each.name, default=each.default)
        for each in fields(owner)
        if Field in each.metadata
    )


def is_required(declaration: Field) -> bool:
    return declaration.default is MISSING
