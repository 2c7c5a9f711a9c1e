"""What the goal changed on the training rows, how it was reached, and whether it can be expected to hold."""

import pandas as pd

from spark_fair.audit import Audit
from spark_fair.batch.training.report.figures import (
    Manifest,
    by_attribute,
    rates_chart,
    side_by_side,
)
from spark_fair.models.shared.summary import FairTrainingSummary
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.page import Part, ReportSection, paragraph, prose
from spark_fair.report.tables import UNKNOWN_GROUP, Cells, TextTable

_KEPT_IN_JSON = [
    *("attribute", "group", "count", "rate", "impact_ratio"),
    *("unconstrained_rate", "expected_rate", "gained", "lost"),
]
_MOST_GROUPS, _MOST_COLUMNS = 8, 25


def new_people_section(audit: Audit, manifest: Manifest) -> ReportSection:
    """Each ratio against the goal's, or against the gate's if the goal sets none."""
    training, aim = manifest["training"], manifest.get("goal_ratio")
    required = aim or manifest["settings"]["gate_ratio"]
    expected = training.get("expectedImpactRatio")
    figures = {
        "Training rows, without the goal": training["unconstrainedImpactRatio"],
        "Training rows": training["impactRatio"],
        "Expected on new people": expected,
        "Held-out rows": manifest["metrics"]["impactRatio"],
    }
    is_short = expected is None or expected < required
    judged = audit.compared().values()
    falls_short = any((ratios.tests[1, ratios.deciding] < required).any() for ratios in judged)
    summary, *notes = prose("new_people", manifest, required, falls_short)
    rows = [
        ChartRow(name, value, formats.ratio(value, required), tone="none" if (value or 0) >= required else "")
        for name, value in figures.items()
    ]
    chart = RowChart(
        "Lowest impact ratio",
        rows,
        baseline=1,
        threshold=required,
        limits=(0, max([1, *filter(None, figures.values())])),
        note=paragraph("new_people_key"),
    )
    return ReportSection(
        "The ratio on new people",
        notes,
        pd.DataFrame({"rows": figures.keys(), "impact_ratio": figures.values()}),
        [chart],
        summary=summary,
        tone="inconclusive" if is_short or falls_short else "none",
    )


def training_section(audit: Audit, manifest: Manifest) -> ReportSection:
    training = manifest["training"]
    groups = FairTrainingSummary(training).groups.reindex(columns=_KEPT_IN_JSON)
    fitted = {
        "impact_ratio": training["impactRatio"],
        "auc": training.get("areaUnderROC"),
        "accuracy": training["accuracy"],
        "selection_rate": training["selectionRate"],
    }
    free = {
        "impact_ratio": training["unconstrainedImpactRatio"],
        "auc": training.get("unconstrainedAreaUnderROC"),
        "accuracy": training["unconstrainedAccuracy"],
        "selection_rate": training["unconstrainedSelectionRate"],
    }
    parts: list[Part] = [side_by_side("", manifest, {"With the goal": fitted, "Without the goal": free})]
    for attribute, members in by_attribute(groups):
        parts += [
            rates_chart(attribute, members, "unconstrained_rate", ("with the goal", "without the goal")),
            _groups_table(members, _held_out_rates(audit, attribute)),
        ]
    summary, *notes = prose("training_rows", manifest, free, fitted, groups)
    return ReportSection("Training rows", notes, groups, parts, summary=summary)


def _held_out_rates(audit: Audit, attribute: str) -> dict[str, float]:
    groups, attributes = (table[table.attribute == attribute] for table in (audit.groups, audit.attributes))
    return dict(zip([*groups.group, UNKNOWN_GROUP], [*groups.rate, *attributes.unknown_rate], strict=False))


def _groups_table(groups: pd.DataFrame, held_out: dict[str, float]) -> TextTable:
    cells: Cells = {
        "Group": lambda row: row.group,
        "Training rows": lambda row: formats.count(row.count),
        "Rows that gain": lambda row: formats.count(row.gained),
        "Rows that lose": lambda row: formats.count(row.lost),
        "Selected without the goal": lambda row: formats.percent(row.unconstrained_rate),
        "With the goal": lambda row: formats.percent(row.rate),
        "Expected on new people": lambda row: formats.percent(row.expected_rate),
        "On the held-out rows": lambda row: formats.percent(held_out.get(row.group)),
    }
    return TextTable.of(groups.itertuples(), cells)


def section(manifest: Manifest) -> ReportSection | None:
    summary = FairTrainingSummary(manifest["training"])
    gaps = summary.gapTable
    if gaps.empty:
        return None
    turned = gaps.column[gaps.turned.astype(bool)].unique()
    binding = [
        f"{row.group} ({formats.counted(row.count, 'row')})" for row in summary.bindingGroups.itertuples()
    ]
    opening, *notes = prose("reaching", summary, turned, binding, manifest["small_groups"])
    parts, tone = [*gap_tables(gaps), _swaps(summary.swaps)], "inconclusive" if len(turned) else ""
    return ReportSection("How the ratio was reached", notes, gaps, parts, summary=opening, tone=tone)


def gap_tables(gaps: pd.DataFrame) -> list[TextTable]:
    widest = sorted(gaps.groupby(["attribute", "group"]), key=lambda each: -abs(each[1].unconstrained.sum()))
    return [_gaps(f"The gap of {group} ({name})", rows) for (name, group), rows in widest[:_MOST_GROUPS]]


def _gaps(title: str, rows: pd.DataFrame) -> TextTable:
    sizes = rows[["unconstrained", "constrained"]].abs().max(axis=1)
    shown = rows.loc[sizes.nlargest(_MOST_COLUMNS).index]
    whole = {"column": "All columns", **rows[["unconstrained", "constrained"]].sum(), "turned": False}
    cells: Cells = {
        "Column": lambda row: row.column,
        "Without the goal": lambda row: f"{row.unconstrained:+z.2f}",
        "With the goal": lambda row: f"{row.constrained:+z.2f}",
        "Mark": lambda row: "turned in its favor" * bool(row.turned),
    }
    listed = pd.DataFrame([*shown.to_dict("records"), whole])
    return TextTable.of(listed.itertuples(), cells, title, words=["Mark"])


def _swaps(swaps: pd.DataFrame) -> TextTable:
    cells: Cells = {
        "Swapped": lambda row: row.swap,
        "Training rows": lambda row: formats.count(row.rows),
        "With the favorable label": lambda row: formats.percent(
            row.favorable_labels / row.rows if row.rows else None
        ),
    }
    return TextTable.of(swaps.itertuples(), cells, "Whom the goal swaps in and out")
