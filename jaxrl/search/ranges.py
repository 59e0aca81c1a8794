"""Where a search may look."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from jaxrl.core.coercion import coerce
from jaxrl.core.errors import JaxrlError

Scale: TypeAlias = Literal["linear", "log", "integer"]


@dataclasses.dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float
    scale: Scale = "linear"

    def __post_init__(self) -> None:
        number = int if coerce("scale", self.scale, Scale) == "integer" else float
        vars(self).update({end: coerce(f"a range's {end} end", getattr(self, end), number) for end in ("low", "high")})
        if self.low >= self.high:
            raise JaxrlError(f"the range {self.low:g} to {self.high:g} is reversed or empty")
        if self.scale == "log" and self.low <= 0:
            raise JaxrlError(f"a log range must lie above 0, not start at {self.low:g}")

    def grid(self, points: int) -> list[Any]:
        """Evenly spaced values, ends included."""
        values = (np.geomspace if self.scale == "log" else np.linspace)(self.low, self.high, points)
        return sorted({round(value) if self.scale == "integer" else value for value in values.tolist()})

    def around(self, value: float, points: int) -> "Range":
        """The part between a grid value's neighbours."""
        grid = self.grid(points)
        place = grid.index(value)
        return Range(grid[max(place - 1, 0)], grid[min(place + 1, len(grid) - 1)], self.scale)


Dimension: TypeAlias = Range | Sequence[Any]
"""A range, or a list of choices."""
