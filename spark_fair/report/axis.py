"""The scale of a chart. Positions are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from spark_fair.report.formats import MINUS, is_missing


@dataclass(frozen=True)
class Axis:
    """A scale from `start` to `end`. `ticks` are values with their labels."""

    start: float
    end: float
    ticks: dict[float, str]
    log: bool = False

    @classmethod
    def covering(cls, data: Iterable[float | None], percent: bool = False, log: bool = False) -> "Axis":
        """A few round values that cover the data."""
        known = [value for value in data if value is not None and not is_missing(value)]
        finite = [value for value in known if (0 if log else -math.inf) < value < math.inf] or [1.0]
        low, high = min(finite), max(finite)
        if log:
            base = 2 if high / low <= 16 else 10
            first, last = math.floor(math.log(low, base)), math.ceil(math.log(high, base))
            values = [base**power for power in range(first, max(last, first + 1) + 1)]
            return cls(values[0], values[-1], {v: f"{v:g}" for v in values[:: len(values) // 8 + 1]}, log)
        if low == high:
            low, high = low - abs(low) / 10, high + (abs(high) / 10 or 1)
        rough = max(high - low, 0.002) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * (1 - 1e-9))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        values = [step * index for index in range(first, max(last, first + 1) + 1)]
        style = f",.{max(-math.floor(math.log10(step) + 1e-9) - 2 * percent, 0)}{'%' if percent else 'f'}"
        return cls(
            values[0], values[-1], {value: format(value, style).replace("-", MINUS) for value in values}
        )

    def holds(self, value: float | None) -> bool:
        return value is not None and not is_missing(value) and self.start - 1e-9 <= value <= self.end + 1e-9

    def at(self, value: float) -> float:
        """From 0 to 100. A value beyond the scale is put at its edge."""
        scale = math.log if self.log else float
        start, end, place = map(scale, (self.start, self.end, min(max(value, self.start), self.end)))
        return round(100 * (place - start) / (end - start), 2)
