"""How the goal was reached: the columns that moved, the people swapped, and the groups that bind."""

from collections.abc import Iterator

import pandas as pd

from spark_fair.batch.training.report.figures import Manifest
from spark_fair.models.shared.summary import FairTrainingSummary
from spark_fair.report import formats
from spark_fair.report.page import ReportSection
from spark_fair.report.tables import Cells, TextTable

_MOST_GROUPS, _MOST_COLUMNS = 8, 25
_NOTE = (
    "A gap is a group's mean score less the reference group's, on the training rows: in points for a "
    "scorecard, and otherwise in the margin. A goal should narrow it by taking weight from the columns that "
    "widen it. A column is marked where the goal made it count for the group, which it did not before."
)


def section(manifest: Manifest) -> ReportSection | None:
    summary = FairTrainingSummary(manifest["training"])
    gaps = summary.gapTable
    if gaps.empty:
        return None
    turned = gaps.column[gaps.turned.astype(bool)].unique()
    sentences = [
        f"The goal turns {formats.listed(turned) or 'no column'} in a group's favor.",
        *_binding(summary, manifest["small_groups"]),
    ]
    return ReportSection(
        "How the ratio was reached",
        [_NOTE],
        gaps,
        [*gap_tables(gaps), _swaps(summary.swaps)],
        summary=" ".join(sentences),
        tone="inconclusive" if len(turned) else "",
    )


def _binding(summary: FairTrainingSummary, small: dict | None) -> Iterator[str]:
    groups = (
        f"{row.group} ({formats.counted(row.count, 'row')})" for row in summary.bindingGroups.itertuples()
    )
    if len(summary.bindingGroups):
        yield f"It binds on {formats.listed(groups)}."
    if small:
        yield (
            f"Holding the groups under {small['min_group_size']:,} rows costs "
            f"{formats.decimal(max(small['auc'] - summary.areaUnderROC, 0))} of AUC. Without them "
            f"(--min-group-size {small['min_group_size']}), it is {formats.decimal(small['auc'])}."
        )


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
