"""From sums by group to the figures of an audit: each group's, each attribute's and everyone's."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.aucs import auc_key
from spark_fair.audit.settings import AuditRequest
from spark_fair.audit.sums import AttributeSums
from spark_fair.core.fairness.quality import Confusion, share
from spark_fair.core.fairness.ratios import (
    Floats,
    GroupRatios,
    gravest,
    in_force,
    lowest_ratio,
    rate_interval,
)
from spark_fair.core.fairness.strata import StratifiedRatios

# Each error rate, and the label of the rows that it is taken on.
_ERROR_RATES = {"true_positive": "positive", "false_positive": "negative"}


def group_table(attribute: str, judged: GroupRatios, rows: Floats, selected: Floats) -> pd.DataFrame:
    """`rows` and `selected` are not weighted. A figure that is undefined is NaN, and `reason` says why."""
    counts, (hits, size) = judged.counts, judged.counts.sample
    kind = float if (np.append(rows, selected) % 1).any() else np.int64
    is_reference = np.arange(len(rows)) == judged.reference
    denial_odds = share(size - hits, hits)
    rate_low, rate_high = rate_interval(hits, size, judged.confidence)
    ratio_low, ratio_high, p_value = judged.tests
    odds_ratio = share(denial_odds, denial_odds[is_reference].sum())
    return pd.DataFrame(
        {
            "attribute": attribute,
            "group": pd.Series(counts.names, dtype=object),
            "count": rows.astype(kind),
            "selected": selected.astype(kind),
            "rate": counts.rates,
            "impact_ratio": judged.ratios,
            "ratio_low": ratio_low,
            "ratio_high": ratio_high,
            "p_value": p_value,
            "finding": judged.findings.astype(object),
            "reason": [judged.reason(group) for group in range(len(rows))],
            "reference": is_reference,
            "small": counts.rows < judged.min_group_size,
            "exempt": judged.exempt,
            "excluded": judged.excluded,
            "share": share(rows, rows.sum()),
            "effective_count": size,
            "rate_low": rate_low,
            "rate_high": rate_high,
            "denial_odds_ratio": np.where(np.isnan(p_value), np.nan, odds_ratio),
        }
    )


def group_figures(
    attribute: AttributeSums, settings: AuditRequest, median: float | None, aucs: Mapping[str, float]
) -> pd.DataFrame:
    """One attribute's rows of `Audit.groups`."""
    sums = attribute.sums.reset_index(drop=True)
    judged = attribute.judge(settings)
    table = group_table(attribute.name, judged, *sums[["count", "selected"]].round(9).to_numpy().T)
    more: dict[str, Any] = {}
    if isinstance(judged, StratifiedRatios):
        more = {
            "pooled_ratio": share(table.rate, table.rate[table.reference].sum()),
            "shortfall": judged.against_reference("shortfall"),
            "strata": judged.against_reference("strata"),
            "uncompared": (table["count"] - judged.against_reference("compared"))
            .mask(table.reference)
            .round(6),
        }
    if settings.label is not None:
        more |= _label_figures(sums)
        for rate, label in _ERROR_RATES.items():
            sample = attribute.judge(settings, label).counts.sample
            more[f"{rate}_low"], more[f"{rate}_high"] = rate_interval(*sample, settings.confidence)
    if settings.score is not None:
        more |= _score_figures(sums, median)
        sign = 1 if settings.favorable_score == "high" else -1
        more["standardized_mean_difference"] = sign * _mean_differences(sums, table.reference.to_numpy(bool))
        more["scoring_ratio"] = attribute.judge(settings, "scored").ratios
        if settings.label is not None:
            more["auc"] = [aucs.get(auc_key(attribute.name, group), math.nan) for group in table.group]
    return table.assign(**more)


def attribute_figures(
    attribute: AttributeSums, table: pd.DataFrame, total: pd.Series, settings: AuditRequest
) -> dict[str, Any]:
    """One row of `Audit.attributes`. Ratios and gaps leave exempt groups out; the finding does not."""
    judged = attribute.judge(settings)
    (standing,) = in_force([judged])
    compared, held = table[judged.has_rate], table[standing.has_rate & ~standing.exempt]
    ratios = table.impact_ratio[standing.deciding].dropna()
    unknown = (total - attribute.sums.sum()).clip(lower=0).round(6)
    figures = {
        "attribute": attribute.name,
        "finding": gravest(compared.finding),
        "impact_ratio": np.float64(lowest_ratio([judged])),
        "exempt": judged.is_exempt,
        "lowest_group": table.group[ratios.idxmin()] if len(ratios) else None,
        "reference_group": next(iter(table.group[table.reference.astype(bool)]), None),
        "reason": next(iter(compared.reason), "no group has rows to compare"),
        "count": round(table["count"].sum(), 6),
        "unknown": whole(unknown["count"]),
        "unknown_selected": whole(unknown.selected),
        "unknown_rate": float(share(unknown.all_selected, unknown.all_weight)),
        "parity_gap": _gap(held.rate),
    }
    if settings.label is not None:
        gaps = [_gap(held.true_positive_rate), _gap(held.false_positive_rate)]
        figures |= {
            "opportunity_gap": gaps[0],
            "false_positive_gap": gaps[1],
            "odds_gap": float(np.max(gaps)),
            "accuracy_gap": _gap(held.accuracy),
            "precision_gap": _gap(held.precision),
        }
        for rate, label in _ERROR_RATES.items():
            figures[f"{rate}_ratio"] = np.float64(lowest_ratio([attribute.judge(settings, label)]))
    return figures


def overall_figures(total: pd.Series, settings: AuditRequest, median: float | None) -> dict[str, Any]:
    """The figures of all audited rows together."""
    sums = total.to_frame().T
    columns = {"rate": share(sums.all_selected, sums.all_weight), "weight": sums.all_weight}
    figures = {"count": whole(total["count"]), "selected": whole(total.selected)}
    if settings.label is not None:
        figures["unlabeled"] = whole(total.unlabeled)
        columns |= _label_figures(sums)
    if settings.score is not None:
        figures["unscored"] = whole(total.unscored)
        columns |= _score_figures(sums, median)
    return figures | {name: float(values.iloc[0]) for name, values in columns.items()}


def whole(count: float) -> float:
    """An int, unless probabilities made the count fractional."""
    return int(count) if float(count).is_integer() else float(count)


def _label_figures(sums: pd.DataFrame) -> dict[str, pd.Series]:
    return Confusion(
        sums.positive_weight, sums.positive_selected, sums.negative_weight, sums.negative_selected
    ).figures()


def _score_figures(sums: pd.DataFrame, median: float | None) -> dict[str, pd.Series]:
    return {
        "mean_score": share(sums.score_sum, sums.scored_weight) + (median or 0.0),
        "scoring_rate": share(sums.scored_selected, sums.scored_weight),
    }


def _mean_differences(sums: pd.DataFrame, is_reference: np.ndarray) -> pd.Series:
    """Cohen's d: (mean − reference's mean) ÷ the two groups' pooled standard deviation."""
    if not is_reference.any():
        return pd.Series(math.nan, index=sums.index)
    base = int(is_reference.argmax())
    mean = share(sums.score_sum, sums.scored_weight)
    scatter = sums.score_squares - mean * sums.score_sum
    scatter = scatter.where(scatter > 1e-12 * sums.score_squares, 0.0)  # rounding, where all scores are equal
    freedom = sums.scored_weight - share(sums.scored_squares, sums.scored_weight)
    deviation = np.sqrt(share(scatter + scatter[base], freedom + freedom[base]))
    return share(mean - mean[base], deviation).mask(is_reference)


def _gap(rates: pd.Series) -> float:
    """Highest less lowest. Undefined if any rate is."""
    return float(np.ptp(rates.to_numpy(float))) if len(rates) > 1 else math.nan
