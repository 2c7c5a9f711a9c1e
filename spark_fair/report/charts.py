"""What a chart shows. `charts.html.j2` draws it. NaN or None is a figure that is undefined."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from spark_fair.report.formats import MINUS, is_missing

# Okabe and Ito's colours, which colour-blind readers can tell apart. Marker shapes differ too.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777")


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


@dataclass(frozen=True)
class Series:
    """A line, broken where `y` is undefined. `low` and `high` give each point an interval."""

    name: str
    x: Sequence[Any]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    is_muted: bool = False
    """Grey, as `ChartRow.other` is."""


@dataclass(frozen=True)
class LineChart:
    """Lines over numbers, or over `x_labels` such as periods, of which each x is then one.

    A threshold is a value and its name. `marked` points, (x, y), are ringed. `percent` is of the y axis.
    """

    title: str
    series: Sequence[Series]
    x_title: str = ""
    y_title: str = ""
    x_labels: Sequence[str] = ()
    x_descends: bool = False
    percent: bool = False
    x_threshold: tuple[float, str] | None = None
    y_threshold: tuple[float, str] | None = None
    marked: Sequence[tuple[Any, float]] = ()
    marked_name: str = ""
    y_limits: Sequence[float] = ()
    """Values that the y axis must also cover, so that charts can share a scale."""
    joined: bool = True
    steps: bool = False
    """Each y holds from its label to the next, as points do over a column's bins."""
    note: str = ""

    def axes(self) -> tuple[Axis, Axis]:
        ys = [y for line in self.series for y in (*line.y, *line.low, *line.high)]
        y_axis = Axis.covering([*ys, *self.y_limits, *(self.y_threshold or ())[:1]], self.percent)
        if not self.x_labels:
            xs = [x for line in self.series for x in line.x]
            return Axis.covering([*xs, *(self.x_threshold or ())[:1]]), y_axis
        # About 44 characters fit under a chart on a phone.
        step = len(self.x_labels) * (max(map(len, self.x_labels)) + 2) // 44 + 1
        ticks = [(place - self.steps / 2, label) for place, label in enumerate(self.x_labels) if label]
        return Axis(-0.5, len(self.x_labels) - 0.5, dict(ticks[::step])), y_axis


@dataclass(frozen=True)
class ChartRow:
    """`text` is printed beside the mark. `other` is a second, paler mark, such as the value before a change.

    `tone` colours the row: "adverse", "inconclusive", "none" (no finding), "reference", or "" for grey.
    """

    name: str
    value: float | None
    text: str = ""
    low: float | None = None
    high: float | None = None
    other: float | None = None
    tone: str = "none"


@dataclass(frozen=True)
class RowChart:
    """A dot with its interval for each row or, with `bars`, a bar from `baseline`.

    The side under `threshold` is shaded. `legend` names `value` and `other`. Charts given the same `limits`
    share a scale, which intervals may run past.
    """

    title: str
    rows: Sequence[ChartRow]
    bars: bool = False
    baseline: float = 0.0
    threshold: float | None = None
    log: bool = False
    percent: bool = False
    limits: tuple[float, float] | None = None
    legend: Sequence[str] = ()
    note: str = ""

    def axis(self) -> Axis:
        marks = [mark for row in self.rows for mark in (row.value, row.low, row.high, row.other)]
        return Axis.covering(self.limits or [*marks, self.baseline, self.threshold], self.percent, self.log)
