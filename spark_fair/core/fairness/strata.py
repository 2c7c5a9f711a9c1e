"""Ratios within strata: Mantel and Haenszel's, with Greenland and Robins's interval and Cochran's test."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from spark_fair.core.fairness.quality import share
from spark_fair.core.fairness.ratios import Floats, GroupRatios

PAIR_TERMS = {
    "selected": "a * m / total",
    "spread": "unit * (n * m * (a + c) - a * c * total) / (total * total)",
    "shortfall": "n * (a + c) / total - a",
    "variance": "unit * n * m * (a + c) * (total - a - c) / (total * total * nullif(total - unit, 0))",
    "compared": "people",
    "strata": "1",
}
"""What a stratum adds for a group with `a` selected of `n`, beside another with `c` of `m`, in SQL.

These are weights, and `unit` is Σw² ÷ Σw, so that tests rest on the effective number of people.
"""


@dataclass(frozen=True)
class StratifiedRatios(GroupRatios):
    """`counts` are pooled. `sums` has each of PAIR_TERMS as (group, other group)."""

    sums: dict[str, Floats] = field(default_factory=dict)

    @cached_property
    def _between(self) -> Floats:
        return share(self.sums["selected"], self.sums["selected"].T).round(12)

    @cached_property
    def reference(self) -> int | None:
        """Unless it is named, the group that the others do worst against."""
        standing = np.flatnonzero(self.held & self.has_rate & self.sums["strata"].any(axis=0))
        if self.named_reference is not None or not len(standing):
            return super().reference
        among = np.ix_(standing, standing)
        is_outdone = (self.sums["selected"][among] > 0) & (self.sums["selected"].T[among] == 0)
        best_rival = np.nan_to_num(np.where(is_outdone, np.inf, self._between[among])).max(axis=0)
        return int(standing[np.lexsort((-self.counts.rows[standing], best_rival))[0]])

    def against_reference(self, term: str) -> Floats:
        sums = self.sums[term]
        return np.full(len(sums), np.nan) if self.reference is None else sums[:, self.reference]

    @cached_property
    def ratios(self) -> Floats:
        if self.obstacle or self.reference is None:
            return np.full(len(self.has_rate), np.nan)
        is_reference = np.arange(len(self.has_rate)) == self.reference
        return np.where(self.has_rate, np.where(is_reference, 1.0, self._between[:, self.reference]), np.nan)

    @cached_property
    def tests(self) -> Floats:
        own, spread, shortfall, variance = map(
            self.against_reference, ("selected", "spread", "shortfall", "variance")
        )
        error = np.sqrt(share(spread.clip(0) * self.ratios, own**2))
        reach = np.exp(special.ndtri((1 + self.confidence) / 2) * error)
        p_value = 2 * special.ndtr(-np.nan_to_num(share(np.abs(shortfall), np.sqrt(variance.clip(0)))))
        is_tested = ~np.isnan(self.ratios) & (np.arange(len(own)) != self.reference)
        return np.where(is_tested, [self.ratios / reach, self.ratios * reach, p_value], np.nan)

    def reason(self, group: int) -> str | None:
        apart = "it shares no stratum with a selected member of the reference group"
        return super().reason(group) or (apart if np.isnan(self.ratios[group]) else None)
