"""Intervals and tests for rates. Weighted rows enter as their effective sample size."""

import math
from typing import NamedTuple

from scipy import special, stats


class Proportion(NamedTuple):
    """`hits` of `size` independent rows. Both may be fractional."""

    hits: float
    size: float

    @classmethod
    def effective(cls, hit_weight: float, weight: float, squared_weight: float) -> "Proportion":
        """The unweighted sample with the same rate and precision: size (Σw)² / Σw², after Kish."""
        if weight <= 0 or squared_weight <= 0:
            return cls(0.0, 0.0)
        scale = weight / squared_weight
        return cls(min(hit_weight, weight) * scale, weight * scale)

    def whole_counts(self) -> list[int]:
        """Hits and misses, rounded."""
        return [round(self.hits), round(self.size - self.hits)]


def rate_interval(sample: Proportion, confidence: float) -> tuple[float, float]:
    """Clopper and Pearson's exact interval, which stays wide at 0 of n and at n of n."""
    hits, misses, tail = sample.hits, sample.size - sample.hits, (1 - confidence) / 2
    if sample.size <= 0:
        return math.nan, math.nan
    low = special.betaincinv(hits, misses + 1, tail) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - tail) if misses > 0 else 1.0
    return float(low), float(high)


def ratio_interval(group: Proportion, reference: Proportion, confidence: float) -> tuple[float, float]:
    """An interval for the group's rate ÷ the reference's, which must be above zero.

    It is Katz's log interval, as in `scipy.stats.contingency.relative_risk`, which takes whole counts only.
    That interval collapses or explodes at a rate of 0 or 1, so there the exact limits are divided instead.
    """
    if any(min(sample.whole_counts()) == 0 for sample in (group, reference)):
        low, high = rate_interval(group, confidence)
        reference_low, reference_high = rate_interval(reference, confidence)
        return low / reference_high, high / reference_low if reference_low > 0 else math.inf
    ratio = (group.hits / group.size) / (reference.hits / reference.size)
    variance = 1 / group.hits - 1 / group.size + 1 / reference.hits - 1 / reference.size
    spread = math.exp(special.ndtri((1 + confidence) / 2) * math.sqrt(variance))
    return ratio / spread, ratio * spread


def p_value(group: Proportion, reference: Proportion) -> float:
    """The two-sided p of equal rates: Fisher's exact test, or chi-squared where every count is large."""
    table = [group.whole_counts(), reference.whole_counts()]
    # By then the two tests agree, and Fisher's takes time in proportion to the counts.
    if min(map(min, table)) >= 1000:
        return float(stats.chi2_contingency([[float(count) for count in row] for row in table]).pvalue)
    return float(stats.fisher_exact(table).pvalue)
