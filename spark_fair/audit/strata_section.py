"""Pooled and within strata, side by side."""

from collections.abc import Iterator
from dataclasses import fields

import pandas as pd

from spark_fair.audit.result import Audit
from spark_fair.core.fairness.ratios import GroupRatios, lowest_ratio
from spark_fair.report import formats
from spark_fair.report.page import ReportSection, prose
from spark_fair.report.tables import TextTable


def strata_section(report: Audit, shortfalls: pd.DataFrame) -> ReportSection:
    required, within = report.settings["min_impact_ratio"], formats.listed(report.settings["within"])
    groups = report.groups[~report.groups.reference & (report.groups.attribute != report.crossing)]
    beside = {
        "Group": lambda row: f"{row.group} ({row.attribute})",
        "Pooled ratio": lambda row: formats.ratio(row.pooled_ratio, required),
        "Within strata": lambda row: formats.ratio(row.impact_ratio, required),
        "Shortfall": lambda row: formats.decimal(row.shortfall, 1),
        "People with no one to compare": lambda row: formats.count(row.uncompared),
    }
    listed = {
        "Stratum": lambda row: row.stratum,
        "Group": lambda row: row.group,
        "Selected": lambda row: f"{formats.count(row.selected)} of {formats.count(row.count)}",
        "Reference's rate": lambda row: formats.percent(row.reference_rate),
        "Ratio": lambda row: formats.ratio(row.impact_ratio, required),
        "Shortfall": lambda row: formats.decimal(row.shortfall, 1),
        "p": lambda row: formats.p_value(row.p_value),
        "p, allowing for their number": lambda row: formats.p_value(row.adjusted_p_value),
    }
    tables = [TextTable.of(groups.itertuples(), beside, "Against the reference group")]
    if len(shortfalls):
        tables.append(TextTable.of(shortfalls.itertuples(), listed, "The largest shortfalls", ["Group"]))
    doubts = list(_disagreements(report, required))
    summary = (
        " ".join(doubts) or f"Pooled and within {within}, the ratios are on the same side of {required:g}."
    )
    title, tone = f"Within {within}", "inconclusive" if doubts else ""
    return ReportSection(title, prose("strata"), parts=tables, summary=summary, tone=tone)


def _disagreements(report: Audit, required: float) -> Iterator[str]:
    for (attribute, label), within in report.ratios.items():
        pooled = GroupRatios(**{each.name: getattr(within, each.name) for each in fields(GroupRatios)})
        before, after = lowest_ratio([pooled]), lowest_ratio([within])
        if (
            label is None
            and before is not None
            and after is not None
            and (before < required) != (after < required)
        ):
            yield (
                f"By {attribute}, pooling {'hides' if after < required else 'makes'} a gap: the lowest ratio "
                f"is {formats.ratio(before, required)} pooled and {formats.ratio(after, required)} within "
                "strata, which the findings follow."
            )
