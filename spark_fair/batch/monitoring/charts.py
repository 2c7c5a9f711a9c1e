"""One figure of the report as a chart: lines over the periods, or a row each where there is one period."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spark_fair.batch.monitoring.report import Row
from spark_fair.batch.monitoring.review import ALL_PERIODS
from spark_fair.report import formats
from spark_fair.report.charts import COLORS, ChartRow, LineChart, RowChart, Series
from spark_fair.report.page import Part

_MOST_ROWS = 24


@dataclass(frozen=True)
class Figure:
    """`key` names it in the rows of a table. `line` is a value to draw across the chart, and its name."""

    key: str
    title: str
    line: tuple[float, str] | None = None
    percent: bool = False

    def points(self, row: Row) -> tuple[float, ...]:
        """The value and the ends of its interval, with NaN for what is undefined."""
        ends = ("ratio_low", "ratio_high") if self.key == "impact_ratio" else ("", "")
        return tuple(math.nan if row.get(key) is None else row[key] for key in (self.key, *ends))


class Timeline:
    def __init__(self, periods: Sequence[Row], alerts: Sequence[Row]) -> None:
        labels = [row["period"] for row in periods]
        self.labels = [label for label in labels if label != ALL_PERIODS] or labels
        self._alerts = {(alert["kind"], alert["period"], alert["subject"]) for alert in alerts}
        self._alerts |= {(kind, period, None) for kind, period, _ in self._alerts}

    def has_alert(self, kind: str | None, period: str, subject: str | None) -> bool:
        """A `subject` of None stands for any."""
        return (kind, period, subject) in self._alerts

    def chart(
        self, figure: Figure, series: Mapping[str, Sequence[Row]], kind: str | None = None, subject: str = ""
    ) -> list[Part]:
        """No part if there is nothing to draw. Alerts of `kind` are marked, by the rows' key `subject`."""
        drawn = {name: self._defined(figure, rows) for name, rows in series.items()}
        names = [name for name in drawn if drawn[name]]
        most = len(COLORS) if len(self.labels) > 1 else _MOST_ROWS
        note = f"{most} of {len(names):,} are drawn; report.json has them all." * (len(names) > most)
        drawn = {name: drawn[name] for name in names[:most]}
        alerted = [
            (name, label)
            for name, rows in drawn.items()
            for label, row in rows.items()
            if self.has_alert(kind, label, row.get(subject))
        ]
        if not drawn:
            return []
        return [(self._lines if len(self.labels) > 1 else self._rows)(figure, drawn, alerted, note)]

    def _defined(self, figure: Figure, rows: Sequence[Row]) -> dict[str, Row]:
        return {
            row["period"]: row for row in rows if row["period"] in self.labels and row[figure.key] is not None
        }

    def _lines(
        self, figure: Figure, drawn: dict[str, dict[str, Row]], alerted: list[tuple[str, str]], note: str
    ) -> Part:
        series = []
        for name, rows in drawn.items():
            values, low, high = zip(*(figure.points(rows.get(x, {})) for x in self.labels), strict=True)
            series.append(Series(name, self.labels, values, low, high))
        return LineChart(
            figure.title,
            series,
            x_labels=self.labels,
            percent=figure.percent,
            y_threshold=figure.line,
            marked=[(label, drawn[name][label][figure.key]) for name, label in alerted],
            marked_name="alert",
            note=note,
        )

    def _rows(
        self, figure: Figure, drawn: dict[str, dict[str, Row]], alerted: list[tuple[str, str]], note: str
    ) -> Part:
        label, is_ratio = self.labels[0], figure.key == "impact_ratio"
        write = formats.percent if figure.percent else formats.decimal
        rows = []
        for name, by_period in drawn.items():
            value, low, high = figure.points(by_period[label])
            text = formats.ratio(value, figure.line[0]) if is_ratio and figure.line else write(value)
            tone = (
                "adverse" if (name, label) in alerted else by_period[label]["finding"] if is_ratio else "none"
            )
            rows.append(ChartRow(name, value, text, low, high, tone=tone))
        if figure.line and figure.line[0] and not is_ratio:
            note = f"{figure.line[1].capitalize()}: {write(figure.line[0])}. {note}"
        # On a scale that reaches the line, or a trifling shift would fill its bar.
        marks = [0.0, *(row.value or 0.0 for row in rows), *(figure.line or ())[:1]]
        return RowChart(
            figure.title,
            rows,
            bars=not is_ratio,
            baseline=float(is_ratio),
            threshold=figure.line[0] if is_ratio and figure.line else None,
            percent=figure.percent,
            limits=None if is_ratio else (min(marks), max(marks)),
            note=note,
        )
