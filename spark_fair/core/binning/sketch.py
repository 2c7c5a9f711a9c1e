"""A bounded summary of a column of numbers, alone or within each label, however the rows are split.

Spark's own approximate quantiles depend on the partitioning, so two fits on one table would differ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from spark_fair.core.data.blocks import Array

MAX_CELLS = 4096
# No log-odds that a model gives are larger, so scores beyond this are points.
_LARGEST_MARGIN = 50.0


@dataclass(frozen=True)
class Sketch:
    """Sorted cells of values that differ only in their last `dropped_bits` bits.

    As few bits are dropped as leave `MAX_CELLS` cells, so a column with no more values than that is exact.
    """

    lows: Array
    highs: Array
    rows: Array
    weights: Array
    dropped_bits: int = 0

    @staticmethod
    def of(values: Array, weights: Array | None = None) -> "Sketch":
        """Of the finite values."""
        is_finite = np.isfinite(values)
        values = values[is_finite] + 0.0  # −0.0 becomes 0.0
        ones = np.ones(len(values))
        if weights is None:
            values = np.sort(values)
            return Sketch(values, values, ones, ones)._coarsened()
        order = values.argsort()
        return Sketch(values[order], values[order], ones, weights[is_finite][order])._coarsened()

    def __add__(self, other: "Sketch") -> "Sketch":
        order = np.append(self.lows, other.lows).argsort(kind="stable")
        return Sketch(
            lows=np.append(self.lows, other.lows)[order],
            highs=np.append(self.highs, other.highs)[order],
            rows=np.append(self.rows, other.rows)[order],
            weights=np.append(self.weights, other.weights)[order],
            dropped_bits=max(self.dropped_bits, other.dropped_bits),
        )._coarsened()

    def _coarsened(self) -> "Sketch":
        if not len(self.lows):
            return self
        bits = self.lows.view(np.uint64)
        # Neighbours stay apart for as long as the highest bit in which they differ is kept.
        differences, dropped = bits[1:] ^ bits[:-1], self.dropped_bits
        if len(differences) >= MAX_CELLS:
            dropped = max(dropped, int(np.sort(differences)[-MAX_CELLS]).bit_length())
        starts = np.append(0, np.flatnonzero(differences >> np.uint64(dropped)) + 1)
        return Sketch(
            lows=self.lows[starts],
            highs=np.maximum.reduceat(self.highs, starts),
            rows=np.add.reduceat(self.rows, starts),
            weights=np.add.reduceat(self.weights, starts),
            dropped_bits=dropped,
        )


@dataclass(frozen=True)
class LabelledSketch:
    negative: Sketch
    positive: Sketch

    @staticmethod
    def of(values: Array, positive: Array, weights: Array | None) -> "LabelledSketch":
        sides = (np.flatnonzero(~positive), np.flatnonzero(positive))
        return LabelledSketch(*(Sketch.of(values[s], None if weights is None else weights[s]) for s in sides))

    def __add__(self, other: "LabelledSketch") -> "LabelledSketch":
        return LabelledSketch(self.negative + other.negative, self.positive + other.positive)

    @cached_property
    def both(self) -> Sketch:
        return self.negative + self.positive

    @property
    def range(self) -> tuple[float, float]:
        return float(self.both.lows[0]), float(self.both.highs[-1])

    @property
    def kind(self) -> Literal["probability", "margin", "points"]:
        low, high = self.range
        if low >= 0 and high <= 1:
            return "probability"
        return "margin" if -_LARGEST_MARGIN <= low < 0 and high <= _LARGEST_MARGIN else "points"

    def auc(self, favorable_label: int) -> float:
        """Of a score that is higher where more favorable. Cells that overlap count as tied."""
        negative, positive = self.negative, self.positive
        below = np.append(0.0, np.cumsum(negative.weights))
        beaten = below[negative.highs.searchsorted(positive.lows)]
        not_above = below[negative.lows.searchsorted(positive.highs, side="right")]
        auc = float(positive.weights @ (beaten + not_above) / (2 * below[-1] * positive.weights.sum()))
        return auc if favorable_label else 1 - auc
