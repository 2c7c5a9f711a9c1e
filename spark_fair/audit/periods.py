"""An audit's cells by period: each period is judged as an audit of its rows alone would judge it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.figures import whole
from spark_fair.audit.findings import group_table
from spark_fair.audit.settings import AuditRequest
from spark_fair.audit.sums import sum_attributes
from spark_fair.core.fairness.ratios import GroupRatios, lowest_ratio, verdict

PERIOD_COLUMNS = [
    *("period", "attribute", "count", "unknown", "impact_ratio", "ratio_low", "ratio_high", "finding"),
    *("lowest_group", "reference_group", "left_out", "reason"),
]
_GROUP_COLUMNS = [
    *("period", "attribute", "group", "count", "selected", "rate", "impact_ratio", "ratio_low", "ratio_high"),
    *("p_value", "finding", "reference", "exempt"),
]


def period_tables(
    cells: pd.DataFrame, settings: AuditRequest, groups: pd.DataFrame, pairs: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """`periods` and `period_groups`, from decided cells. `groups` is the table of all periods together."""
    # A period that lacks a group, even the named reference, is a finding and not a bad setting.
    everyone = {name: list(table.group) for name, table in groups.groupby("attribute")}
    held = groups[~groups.exempt & ~groups.excluded & groups.rate.notna()]
    request = replace(settings, expected_groups=everyone)
    periods, by_group = [], []
    for period, of_period in cells.groupby("period"):
        for sums in sum_attributes(
            of_period, request, None if pairs is None else pairs[pairs.period == period]
        ):
            ratios, rows = sums.judge(request), sums.sums["count"].round(9).to_numpy()
            usual = list(held.group[held.attribute == sums.name])
            place = {"period": period, "attribute": sums.name, "count": whole(round(rows.sum(), 6))}
            place["unknown"] = whole(round(of_period["count"].sum() - rows.sum(), 6))
            periods.append(place | _figures(ratios, usual))
            table = group_table(sums.name, ratios, rows, sums.sums.selected.to_numpy())
            by_group += table.assign(period=period).to_dict("records")
    return {
        "periods": pd.DataFrame(periods, columns=PERIOD_COLUMNS),
        "period_groups": pd.DataFrame(by_group, columns=_GROUP_COLUMNS),
    }


def _figures(ratios: GroupRatios, usually_held: list[str]) -> dict[str, Any]:
    """A period too small to compare two groups has no figure, where a whole audit would give a rough one."""
    names, judged = ratios.counts.names, ratios.names(ratios.has_rate & ~ratios.exempt)
    figures: dict[str, Any] = {"left_out": [name for name in usually_held if name not in judged]}
    if len(judged) < 2:
        reason = f"fewer than two groups have {max(ratios.min_group_size, 1):g} rows"
        return figures | {"finding": "undefined", "reason": reason}
    figure = lowest_ratio([ratios])
    if figure is None or ratios.reference is None:
        return figures | {
            "finding": "undefined",
            "reason": ratios.obstacle or "a group shares no stratum with the reference",
        }
    others = ratios.deciding & (np.arange(len(names)) != ratios.reference)
    lowest = int(np.where(others, ratios.ratios, np.inf).argmin())
    return figures | {
        "impact_ratio": figure,
        "ratio_low": ratios.tests[0, lowest],
        "ratio_high": ratios.tests[1, lowest],
        "finding": verdict([ratios]),
        "lowest_group": names[lowest],
        "reference_group": names[ratios.reference],
        "reason": None,
    }
