"""The figures of `monitor`'s report.json. The page is drawn from these alone."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from spark_fair.batch.dataset.selection import Calendar
from spark_fair.batch.monitoring.profile import ColumnProfile, TrainingProfile
from spark_fair.batch.monitoring.review import ALL_PERIODS, PeriodCounts, Review
from spark_fair.core.drift import Histogram, stability_index
from spark_fair.report import formats

Row = dict[str, Any]


def monitoring_figures(
    periods: list[PeriodCounts],
    calendar: Calendar,
    found: Review,
    profile: TrainingProfile | None,
    least: float,
    prices: bool,
) -> dict[str, Any]:
    """Tables as lists of rows. A period too small to judge is in `periods` alone. Prices select no one."""
    spans = {each.label: {"first": each.first, "last": each.last} for each in calendar.periods}
    judged = {period.label for period in found.periods}
    return {
        "alerts": [asdict(alert) for alert in found.alerts],
        "periods": [
            {
                "period": period.label,
                **spans.get(period.label, {"first": None, "last": None}),
                "rows": period.rows,
                **_decisions(period if period.label in judged else None, profile, prices),
            }
            for period in periods
        ],
        "undated_rows": calendar.undated,
        "unreadable_dates": calendar.unreadable,
        "ratios": [
            row for period in found.periods for row in (*_ratios(period), *_price_ratios(period, least))
        ],
        "groups": [row for period in found.periods for row in _groups(period)],
        "inputs": [
            {"period": period.label, "column": name, **_drift(column, period.observed.inputs[name])}
            for period in found.periods
            if profile and period.observed
            for name, column in profile.inputs.items()
        ],
        "outcomes": [{"period": period.label, **row} for period in found.periods for row in period.outcomes],
        "training": profile
        and {
            "rows": profile.rows,
            "selection_rate": None if prices else profile.selected / profile.rows,
            "inputs": {name: _shares(column.training) for name, column in profile.inputs.items()},
        },
    }


def _decisions(period: PeriodCounts | None, profile: TrainingProfile | None, prices: bool) -> Row:
    figures: Row = {"judged": period is not None}
    figures |= dict.fromkeys(("undecided", "selection_rate", "mean_score", "score_psi"))
    if period:
        figures["undecided"] = period.rows - period.decided
        figures |= {"actual_to_expected": period.actual_to_expected} if prices else {}
    if period and period.decided:
        figures["selection_rate"] = None if prices else period.selected / period.decided
        figures["mean_score"] = period.mean_score
        if profile and period.observed:
            figures["score_psi"] = stability_index(profile.score.training, period.observed.score)
    return figures


def _ratios(period: PeriodCounts) -> Iterator[Row]:
    figures = ("group", "reference", "impact_ratio", "ratio_low", "ratio_high")
    for (attribute, label), ratios in period.ratios.items():
        lowest = ratios.lowest() or {"finding": "undefined", **dict.fromkeys(figures)}
        yield {"period": period.label, "attribute": attribute, "label": label, **lowest}


def _price_ratios(period: PeriodCounts, least: float) -> Iterator[Row]:
    for attribute, found in period.price_ratios.items():
        if found:
            is_short = found.is_under(least, 0.025)
            yield {
                "period": period.label,
                "attribute": attribute,
                "label": None,
                "finding": "adverse" if is_short else "inconclusive" if found.ratio < least else "none",
                "group": found.low.group,
                "reference": found.high.group,
                "impact_ratio": found.ratio,
                "ratio_low": found.bound(0.025),
                "ratio_high": found.bound(0.975),
            }


def _groups(period: PeriodCounts) -> Iterator[Row]:
    for (attribute, label), ratios in period.ratios.items():
        for index, group in enumerate(ratios.counts.names):
            yield {
                "period": period.label,
                "attribute": attribute,
                "label": label,
                "group": group,
                "count": ratios.counts.rows[index],
                "rate": ratios.counts.rates[index],
                "impact_ratio": ratios.ratios[index],
                "ratio_low": ratios.tests[0, index],
                "ratio_high": ratios.tests[1, index],
                "finding": str(ratios.findings[index]),
                "exempt": ratios.exempt[index],
            }


def _drift(column: ColumnProfile, now: Histogram) -> Row:
    return {"psi": stability_index(column.training, now), **_shares(now)}


def _shares(counts: Histogram) -> Row:
    parts = {"missing": counts.missing, "unseen": counts.novel, "unreadable": counts.unreadable}
    return {name: rows / counts.rows for name, rows in parts.items()}


def summary_of(found: Review, not_checked: list[str]) -> dict[str, str]:
    """The verdict as a word and as a sentence. Only "clear" means that everything was checked and passed."""
    if found.alerts:
        subjects = formats.listed(list(dict.fromkeys(alert.subject for alert in found.alerts)))
        first = found.alerts[0].period
        since = "" if first == ALL_PERIODS else f", the first in {first}"
        number = f"{len(found.alerts):,} alert{'s' * (len(found.alerts) > 1)}"
        return {"verdict": "alert", "summary": f"{number} on {subjects}{since}."}
    if not found.is_anything_checked:
        return {"verdict": "unchecked", "summary": "Nothing could be checked."}
    if not_checked:
        return {"verdict": "partial", "summary": "No alert, but not everything could be checked."}
    return {
        "verdict": "clear",
        "summary": "No alert: the ratios hold, and the rows are like those of training.",
    }


def group_notes(found: Review) -> Iterator[str]:
    """Who is in no verdict, of all the rows together."""
    for period in found.periods[-1:]:
        for attribute, ratios in (
            (name, each) for (name, label), each in period.ratios.items() if label is None
        ):
            if unknown := round(period.decided - ratios.counts.rows.sum()):
                yield f"In {attribute}, {unknown:,} row(s) have no known group, or no weight."
            if exempt := [f"'{name}'" for name in ratios.names(ratios.exempt)]:
                yield f"In {attribute}, too small to be held to the ratio: {formats.listed(exempt)}."
            yield from (f"In {attribute}, {warning}" for warning in ratios.warnings())
