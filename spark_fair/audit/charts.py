"""The charts of an audit."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from spark_fair.audit.tables import finding_label
from spark_fair.core.fairness.intervals import rate_interval
from spark_fair.core.fairness.ratios import GroupRatios
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.page import prose

MOST_GROUPS_DRAWN = 15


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
