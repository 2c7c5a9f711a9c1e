"""What a denial is measured against: the reasons that a card can give, and each one's baseline.

The method is the second in Regulation B's commentary, 12 CFR 1002, Supplement I, 9(b)(2)-5: the factors on
which the applicant fell furthest below the average of all applicants.
"""

import math
from dataclasses import dataclass

import numpy as np

from spark_fair.card.definition import TICKS_PER_POINT, Card, Characteristic, Term, ticks
from spark_fair.errors import InvalidInputError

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
    """In hundredths of a point."""

    @property
    def baseline(self) -> int:
        return sum(baseline for _, baseline in self.baselines)


def possible_reasons(card: Card) -> list[Reason]:
    """In the order that breaks ties."""
    by_words: dict[str, list[tuple[Term, int]]] = {}
    for term, baseline in zip(card.terms, _baselines(card), strict=True):
        by_words.setdefault(term.reason or term.column, []).append((term, baseline))
    return [Reason(words, baselines) for words, baselines in by_words.items()]


def check_reason_count(count: int) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 0:
        raise InvalidInputError(f"reasons is {count!r}. Give the number of reasons to list, 0 or more.")


def _baselines(card: Card) -> list[int]:
    """The fit gives each term's points a weighted average of 0."""
    best = np.array([_best(term) for term in card.terms])
    # Missing values can lift the average above every interval. The best number is still no reason to deny.
    average = np.minimum(0, best)
    # Where the average applicant is denied, a denial could be above average on everything and have no reason.
    lacking = ticks(card.cutoff_points) - ticks(card.base_points) - average.sum()
    if lacking <= 0:
        return average.tolist()
    room = best - average
    share = min(1.0, lacking / max(room.sum(), 1))
    return [int(start) + math.ceil(share * way) for start, way in zip(average, room, strict=True)]


def _best(term: Term) -> int:
    if isinstance(term, Characteristic):
        return ticks(max(term.ordered_points if term.direction else term.points))
    return max(0, math.floor(term.slope * (term.highest - term.center) * TICKS_PER_POINT))
