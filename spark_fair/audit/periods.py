"""An audit by period, and its part of the page. Each period is judged as an audit of its rows alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from spark_fair.audit.figures import group_table, whole
from spark_fair.audit.page import finding_label
from spark_fair.audit.result import Audit
from spark_fair.audit.settings import AuditRequest
from spark_fair.audit.sums import sum_attributes
from spark_fair.core.fairness.ratios import GroupRatios
from spark_fair.report import formats
from spark_fair.report.charts import COLORS, LineChart, Series
from spark_fair.report.page import Part, ReportSection, paragraph, prose
from spark_fair.report.tables import TextTable

PERIOD_COLUMNS = [
    *("period", "attribute", "count", "unknown", "impact_ratio", "ratio_low", "ratio_high", "finding"),
    *("lowest_group", "reference_group", "left_out", "reason"),
]
_GROUP_COLUMNS = [
    *("period", "attribute", "group", "count", "selected", "rate", "impact_ratio", "ratio_low", "ratio_high"),
    *("p_value", "finding", "reference", "exempt"),
]


def period_tables(
    cells: pd.DataFrame, settings: AuditRequest, groups: pd.DataFrame, pairs: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """`periods` and `period_groups`, from decided cells. `groups` is the table of all periods together."""
    # A period that lacks a group, even the named reference, is a finding and not a bad setting.
    everyone = {name: list(table.group) for name, table in groups.groupby("attribute")}
    held = groups[~groups.exempt & ~groups.excluded & groups.rate.notna()]
    request = replace(settings, expected_groups=everyone)
    periods, by_group = [], []
    for period, of_period in cells.groupby("period"):
        for sums in sum_attributes(
            of_period, request, None if pairs is None else pairs[pairs.period == period]
        ):
            ratios, rows = sums.judge(request), sums.sums["count"].round(9).to_numpy()
            usual = list(held.group[held.attribute == sums.name])
            place = {"period": period, "attribute": sums.name, "count": whole(round(rows.sum(), 6))}
            place["unknown"] = whole(round(of_period["count"].sum() - rows.sum(), 6))
            periods.append(place | _figures(ratios, usual))
            table = group_table(sums.name, ratios, rows, sums.sums.selected.to_numpy())
            by_group += table.assign(period=period).to_dict("records")
    return {
        "periods": pd.DataFrame(periods, columns=PERIOD_COLUMNS),
        "period_groups": pd.DataFrame(by_group, columns=_GROUP_COLUMNS),
    }


def _figures(ratios: GroupRatios, usually_held: list[str]) -> dict[str, Any]:
    """A period too small to compare two groups has no figure, where a whole audit would give a rough one."""
    judged = ratios.names(ratios.has_rate & ~ratios.exempt)
    figures: dict[str, Any] = {"left_out": [name for name in usually_held if name not in judged]}
    if len(judged) < 2:
        reason = f"fewer than two groups have {max(ratios.min_group_size, 1):g} rows"
        return figures | {"finding": "undefined", "reason": reason}
    if (lowest := ratios.lowest()) is None:
        reason = ratios.obstacle or "a group shares no stratum with the reference"
        return figures | {"finding": "undefined", "reason": reason}
    named = {"lowest_group": lowest.pop("group"), "reference_group": lowest.pop("reference")}
    return figures | lowest | named | {"reason": None}


def period_section(report: Audit, unit: str = "period", statements: Sequence[str] = ()) -> ReportSection:
    notes, periods = list(statements), report.tables["periods"]
    periods = periods[periods.attribute != report.intersection]
    charts: list[Part] = []
    tables: list[Part] = []
    for attribute, rows in periods.groupby("attribute", sort=False):
        unjudged = rows[(rows.finding == "undefined") & (rows["count"] + rows.unknown > 0)]
        for reason, labels in unjudged.groupby("reason").period:
            notes.append(f"No ratio by {attribute} for {formats.listed(labels)}: {reason}.")
        judged = rows[rows.finding != "undefined"]
        if len(partial := judged[judged.left_out.map(bool).astype(bool)]):
            groups = formats.listed(partial.left_out.explode().unique())
            notes.append(
                f"In {formats.listed(partial.period)}, the ratio by {attribute} leaves out {groups}: "
                "too few rows."
            )
        if len(judged):
            charts += _charts(report, str(attribute), rows)
        tables.append(_table(report, f"By {unit} and {attribute}", rows))
    summary, tone = _verdict(periods, report.settings["min_impact_ratio"], unit)
    return ReportSection(
        f"Ratios by {unit}",
        notes,
        parts=[*charts, *prose("periods", unit=unit), *tables],
        summary=summary,
        tone=tone,
    )


def _verdict(periods: pd.DataFrame, required: float, unit: str) -> tuple[str, str]:
    """A sentence, and its tone."""
    labels = {finding: list(rows.period.unique()) for finding, rows in periods.groupby("finding")}
    judged = periods.period[periods.finding != "undefined"].nunique()
    is_partial = "undefined" in labels or periods.left_out.map(bool).any()
    is_doubtful = is_partial or not judged or "inconclusive" in labels
    tone = "adverse" if "adverse" in labels else "inconclusive" if is_doubtful else "none"
    return paragraph("period_verdict", labels, judged, is_partial, required, unit), tone


def _charts(report: Audit, attribute: str, rows: pd.DataFrame) -> list[LineChart]:
    labels, required = list(rows.period), report.settings["min_impact_ratio"]
    adverse = rows[rows.finding == "adverse"]
    ratio = LineChart(
        f"Lowest impact ratio by {attribute}",
        [Series("lowest ratio", labels, [*rows.impact_ratio], [*rows.ratio_low], [*rows.ratio_high])],
        x_labels=labels,
        y_threshold=(required, f"required: {required:g}"),
        marked=list(zip(adverse.period, adverse.impact_ratio, strict=True)),
        marked_name="adverse",
        note=f"The line through a mark is its {100 * report.settings['confidence']:g}% interval.",
    )
    groups = report.tables["period_groups"]
    groups = groups[(groups.attribute == attribute) & ~groups.exempt & groups.rate.notna()]
    largest = groups.groupby("group", sort=False)["count"].sum().nlargest(len(COLORS)).index
    rates = groups.pivot(index="period", columns="group", values="rate").reindex(labels)
    lines = [Series(name, labels, list(rates[name])) for name in largest]
    note = f"A group has no mark where it has fewer than {report.settings['min_group_size']:g} rows."
    return [
        ratio,
        LineChart(f"Selection rate by {attribute}", lines, x_labels=labels, percent=True, note=note),
    ]


def _table(report: Audit, title: str, rows: pd.DataFrame) -> TextTable:
    cells = {
        "Period": lambda row: row.period,
        "Count": lambda row: formats.count(row.count),
        "Lowest ratio": lambda row: formats.ratio(row.impact_ratio, report.settings["min_impact_ratio"]),
        "Finding": lambda row: finding_label(row.finding) if row.count + row.unknown else row.reason,
        f"{100 * report.settings['confidence']:g}% interval": lambda row: formats.interval(
            row.ratio_low, row.ratio_high
        ),
        "Lowest group": lambda row: formats.plain(row.lowest_group),
        "Reference": lambda row: formats.plain(row.reference_group),
    }
    return TextTable.of(rows.itertuples(), cells, title, words=["Lowest group", "Reference", "Finding"])
