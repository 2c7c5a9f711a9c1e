"""From sums by group to the figures of an audit: each group's, each attribute's and everyone's."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.findings import GroupRate, choose_reference, exact_ratio, gravest, group_table
from spark_fair.audit.inference import Proportion, rate_interval
from spark_fair.audit.settings import AuditRequest
from spark_fair.audit.sums import AttributeSums

# Each error rate, and the label of the rows that it is taken on.
_ERROR_RATES = {"true_positive": "positive", "false_positive": "negative"}


def group_figures(
    tally: AttributeSums, settings: AuditRequest, median: float | None, aucs: Mapping[str, float]
) -> pd.DataFrame:
    """One attribute's rows of `Audit.groups`."""
    sums = tally.sums.reset_index(drop=True)
    table = group_table(
        tally.attribute,
        tally.sums.index,
        sums["count"],
        sums.selected,
        weights=sums.weight,
        selected_weights=sums.selected_weight,
        squared_weights=sums.squares,
        min_impact_ratio=settings.min_impact_ratio,
        reference=tally.reference,
        min_group_size=settings.min_group_size,
        confidence=settings.confidence,
        exclude_below=settings.exclude_below,
    )
    more: dict[str, Any] = {}
    if settings.label is not None:
        more |= _label_figures(sums)
        for rate, label in _ERROR_RATES.items():
            samples = sums[[f"{label}_selected", f"{label}_weight", f"{label}_squares"]].to_numpy()
            limits = [rate_interval(Proportion.effective(*sample), settings.confidence) for sample in samples]
            more[f"{rate}_low"] = [low for low, _ in limits]
            more[f"{rate}_high"] = [high for _, high in limits]
    if settings.score is not None:
        more |= _score_figures(sums, median)
        sign = 1 if settings.favorable_score == "high" else -1
        more["standardized_mean_difference"] = sign * _mean_differences(sums, table.reference.to_numpy(bool))
        rates = _rates(tally, "scored_count", "beats_median", "scored_weight")
        more["scoring_ratio"] = _ratios(rates, table, tally.reference, settings)
        if settings.label is not None:
            more["auc"] = [aucs.get(key, math.nan) for key in tally.auc_keys]
    return table.assign(**more)


def attribute_figures(
    tally: AttributeSums, table: pd.DataFrame, total: pd.Series, settings: AuditRequest
) -> dict[str, Any]:
    """One row of `Audit.attributes`. Ratios and gaps leave small groups out; the finding does not."""
    compared = table[~table.excluded.astype(bool) & table.rate.notna()]
    large = compared[~compared.small.astype(bool)]
    held = large if len(large) > 1 else compared
    lowest = held.impact_ratio.idxmin() if held.impact_ratio.notna().any() else None
    unknown = (total - tally.sums.sum()).clip(lower=0).round(6)
    figures = {
        "attribute": tally.attribute,
        "finding": gravest(compared.finding),
        "impact_ratio": math.nan if lowest is None else _lowest(held.impact_ratio, tally),
        "lowest_group": None if lowest is None else held.group[lowest],
        "reference_group": next(iter(table.group[table.reference.astype(bool)]), None),
        "reason": next(iter(compared.reason), "no group has rows to compare"),
        "count": table["count"].sum(),
        "unknown": whole(unknown["count"]),
        "unknown_selected": whole(unknown.selected),
        "unknown_rate": unknown.selected_weight / unknown.weight if unknown.weight else math.nan,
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
            rates = _rates(tally, f"{label}_count", f"{label}_selected", f"{label}_weight")
            ratios = pd.Series(_ratios(rates, table, tally.reference, settings), dtype=float)[held.index]
            enough = [rates[i].count >= settings.min_group_size for i in held.index]
            counted = ratios[enough] if sum(enough) > 1 else ratios
            # A group without such rows makes the ratio undefined, not perfect.
            figures[f"{rate}_ratio"] = math.nan if ratios.isna().any() else _lowest(counted, tally)
    return figures


def _lowest(ratios: pd.Series, tally: AttributeSums) -> float:
    """Small groups count where too few large ones remain, and one of them may be above the reference."""
    return min(ratios.min() / (max(ratios.max(), 1.0) if tally.reference is None else 1.0), 1.0)


def overall_figures(total: pd.Series, settings: AuditRequest, median: float | None) -> dict[str, Any]:
    """The figures of all audited rows together."""
    sums = total.to_frame().T
    columns = {"rate": _divide(sums.selected_weight, sums.weight)}
    figures = {"count": whole(total["count"]), "selected": whole(total.selected)}
    if settings.label is not None:
        figures["unlabeled"] = whole(total["count"] - total.positive_count - total.negative_count)
        columns |= _label_figures(sums)
    if settings.score is not None:
        figures["unscored"] = whole(total["count"] - total.scored_count)
        columns |= _score_figures(sums, median)
    return figures | {name: float(values.iloc[0]) for name, values in columns.items()}


def whole(count: float) -> float:
    """An int, unless probabilities made the count fractional."""
    return int(count) if float(count).is_integer() else float(count)


def _label_figures(sums: pd.DataFrame) -> dict[str, pd.Series]:
    labeled = sums.positive_weight + sums.negative_weight
    return {
        "base_rate": _divide(sums.positive_weight, labeled),
        "accuracy": _divide(sums.correct, labeled),
        "true_positive_rate": _divide(sums.positive_selected, sums.positive_weight),
        "false_positive_rate": _divide(sums.negative_selected, sums.negative_weight),
        "precision": _divide(sums.positive_selected, sums.positive_selected + sums.negative_selected),
    }


def _score_figures(sums: pd.DataFrame, median: float | None) -> dict[str, pd.Series]:
    return {
        "mean_score": _divide(sums.score_sum, sums.scored_weight) + (median or 0.0),
        "scoring_rate": _divide(sums.beats_median, sums.scored_weight),
    }


def _mean_differences(sums: pd.DataFrame, is_reference: np.ndarray) -> pd.Series:
    """Cohen's d: (mean − reference's mean) ÷ the two groups' pooled standard deviation."""
    if not is_reference.any():
        return pd.Series(math.nan, index=sums.index)
    base = int(is_reference.argmax())
    mean = _divide(sums.score_sum, sums.scored_weight)
    scatter = sums.score_squares - mean * sums.score_sum
    scatter = scatter.where(scatter > 1e-12 * sums.score_squares, 0.0)  # rounding, where all scores are equal
    freedom = sums.scored_weight - _divide(sums.scored_squares, sums.scored_weight)
    deviation = np.sqrt(_divide(scatter + scatter[base], freedom + freedom[base]))
    return _divide(mean - mean[base], deviation).mask(is_reference)


def _rates(tally: AttributeSums, *columns: str) -> list[GroupRate]:
    return [GroupRate(*row) for row in tally.sums[list(columns)].itertuples()]


def _ratios(
    rates: list[GroupRate], table: pd.DataFrame, named: str | None, settings: AuditRequest
) -> list[float]:
    """Ratios of another rate than the selection rate, under the same rules."""
    usable = [rate.weight > 0 and not out for rate, out in zip(rates, table.excluded, strict=True)]
    compared = [rate for rate, use in zip(rates, usable, strict=True) if use]
    base = choose_reference(compared, named, settings.min_group_size)
    if len(compared) < 2 or base is None or not base.selected_weight:
        return [math.nan] * len(rates)
    return [
        float(exact_ratio(rate, base, settings.min_impact_ratio)) if use else math.nan
        for rate, use in zip(rates, usable, strict=True)
    ]


def _gap(rates: pd.Series) -> float:
    """Highest less lowest. Undefined if any rate is."""
    return float(np.ptp(rates.to_numpy(float))) if len(rates) > 1 else math.nan


def _divide(top: pd.Series, bottom: pd.Series) -> pd.Series:
    return top / bottom.where(bottom > 0)
