"""The Spark side of `monitor`: one scan of the input into a narrow cache, and a few aggregations of that."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import functions as F

from spark_fair.audit import counting
from spark_fair.audit.aucs import EVERYONE, auc_key, group_aucs
from spark_fair.audit.settings import Comparison
from spark_fair.audit.sums import LABELS, cell_sums, sum_attributes
from spark_fair.batch.columns.encodings import Codes
from spark_fair.batch.dataset.loading import MATCHED, count_unmatched
from spark_fair.batch.dataset.selection import DAY, Calendar, Day, calendar_of, date_range, no_rows
from spark_fair.batch.io.values import refuse_identifiers
from spark_fair.batch.monitoring.drift_alerts import Observed
from spark_fair.batch.monitoring.groups import GroupedRows, grouped_rows
from spark_fair.batch.monitoring.profile import NumberBins, TrainingProfile, count_decision_codes
from spark_fair.batch.monitoring.review import ALL_PERIODS, PeriodCounts
from spark_fair.batch.monitoring.rows import PERIOD, MonitoredRows, WatchedVersion
from spark_fair.batch.settings.jobs import MonitorSettings
from spark_fair.core.fairness.quality import share
from spark_fair.core.fairness.ratios import GroupRatios

_MOST_RANKED_EXACTLY = 100_000
_SCORE_STEPS = 500


@dataclass(frozen=True)
class MonitoredCounts:
    """`periods` are the calendar's, then ALL_PERIODS unless it would repeat the only one that has rows."""

    periods: list[PeriodCounts]
    calendar: Calendar
    grouped: GroupedRows
    rows: int
    days: list[Day]
    """Those that have rows, in order."""


def count_periods(rows: MonitoredRows, version: WatchedVersion) -> MonitoredCounts:
    profile = version.profile
    refuse_identifiers(rows.df, rows.attributes.to_count)
    rows.df.persist()
    try:
        if MATCHED in rows.df.columns:
            count_unmatched(rows.df)
        grouped = grouped_rows(rows, version)
        # Moments about zero will do, since only the mean score is used.
        cells = counting.count_cells(grouped.df, grouped.request, median=0.0)
        cells = cells.astype({name: float for name in ("decision", "label") if name in cells})
        calendar, spans = _spans(cells, rows.settings)
        # Coded from the cache: in one stage with the scoring, the job is much slower.
        codes = count_decision_codes(rows.df, version.scorer, profile, by=PERIOD) if profile else {}
        aucs = {} if version.prices else period_aucs(grouped, cells, spans.get(ALL_PERIODS, []), profile)
        days = rows.df.select(DAY).dropna().distinct().collect() if rows.settings.date_col else []
    finally:
        rows.df.unpersist()
    periods = []
    for label, keys in spans.items():
        own = cells[cells.period.isin(keys)]
        if own.empty:
            periods.append(PeriodCounts(label, rows=0))
            continue
        decided = own[own.decision.notna()]
        total = cell_sums(decided).sum()
        key = label if label == ALL_PERIODS else keys[0]
        figures: dict[str, Any] = (
            _price_figures(decided, grouped)
            if version.prices
            else {"ratios": _ratios(decided, grouped), "outcomes": outcome_rows(decided, grouped, aucs, key)}
        )
        periods.append(
            PeriodCounts(
                label,
                rows=int(own["count"].sum()),
                decided=int(total["count"]),
                selected=int(total.selected),
                mean_score=float(share(total.score_sum, total.scored_weight)),
                observed=Observed.of(_added([codes[key] for key in keys]), profile) if profile else None,
                **figures,
            )
        )
    return MonitoredCounts(
        periods, calendar, grouped, int(cells["count"].sum()), sorted(day for (day,) in days)
    )


def _spans(cells: pd.DataFrame, settings: MonitorSettings) -> tuple[Calendar, dict[str, list[str]]]:
    """The calendar, and the keys of the cells that make up each period."""
    if cells.empty or not settings.date_col:
        statements = [str(no_rows(settings))] * cells.empty
        return Calendar([], undated=0, unreadable=0, statements=statements), {ALL_PERIODS: [ALL_PERIODS]}
    rows = cells.groupby("period")["count"].sum().to_dict()
    calendar = calendar_of(rows, settings.period or "month", settings.date_col, date_range(settings))
    spans = {period.label: [period.key] for period in calendar.periods}
    filled = [period.key for period in calendar.periods if period.rows]
    return calendar, spans | ({ALL_PERIODS: filled} if len(filled) > 1 else {})


def _added(parts: list[Codes]) -> Codes:
    return {name: sum((part[name] for part in parts), Counter()) for name in parts[0]}


def _ratios(decided: pd.DataFrame, grouped: GroupedRows) -> dict[Comparison, GroupRatios]:
    """The gated comparisons, and each attribute's ratio among all rows, which needs no outcomes."""
    return {
        (sums.name, label): sums.judge(grouped.request, among)
        for sums in sum_attributes(decided, grouped.request)
        for among, label in LABELS.items()
        if sums.name in grouped.attributes and (label is None or (sums.name, label) in grouped.gated)
    }


def _price_figures(priced: pd.DataFrame, grouped: GroupedRows) -> dict[str, Any]:
    known, request = priced[priced.label.notna()], grouped.request
    return {
        "price_ratios": {
            sums.name: sums.mean_ratio(request.min_group_size)
            for sums in sum_attributes(priced, request)
            if sums.name in grouped.attributes
        },
        "actual_to_expected": float(share(known.loss.sum(), known.score_sum.sum())) if len(known) else None,
    }


def period_aucs(
    grouped: GroupedRows, cells: pd.DataFrame, keys_of_all: list[str], profile: TrainingProfile | None
) -> dict[str, float]:
    """By period's key and by ALL_PERIODS, as `group_aucs` names them."""
    labeled = cells["count"][cells.label.notna()].sum()
    if not labeled:
        return {}
    rows = grouped.df.where(F.col("label").isNotNull())
    edges = profile.score.bins.edges if profile and isinstance(profile.score.bins, NumberBins) else []
    if labeled > _MOST_RANKED_EXACTLY and len(edges) > 1:
        # Sorting every score would cost more than scoring did. Ties this fine hardly move an AUC.
        step = (edges[-1] - edges[0]) / _SCORE_STEPS
        rows = rows.withColumn("score", F.rint(F.col("score") / step))
        rows = rows.groupBy(rows.drop("weight").columns).agg(F.sum("weight").alias("weight"))
    if len(keys_of_all) > 1:
        rows = rows.where(F.col("period").isin(keys_of_all))
        rows = rows.withColumn("period", F.explode(F.array("period", F.lit(ALL_PERIODS))))
    return group_aucs(rows, grouped.request, ["1"])


def outcome_rows(
    decided: pd.DataFrame, grouped: GroupedRows, aucs: Mapping[str, float], period_key: str
) -> list[dict[str, Any]]:
    """A row for everyone, whose attribute and group are None, and one for each group that has outcomes."""
    labeled = decided[decided.label.notna()]
    members: list[tuple[str | None, str | None, str, pd.Series]] = [
        (None, None, EVERYONE, cell_sums(labeled).sum())
    ]
    for attribute in sum_attributes(labeled, grouped.request):
        if attribute.name in grouped.attributes:
            members += [
                (attribute.name, str(group), auc_key(attribute.name, str(group)), sums)
                for group, sums in attribute.sums.iterrows()
            ]
    rows = []
    for name, group, key, sums in members:
        mean_score, observed = (
            share(part, sums.all_weight) for part in (sums.score_sum, sums.positive_weight)
        )
        figures = {
            "count": sums["count"],
            "auc": aucs.get(auc_key(period_key, key)),
            "mean_score": mean_score,
            "favorable_rate": observed,
            "calibration_gap": mean_score - observed if grouped.has_probabilities else None,
        }
        rows += [{"attribute": name, "group": group, **figures}] * bool(sums.all_weight)
    return rows
