"""Whether a ratio of rates or of mean prices is known well enough to pass a model, and to beat another.

Each group's held-out rows are pooled with its training rows, which count at the rate expected of new
people. Every pair of groups that must meet the ratio is then put to Koopman's score test, twice:

- Is it short? Only if it is under the gate, and further under the goal than chance explains. Any pair can
  stop a model so, and the level is therefore divided among them.
- Can it be `MARGIN` under the gate? A bad model passes only if its worst pair does, so this level is not.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Literal, Self

import numpy as np
from scipy import special

from spark_fair.core.fairness.ratios import GroupRatios, Sample, score

Verdict = Literal["pass", "inconclusive", "fail"]

MARGIN = 0.1
"""A ratio this far under the gate must be ruled out."""

# Each is under 1 in 10: the first leaves room for error in the expected rates, and the second is spent twice.
_FALSE_PASS, _FALSE_STOP = 0.07, 0.04
_LUCKY_AUC = 0.01
# The training rows may be of another time or place, so the held-out rows keep a tenth of the say.
_MOST_TRAINING_ROWS_PER_HELD_OUT = 9


@dataclass(frozen=True)
class Mean:
    group: str
    rows: float
    value: float
    error: float


@dataclass(frozen=True)
class MeanRatio:
    """The lowest of an attribute's ratios. `error` is of its logarithm, and `pairs` were compared."""

    low: Mean
    high: Mean
    pairs: int

    @classmethod
    def lowest(cls, means: Sequence[Mean], reference: str | None) -> Self | None:
        """Of any two groups, or of any and the `reference`, whichever pays more. None if there is none."""
        pairs = [(a, b) for a, b in permutations(means, 2) if reference in (None, a.group, b.group)]
        if not pairs or not all(each.value > 0 for each in means):
            return None
        return cls(*min(pairs, key=lambda pair: pair[0].value / pair[1].value), len(pairs) // 2)

    @property
    def ratio(self) -> float:
        return self.low.value / self.high.value

    @property
    def error(self) -> float:
        return float(np.hypot(self.low.error / self.low.value, self.high.error / self.high.value))

    def bound(self, level: float) -> float:
        """The true ratio is under this with the chance `level`."""
        return float(self.ratio * np.exp(special.ndtri(level) * self.error))

    def is_under(self, ratio: float, level: float) -> bool:
        """By more than chance, allowing for the lowest having been picked."""
        return self.bound(1 - level / self.pairs) < ratio


@dataclass(frozen=True)
class Expected:
    """What the training rows say of one group."""

    rate: float
    rows: float
    effective_rows: float


@dataclass(frozen=True)
class RatioDecision:
    """The verdict on one attribute, with the pair of groups that it rests on."""

    verdict: Verdict
    group: int
    divisor: int
    ratio: float
    by_held_out_alone: bool = False
    rows_needed: tuple[int, int] | None = None
    """If inconclusive: the group that is too small, and the rows that it would take in all."""


def pooled(held_out: GroupRatios, expected: Mapping[str, Expected]) -> GroupRatios:
    """The same groups, judged on all that is known. One with no expected rate has its held-out rows alone."""
    counts, (hits, size) = held_out.counts, held_out.counts.sample
    known = [expected.get(name, Expected(math.nan, 0, 0)) for name in counts.names]
    rates, rows, effective = np.array([(e.rate, e.rows, e.effective_rows) for e in known], float).T
    added = np.minimum(np.nan_to_num(effective), _MOST_TRAINING_ROWS_PER_HELD_OUT * size) * ~np.isnan(rates)
    together = replace(
        counts,
        rows=counts.rows + rows,
        weight=size + added,
        squared_weight=size + added,
        selected_weight=hits + added * np.nan_to_num(rates),
    )
    judged = held_out.names(held_out.held)
    return replace(held_out, counts=together, min_group_size=math.inf, held_in_training=judged)


def count_comparisons(attributes: Sequence[GroupRatios]) -> int:
    """Of two groups only one can be the lower, so a pair counts once."""
    return sum(len({frozenset(pair) for pair in ratios.pairs}) for ratios in attributes)


def decide(held_out: GroupRatios, known: GroupRatios, goal: float, comparisons: int) -> RatioDecision:
    """`known` is `pooled`. The gate is its `min_ratio`, and every ratio must be defined."""
    gate, (low, high) = known.min_ratio, np.array(known.pairs).T
    goal, floor = max(goal, gate), max(gate - MARGIN, gate / 2)
    z_stop, z_pass = -special.ndtri(_FALSE_STOP / comparisons), -special.ndtri(_FALSE_PASS)

    def decision(verdict: Verdict, pair: np.intp, ratios: GroupRatios = known) -> RatioDecision:
        ratio = float(_pair_ratios(ratios, low, high)[pair])
        return RatioDecision(verdict, int(low[pair]), int(high[pair]), ratio, ratios is not known)

    # The held-out rows may fail a model alone, since people may have changed since the training rows.
    for ratios in (known, held_out):
        figures = _pair_ratios(ratios, low, high)
        is_short = (figures < gate) & (score(goal, _of(ratios, low), _of(ratios, high)) < -z_stop)
        if is_short.any():
            return decision("fail", np.where(is_short, figures, np.inf).argmin(), ratios)
    safety = score(floor, _of(known, low), _of(known, high))
    if safety.min() >= z_pass:
        return decision("pass", _pair_ratios(known, low, high).argmin())
    found = decision("inconclusive", safety.argmin())
    # With this standard error, a model at the goal is seldom stopped and one at the floor seldom passed.
    error = (min(goal, gate + MARGIN / 2) - floor) / (z_stop + z_pass)
    return replace(found, rows_needed=_rows_needed(known, [found.group, found.divisor], error))


def _of(ratios: GroupRatios, groups: np.ndarray) -> Sample:
    hits, size = ratios.counts.sample
    return hits[groups], size[groups]


def _pair_ratios(ratios: GroupRatios, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    rates = ratios.counts.rates
    with np.errstate(divide="ignore", invalid="ignore"):
        # Rounded, so that 60/100 against 75/100 is 0.8.
        return np.where(rates[high] > 0, rates[low] / rates[high], np.inf).round(12)


def _rows_needed(known: GroupRatios, pair: list[int], error: float) -> tuple[int, int]:
    """For the smaller of a pair. The larger is taken to grow too, if it has over half of the variance."""
    hits, size = _of(known, np.array(pair))
    rate = (hits.sum() + 1) / (size.sum() + 2)
    variances = (1 - rate) / rate / size
    smaller = pair[variances.argmax()]
    growth = variances.max() / (error**2 - min(variances.min(), error**2 / 2))
    return smaller, math.ceil(known.counts.rows[smaller] * max(growth, 1.25))


def auc_by_chance(favorable: float, unfavorable: float) -> float:
    """The AUC that a random ranking of so many rows of each label passes once in 100 (Mann and Whitney)."""
    variance = (favorable + unfavorable + 1) / (12 * favorable * unfavorable)
    return float(0.5 - special.ndtri(_LUCKY_AUC) * math.sqrt(variance))


def decide_means(found: MeanRatio, gate: float, goal: float, attributes: int) -> Verdict:
    """The same two questions, of mean prices on the held-out rows."""
    if found.ratio < gate and found.is_under(max(goal, gate), _FALSE_STOP / attributes):
        return "fail"
    return "pass" if found.bound(_FALSE_PASS) >= max(gate - MARGIN, gate / 2) else "inconclusive"
