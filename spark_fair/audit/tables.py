"""The tables of an audit."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from spark_fair.report import formats
from spark_fair.report.tables import TextTable

Cell = Callable[[Any], str]


def selection_table(groups: pd.DataFrame, attribute: Any, settings: Mapping[str, Any]) -> TextTable:
    """Counts, ratios and findings of one attribute, with a last row for the unknown."""
    threshold = settings["min_impact_ratio"]
    table = _table(
        groups,
        {
            "Group": lambda row: row.group,
            "Count": lambda row: formats.count(row.count),
            "Selected": lambda row: formats.count(row.selected),
            "Rate": lambda row: formats.percent(row.rate),
            "Impact ratio": lambda row: formats.ratio(row.impact_ratio, threshold),
            f"{100 * settings['confidence']:g}% interval": lambda row: formats.interval(
                row.ratio_low, row.ratio_high
            ),
            "p": lambda row: formats.p_value(row.p_value),
            "Denial odds ratio": lambda row: formats.decimal(row.denial_odds_ratio, 2),
            "Finding": finding_label,
        },
    )
    counts = [formats.count(attribute.unknown), formats.count(attribute.unknown_selected)]
    table.rows.append(["(unknown)", *counts, formats.percent(attribute.unknown_rate), "", "", "", "", ""])
    return table


def finding_label(group: Any) -> str:
    if group.excluded:
        return "left out"
    label = "reference" if group.reference and group.finding == "none" else group.finding
    return f"{label} (small)" if group.small and group.count else label


def label_table(groups: pd.DataFrame, attribute: Any) -> TextTable:
    """Error rates of one attribute, with a last row of gaps."""
    table = _table(
        groups,
        {
            "Group": lambda row: row.group,
            "Favorable label": lambda row: formats.percent(row.base_rate),
            "Accuracy": lambda row: formats.percent(row.accuracy),
            "True positive rate": lambda row: formats.percent(row.true_positive_rate),
            "False positive rate": lambda row: formats.percent(row.false_positive_rate),
            "Precision": lambda row: formats.percent(row.precision),
        },
    )
    gaps = (
        attribute.accuracy_gap,
        attribute.opportunity_gap,
        attribute.false_positive_gap,
        attribute.precision_gap,
    )
    table.rows.append(["(gap, in points)", "", *(formats.decimal(100 * gap, 1) for gap in gaps)])
    return table


def score_table(groups: pd.DataFrame, settings: Mapping[str, Any]) -> TextTable:
    cells: dict[str, Cell] = {
        "Group": lambda row: row.group,
        "Mean score": lambda row: formats.decimal(row.mean_score),
        "Standardized difference": lambda row: formats.decimal(row.standardized_mean_difference, 2),
        "Scoring rate": lambda row: formats.percent(row.scoring_rate),
        "Scoring ratio": lambda row: formats.ratio(row.scoring_ratio, settings["min_impact_ratio"]),
    }
    if "auc" in groups:
        cells["AUC"] = lambda row: formats.decimal(row.auc)
    return _table(groups, cells)


def attribute_tables(
    groups: pd.DataFrame, attribute: Any, settings: Mapping[str, Any]
) -> dict[str, TextTable]:
    """Every table of one attribute, by title."""
    tables = {"Selection": selection_table(groups, attribute, settings)}
    if settings["label"] is not None:
        tables["Errors"] = label_table(groups, attribute)
    if settings["score"] is not None:
        tables["Scores"] = score_table(groups, settings)
    return tables


def _table(groups: pd.DataFrame, cells: Mapping[str, Cell]) -> TextTable:
    rows = [[cell(row) for cell in cells.values()] for row in groups.itertuples()]
    return TextTable(list(cells), rows, [heading not in ("Group", "Finding") for heading in cells])
