"""The tables of an audit."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from spark_fair.report import formats
from spark_fair.report.tables import UNKNOWN_GROUP, TextTable


def attribute_tables(
    groups: pd.DataFrame, attribute: Any, settings: Mapping[str, Any], findings: bool = True
) -> list[TextTable]:
    """Every table of one row of `Audit.attributes`."""
    tables = [_selection_table(groups, attribute, settings, findings)]
    if settings["label"] is not None:
        tables.append(_label_table(groups, attribute))
    if settings["score"] is not None:
        tables.append(_score_table(groups, attribute, settings["min_impact_ratio"]))
    return tables


def _selection_table(
    groups: pd.DataFrame, attribute: Any, settings: Mapping[str, Any], findings: bool
) -> TextTable:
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
        "Denial odds ratio": lambda row: formats.decimal(row.denial_odds_ratio),
        "Finding": lambda row: finding_label(
            row.finding, reference=row.reference, small=row.small and row.count, excluded=row.excluded
        ),
    }
    if not findings:
        del cells["Finding"]
    title = f"Selection by {attribute.attribute}" + ", with ratios within strata" * bool(settings["within"])
    table = TextTable.of(groups.itertuples(), cells, title, ["Finding"])
    counts = [formats.count(attribute.unknown), formats.count(attribute.unknown_selected)]
    table.rows.append(
        [UNKNOWN_GROUP, *counts, formats.percent(attribute.unknown_rate), *[""] * (len(cells) - 4)]
    )
    return table


def finding_label(
    finding: str, *, reference: bool = False, small: bool = False, excluded: bool = False
) -> str:
    if excluded:
        return "left out"
    met = "reference" if reference else "meets threshold"
    return (met if finding == "none" else finding) + " (small)" * bool(small)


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
    table.rows.append(["(gap)", "", *(formats.percent_points(gap).lstrip("+") for gap in gaps)])
    return table


def _score_table(groups: pd.DataFrame, attribute: Any, threshold: float) -> TextTable:
    cells = {
        "Group": lambda row: row.group,
        "Mean score": lambda row: formats.decimal(row.mean_score),
        "Standardized difference": lambda row: formats.decimal(row.standardized_mean_difference),
        "Scoring rate": lambda row: formats.percent(row.scoring_rate),
        "Scoring ratio": lambda row: formats.ratio(row.scoring_ratio, threshold),
    }
    if "auc" in groups:
        cells["AUC"] = lambda row: formats.decimal(row.auc)
    return TextTable.of(groups.itertuples(), cells, f"Scores by {attribute.attribute}")
