"""A column of numbers sketched within each label, and what that says of it as a score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from spark_fair.core.binning.sketch import Sketch
from spark_fair.core.data.blocks import Array

# No log-odds that a model gives are larger, so scores beyond this are points.
_LARGEST_MARGIN = 50.0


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
