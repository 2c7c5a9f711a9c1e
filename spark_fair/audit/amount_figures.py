"""From sums by group to the tables of an audit of amounts. No Spark."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from spark_fair.audit.settings import AuditRequest
from spark_fair.core.amounts import EVERYONE, MOMENTS
from spark_fair.core.binning.bins import reading_order
from spark_fair.core.explain.least_squares import Regression, drivers_of
from spark_fair.core.fairness.ratios import gravest
from spark_fair.errors import InvalidInputError

UNEXPLAINED = "(unexplained)"

_SPREADS = [
    "lower_quartile",
    "median",
    "upper_quartile",
    "median_error",
    *(f"quartile_{n}" for n in range(1, 5)),
]
_BY_LEVEL = ["attribute", "group", "count", "mean", "gap", "gap_low", "gap_high", "p_value", "finding"]


def amount_tables(
    cells: Mapping[tuple[str, ...], Any],
    spreads: Mapping[Hashable, dict[str, float]],
    regressions: Mapping[str, Regression],
    request: AuditRequest,
    settings: Mapping[str, Any],
) -> dict[str, pd.DataFrame]:
    table = _means(
        pd.DataFrame(
            [(*key, *sums) for key, sums in cells.items()],
            columns=["attribute", "group", "split", "level", *MOMENTS],
        )
    )
    whole = table[table.split == ""].drop(columns=["split", "level"])
    spread = pd.DataFrame(
        [spreads.get(key, {}) for key in zip(whole.attribute, whole.group, strict=True)],
        whole.index,
        _SPREADS,
    )
    whole = whole.join(spread)
    parts: dict[str, list[pd.DataFrame]] = {"groups": [], "drivers": [], "strata": [], "periods": []}
    for attribute in request.attributes:
        rows = whole[whole.attribute == attribute].sort_values(
            "group", key=lambda names: names.map(reading_order)
        )
        if rows.empty:
            raise InvalidInputError(f"No row with an amount has a known '{attribute}'. Check the column.")
        rows = rows.set_index("group").assign(exempt=lambda rows: rows["count"] < request.min_group_size)
        regression = regressions.get(attribute)
        reference = _reference(rows, regression, request, attribute)
        parts["groups"].append(_groups(rows, reference, regression, settings).reset_index())
        if regression:
            parts["drivers"].append(_drivers(regression, reference).assign(attribute=attribute))
        for split, name, heading in (("within", "strata", "stratum"), ("period", "periods", "period")):
            levels = table[(table.attribute == attribute) & (table.split == split)]
            if len(levels):
                parts[name].append(_by_level(levels, reference, settings).rename(columns={"level": heading}))
    tables = {name: pd.concat(own, ignore_index=True) for name, own in parts.items() if own}
    everyone = whole[whole.attribute == EVERYONE[0]]
    unused = [*MOMENTS[1:], "error", "median_error", *["loss_ratio"] * (not settings["loss"])]
    groups = tables["groups"].drop(columns=unused)
    groups.insert(0, "attribute", groups.pop("attribute"))
    return tables | {
        "groups": groups,
        "attributes": _attributes(groups, everyone["count"].iloc[0]),
        "overall": everyone[["count", "mean", "median", *["loss_ratio"] * bool(settings["loss"])]],
    }


def _means(table: pd.DataFrame) -> pd.DataFrame:
    """With the standard error of a weighted mean, which for equal weights is s ÷ √n."""
    table = table[table.weight > 0]
    mean, size = table.total / table.weight, table.weight**2 / table.squares
    scatter = (table.weighted_squares - 2 * mean * table.weighted_total + mean**2 * table.squares).clip(
        lower=0
    )
    error = np.sqrt(scatter * size / (size - 1).where(size > 1 + 1e-9)) / table.weight
    count = table["count"] if (table["count"] % 1).any() else table["count"].astype(int)
    return table.assign(count=count, mean=mean, error=error, loss_ratio=table.loss / table.total)


def _reference(
    rows: pd.DataFrame, regression: Regression | None, request: AuditRequest, attribute: str
) -> str:
    """The named group, or the large one that does best: after the controls, where that can be known."""
    if (named := request.reference_groups.get(attribute)) is not None:
        if named not in rows.index:
            raise InvalidInputError(
                f"The reference group of '{attribute}' is '{named}', which the data does not have. Its "
                f"groups are: {', '.join(rows.index[:30])}."
            )
        return named
    levels = (rows if rows.exempt.all() else rows[~rows.exempt])["mean"]
    if regression:
        adjusted = _differences(regression, levels.index, rows["count"].idxmax())[0]
        levels = levels if adjusted.isna().any() else adjusted
    return str(levels.idxmax() if request.favorable_score == "high" else levels.idxmin())


def _differences(regression: Regression, groups: pd.Index, reference: str) -> pd.DataFrame:
    place = regression.design.groups.levels.index
    return pd.DataFrame([regression.difference(place(group), place(reference)) for group in groups], groups)


def _gaps(
    name: str, own: pd.Series, errors: pd.Series, base: Any, base_error: Any, confidence: float
) -> dict[str, Any]:
    """A figure ÷ the reference's, by the delta method. There is none unless the reference's is positive."""
    base = np.where(base > 0, base, np.nan)
    ratio = own / base
    error = np.hypot(errors, ratio * base_error) / base
    reach = special.ndtri((1 + confidence) / 2) * error
    p_value = 2 * special.ndtr(-(own - base).abs() / np.hypot(errors, base_error))
    return {
        name: ratio - 1,
        f"{name}_low": ratio - 1 - reach,
        f"{name}_high": ratio - 1 + reach,
        "p_value": p_value,
    }


def _groups(
    rows: pd.DataFrame, reference: str, regression: Regression | None, settings: Mapping[str, Any]
) -> pd.DataFrame:
    base, confidence = rows.loc[reference], settings["confidence"]
    figures = _gaps(
        "median_gap", rows["median"], rows.median_error, base["median"], base.median_error, confidence
    )
    figures |= _gaps("gap", rows["mean"], rows.error, base["mean"], base.error, confidence)
    judged = figures["gap"]
    if regression:
        difference, error = (column for _, column in _differences(regression, rows.index, reference).items())
        reach = special.ndtri((1 + confidence) / 2) * error
        ends = {
            "adjusted_gap": difference,
            "adjusted_low": difference - reach,
            "adjusted_high": difference + reach,
        }
        scale = base["mean"] if base["mean"] > 0 else np.nan
        figures |= {
            name: np.expm1(end) if settings["logarithm"] else end / scale for name, end in ends.items()
        }
        figures |= {} if settings["logarithm"] else {"adjusted_difference": difference}
        figures["p_value"], judged = 2 * special.ndtr(-difference.abs() / error), figures["adjusted_gap"]
    rows = rows.assign(**figures, reference=rows.index == reference)
    rows.loc[reference, [name for name in figures if name.endswith(("_low", "_high", "p_value"))]] = np.nan
    return rows.assign(
        finding=_findings(judged if len(rows) > 1 else np.nan * judged, rows.p_value, settings)
    )


def _findings(gaps: pd.Series, p_values: pd.Series, settings: Mapping[str, Any]) -> Any:
    """Exactly `max_gap` counts, as in the European Union's directive."""
    against = (gaps if settings["favorable_amount"] == "low" else -gaps).round(12)
    cases = [gaps.isna(), against < settings["max_gap"], p_values < 1 - settings["confidence"]]
    return np.select(cases, ["undefined", "none", "adverse"], "inconclusive")


def _by_level(levels: pd.DataFrame, reference: str, settings: Mapping[str, Any]) -> pd.DataFrame:
    """Each group beside the reference in each stratum or period. Findings allow for their number."""
    base = levels[levels.group == reference].set_index("level").reindex(levels.level)
    gaps = _gaps(
        "gap",
        levels["mean"],
        levels.error,
        base["mean"].to_numpy(),
        base.error.to_numpy(),
        settings["confidence"],
    )
    rows = levels.assign(**gaps)[(levels.group != reference)]
    rows = rows.assign(finding=_findings(rows.gap, rows.p_value * rows.gap.count(), settings))
    return rows.sort_values(["level", "group"])[["level", *_BY_LEVEL]]


def _drivers(regression: Regression, reference: str) -> pd.DataFrame:
    design = regression.design
    found = drivers_of(design, regression.sums, design.groups.levels.index(reference))
    columns = [*(term.control.name for term in design.terms), UNEXPLAINED]
    parts = pd.DataFrame(
        np.column_stack([found.parts, found.gaps - found.parts.sum(axis=1)]), columns=columns
    )
    listed = parts.set_axis(pd.Index(design.groups.levels, name="group")).drop(reference)
    return listed.melt(var_name="column", value_name="gap", ignore_index=False).reset_index()


def _attributes(groups: pd.DataFrame, everyone: float) -> pd.DataFrame:
    records = []
    for attribute, rows in groups.groupby("attribute", sort=False):
        held = rows[~rows.exempt] if (~rows.exempt).sum() > 1 else rows
        records.append(
            {
                "attribute": attribute,
                "finding": gravest(held.finding),
                "reference_group": rows.group[rows.reference].iloc[0],
                "count": rows["count"].sum(),
                "unknown": round(everyone - rows["count"].sum(), 6),
            }
        )
    return pd.DataFrame(records)
