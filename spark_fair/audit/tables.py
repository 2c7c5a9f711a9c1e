"""The tables and charts of an audit."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.tables import TextTable


def attribute_tables(groups: pd.DataFrame, attribute: Any, settings: Mapping[str, Any]) -> list[TextTable]:
    """Every table of one row of `Audit.attributes`."""
    tables = [_selection_table(groups, attribute, settings)]
    if settings["label"] is not None:
        tables.append(_label_table(groups, attribute))
    if settings["score"] is not None:
        tables.append(_score_table(groups, attribute, settings["min_impact_ratio"]))
    return tables


def ratio_chart(groups: pd.DataFrame, title: str, threshold: float, highest: float) -> RowChart:
    """Charts with the same `highest` ratio share a scale, which ends at 2 at most."""
    rows = [
        ChartRow(
            row.group,
            row.impact_ratio,
            f"{formats.ratio(row.impact_ratio, threshold)} {_finding_label(row)}",
            low=row.ratio_low,
            high=row.ratio_high,
            tone="reference" if row.reference else row.finding,
        )
        for row in groups.itertuples()
    ]
    return RowChart(title, rows, baseline=1, threshold=threshold, limits=(0, min(2, max(1.1, highest))))


def _selection_table(groups: pd.DataFrame, attribute: Any, settings: Mapping[str, Any]) -> TextTable:
    """Counts, ratios and findings, with a last row for the unknown."""
    cells = {
        "Group": lambda row: row.group,
        "Count": lambda row: formats.count(row.count),
        "Selected": lambda row: formats.count(row.selected),
        "Rate": lambda row: formats.percent(row.rate),
        "Impact ratio": lambda row: formats.ratio(row.impact_ratio, settings["min_impact_ratio"]),
        f"{100 * settings['confidence']:g}% interval": lambda row: formats.interval(
            row.ratio_low, row.ratio_high
        ),
        "p": lambda row: formats.p_value(row.p_value),
        "Denial odds ratio": lambda row: formats.decimal(row.denial_odds_ratio, 2),
        "Finding": _finding_label,
    }
    table = TextTable.of(groups.itertuples(), cells, f"Selection by {attribute.attribute}", ["Finding"])
    counts = [formats.count(attribute.unknown), formats.count(attribute.unknown_selected)]
    table.rows.append(["(unknown)", *counts, formats.percent(attribute.unknown_rate), "", "", "", "", ""])
    return table


def _finding_label(group: Any) -> str:
    if group.excluded:
        return "left out"
    label = "reference" if group.reference and group.finding == "none" else group.finding
    return f"{label} (small)" if group.small and group.count else label


def _label_table(groups: pd.DataFrame, attribute: Any) -> TextTable:
    """Error rates, with a last row of gaps."""
    cells = {
        "Group": lambda row: row.group,
        "Favorable label": lambda row: formats.percent(row.base_rate),
        "Accuracy": lambda row: formats.percent(row.accuracy),
        "True positive rate": lambda row: formats.percent(row.true_positive_rate),
        "False positive rate": lambda row: formats.percent(row.false_positive_rate),
        "Precision": lambda row: formats.percent(row.precision),
    }
    table = TextTable.of(groups.itertuples(), cells, f"Errors by {attribute.attribute}")
    gaps = [
        getattr(attribute, f"{n}_gap") for n in ("accuracy", "opportunity", "false_positive", "precision")
    ]
    table.rows.append(["(gap, in points)", "", *(formats.decimal(100 * gap, 1) for gap in gaps)])
    return table


def _score_table(groups: pd.DataFrame, attribute: Any, threshold: float) -> TextTable:
    cells = {
        "Group": lambda row: row.group,
        "Mean score": lambda row: formats.decimal(row.mean_score),
        "Standardized difference": lambda row: formats.decimal(row.standardized_mean_difference, 2),
        "Scoring rate": lambda row: formats.percent(row.scoring_rate),
        "Scoring ratio": lambda row: formats.ratio(row.scoring_ratio, threshold),
    }
    if "auc" in groups:
        cells["AUC"] = lambda row: formats.decimal(row.auc)
    return TextTable.of(groups.itertuples(), cells, f"Scores by {attribute.attribute}")
