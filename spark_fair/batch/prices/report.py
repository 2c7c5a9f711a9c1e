"""The report of a version that gives prices."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from spark_fair.additive.definition import Tariff
from spark_fair.additive.table import tariff_table
from spark_fair.audit import AmountAudit
from spark_fair.batch.training.report import goal, opening
from spark_fair.batch.training.report.figures import Manifest, gate_ratio
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, LineChart, RowChart, Series
from spark_fair.report.page import Part, ReportSection, prose
from spark_fair.report.tables import UNKNOWN_GROUP, Cells, TextTable, from_record

_MOST_DRAWN = 40


def price_report(
    audit: AmountAudit, manifest: Manifest, relativities: pd.DataFrame | None, tariff: Any
) -> AmountAudit:
    metrics, live = manifest["metrics"], manifest["in_service"]
    facts = {
        "Ratio of mean prices": gate_ratio(manifest, metrics["impactRatio"]),
        "Required ratio": f"{manifest['settings']['gate_ratio']:g}",
        "Deviance explained": formats.percent(metrics["devianceExplained"]),
        "Actual ÷ expected": formats.decimal(metrics["actualToExpected"]),
        "Held-out rows": formats.count(manifest["rows"]["held_out"]),
    }
    sections = [
        opening.gate_section(manifest),
        opening.warnings_section(manifest),
        _goal_section(manifest),
        _changes_section("Price changes from the goal", manifest["changes_by_goal"], manifest),
        live and _changes_section("Price changes from the model in service", live["groups"], manifest),
        _lift_section(pd.DataFrame(manifest["lift"])),
        _rates_section(relativities, tariff),
        opening.columns_section(manifest),
    ]
    return audit.with_top(opening.page_top(manifest, "", facts, [])).with_sections(*filter(None, sections))


def _goal_section(manifest: Manifest) -> ReportSection:
    training, own, free = manifest["training"], manifest["metrics"], manifest["without_goal"]
    cells: Cells = {
        "Group": lambda row: f"{row.attribute}: {row.group}",
        "Training rows": lambda row: formats.count(row.count),
        "Observed mean": lambda row: formats.significant(row.observed),
        "Mean price": lambda row: formats.significant(row.mean),
        "Without the goal": lambda row: formats.significant(row.unconstrained_mean),
        "Actual ÷ expected": lambda row: formats.decimal(row.actual_to_expected),
        "Pay more": lambda row: formats.count(row.pay_more),
        "Pay less": lambda row: formats.count(row.pay_less),
    }
    groups, gaps = from_record(training["groups"]), from_record(training["gapTable"])
    summary, *notes = prose(
        "price_goal", own=own, free=free, turned=gaps.column[gaps.turned.astype(bool)].unique()
    )
    parts = [TextTable.of(groups.itertuples(), cells), *goal.gap_tables(gaps)]
    return ReportSection("What the goal does", notes, groups, parts, summary=summary)


def _change(value: Any) -> str:
    return formats.UNDEFINED if formats.is_missing(value) else f"{formats.signed(100 * value, 1)}%"


def _changes_section(
    title: str, groups: Sequence[Mapping[str, Any]], manifest: Manifest
) -> ReportSection | None:
    if not groups or "median" not in groups[0]:
        return None
    table = pd.DataFrame(groups).fillna({"group": UNKNOWN_GROUP})
    table["name"] = (table.attribute.fillna("") + ": " + table.group).str.removeprefix(": ")
    cells: Cells = {
        "Group": lambda row: row.name,
        "Held-out rows": lambda row: formats.count(row.count),
        "Pay more": lambda row: formats.percent(row.pay_more),
        "Median": lambda row: _change(row.median),
        "Middle half": lambda row: f"{_change(row.p25)} to {_change(row.p75)}",
        "Nine in ten": lambda row: f"{_change(row.p5)} to {_change(row.p95)}",
    }
    rows = [
        ChartRow(row.name, row.median, _change(row.median), row.p5, row.p95) for row in table.itertuples()
    ]
    chart = RowChart("The median change, and the range of nine in ten", rows[:_MOST_DRAWN], percent=True)
    limit = manifest["settings"]["gate_price_change"]
    summary = f"{formats.percent(groups[0]['changed'])} of the prices move by more than {100 * limit:g}%."
    return ReportSection(title, [], table, [chart, TextTable.of(table.itertuples(), cells)], summary=summary)


def _lift_section(lift: pd.DataFrame) -> ReportSection:
    tenths = [str(tenth) for tenth in lift.tenth]
    series = [Series(name, tenths, list(lift[name])) for name in ("predicted", "observed")]
    chart = LineChart("Lift", series, "Tenth of the held-out rows, by price", x_labels=tenths, y_limits=[0])
    return ReportSection("Lift", prose("lift"), lift, [chart])


def _rates_section(relativities: pd.DataFrame | None, tariff: Tariff) -> ReportSection:
    notes = prose("rates", base=float(tariff.shown(tariff.base_ticks)), link=tariff.link)
    if relativities is None:
        return ReportSection("Relativities", notes, tariff_table(tariff))
    return ReportSection("Relativities", notes, relativities, list(_rate_parts(relativities, tariff)))


def _rate_parts(relativities: pd.DataFrame, tariff: Tariff) -> Iterator[Part]:
    for name, bins in relativities.groupby("column", sort=False):
        rows = [
            ChartRow(
                row.bin,
                row.relativity,
                "{} ({})".format(*map(formats.significant, (row.relativity, row.unconstrained_relativity))),
                other=row.unconstrained_relativity,
            )
            for row in bins.nlargest(_MOST_DRAWN, "exposure").sort_index().itertuples()
        ]
        legend = ("with the goal", "(without the goal)")
        note = f"The {len(rows)} largest of {len(bins)} bins; report.json has all." * (len(rows) < len(bins))
        yield RowChart(str(name), rows, bars=True, baseline=float(tariff.shown(0)), legend=legend, note=note)
