"""Where a number's bins begin, and how smooth its steps should be.

One strength cannot suit every column: it would blur a real jump in one, and leave noise in the next.
Penalties here are inverse prior variances of a step, in log-odds.
"""

import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from spark_fair.core.binning.sketch import LabelledSketch, Sketch
from spark_fair.core.data.blocks import Array

# How far an edge may move from its quantile to become rounder, as a part of one bin.
_LEEWAY = 0.25
# Numbers that differ by less than this part of their size may be one value, stored in 32 bits and in 64.
_SAME_VALUE = 2e-7

_Gap = tuple[float, float]


LEVEL_PENALTY = 4.0
"""Of a level, a special value or missing, each of which is expected within about 0.5 of the average."""

_STRENGTHS_TRIED = 24


def find_edges(sketch: Sketch, max_bins: int, min_rows: int) -> tuple[float, ...]:
    """Rising edges. A bin holds its lower edge, and at least `min_rows` rows unless it is the only one."""
    bins = int(min(max_bins, len(sketch.lows), sketch.rows.sum() // max(min_rows, 1)))
    if bins < 2:
        return ()
    full = _full_bin(sketch.weights, bins)
    weights, fills_a_bin = np.minimum(sketch.weights, full), sketch.weights >= full * (1 - 1e-9)
    # Gap i is between cells i and i + 1. Rounded, since sums of weights depend on their order.
    bins_below_gap = np.round(bins * np.cumsum(weights)[:-1] / weights.sum(), 9)
    edges = []
    for quantile in range(1, bins):
        distances = np.abs(bins_below_gap - quantile)
        # A value that fills a bin is usually a case of its own, such as 0, so its bin holds nothing else.
        if (beside := (fills_a_bin[:-1] | fills_a_bin[1:]) & (distances <= 0.5)).any():
            distances[~beside] = np.inf
        near = np.flatnonzero(distances <= max(_LEEWAY, distances.min()))
        edge = _in_gaps(*(_gap(sketch, each) for each in (near[0], near[-1], distances.argmin())))
        edges.append(_off_the_values(edge, sketch))
    return _without_small_bins(sorted(edges), sketch, max(min_rows, 1))


def _gap(sketch: Sketch, index: int) -> _Gap:
    return float(sketch.highs[index]), float(sketch.lows[index + 1])


def _in_gaps(first: _Gap, last: _Gap, ideal: _Gap) -> float:
    """The roundest number from the first gap to the last, well clear of the values at the two ends."""

    def along(gap: _Gap, part: float) -> float:
        return min(max(gap[0] * (1 - part) + gap[1] * part, gap[0]), gap[1])

    edge = roundest(along(first, 0.3), along(last, 0.7), along(ideal, 0.51))
    return edge if edge > first[0] else first[1]  # no number lies between neighbouring doubles


def _off_the_values(edge: float, sketch: Sketch) -> float:
    """An edge on a value moves to just under it, or that value's last digits would choose its bin."""
    doubt = _SAME_VALUE * abs(edge)
    cell = int(sketch.highs.searchsorted(edge - doubt))
    if sketch.lows[cell] > edge + doubt:
        return edge
    if cell and sketch.lows[cell] >= edge - doubt:
        gap = _gap(sketch, cell - 1)
    else:  # within a cell, where only a regular step, as of whole numbers, tells the next value down
        half_steps = sketch.lows[1:] / 2 - sketch.highs[:-1] / 2
        is_regular = np.quantile(half_steps, 0.1) / 1.5 < half_steps.min()
        gap = edge - 2 * float(half_steps.min()) * bool(is_regular), edge
    return _in_gaps(gap, gap, gap) if 4 * doubt < gap[1] - gap[0] < math.inf else edge


def _full_bin(weights: Array, bins: int) -> float:
    """A bin's weight, where no value counts for more: a column that is mostly 0 has bins for the rest."""
    falling = np.sort(weights)[::-1]
    shares = np.cumsum(falling[::-1])[::-1][:bins] / (bins - np.arange(bins))
    return float(shares.min())


def roundest(above: float, at_most: float, ideal: float | None = None) -> float:
    """The number in (above, at_most] with the fewest digits; of several, the nearest to `ideal`."""
    above, at_most = float(above), float(at_most)
    ideal = above / 2 + at_most / 2 if ideal is None else ideal
    low, high = Decimal(repr(above)), Decimal(repr(at_most))
    largest = max(abs(low), abs(high)).adjusted() + 1
    for exponent in range(largest, largest - 17, -1):
        for unit in (Decimal(5).scaleb(exponent), Decimal(1).scaleb(exponent)):
            first, last = math.floor(low / unit) + 1, math.floor(high / unit)
            edge = float(min(max(round(Decimal(repr(ideal)) / unit), first), last) * unit)
            if above < edge <= at_most:
                return edge
    return at_most


def _without_small_bins(edges: list[float], sketch: Sketch, min_rows: int) -> tuple[float, ...]:
    rows_below = np.append(0.0, np.cumsum(sketch.rows))
    kept, used = [], 0.0
    for edge in edges:
        # A cell that the edge runs through counts for neither side.
        below, not_above = rows_below[[sketch.highs.searchsorted(edge), sketch.lows.searchsorted(edge)]]
        if min(below - used, rows_below[-1] - not_above) >= min_rows:
            kept.append(edge)
            used = not_above
    return tuple(kept)


def step_penalty(values: LabelledSketch, edges: Sequence[float]) -> float:
    """The penalty under which the bins' own log-odds are likeliest, as a random walk seen through noise.

    At the weakest, each step may be as large as 1. At the strongest, all of them together move no more than
    a level does: a column that shows nothing alone may yet matter beside the others.
    """
    first, second = (
        np.bincount(np.searchsorted(edges, side.lows, side="right"), side.rows, len(edges) + 1) + 0.5
        for side in (values.negative, values.positive)
    )
    differences = np.diff(np.eye(len(edges) + 1), axis=0)
    noise, axes = np.linalg.eigh(differences * (1 / first + 1 / second) @ differences.T)
    steps = axes.T @ differences @ np.log(second / first)
    penalties = np.geomspace(1.0, LEVEL_PENALTY * len(edges), _STRENGTHS_TRIED)
    variances = noise + 1 / penalties[:, None]
    return float(penalties[(np.log(variances) + steps**2 / variances).sum(axis=1).argmin()])
