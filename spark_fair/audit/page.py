"""What an audit's page shows: its tables, its charts, and which findings it puts into words.

The words themselves are in `prose/decisions.txt.j2`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.settings import AuditRequest
from spark_fair.core.fairness.ratios import GroupRatios, rate_interval
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.page import paragraph, prose
from spark_fair.report.tables import UNKNOWN_GROUP, TextTable

MOST_GROUPS_DRAWN = 15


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


def ratio_charts(judged: Mapping[str, GroupRatios]) -> list[RowChart]:
    """A chart for each attribute, on one scale, with the key under the last."""
    held = [ratio for ratios in judged.values() for ratio in ratios.ratios[ratios.held] if ratio > 1]
    limits = (0.0, min(max([1.1, *held]), 2.0))
    charts = []
    for place, (attribute, ratios) in enumerate(judged.items(), 1):
        drawn, total = _gravest_groups(ratios), len(ratios.ratios)
        notes = []
        if len(drawn) < total:
            notes.append(f"These are the {len(drawn)} gravest of {total:,}; the tables have all.")
        if place == len(judged):
            notes += prose("ratio_chart_key", ratios)
        note = " ".join(notes)
        title, rows = f"Impact ratio by {attribute}", [_ratio_row(ratios, group) for group in drawn]
        charts.append(RowChart(title, rows, baseline=1, threshold=ratios.min_ratio, limits=limits, note=note))
    return charts


def _gravest_groups(ratios: GroupRatios) -> list[int]:
    """In their own order. A tiny group's wild ratio must not crowd out a significant one."""
    is_other = np.arange(len(ratios.ratios)) != ratios.reference
    order = np.lexsort((ratios.ratios, ~ratios.held, ratios.findings != "adverse", is_other))
    return sorted(order[:MOST_GROUPS_DRAWN].tolist())


def _ratio_row(ratios: GroupRatios, group: int) -> ChartRow:
    ratio = ratios.ratios[group]
    finding = str(ratios.findings[group])
    is_reference = group == ratios.reference
    is_small = 0 < ratios.counts.rows[group] < ratios.min_group_size
    label = finding_label(finding, reference=is_reference, small=is_small, excluded=ratios.excluded[group])
    return ChartRow(
        ratios.counts.names[group],
        ratio,
        f"{formats.ratio(ratio, ratios.min_ratio)} {label.removeprefix('meets threshold')}",
        low=ratios.tests[0, group],
        high=ratios.tests[1, group],
        tone="reference" if is_reference else finding,
    )


def calibration(groups: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
    """Each group's mean score beside its share of favorable labels, for scores that are probabilities.

    `groups` is of an audit in which every row has a score and a label. `low` and `high` bound the observed
    share. A group `is_off` if its mean score is outside them even when they allow for the number of groups.
    """
    table = groups[groups.base_rate.notna() & groups.mean_score.notna()].reset_index(drop=True)
    size, observed = table.effective_count.to_numpy(float), table.base_rate.to_numpy(float)
    low, high = rate_interval(observed * size, size, confidence)
    widest = rate_interval(observed * size, size, 1 - (1 - confidence) / max(len(table), 1))
    return table[["attribute", "group", "count", "mean_score"]].assign(
        observed_rate=observed,
        low=low,
        high=high,
        gap=table.mean_score - observed,
        is_off=~table.mean_score.between(*widest),
    )


def calibration_chart(groups: pd.DataFrame, title: str = "Mean score against the observed rate") -> RowChart:
    """Of one attribute's rows of `calibration`: the largest groups, if there are many."""
    drawn = groups.nlargest(MOST_GROUPS_DRAWN, "count").sort_index()
    rows = [
        ChartRow(
            row.group,
            row.observed_rate,
            f"{formats.percent(row.observed_rate)}, scored {formats.percent(row.mean_score)}",
            low=row.low,
            high=row.high,
            other=row.mean_score,
            tone="adverse" if row.is_off else "none",
        )
        for row in drawn.itertuples()
    ]
    legend = ("observed share of favorable outcomes, with its interval", "mean score")
    return RowChart(title, rows, percent=True, limits=(0, 1), legend=legend)


def headline(
    groups: pd.DataFrame, attributes: pd.DataFrame, required: float, intersection: str | None
) -> str:
    """The audit in a sentence or two. An intersection holds the same people again, so is counted apart."""
    for finding in ("adverse", "inconclusive"):
        if len(found := groups[groups.finding == finding].sort_values("impact_ratio")):
            plain = found[found.attribute != intersection]
            named = [
                f"'{row.group}' ({row.attribute})" for row in (plain if len(plain) else found).itertuples()
            ]
            return paragraph(
                "shortfall_headline", finding, named, len(found) - len(named), intersection, required
            )
    return paragraph(
        "clear_headline", list(attributes.attribute[attributes.finding == "undefined"]), required
    )


def warnings(
    groups: pd.DataFrame, attributes: pd.DataFrame, overall: Mapping[str, Any], settings: AuditRequest
) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    yield from prose("audit_warnings", overall, settings)
    for attribute in attributes.itertuples():
        name, own = attribute.attribute, groups[groups.attribute == attribute.attribute]
        if name != settings.intersection:
            rate = _rate_far_above_unknown(attribute, own, settings)
            yield from prose("unknown_warnings", attribute, attribute.unknown / overall["count"], rate)
        for case, applies in _cases(name, own, settings).items():
            if applies.any():
                yield paragraph("group_warning", case, name, own.group[applies], settings)


def _rate_far_above_unknown(attribute: Any, groups: pd.DataFrame, settings: AuditRequest) -> float | None:
    """The reference's. A group that was read as unknown would otherwise leave no trace in the findings."""
    reference, rows = groups.rate[groups.reference.astype(bool)], np.array([float(attribute.unknown)])
    if reference.empty or rows[0] < max(settings.min_group_size, 1):
        return None
    _, (highest,) = rate_interval(attribute.unknown_rate * rows, rows, settings.confidence)
    return reference.iloc[0] if highest < settings.min_impact_ratio * reference.iloc[0] else None


def _cases(attribute: str, groups: pd.DataFrame, settings: AuditRequest) -> dict[str, pd.Series]:
    present = groups["count"] > 0
    named = set(settings.crossed if attribute == settings.intersection else [attribute])
    is_named = attribute in settings.reference_groups or named <= set(settings.reference_groups)
    cases = {
        "absent": ~present,
        "small": groups.small & present & ~groups.excluded & ~groups.exempt,
        "exempt": groups.exempt,
        "outranks": groups.exempt & (groups.impact_ratio > 1) & (not is_named),
    }
    if settings.score is not None and (settings.decision is not None or settings.cutoff is not None):
        cases["scoring_ratio"] = (groups.finding == "none") & (
            groups.scoring_ratio < settings.min_impact_ratio
        )
    if settings.label is not None:
        cases |= {
            rate: present & groups[rate].isna() for rate in ("true_positive_rate", "false_positive_rate")
        }
    return cases
