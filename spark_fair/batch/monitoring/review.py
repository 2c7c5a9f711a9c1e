"""From each period's counts to the alerts, and to statements of what could not be checked. No Spark."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from spark_fair.audit.settings import Comparison, comparison_name
from spark_fair.batch.dataset.selection import Day
from spark_fair.batch.monitoring.drift_alerts import Alert, Observed, drift_alerts
from spark_fair.batch.monitoring.profile import TrainingProfile
from spark_fair.batch.settings.jobs import AlertSettings
from spark_fair.core.drift import ratio_fall
from spark_fair.core.fairness.gate import MeanRatio
from spark_fair.core.fairness.quality import auc_variance
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios
from spark_fair.report import formats

ALL_PERIODS = "all"
_DAYS_OF_SILENCE = 7


@dataclass(frozen=True)
class PeriodCounts:
    """`observed` is None without a profile. `outcomes` are rows of the report's table of that name."""

    label: str
    rows: int
    decided: int = 0
    selected: int = 0
    mean_score: float | None = None
    observed: Observed | None = None
    ratios: dict[Comparison, GroupRatios] = field(default_factory=dict)
    outcomes: list[dict[str, Any]] = field(default_factory=list)
    price_ratios: dict[str, MeanRatio | None] = field(default_factory=dict)
    actual_to_expected: float | None = None


@dataclass(frozen=True)
class Baseline:
    """What a version recorded in training. `gated` are the comparisons that can raise an alert."""

    profile: TrainingProfile | None
    groups: dict[Comparison, GroupCounts]
    gated: Sequence[Comparison]
    auc: tuple[float, float] | None = None
    """With its variance."""
    price_ratio: float | None = None
    """Of a version that gives prices: the lowest ratio that raises no alert."""


@dataclass(frozen=True)
class Review:
    """`periods` are those that are large enough to have figures."""

    periods: list[PeriodCounts]
    alerts: list[Alert]
    not_checked: list[str]
    is_anything_checked: bool


def review(periods: Sequence[PeriodCounts], baseline: Baseline, limits: AlertSettings) -> Review:
    """Judge each period. One called ALL_PERIODS comes last, and alerts only on what no other has.

    The run's rate of false alarms is shared evenly among the periods, and in each between the ratios and the
    shifts (Bonferroni). Ratios get a half of their own so that a wide table does not blunt them.
    """
    large = [period for period in periods if period.rows >= limits.min_period_rows]
    level = limits.false_alarm_rate / max(len(large), 1) / 2
    alerts: list[Alert] = []
    doubts: defaultdict[str, list[str]] = defaultdict(list)
    for period in periods:
        if 0 < period.rows < limits.min_period_rows:
            too_few = f"too few rows to check, under the {limits.min_period_rows:,} of --min-period-rows"
            doubts[too_few].append(f"{period.label} ({period.rows:,})")
    for period in large:
        found = list((_price_findings if baseline.price_ratio else _ratio_findings)(period, baseline, level))
        if baseline.profile and period.observed:
            found += drift_alerts(period.label, period.observed, baseline.profile, limits, level)
        found += _quality_alerts(period, baseline, limits, level)
        if period.decided < period.rows:
            found.append(_undecided(period))
        known = {(alert.kind, alert.subject) for alert in alerts if period.label == ALL_PERIODS}
        for finding in found:
            if isinstance(finding, str):
                doubts[finding].append(period.label)
            elif (finding.kind, finding.subject) not in known:
                alerts.append(finding)
    statements = [_statement(doubt, labels) for doubt, labels in doubts.items()]
    return Review(large, alerts, statements, any(_is_checked(period, baseline) for period in large))


def _quality_alerts(
    period: PeriodCounts, baseline: Baseline, limits: AlertSettings, level: float
) -> list[Alert]:
    """Outcomes are often of approved people alone, which lowers any AUC, so only a collapse alerts."""
    now = period.outcomes[0] if period.outcomes else {}
    if not (baseline.auc and now.get("auc") is not None and 0 < now["favorable_rate"] < 1):
        return []
    before, variance = baseline.auc
    error = np.sqrt(variance + auc_variance(before, now["count"], now["favorable_rate"]))
    if not before - now["auc"] > max(limits.max_auc_loss * (before - 0.5), -special.ndtri(level) * error):
        return []
    detail = (
        f"The AUC has fallen to {formats.decimal(now['auc'])}, from {formats.decimal(before)} when trained."
    )
    return [Alert("quality", period.label, "AUC", detail)]


def silence_alerts(days: Sequence[Day], window: tuple[Day | None, Day | None]) -> list[Alert]:
    """Rows may come weekly or monthly, so a silence is judged by the longest one before it."""
    first, last = window
    if not (days and last):
        return []
    longest = max(((later - day).days for day, later in pairwise([first or days[0], *days])), default=0)
    if (silent := (last - days[-1]).days) <= max(2 * longest, _DAYS_OF_SILENCE):
        return []
    return [Alert("rows", ALL_PERIODS, "rows", f"No rows have come in the {silent:,} days after {days[-1]}.")]


def _undecided(period: PeriodCounts) -> str:
    inputs = period.observed.inputs if period.observed else {}
    names = [f"'{name}'" for name, counted in inputs.items() if counted.unreadable]
    why = f", for text or infinity in {formats.listed(names)}," if names else ""
    return f"rows that could not be scored{why} are in no ratio, and in no share selected"


def _is_checked(period: PeriodCounts, baseline: Baseline) -> bool:
    gated = (each for comparison, each in period.ratios.items() if comparison in baseline.gated)
    return period.observed is not None or any(
        np.isfinite(r.ratios[r.deciding]).any() and r.pairs for r in gated
    )


def _ratio_findings(period: PeriodCounts, baseline: Baseline, level: float) -> Iterator[Alert | str]:
    for comparison in baseline.gated:
        now, name = period.ratios[comparison], f"ratio by {comparison_name(*comparison)}"
        if fall := ratio_fall(now, baseline.groups.get(comparison), level / len(baseline.gated)):
            was = "" if np.isnan(fall.before) else f" In training it was {formats.decimal(fall.before)}."
            detail = (
                f"The {name} is under {now.min_ratio:g}: '{fall.group}' is selected at "
                f"{formats.ratio(fall.ratio, now.min_ratio)} times the rate of '{fall.reference}'.{was}"
            )
            yield Alert("ratio", period.label, comparison[0], detail)
        elif (now.ratios[now.deciding] < now.min_ratio).any():
            yield f"the {name} is under {now.min_ratio:g}, but among so many tests that may be chance"
        if not now.has_rate.any():
            needed = "a group" if comparison[1] is None else "a group and such an outcome"
            yield f"the {name} is undefined: no row has {needed}"
        elif now.is_exempt or not now.deciding.any():
            yield f"the {name} is not judged: fewer than two groups reach --min-group-size"
        else:
            for group in np.flatnonzero(now.deciding & np.isnan(now.ratios)).tolist():
                yield f"the {name} is undefined for '{now.counts.names[group]}': {now.reason(group)}"


def _price_findings(period: PeriodCounts, baseline: Baseline, level: float) -> Iterator[Alert | str]:
    least = baseline.price_ratio or 0.0
    for attribute, _ in baseline.gated:
        if (now := period.price_ratios[attribute]) is None:
            yield f"the ratio by {attribute} is not judged: fewer than two groups reach --min-group-size"
        elif now.is_under(least, level / len(baseline.gated)):
            detail = (
                f"The ratio by {attribute} is under {least:g}: the mean price of '{now.low.group}' is "
                f"{formats.ratio(now.ratio, least)} of that of '{now.high.group}'."
            )
            yield Alert("ratio", period.label, attribute, detail)
        elif now.ratio < least:
            yield f"the ratio by {attribute} is under {least:g}, but among so many tests that may be chance"


def _statement(doubt: str, labels: list[str]) -> str:
    return (
        f"In {formats.listed(label.replace(ALL_PERIODS, 'all rows together') for label in labels)}: {doubt}."
    )
