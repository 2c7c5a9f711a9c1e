"""Which reasons a denial gets, in every engine.

A reason's shortfall is its baseline less the applicant's ticks, each term's rounded down. It is principal if
it is at least its `least`, and a `PRINCIPAL_WITHIN`th of the applicant's largest. The principal ones are
listed, largest first and then in the card's order. Where there is none, the largest alone is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from spark_fair.additive.definition import TICKS_PER_POINT, Champion, Deciding, Effect, Term, ticks
from spark_fair.core.binning.bins import Intervals
from spark_fair.errors import InvalidInputError

PRINCIPAL_WITHIN = 10
PRIORITY = 2**36
"""Added to a shortfall that counts, to rank it above any that does not."""
# The least shortfall that counts, in doublings of the odds: of any column, and of one that may be noise.
_SLIGHT, _BEYOND_NOISE = 0.05, 0.5
_NOISE_LEVEL = 0.01

# How a reason shows the applicant's value. Engines agree on 15 digits, so a large number has no decimals.
NO_VALUE = "missing"
SHOWN_DECIMALS = 4
WHOLE_FROM = 1e11
LARGEST_SHOWN = 1e18
TOO_LARGE = "out of range"


@dataclass(frozen=True)
class Reason:
    """The terms that share these words. It applies where their points add up to less than their baselines."""

    words: str
    baselines: list[tuple[Term, int]]
    """In ticks, as `least` is."""
    least: int

    @property
    def baseline(self) -> int:
        return sum(baseline for _, baseline in self.baselines)


def possible_reasons(card: Deciding) -> list[Reason]:
    """In the order that breaks ties."""
    by_words: dict[str, list[tuple[Term, int]]] = {}
    for term, baseline in zip(card.terms, _baselines(card), strict=True):
        by_words.setdefault(term.reason or term.column, []).append((term, baseline))
    return [Reason(words, own, _least(card, [term for term, _ in own])) for words, own in by_words.items()]


def check_reason_count(count: int) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 0:
        raise InvalidInputError(f"reasons is {count!r}. Give the number of reasons to list, 0 or more.")


def _least(card: Deciding, terms: Sequence[Term]) -> int:
    doublings = _BEYOND_NOISE if all(_may_be_noise(card, term) for term in terms) else _SLIGHT
    return max(1, ticks(doublings * card.scale.points_to_double_odds))


def _may_be_noise(card: Deciding, term: Term) -> bool:
    """Wald's test of whether its points vary more than those of a column with no bearing on the label."""
    if isinstance(term, Champion):
        return False
    per_log_odds = card.scale.points_per_log_odds * TICKS_PER_POINT
    share = special.expit((card.base_ticks - card.scale.even_odds_points * TICKS_PER_POINT) / per_log_odds)
    statistic = card.rows * share * (1 - share) * (term.spread / per_log_odds) ** 2
    return bool(statistic < special.chdtri(max(term.freedom, 1), _NOISE_LEVEL))


def _baselines(card: Deciding) -> list[int]:
    """The training rows' weighted average, which is 0, unless a denial could then have no reason."""
    best, highest = np.array([_best(term) for term in card.terms]).T
    # Missing values can lift the average above every interval. The best number is still no reason to deny.
    average = np.minimum(0, best)
    lacking = card.cutoff_ticks - card.base_ticks - average.sum()
    if lacking <= 0:
        return average.tolist()
    # The average applicant is denied, so the baselines rise alike until together they reach the cut-off.
    room = best - average if lacking <= (best - average).sum() else highest - average
    room = room if room.any() else room + 1
    return [
        int(start) + math.ceil(lacking * way / room.sum()) for start, way in zip(average, room, strict=True)
    ]


def _best(term: Term) -> tuple[int, int]:
    """The most ticks that its ordinary values give, and the most that any does."""
    if isinstance(term, Champion):
        top = max(0, math.floor(term.slope * (term.highest - term.center) * TICKS_PER_POINT))
    elif isinstance(term, Effect):
        top = math.floor(2 * term.spread if isinstance(term.binning, Intervals) else max(term.ticks))
    else:
        return ticks(max(term.ordered_points if term.direction else term.points)), ticks(max(term.points))
    return top, top
