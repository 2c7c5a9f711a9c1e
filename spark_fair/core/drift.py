"""Drift: how far a histogram or an impact ratio has moved, and whether chance could explain it.

The training rows and the new ones are both samples, so every test here is a two-sample test.

That two rates differ is not enough: a model at 0.9 differs from 1 in every large month, and dips under 0.8
in many a small one. Nor can the ratio be asked to prove itself under the threshold, which would miss half of
the falls to 0.7. So it counts if it is surely under the threshold, or surely under its value in training.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from spark_fair.core.binning.edges import roundest
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios

_FEWEST_EXPECTED = 10  # twice the textbook's 5, since the tests are read far out in the tail


FEWEST_ROWS = 20
"""No edge, limit or level of a profile rests on fewer rows."""

_BINS = 10
_TAIL = 0.01
FEWEST_COMPARED = 20
"""With fewer rows in a group, the score test cannot be trusted so far out in its tail."""


@dataclass(frozen=True)
class Histogram:
    """A column's rows. `novel` ones have an unseen level or an outlandish number, and are in `bins` too."""

    bins: tuple[int, ...]
    missing: int = 0
    unreadable: int = 0
    novel: int = 0

    @property
    def counts(self) -> np.ndarray:
        """The bins, and one more for the rows that have no usable value."""
        return np.array([*self.bins, self.missing + self.unreadable], dtype=float)

    @property
    def rows(self) -> int:
        return sum(self.bins) + self.missing + self.unreadable


def stability_index(before: Histogram, now: Histogram) -> float:
    """The population stability index, Σ (q − p)·ln(q / p) over the bins' shares.

    An empty bin counts as half a row, but never as more than the other side's share: a bin that is rare in
    training is no sign of change when a small period lacks it.
    """
    p, q = before.counts / before.rows, now.counts / now.rows
    p, q = (
        np.where(p > 0, p, np.minimum(0.5 / before.rows, q)),
        np.where(q > 0, q, np.minimum(0.5 / now.rows, p)),
    )
    used = p > 0
    return float(np.sum((q - p)[used] * np.log(q[used] / p[used])))


def homogeneity_p_value(before: Histogram, now: Histogram) -> float:
    """Pearson's test that both come from one distribution. Thin bins are pooled with their neighbours."""
    table = np.array([before.counts, now.counts])
    totals = table.sum(axis=1)
    table = _pooled(table, _FEWEST_EXPECTED * totals.sum() / totals.min())
    if table.shape[1] < 2:
        return 1.0
    expected = np.outer(totals, table.sum(axis=0)) / totals.sum()
    return float(special.chdtrc(table.shape[1] - 1, np.sum((table - expected) ** 2 / expected)))


def share_p_value(before: tuple[int, int], now: tuple[int, int]) -> float:
    """Fisher's exact test of two shares, each (part, whole): twice the smaller tail."""
    from scipy import stats  # it is slow to load, and most runs never come here

    population = (before[1] + now[1], before[0] + now[0], now[1])
    tails = stats.hypergeom.cdf(now[0], *population), stats.hypergeom.sf(now[0] - 1, *population)
    return float(min(1.0, 2 * min(tails)))


def _pooled(table: np.ndarray, fewest: float) -> np.ndarray:
    """Runs of columns added up, so that each has `fewest` rows. What is left over joins the last run."""
    starts, rows = [0], 0.0
    for position, size in enumerate(table.sum(axis=0)):
        rows += size
        if rows >= fewest:
            starts.append(position + 1)
            rows = 0.0
    return np.add.reduceat(table, starts[:-1] or [0], axis=1)


def decile_edges(values: np.ndarray) -> list[float]:
    """Round numbers near the deciles, each in a gap between two values. A bin holds its lower edge.

    A value that many rows share counts as one decile at most, or a column of mostly zeros would have one bin
    for all its other values. No edge is a value, so rounding to float32 moves no common value across it.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return []
    weights = np.cumsum(np.minimum(counts, len(values) / _BINS))
    rows_up_to = np.cumsum(counts)
    edges, rows_cut_off = [], 0
    for last in np.unique(np.searchsorted(weights, weights[-1] * np.arange(1, _BINS) / _BINS)).tolist():
        if min(rows_up_to[last] - rows_cut_off, len(values) - rows_up_to[last]) >= FEWEST_ROWS:
            quarter = distinct[last + 1] / 4 - distinct[last] / 4
            edges.append(roundest(distinct[last] + quarter, distinct[last + 1] - quarter))
            rows_cut_off = rows_up_to[last]
    return edges


def usual_range(values: np.ndarray) -> tuple[float, float] | None:
    """Limits so far beyond the 1st and 99th percentiles that a value past them suggests an error.

    The low one of a column of amounts stays above zero, to catch smaller units and codes such as -999.
    """
    if len(values) < 2 * FEWEST_ROWS:
        return None
    tail = max(FEWEST_ROWS, int(_TAIL * len(values)))
    low, high = map(float, np.sort(values)[[tail - 1, -tail]])
    margin = 2 * (high - low) or max(abs(high) / 100, 0.001)
    if not math.isfinite(abs(low) + abs(high) + 2 * margin):
        return None
    floor = roundest(low - 2 * margin, low - margin)
    if low >= 0:
        floor = max(floor, roundest(low / 20, low / 10))
    return floor, roundest(high + margin, high + 2 * margin)


@dataclass(frozen=True)
class RatioFall:
    """`before` is the ratio of the same two groups in training, and NaN if there was none."""

    group: str
    reference: str
    ratio: float
    before: float


def ratio_fall(now: GroupRatios, training: GroupCounts | None, level: float) -> RatioFall | None:
    """The lowest ratio that counts. Chance alone yields one with a probability of about `level` at most.

    Every pair of held groups is tried, so that a few lucky rows of a third cannot hide a gap between two.
    """
    if not (now.ratios[now.deciding] < now.min_ratio).any() or not now.pairs:
        return None
    names, is_large = now.counts.names, now.counts.sample[1] >= FEWEST_COMPARED
    confidence = 1 - 2 * level / len(now.pairs)
    falls = []
    for divisor in sorted({divisor for _, divisor in now.pairs if is_large[divisor]}):
        against = replace(now, named_reference=names[divisor], confidence=confidence)
        if not (against.ratios < now.min_ratio).any():
            continue
        ratios, high = against.ratios, against.tests[1]
        before, low = _in_training(against, training)
        # Zou and Donner's limit for a difference, from the limits of its two terms.
        has_fallen = before - ratios > np.hypot(high - ratios, before - low)
        counts = (
            now.deciding & is_large & (against.findings == "adverse") & (has_fallen | (high < now.min_ratio))
        )
        falls += [
            RatioFall(names[i], names[divisor], ratios[i], before[i]) for i in np.flatnonzero(counts).tolist()
        ]
    return min(falls, key=lambda fall: fall.ratio, default=None)


def _in_training(now: GroupRatios, training: GroupCounts | None) -> np.ndarray:
    """(2, groups of `now`): each one's ratio to the same reference, and its lower limit."""
    known = {}
    if training is not None:
        then = replace(now, counts=training)
        known = dict(zip(training.names, zip(then.ratios, then.tests[0], strict=True), strict=True))
    return np.array([known.get(name, (np.nan, np.nan)) for name in now.counts.names]).T
