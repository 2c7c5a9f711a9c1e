"""Exact weighted quantiles of many sets of rows. Each pass narrows a histogram to the bin that holds one."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums

_BINS = 2048
_ROUNDING = 1e-12

Subsets = Callable[[Block], Iterable[tuple[Hashable, Array, Array]]]
"""The name, values and weights of each set of a block's rows."""
Span = tuple[float, float]


@dataclass(frozen=True)
class Histogram:
    """Each bin's weight, and its lowest and highest value."""

    weights: Array
    lows: Array
    highs: Array

    @staticmethod
    def of(values: Array, weights: Array, span: Span, bins: int = _BINS) -> "Histogram":
        place = (values - span[0]) / (span[1] - span[0]) * bins if bins > 1 else 0 * values
        index = np.minimum(place.astype(np.intp), bins - 1)
        lows, highs = np.full(bins, np.inf), np.full(bins, -np.inf)
        np.minimum.at(lows, index, values)
        np.maximum.at(highs, index, values)
        return Histogram(np.bincount(index, weights, bins), lows, highs)

    def __add__(self, other: "Histogram") -> "Histogram":
        lows, highs = np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs)
        return Histogram(self.weights + other.weights, lows, highs)


@dataclass(frozen=True)
class _Search:
    """For the least value with `weight` at or under it, counted from the start of `span`."""

    subset: Hashable
    span: Span
    weight: float

    def narrowed(self, histogram: Histogram) -> "_Search":
        filled = np.flatnonzero(histogram.weights)
        totals = histogram.weights[filled].cumsum()
        at = min(int(totals.searchsorted(self.weight)), len(filled) - 1)
        span = float(histogram.lows[filled[at]]), float(histogram.highs[filled[at]])
        return replace(self, span=span, weight=self.weight - (totals[at - 1] if at else 0.0))


def find_quantiles(
    subsets: Subsets, wholes: Mapping[Hashable, Histogram], shares: Mapping[Hashable, Iterable[float]]
) -> Steps[dict[Hashable, Array]]:
    """`wholes` have one bin. A share that falls between two values, as of an even count, has their mean."""
    searches = [
        _Search(name, (whole.lows[0], whole.highs[0]), whole.weights[0] * (share + side * _ROUNDING))
        for name, whole in wholes.items()
        for share in shares[name]
        for side in (-1, 1)
    ]
    while unfinished := {(each.subset, each.span) for each in searches if each.span[0] < each.span[1]}:
        task = partial(_histograms, subsets, unfinished)
        sums = yield Request(task, "narrowing the quantiles", 3 * _BINS * len(unfinished))
        searches = [
            each.narrowed(sums[key]) if (key := (each.subset, each.span)) in unfinished else each
            for each in searches
        ]
    return {
        name: np.reshape([each.span[0] for each in searches if each.subset == name], (-1, 2)).mean(axis=1)
        for name in wholes
    }


def _histograms(subsets: Subsets, wanted: set[tuple[Hashable, Span]], block: Block) -> Sums:
    sums = {}
    for name, values, weights in subsets(block):
        for span in (span for subset, span in wanted if subset == name):
            if (inside := np.flatnonzero((values >= span[0]) & (values <= span[1]))).size:
                sums[name, span] = Histogram.of(values[inside], weights[inside], span)
    return sums
