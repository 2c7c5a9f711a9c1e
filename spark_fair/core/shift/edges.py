"""Where to cut a number so that its histogram shows a shift, and gives away no one's value."""

import itertools
import math

import numpy as np

FEWEST_ROWS = 20
"""No edge, limit or level of a profile rests on fewer rows."""

_BINS = 10
_TAIL = 0.01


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
            edges.append(_roundest(distinct[last] + quarter, distinct[last + 1] - quarter))
            rows_cut_off = rows_up_to[last]
    return edges


def usual_range(values: np.ndarray) -> tuple[float, float] | None:
    """Limits so far beyond the 1st and 99th percentiles that a value past them suggests a fault.

    The low one of a column of amounts stays above zero, to catch smaller units and codes such as -999.
    """
    if len(values) < 2 * FEWEST_ROWS:
        return None
    tail = max(FEWEST_ROWS, int(_TAIL * len(values)))
    low, high = map(float, np.sort(values)[[tail - 1, -tail]])
    margin = 2 * (high - low) or max(abs(high) / 100, 0.001)
    if not math.isfinite(abs(low) + abs(high) + 2 * margin):
        return None
    floor = _roundest(low - 2 * margin, low - margin)
    if low >= 0:
        floor = max(floor, _roundest(low / 20, low / 10))
    return floor, _roundest(high + margin, high + 2 * margin)


def _roundest(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits."""
    middle = float(low / 2 + high / 2)
    if low <= 0 <= high:
        return 0.0
    rounded = (float(f"{middle:.{digits}g}") for digits in itertools.count(1))
    return next(number for number in rounded if low <= number <= high or number == middle)
