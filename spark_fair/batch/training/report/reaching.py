"""How the goal was reached: the columns that moved, the people swapped, and the groups that bind."""

import pandas as pd

from spark_fair.batch.training.report.figures import Manifest
from spark_fair.models.shared.summary import FairTrainingSummary
from spark_fair.report import formats
from spark_fair.report.page import ReportSection, prose
from spark_fair.report.tables import Cells, TextTable

_MOST_GROUPS, _MOST_COLUMNS = 8, 25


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
