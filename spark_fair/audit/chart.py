"""Where the marks of the ratio chart go, as percentages of its width."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from spark_fair.report import formats


@dataclass(frozen=True)
class RatioAxis:
    """A scale from 0 to `end`, shared by all charts of a page so that they can be compared."""

    end: float

    @classmethod
    def covering(cls, groups: pd.DataFrame) -> "RatioAxis":
        """Room for the ratios up to 2. Intervals of small groups may run off the end."""
        highest = groups.impact_ratio.max()
        return cls(
            1.25 if formats.is_missing(highest) else min(2.0, max(1.25, math.ceil(highest * 4 + 0.2) / 4))
        )

    @property
    def ticks(self) -> list[float]:
        return [step / 2 for step in range(int(self.end * 2) + 1)]

    def position(self, ratio: float) -> float:
        return round(100 * min(ratio, self.end) / self.end, 2)

    def marks(self, group: Any) -> dict[str, Any]:
        """The dot and the bar of a row of `Audit.groups`, where it has them."""
        marks: dict[str, Any] = {}
        if not formats.is_missing(group.impact_ratio) and group.impact_ratio <= self.end:
            marks["dot"] = self.position(group.impact_ratio)
        if not formats.is_missing(group.ratio_low):
            left, right = self.position(group.ratio_low), self.position(group.ratio_high)
            marks |= {"left": left, "width": round(right - left, 2), "cut": group.ratio_high > self.end}
        return marks
