"""The additive form of every fitted model: a base, and a term for each column. A `Card` is file format.

A card's points are whole hundredths, or ticks, and every engine adds them as integers, so no order of
addition can move an applicant across the cut-off or swap two reasons.
"""

import math
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spark_fair.core.binning.bins import Binning, Intervals, Levels
from spark_fair.errors import InvalidInputError

TICKS_PER_POINT = 100
MAX_POINTS = 1e6
"""The most points, either way, of one bin or of the champion."""
SUREST_PROBABILITY = 1e-4
"""A champion's probability is held this far from 0 and 1, or a forest's sure rows would sway the fit."""


def ticks(points: float) -> int:
    """Points as a whole number of hundredths."""
    return round(points * TICKS_PER_POINT)


def on_grid(points: ArrayLike) -> NDArray[np.float64]:
    """The nearest points that a card can hold. Rounding keeps their order, and so any direction."""
    return np.floor(np.asarray(points, dtype=float) * TICKS_PER_POINT + 0.5) / TICKS_PER_POINT


def _check_on_grid(whose: str, points: tuple[float, ...]) -> None:
    for value in points:
        if not abs(value) <= MAX_POINTS or ticks(value) / TICKS_PER_POINT != value:
            raise InvalidInputError(
                f"{whose} has {value!r} points. A scorecard holds whole hundredths, up to {MAX_POINTS:,.0f}."
            )


@dataclass(frozen=True)
class Scale:
    """`anchor_points` stand for favorable odds of `anchor_odds` to 1."""

    anchor_points: float = 600.0
    anchor_odds: float = 50.0
    points_to_double_odds: float = 20.0

    @property
    def points_per_log_odds(self) -> float:
        return self.points_to_double_odds / math.log(2)

    @property
    def even_odds_points(self) -> float:
        return self.anchor_points - self.points_per_log_odds * math.log(self.anchor_odds)


@dataclass(frozen=True)
class Characteristic:
    """One column of the card. Each tuple has an entry for each of `binning.labels`."""

    binning: Binning
    points: tuple[float, ...]
    """Their weighted average over the training rows is 0."""
    unconstrained_points: tuple[float, ...]
    counts: tuple[int, ...]
    """Training rows."""
    favorable_rates: tuple[float | None, ...]
    """The share of favorable labels, and None for a bin with no rows."""
    direction: int = 0
    """1 if a higher interval never has fewer points, −1 if never more, and 0 if free."""
    reason: str | None = None
    """The words for a denial letter, if not the column's name."""

    def __post_init__(self) -> None:
        bins = self.binning.missing + 1
        by_bin = (self.points, self.unconstrained_points, self.counts, self.favorable_rates)
        if any(len(figures) != bins for figures in by_bin):
            raise InvalidInputError(f"'{self.column}' has {bins} bins, and needs each figure for each.")
        _check_on_grid(f"A bin of '{self.column}'", self.points)
        if self.direction and not isinstance(self.binning, Intervals):
            raise InvalidInputError(f"'{self.column}' is a category, and so can have no direction.")
        if any((high - low) * self.direction < 0 for low, high in pairwise(self.ordered_points)):
            raise InvalidInputError(f"The points of '{self.column}' run against its direction.")

    @property
    def column(self) -> str:
        return self.binning.column

    @property
    def ticks(self) -> tuple[float, ...]:
        return tuple(map(ticks, self.points))

    @property
    def spread(self) -> float:
        """The standard deviation of its ticks over the training rows."""
        return math.sqrt(np.square(self.ticks) @ np.array(self.counts) / max(sum(self.counts), 1))

    @property
    def freedom(self) -> int:
        """How many of its figures the fit could choose."""
        return int(np.count_nonzero(self.counts)) - 1

    @property
    def ordered_points(self) -> tuple[float, ...]:
        """Of the bins that a direction orders: a number's intervals."""
        return self.points[: self.binning.intervals] if isinstance(self.binning, Intervals) else ()


@dataclass(frozen=True)
class Champion:
    """Another model's score, unbinned. It adds `slope` × (x − `center`) points, rounded to hundredths.

    x is the log-odds of a probability, and otherwise the score itself. A row has no decision if its score is
    missing, infinite, or a probability outside 0 to 1.
    """

    column: str
    kind: Literal["probability", "margin", "points"]
    slope: float
    unconstrained_slope: float
    center: float
    """The mean of x in training, so that the average applicant gets no points from the champion."""
    highest: float
    """The highest x in training."""
    reason: str | None = None

    def points(self, scores: ArrayLike) -> NDArray[np.float64]:
        x = np.asarray(scores, dtype=float)
        if self.kind == "probability":
            x = np.clip(x, SUREST_PROBABILITY, 1 - SUREST_PROBABILITY)
            x = np.log(x / (1 - x))
        return on_grid(np.clip(self.slope * (x - self.center), -MAX_POINTS, MAX_POINTS))


@dataclass(frozen=True)
class Effect:
    """One column of a linear model, in ticks that are not rounded and that average 0 in training.

    A number has one interval, in which it adds `slope` × (x − `center`) too. The rest is as in a
    `Characteristic`.
    """

    binning: Binning
    ticks: tuple[float, ...]
    spread: float = 0.0
    freedom: int = 0
    slope: float = 0.0
    center: float = 0.0
    reason: str | None = None

    @property
    def column(self) -> str:
        return self.binning.column


Term = Characteristic | Champion | Effect


@dataclass(frozen=True)
class Card:
    """A row's points are `base_points`, plus those of its bin in each column, plus the champion's.

    The decision is favorable where they are at least `cutoff_points`.
    """

    characteristics: tuple[Characteristic, ...]
    base_points: float
    cutoff_points: float
    unconstrained_base_points: float
    scale: Scale = Scale()
    favorable_label: int = 1
    champion: Champion | None = None

    def __post_init__(self) -> None:
        _check_on_grid("The base or the cut-off", (self.base_points, self.cutoff_points))

    @property
    def terms(self) -> list[Term]:
        """All that adds points, in the order that breaks ties between reasons."""
        return [*self.characteristics, *([self.champion] if self.champion else [])]

    @property
    def base_ticks(self) -> float:
        return ticks(self.base_points)

    @property
    def cutoff_ticks(self) -> float:
        return ticks(self.cutoff_points)

    @property
    def rows(self) -> int:
        return max((sum(part.counts) for part in self.characteristics), default=0)

    def to_json(self) -> dict[str, Any]:
        """What `json.dumps` takes."""
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "characteristics": tuple(
                Characteristic(**_term_fields(each)) for each in saved["characteristics"]
            ),
            "scale": Scale(**saved["scale"]),
            "champion": saved["champion"] and Champion(**saved["champion"]),
        }
        return cls(**saved | parts)


@dataclass(frozen=True)
class LinearCard:
    """A linear model read as a card, with its margin for the log-odds. `rows` were trained on."""

    terms: list[Effect]
    base_ticks: float
    cutoff_ticks: float
    rows: int
    favorable_label: int = 1
    scale: Scale = Scale()


@dataclass(frozen=True)
class Tariff:
    """A regressor. Its ticks are the margin itself, which the link turns into a price. It is file format."""

    terms: list[Effect]
    base_ticks: float
    link: str

    def shown(self, ticks: ArrayLike) -> NDArray[np.float64]:
        """As a base rate or a relativity."""
        return np.exp(ticks) if self.link == "log" else np.asarray(ticks)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(
            [Effect(**_term_fields(term)) for term in saved["terms"]], saved["base_ticks"], saved["link"]
        )


Deciding = Card | LinearCard
Additive = Deciding | Tariff


def _term_fields(saved: dict[str, Any]) -> dict[str, Any]:
    fields = _with_tuples(saved)
    binning = _with_tuples(fields.pop("binning"))
    return fields | {"binning": Intervals(**binning) if "edges" in binning else Levels(**binning)}


def _with_tuples(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}
