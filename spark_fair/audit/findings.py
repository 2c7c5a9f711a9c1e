"""From counts by group to impact ratios and findings. Needs no Spark session."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import pandas as pd

from spark_fair.audit.inference import Proportion, p_value, rate_interval, ratio_interval
from spark_fair.engine.columns import group_name
from spark_fair.errors import InvalidInputError

FINDINGS = ("adverse", "inconclusive", "undefined", "none")
"""Every finding, the gravest first."""

GROUP_COLUMNS = (
    *("attribute", "group", "count", "selected", "rate", "impact_ratio", "ratio_low", "ratio_high"),
    *("p_value", "finding", "reason", "reference", "small", "excluded", "share", "effective_count"),
    *("rate_low", "rate_high", "denial_odds_ratio"),
)

# Sums of fractional weights carry rounding error, which must not push an exact 0.8 under the threshold.
_ROUNDING = Fraction(1, 10**12)


@dataclass(frozen=True)
class GroupRate:
    """One group's rate, kept as its two sums so that ratios can be exact."""

    name: str
    count: float
    selected_weight: float
    weight: float

    @property
    def rate(self) -> Fraction:
        return Fraction(self.selected_weight) / Fraction(self.weight)

    @property
    def is_whole(self) -> bool:
        return float(self.selected_weight).is_integer() and float(self.weight).is_integer()


def choose_reference(
    groups: Sequence[GroupRate], named: str | None, min_group_size: float
) -> GroupRate | None:
    """The named group, or the one with the highest rate. Small groups stand only when all are small."""
    present = [group for group in groups if group.weight > 0]
    if named is not None:
        return next((group for group in present if group.name == named), None)
    large = [group for group in present if group.count >= min_group_size]
    return max(large or present, key=lambda group: (group.rate, group.count), default=None)


def exact_ratio(group: GroupRate, reference: GroupRate, min_impact_ratio: float) -> Fraction:
    """The group's rate ÷ the reference's, free of floating-point error at the threshold."""
    ratio, threshold = group.rate / reference.rate, _as_written(min_impact_ratio)
    if not (group.is_whole and reference.is_whole) and abs(ratio - threshold) < _ROUNDING:
        return threshold
    return ratio


def gravest(findings: Iterable[str]) -> str:
    return min(findings, key=FINDINGS.index, default="undefined")


def group_table(
    attribute: str,
    names: Iterable[Any],
    counts: Iterable[float],
    selected: Iterable[float],
    *,
    weights: Iterable[float] | None = None,
    selected_weights: Iterable[float] | None = None,
    squared_weights: Iterable[float] | None = None,
    min_impact_ratio: float = 0.8,
    reference: object = None,
    min_group_size: float = 30,
    confidence: float = 0.95,
    exclude_below: float | None = None,
) -> pd.DataFrame:
    """The `groups` table of one attribute. Every sequence has one entry for each group.

    `counts` and `selected` are rows, and may be fractional. With weights, rates come from `selected_weights`
    ÷ `weights`, and intervals from the effective sample size, `weights`² ÷ `squared_weights` (`counts`, if
    those are not given). A figure that is undefined is NaN, and `reason` says why.
    """
    if (weights is None) != (selected_weights is None):
        raise InvalidInputError("weights and selected_weights go together. Give both or neither.")
    labels = [group_name(name) for name in names]
    rows, hits = _sums(counts, labels, "counts"), _sums(selected, labels, "selected")
    totals = rows if weights is None else _sums(weights, labels, "weights")
    hit_totals = hits if selected_weights is None else _sums(selected_weights, labels, "selected_weights")
    if squared_weights is None:
        squares = [total * (total / n) if n else 0.0 for total, n in zip(totals, rows, strict=True)]
    else:
        squares = _sums(squared_weights, labels, "squared_weights")
    if any(hit > total * (1 + 1e-9) for hit, total in zip(hit_totals, totals, strict=True)):
        raise InvalidInputError(
            f"A group of '{attribute}' has more selected than it holds. Check the counts."
        )
    named = None if reference is None else group_name(reference)
    if named is not None and named not in labels:
        raise InvalidInputError(
            f"The reference group of '{attribute}' is '{named}', which the data does not have. "
            f"Its groups are: {', '.join(labels[:30])}."
        )

    groups = [GroupRate(*sums) for sums in zip(labels, rows, hit_totals, totals, strict=True)]
    samples = [Proportion.effective(*sums) for sums in zip(hit_totals, totals, squares, strict=True)]
    all_rows = sum(rows)
    floor = _as_written(exclude_below or 0) * Fraction(all_rows)
    excluded = [0 < group.count < floor and group.name != named for group in groups]
    compared = [group for group, out in zip(groups, excluded, strict=True) if not out and group.weight > 0]
    base = choose_reference(compared, named, min_group_size)
    base_sample = next(
        (s for group, s in zip(groups, samples, strict=True) if group is base), Proportion(0, 0)
    )
    obstacle = _obstacle(compared, base)

    records = []
    for group, sample, hit, out in zip(groups, samples, hits, excluded, strict=True):
        record: dict[str, Any] = {
            "attribute": attribute,
            "group": group.name,
            "count": group.count,
            "selected": hit,
            "rate": float(group.rate) if group.weight > 0 else math.nan,
            "finding": "undefined",
            "reason": obstacle,
            "reference": group is base,
            "small": group.count < min_group_size,
            "excluded": out,
            "share": group.count / all_rows if all_rows else math.nan,
            "effective_count": sample.size,
        }
        record["rate_low"], record["rate_high"] = rate_interval(sample, confidence)
        if group.weight <= 0:
            record["reason"] = "its rows have no weight" if group.count else "the group has no rows"
        elif out:
            record["reason"] = f"left out of the ratios, as under {100 * (exclude_below or 0):g}% of the data"
        elif group is base and obstacle is None:
            record |= {"impact_ratio": 1.0, "finding": "none"}
        elif base is not None and obstacle is None:
            ratio = exact_ratio(group, base, min_impact_ratio)
            record |= _comparison(ratio, sample, base_sample, min_impact_ratio, confidence)
        records.append(record)
    table = pd.DataFrame(records, columns=list(GROUP_COLUMNS))
    if all(count.is_integer() for count in rows + hits):
        return table.astype({"count": "int64", "selected": "int64"})
    return table


def _comparison(
    ratio: Fraction, sample: Proportion, reference: Proportion, min_impact_ratio: float, confidence: float
) -> dict[str, Any]:
    p = p_value(sample, reference)
    if ratio >= _as_written(min_impact_ratio):
        finding = "none"
    else:
        finding = "adverse" if p < 1 - confidence else "inconclusive"
    low, high = ratio_interval(sample, reference, confidence)
    divisor = sample.hits * (reference.size - reference.hits)
    odds_ratio = (sample.size - sample.hits) * reference.hits / divisor if divisor > 0 else math.nan
    return {
        "impact_ratio": float(ratio),
        "ratio_low": low,
        "ratio_high": high,
        "p_value": p,
        "finding": finding,
        "denial_odds_ratio": odds_ratio,
    }


def _obstacle(compared: Sequence[GroupRate], reference: GroupRate | None) -> str | None:
    """Why no ratio can be taken for a whole attribute, if so."""
    if len(compared) < 2:
        return "there is no other group to compare with"
    if reference is None:
        return "the reference group has no rows"
    if not any(group.selected_weight for group in compared):
        return "no one received the favorable decision"
    if not reference.selected_weight:
        return "no one in the reference group received the favorable decision"
    return None


def _as_written(number: float) -> Fraction:
    """4/5 for 0.8, whose nearest float is a little more."""
    return Fraction(str(float(number)))


def _sums(values: Iterable[float], names: Sequence[str], setting: str) -> list[float]:
    numbers = [float(value) for value in values]
    if len(numbers) != len(names) or not all(0 <= number < math.inf for number in numbers):
        raise InvalidInputError(
            f"{setting} is {numbers[:10]}. Give a finite number, 0 or more, for each of {len(names)} groups."
        )
    return numbers
