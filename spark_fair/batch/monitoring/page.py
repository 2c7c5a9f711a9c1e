"""`monitor`'s report as a page and as text, from the contents of its report.json."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from spark_fair.audit.settings import comparison_name
from spark_fair.batch.monitoring.report import Row
from spark_fair.batch.monitoring.review import ALL_PERIODS
from spark_fair.report import formats
from spark_fair.report.charts import COLORS, ChartRow, LineChart, RowChart, Series
from spark_fair.report.page import PageTop, Part, ReportSection, prose, render_page
from spark_fair.report.tables import TextTable, printable

_TONES = {"alert": "adverse", "partial": "inconclusive", "unchecked": "inconclusive", "clear": "none"}
_MOST_ALERTS_PRINTED = 20
_INPUT_FIGURES = {
    "psi": "Stability index (PSI)",
    "missing": "Missing values",
    "unseen": "Unseen levels and outlandish numbers",
    "unreadable": "Unreadable numbers",
}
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


@dataclass(frozen=True)
class MonitoringReport:
    facts: dict[str, Any]

    def to_json(self) -> str:
        return json.dumps(self.facts, indent=2, allow_nan=False)

    def to_html(self) -> str:
        facts = self.facts
        timeline = Timeline(facts["periods"], facts["alerts"])
        sections = [
            *self._statements(),
            *self._attributes(timeline),
            self._prices(timeline) if facts.get("prices") else self._decisions(timeline),
            *self._inputs(timeline),
            *self._outcomes(timeline),
            ReportSection("Method", prose("monitoring_method")),
        ]
        return render_page(
            title=f"Monitoring of version {facts['version']}",
            top=self._top(timeline),
            sections=sections,
            provenance=facts["provenance"] | facts["limits"],
        )

    def __str__(self) -> str:
        facts = self.facts
        alerts = [f"Alert, {alert['period']}: {alert['detail']}" for alert in facts["alerts"]]
        lines = [f"Version {facts['version']}. {facts['summary']}", *alerts[:_MOST_ALERTS_PRINTED]]
        lines += ["The report has the other alerts."] * (len(alerts) > _MOST_ALERTS_PRINTED)
        return "\n".join(map(printable, [*lines, *facts["not_checked"]]))

    def _top(self, timeline: Timeline) -> PageTop:
        facts, limit = self.facts, self.facts["limits"]["alert_ratio"]
        ends = dict.fromkeys(timeline.labels[:1] + timeline.labels[-1:])
        shown = {
            "Period": " to ".join(ends).replace(ALL_PERIODS, "all rows") or formats.UNDEFINED,
            "Rows": formats.count(
                sum(row["rows"] for row in facts["periods"] if row["period"] in timeline.labels)
            ),
            "Cut-off": facts["cutoff"],
            "Lowest ratio allowed": f"{limit:g}",
        }
        figure = Figure(
            "impact_ratio", "Lowest impact ratio, with its 95% interval", (limit, "lowest allowed")
        )
        chart = timeline.chart(figure, _by(facts["ratios"], _comparison), "ratio", subject="attribute")
        return PageTop(facts["summary"], _TONES[facts["verdict"]], shown, chart)

    def _statements(self) -> Iterator[ReportSection]:
        if alerts := self.facts["alerts"]:
            cells = {"Period": "period", "Subject": "subject", "What was found": "detail"}
            table = _table(alerts, {name: (key, str) for name, key in cells.items()}, words=list(cells))
            yield ReportSection("Alerts", parts=[table])
        for title, key in (("What could not be checked", "not_checked"), ("Notes", "notes")):
            if self.facts[key]:
                yield ReportSection(title, self.facts[key], as_list=True)

    def _attributes(self, timeline: Timeline) -> Iterator[ReportSection]:
        limit, groups = self.facts["limits"]["alert_ratio"], _by(self.facts["groups"], _comparison)
        cells: dict[str, Any] = {
            "Period": ("period", str),
            "Lowest group": ("group", formats.plain),
            "Reference": ("reference", formats.plain),
            "Ratio": ("impact_ratio", lambda value: formats.ratio(value, limit)),
            "95% interval": ("ratio_low ratio_high", formats.interval),
            "Finding": ("finding", str),
            "Alert": ("period attribute", lambda *place: "yes" * timeline.has_alert("ratio", *place)),
        }
        for name, rows in _by(self.facts["ratios"], _comparison).items():
            by_group = _by(
                [row for row in groups.get(name, []) if not row["exempt"]], lambda row: row["group"]
            )
            parts = [
                *timeline.chart(Figure("rate", "Share selected", percent=True), by_group),
                *timeline.chart(Figure("impact_ratio", "Impact ratio", (limit, "lowest allowed")), by_group),
                _table(rows, cells, words=["Lowest group", "Reference", "Finding", "Alert"]),
            ]
            yield ReportSection(f"By {name}", parts=parts)

    def _decisions(self, timeline: Timeline) -> ReportSection:
        periods, training = self.facts["periods"], self.facts["training"]
        before = training and (training["selection_rate"], "in training")
        cells: dict[str, Any] = {
            "Period": ("period", str),
            "Rows": ("rows", formats.count),
            "Selected": ("selection_rate", formats.percent),
            "Mean score": ("mean_score", formats.decimal),
            "Score PSI": ("score_psi", formats.decimal),
        }
        series = {"all rows": periods}
        parts = [
            *timeline.chart(
                Figure("selection_rate", "Share selected", before, True), series, "selection_rate"
            ),
            *timeline.chart(Figure("score_psi", "Stability index of the score", self._psi), series, "score"),
            _table(periods, cells),
        ]
        return ReportSection("Decisions and scores", parts=parts)

    def _prices(self, timeline: Timeline) -> ReportSection:
        periods = [{"actual_to_expected": None, **row} for row in self.facts["periods"]]
        cells: dict[str, Any] = {
            "Period": ("period", str),
            "Rows": ("rows", formats.count),
            "Mean price": ("mean_score", formats.significant),
            "Price PSI": ("score_psi", formats.decimal),
            "Actual ÷ expected": ("actual_to_expected", formats.decimal),
        }
        charts = [
            *timeline.chart(Figure("mean_score", "Mean price"), {"all rows": periods}, "score"),
            *timeline.chart(
                Figure("actual_to_expected", "Actual ÷ expected", (1, "balanced")), {"all rows": periods}
            ),
        ]
        return ReportSection("Prices", prose("monitored_prices"), parts=[*charts, _table(periods, cells)])

    @property
    def _psi(self) -> tuple[float, str]:
        return self.facts["limits"]["max_psi"], "highest allowed"

    def _inputs(self, timeline: Timeline) -> Iterator[ReportSection]:
        columns = _by(self.facts["inputs"], lambda row: row["column"])
        if not columns:
            return
        parts: list[Part] = []
        for key, title in _INPUT_FIGURES.items():
            figure = Figure(key, title, self._psi if key == "psi" else None, percent=key != "psi")
            highest = {name: max(row[key] for row in rows) for name, rows in columns.items()}
            moving = {
                name: columns[name]
                for name in sorted(columns, key=lambda name: -highest[name])
                if highest[name]
            }
            parts += timeline.chart(figure, moving, "feature" if key == "psi" else None, subject="column")
        training = self.facts["training"]["inputs"]
        worst = [
            max(rows, key=lambda row: row["psi"]) | {"before": training[name]["missing"]}
            for name, rows in columns.items()
        ]
        cells: dict[str, Any] = {
            "Input": ("column", str),
            "Period": ("period", str),
            "PSI": ("psi", formats.decimal),
            "Missing": ("missing", formats.percent),
            "Missing in training": ("before", formats.percent),
            "Unseen or outlandish": ("unseen", formats.percent),
        }
        worst.sort(key=lambda row: -row["psi"])
        parts.append(_table(worst, cells, "Each input, in the period furthest from training", ["Period"]))
        yield ReportSection("Inputs", parts=parts)

    def _outcomes(self, timeline: Timeline) -> Iterator[ReportSection]:
        if not (rows := self.facts["outcomes"]):
            return
        series = _by(rows, _member)
        gap = Figure(
            "calibration_gap",
            "Calibration: mean score less the share of favorable outcomes",
            (0, "calibrated"),
            percent=True,
        )
        cells: dict[str, Any] = {
            "Group": ("name", str),
            "Outcomes": ("count", formats.count),
            "AUC": ("auc", formats.decimal),
            "Mean score": ("mean_score", formats.decimal),
            "Favorable": ("favorable_rate", formats.percent),
        }
        overall = [each[-1] | {"name": name} for name, each in series.items()]
        parts = [*timeline.chart(Figure("auc", "AUC"), series), *timeline.chart(gap, series)]
        yield ReportSection(
            "Outcomes",
            prose("monitored_outcomes"),
            parts=[*parts, _table(overall, cells, "All periods together")],
        )


def _comparison(row: Row) -> str:
    return comparison_name(row["attribute"], row["label"])


def _member(row: Row) -> str:
    return f"{row['attribute']}: {row['group']}" if row["attribute"] else "everyone"


def _by(rows: Sequence[Row], name_of: Callable[[Row], str]) -> dict[str, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[name_of(row)].append(row)
    return grouped


def _table(
    rows: Sequence[Row],
    cells: Mapping[str, tuple[str, Callable[..., str]]],
    title: str = "",
    words: Sequence[str] = (),
) -> TextTable:
    """`cells` has, for each heading, the keys of a row and what writes their values."""

    def writer(keys: str, write: Callable[..., str]) -> Callable[[Row], str]:
        return lambda row: write(*(row[key] for key in keys.split()))

    return TextTable.of(rows, {heading: writer(*cell) for heading, cell in cells.items()}, title, words)
