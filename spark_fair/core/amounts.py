"""Amounts by group: their moments, exact weighted quantiles, and each group's part of each quartile."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy import special

from spark_fair.core.data.blocks import Array, Block, Groups
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.explain.design import MAX_CONTROL_COLUMNS
from spark_fair.core.settings import MAX_GROUPS
from spark_fair.errors import InvalidInputError

EVERYONE = ("", "")
MOMENTS = ["count", "weight", "total", "squares", "weighted_total", "weighted_squares", "loss"]
"""Rows, Σw, Σwy, Σw², Σw²y, Σw²y² and Σw × loss."""
QUARTILES = (0.25, 0.5, 0.75)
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


@dataclass(frozen=True)
class Layout:
    """Where a block holds things: groups and splits among its attributes, and numbers among its features."""

    attributes: dict[str, int]
    probabilities: dict[tuple[str, str], int]
    splits: dict[str, int]
    """Such as the period. Moments are also taken within each of their levels."""
    amount: int
    loss: int

    def members(self, block: Block) -> Iterator[tuple[tuple[str, str], Array, Array]]:
        """Each group, its rows that have a weight, and their part in it."""
        is_counted = block.weights > 0
        rows = np.flatnonzero(is_counted)
        yield EVERYONE, rows, np.ones(len(rows))
        for attribute, position in self.attributes.items():
            groups = _limited(block, position, attribute, MAX_GROUPS)
            for code, group in enumerate(groups.names):
                rows = np.flatnonzero(is_counted & (groups.codes == code))
                yield (attribute, group), rows, np.ones(len(rows))
        for name, position in self.probabilities.items():
            rows = np.flatnonzero(is_counted & (block.features[:, position] > 0))
            yield name, rows, block.features[rows, position]

    def subsets(self, block: Block) -> Iterator[tuple[Hashable, Array, Array]]:
        for name, rows, parts in self.members(block):
            if len(rows) and name not in self.probabilities:
                yield name, block.features[:, self.amount][rows], block.weights[rows] * parts


def _limited(block: Block, position: int, name: str, most: int) -> Groups:
    groups = cast(Groups, block.attributes[position])
    if len(groups.names) > most:
        raise InvalidInputError(f"'{name}' has over {most:,} values, which is the limit. Merge them.")
    return groups


def first_pass(layout: Layout, errors: int, block: Block) -> Sums:
    """A row's last number is that of its error, from 1. Its label says that it has no amount."""
    found = {"errors": np.bincount(block.features[:, -1].astype(int), minlength=errors + 1)[1:]}
    try:
        return found if found["errors"].any() else found | _moments(layout, block)
    except InvalidInputError as refusal:  # raised here, it would reach the user inside Spark's trace
        return found | {"refusals": [str(refusal)]}


def _moments(layout: Layout, block: Block) -> Sums:
    """`cells` are by (attribute, group, split, level). A split of "" stands for all rows."""
    cells = {}
    for name, rows, parts in layout.members(block):
        amounts, losses = (block.features[:, position][rows] for position in (layout.amount, layout.loss))
        w = block.weights[rows] * parts
        terms = [parts, w, w * amounts, w * w, w * w * amounts, (w * amounts) ** 2, w * losses]
        cells[*name, "", ""] = np.array([term.sum() for term in terms])
        for split, position in layout.splits.items():
            levels = _limited(block, position, split, MAX_CONTROL_COLUMNS)
            sums = np.array([np.bincount(levels.codes[rows] + 1, term) for term in terms]).T[1:]
            cells |= {(*name, split, levels.names[code]): sums[code] for code in np.flatnonzero(sums[:, 0])}
    wholes = {name: Histogram.of(values, w, (0, 0), bins=1) for name, values, w in layout.subsets(block)}
    return {"cells": cells, "wholes": wholes, "missing": int(block.positive.sum())}


def distributions(layout: Layout, sums: Sums, confidence: float) -> Steps[dict[Hashable, dict[str, float]]]:
    """By group: its quartiles, its median's standard error (Woodruff's), and its share of each quartile."""
    z, shares = special.ndtri((1 + confidence) / 2), {}
    for name in sums["wholes"]:
        _, weight, _, squares, *_ = sums["cells"][*name, "", ""]
        reach = min(z * np.sqrt(squares) / weight / 2, 0.5)
        shares[name] = (*QUARTILES, 0.5 - reach, 0.5 + reach)
    found = yield from find_quantiles(layout.subsets, sums["wholes"], shares)
    cuts = np.unique(found[EVERYONE][:3])
    by_class = yield Request(partial(_classes, layout, cuts), "sharing out the quartiles")
    # Rows that tie at a cut are shared between its quartiles, in the same way for every group.
    ends = np.append(0, by_class[EVERYONE].cumsum()) / by_class[EVERYONE].sum()
    overlaps = np.diff(np.clip(np.linspace(0, 1, 5), ends[:-1, None], ends[1:, None]))
    parts = overlaps / np.maximum(np.diff(ends), 1e-300)[:, None]
    return {
        name: dict(zip(("lower_quartile", "median", "upper_quartile"), values, strict=False))
        | {"median_error": (values[4] - values[3]) / (2 * z)}
        | {
            f"quartile_{n}": each
            for n, each in enumerate(by_class[name] @ parts / (by_class[EVERYONE] @ parts), 1)
        }
        for name, values in found.items()
    }


def _classes(layout: Layout, cuts: Array, block: Block) -> Sums:
    """The weight under the first cut, at it, between it and the next, and so on."""
    return {
        name: np.bincount(
            sum((values >= cut) * 1 + (values > cut) for cut in cuts), weights, 2 * len(cuts) + 1
        )
        for name, values, weights in layout.subsets(block)
    }
