"""How a column's values fall into bins. The fields of these classes are file format."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np

from spark_fair.core.binning.spelling import SIGMAS
from spark_fair.errors import InvalidInputError

MISSING = "(missing)"
OTHER = "(other)"


def number_text(value: float) -> str:
    """The shortest text that reads back as this number: 42000, not 42000.0."""
    return repr(float(value) + 0.0).removesuffix(".0")


def stored_forms(code: float) -> list[float]:
    """The doubles that stand for a code: -9.9 is another number once a float32 column has held it."""
    return [code] if float(code).is_integer() else sorted({code, float(np.float32(code))})


@dataclass(frozen=True)
class Intervals:
    """A number's bins, in order: the intervals from low to high, each special value, then missing.

    An interval holds its lower edge, whether that is stored in 64 bits or in 32. Values are compared as
    doubles; null and NaN are missing, and the infinities belong to the outer intervals.
    """

    column: str
    edges: tuple[float, ...]
    specials: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        is_finite = all(map(math.isfinite, (*self.edges, *self.specials)))
        is_rising = all(low < high for low, high in pairwise(self.edges))
        if not (is_finite and is_rising and len(set(self.specials)) == len(self.specials)):
            raise InvalidInputError(
                f"The bins of '{self.column}' need finite, rising edges and finite, distinct special values, "
                f"not {list(self.edges)} and {list(self.specials)}."
            )

    @property
    def intervals(self) -> int:
        return len(self.edges) + 1

    @property
    def missing(self) -> int:
        return self.intervals + len(self.specials)

    @property
    def narrow_edges(self) -> dict[int, float]:
        """By its position, each edge that 32 bits hold as a lower number: 0.9 as 0.89999998."""
        lowest = [stored_forms(edge)[0] for edge in self.edges]
        return {
            index: narrow
            for index, (edge, narrow) in enumerate(zip(self.edges, lowest, strict=True))
            if narrow < edge and float(str(np.float32(narrow))) == edge
        }

    @property
    def labels(self) -> list[str]:
        edges = [number_text(edge) for edge in self.edges]
        between = [f"{low} to under {high}" for low, high in pairwise(edges)]
        intervals = [f"under {edges[0]}", *between, f"{edges[-1]} or more"] if edges else ["any number"]
        return [*intervals, *(f"code {number_text(code)}" for code in self.specials), MISSING]


@dataclass(frozen=True)
class Levels:
    """A category's bins, in order: each level, then all other levels (rare or unseen), then missing.

    A value is read as `engine.columns.group_column` reads it: 1.0 is "1", and null, NaN and blank text are
    missing.
    """

    column: str
    levels: tuple[str, ...]
    stored_as: Literal["text", "number", "boolean"] = "text"
    """The column's type in training, which SQL and PMML expect again."""
    spellings: dict[str, int] = field(default_factory=dict)
    """If given, values are matched loosely: this maps each `folded_text` to a position in `levels`."""
    is_exact: bool = False
    """How `spellings` are folded."""

    def __post_init__(self) -> None:
        if len(set(self.levels)) < len(self.levels):
            raise InvalidInputError(f"The bins of '{self.column}' name a level twice: {list(self.levels)}.")

    @property
    def other(self) -> int:
        return len(self.levels)

    @property
    def missing(self) -> int:
        return self.other + 1

    @property
    def labels(self) -> list[str]:
        return [*self.levels, OTHER, MISSING]

    @property
    def bin_of_text(self) -> dict[str, int]:
        if self.spellings and not self.is_exact:
            # Release 1.1.0 kept a final sigma.
            return {text.replace(*SIGMAS): index for text, index in self.spellings.items()}
        return self.spellings or {level: index for index, level in enumerate(self.levels)}


Binning = Intervals | Levels
