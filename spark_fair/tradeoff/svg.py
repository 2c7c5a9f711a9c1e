"""Where a panel's marks go in the page's SVG."""

import math
from dataclasses import dataclass

import numpy as np

from spark_fair.tradeoff.panels import COLORS, Panel

WIDTH, HEIGHT = 420, 290
LEFT, RIGHT, TOP, BOTTOM = 62, 402, 12, 244

# Relative paths from a point's centre, in the order of the colours.
SHAPES = (
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4.5l4 7.5h-8z",
    "m0 4.5l4-7.5h-8z",
    "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
    "m-4.5 0l7.5-4v8z",
    "m4.5 0l-7.5-4v8z",
    "m-1.5-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z",
)


@dataclass(frozen=True)
class Axis:
    """Round values that cover the data, laid out from the pixel `start` to the pixel `end`."""

    values: list[float]
    places: int
    start: float
    end: float

    @classmethod
    def covering(cls, data: list[float], start: float, end: float) -> "Axis":
        finite = [value for value in data if math.isfinite(value)] or [0.0, 1.0]
        low, high = min(finite), max(finite)
        rough = max(high - low, 0.002) / 5
        power = math.floor(math.log10(rough))
        step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= rough * (1 - 1e-9))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        values = [step * index for index in range(first, max(last, first + 1) + 1)]
        return cls(values, max(-math.floor(math.log10(step) + 1e-9), 0), start, end)

    def at(self, value: float) -> float:
        part = (value - self.values[0]) / (self.values[-1] - self.values[0])
        return round(float(self.start + part * (self.end - self.start)), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.at(value), f"{value:.{self.places}f}") for value in self.values]


@dataclass(frozen=True)
class Line:
    name: str
    color: str
    shape: str
    points: list[tuple[float, float]]


class Chart:
    width, height, left, right, top, bottom = WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        xs = [x for series in panel.series for x in series.x]
        xs += [] if panel.required is None else [panel.required]
        self.x = Axis.covering(xs, *((RIGHT, LEFT) if panel.x_descends else (LEFT, RIGHT)))
        self.y = Axis.covering([y for series in panel.series for y in series.y], BOTTOM, TOP)
        self.lines = [
            Line(series.name, color, shape, self._points(series.x, series.y))
            for series, color, shape in zip(panel.series, COLORS, SHAPES, strict=False)
        ]

    def _points(self, xs: np.ndarray, ys: np.ndarray) -> list[tuple[float, float]]:
        return [(self.x.at(x), self.y.at(y)) for x, y in zip(xs, ys, strict=True) if math.isfinite(x + y)]
