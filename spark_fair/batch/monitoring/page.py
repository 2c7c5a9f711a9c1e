"""`monitor`'s report as a page and as text, from the contents of its report.json."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from spark_fair.batch.monitoring.charts import Figure, Timeline
from spark_fair.batch.monitoring.report import Row
from spark_fair.batch.monitoring.review import ALL_PERIODS, comparison_name
from spark_fair.report import formats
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
    return comparison_name((row["attribute"], row["label"]))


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
