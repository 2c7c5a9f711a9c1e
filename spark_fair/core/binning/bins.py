"""What a level is, and how a column's values fall into bins. The fields of these classes are file format."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Literal

import numpy as np

from spark_fair.errors import InvalidInputError

MISSING = "(missing)"
OTHER = "(other)"
"""The label of the bin that rare and unseen levels share. A level of that name joins them."""
IDLE_ENDING = "^(-?[0-9]+)[.]0+$|(.)[.]$"
"""Replaced by its two groups, alike in every engine: "12.0" is "12", and "Private." is "Private".

"Plan 2.0" is not "Plan 2".
"""
SIGMAS = ("\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}")
MAX_DISTINCT_VALUES = 50_000
"""Distinct values of one category, since each task returns a count for every one."""

_LEADING_NUMBER = re.compile(r"(under )?(-?\d+(?:\.\d+)?)(?: |$)")


def folded_text(text: str, is_exact: bool = False) -> str:
    """The one definition of a level: texts that fold alike. Every engine repeats these steps.

    Outer spaces never count. Unless `is_exact`, nor do the case and an idle ending.
    """
    text = text.strip(" ")
    return text if is_exact else re.sub(IDLE_ENDING, r"\1\2", lower_text(text))


def lower_text(text: str) -> str:
    """Each letter on its own, since only some engines know that a Greek word ends in another sigma."""
    return text.lower().replace(*SIGMAS)


def value_key(value: str) -> str:
    """Of a group or an outcome, which no export has to match: inner spaces and Unicode forms fold too."""
    return folded_text(" ".join(unicodedata.normalize("NFKC", value).casefold().split()))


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

    def bin_of(self, text: str) -> int:
        return self.bin_of_text.get(folded_text(text, self.is_exact) if self.spellings else text, self.other)

    def spelled_as(self, wider: "Levels") -> "Levels":
        """Matching every spelling that `wider` does. Its other levels join the pool."""
        bins = {text: self.bin_of(wider.levels[level]) for text, level in wider.spellings.items()}
        return replace(self, spellings=bins, is_exact=wider.is_exact)

    @cached_property
    def bin_of_text(self) -> dict[str, int]:
        if self.spellings and not self.is_exact:
            # Release 1.1.0 kept a final sigma.
            return {text.replace(*SIGMAS): index for text, index in self.spellings.items()}
        return self.spellings or {level: index for index, level in enumerate(self.levels)}


Binning = Intervals | Levels


def without_idle_edges(binning: Binning, values: np.ndarray) -> tuple[Binning, np.ndarray]:
    """Neighbouring intervals become one where each row of `values` is alike. With each new bin's start."""
    is_new = np.ones(values.shape[1], dtype=bool)
    if isinstance(binning, Intervals):
        is_new[1 : binning.intervals] = np.diff(values[:, : binning.intervals]).any(axis=0)
        binning = replace(binning, edges=tuple(compress(binning.edges, is_new[1:])))
    return binning, np.flatnonzero(is_new)


def choose_levels(rows: Mapping[str, int], max_bins: int, min_rows: int) -> tuple[str, ...]:
    """The commonest levels, in reading order. If any is left over, its pool is one of the `max_bins`."""
    common = [level for level, count in rows.items() if count >= min_rows and level != OTHER]
    common.sort(key=lambda level: (-rows[level], level))
    all_fit = len(common) == len(rows) <= max_bins
    return tuple(sorted(common if all_fit else common[: max_bins - 1], key=reading_order))


def reading_order(name: str) -> tuple[float, bool, str, str]:
    """A key for levels and groups: numbers and bands by size, then words by alphabet."""
    match = _LEADING_NUMBER.match(name)
    return (float(match[2]) if match else math.inf, not (match and match[1]), name.casefold(), name)


def too_many_levels(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"'{name}' has over {MAX_DISTINCT_VALUES:,} distinct values, which is the limit for a category. "
        "Leave it out if it is an identifier, cast it if it holds numbers, or merge its values."
    )
