"""The `audit` function: settings to cells to figures."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import counting, figures, page
from spark_fair.audit.aucs import EVERYONE, ScoredRows, scored_rows
from spark_fair.audit.periods import period_section, period_tables
from spark_fair.audit.report import stamp
from spark_fair.audit.result import Audit
from spark_fair.audit.settings import CONFIDENCE, AuditRequest, Comparison
from spark_fair.audit.strata import Strata, largest_shortfalls, strata_section
from spark_fair.audit.sums import (
    LABELS,
    MAX_AUDIT_GROUPS,
    cell_sums,
    code_outcomes,
    sum_attributes,
    too_many_groups,
)
from spark_fair.core.fairness.ratios import GroupRatios
from spark_fair.engine import collecting
from spark_fair.engine.collecting import distinct_in_first_rows
from spark_fair.engine.columns import require_spark_frame
from spark_fair.errors import InvalidInputError
from spark_fair.report.page import paragraph

_ARGUMENTS = {field.name for field in fields(AuditRequest)}


def audit(
    df: DataFrame,
    *,
    sensitive: str | Sequence[str] = (),
    decision: str | None = "prediction",
    favorable_decision: Any = 1,
    label: str | None = None,
    favorable_label: Any = 1,
    score: str | None = None,
    favorable_score: str | None = None,
    cutoff: float | None = None,
    weight: str | None = None,
    min_impact_ratio: float = 0.8,
    reference_groups: Mapping[str, Any] | None = None,
    min_group_size: float = 30,
    intersectional: bool = True,
    group_probabilities: Mapping[str, Sequence[str]] | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    exclude_below: float | None = None,
    confidence: float = CONFIDENCE,
    expected_groups: Mapping[str, Sequence[Any]] | None = None,
    parity: str = "selection",
    judged: Sequence[str] = (),
    held_in_training: Sequence[tuple[str, str, int | None]] = (),
    period: str | None = None,
    within: str | Sequence[str] = (),
    count: str | None = None,
    top: int | None = None,
) -> Audit:
    """Compare how often each group receives the favorable decision, in any table of decisions or scores.

    Who counts as selected:

    - With `score` and `cutoff`: scores strictly above the cut-off if `favorable_score` is "high", and the
      others if it is "low".
    - With `score` alone (`decision=None`, or no column called "prediction"): scores strictly on the favorable
      side of the exact median.
    - Otherwise: rows whose `decision` is `favorable_decision`. A `score` then only adds its own figures.

    Args:
        sensitive: categorical columns, or numeric ones that have `bands`.
        favorable_decision, favorable_label: the value that people want. A column with more than two values
            needs a list, and all its other values are unfavorable.
        label: the true outcome, which adds error rates. Rows without one still count in selection rates.
        score: a numeric column, or a two-element ML vector whose element 1 is used.
        weight: row weights. Intervals and tests use the effective sample size.
        min_impact_ratio: the threshold. A ratio exactly at it is not below it.
        reference_groups: {"race": "White"} divides by that group's rate, not by the highest.
        min_group_size: a smaller group is shown and tested, but is not the reference unless all are small.
        intersectional: also audit the intersection of the `sensitive` columns.
        group_probabilities: {"race": ["p_black", "p_white"]}. Rows count fractionally in each group.
        bands: {"age": [25, 60]} cuts a column of `sensitive` at these edges.
        exclude_below: groups under this share of the rows, such as 0.02, get a rate but no ratio.
        confidence: of the intervals. Tests are at the level 1 − confidence.
        expected_groups: {"race": [...]} reports any of these groups that the data lacks.
        parity, judged: the rows that `impact_ratio` and `verdict` compare, as on the estimators, and the
            attributes that they cover (all, by default).
        held_in_training: (attribute, group, label) of groups that are never exempt. The label is None for
            the selection rate, 1 among the favorable label, and 0 among the other.
        period: a column that names each row's period, such as "2026-03". It adds `periods` to `tables`.
        within: the columns of a stratum, such as the job. Groups are then compared inside each one.
        count: each row stands for this many people.
        top: with `score` and `within`, the best so many of each stratum are selected, with their ties.
    """
    require_spark_frame(df, "audit")
    has_predictions = "prediction" in (name.lower() for name in df.columns)
    if score is not None and decision == "prediction" and (cutoff is not None or top or not has_predictions):
        decision = None
    settings = AuditRequest(**{name: value for name, value in locals().items() if name in _ARGUMENTS})
    rows = counting.select_rows(df, settings)
    _refuse_identifiers(rows, settings)
    with ExitStack() as caches:
        counted = settings
        if settings.within and not (score or weight or count or settings.group_probabilities):
            # So that the rows are read once, for the strata and for everyone together.
            rows = rows.groupBy(rows.drop("weight").columns).agg(F.sum("weight").alias("copies"))
            rows = caches.enter_context(collecting.cached_sums(rows)).withColumn("weight", F.col("copies"))
            counted = replace(settings, count="rows")
        pooled = rows.drop(*counting.strata_of(settings))
        if score is None:
            cells = _Coded.of(counting.count_cells(pooled, counted, None), settings, None, None)
        else:
            with scored_rows(pooled, settings) as scored:
                cells = _Coded.of_scored(scored, settings)
        report = _within_strata(cells, rows, counted) if settings.within else cells.audit()
    report = report.with_sections(period_section(report)) if period else report
    return report.with_provenance(spark_version=df.sparkSession.version)


def _within_strata(cells: "_Coded", rows: DataFrame, counted: AuditRequest) -> Audit:
    is_selected = counting.selection(rows, counted, cells.median, cells.favorable)
    strata = Strata.of(rows, counted, is_selected, by=[])
    by_period = (
        Strata.of(rows, counted, is_selected, ["period"]).pair_sums(["period"]) if counted.period else None
    )
    with collecting.cached_sums(strata.table) as sums:
        strata = replace(strata, table=sums)
        report = cells.audit(strata.pair_sums([]), by_period)
        references = report.attributes.set_index("attribute").reference_group.fillna("")
        table = strata.against(references.to_dict())
        plain = report.groups[report.groups.attribute != report.intersection]
        shortfalls = largest_shortfalls(table, list(plain.attribute.unique()), int(plain.strata.sum()))
    report = replace(report, strata=table, tables={**report.tables, "largest_shortfalls": shortfalls})
    return report.with_sections(strata_section(report, shortfalls))


def _refuse_identifiers(rows: DataFrame, settings: AuditRequest) -> None:
    """Counting the cells would refuse them too, but only after shuffling every row."""
    names = {settings.categories[name][0]: name for name in settings.sensitive if name not in settings.bands}
    for key, count in distinct_in_first_rows(rows.select(*names)).items():
        if count > MAX_AUDIT_GROUPS:
            raise too_many_groups(names[key], f"at least {count:,}", settings)


def audit_scored(rows: ScoredRows, settings: AuditRequest) -> tuple[Audit, pd.DataFrame]:
    """The audit, and the cells that it was made from, whose `decision` and `label` are 1, 0 or NaN."""
    coded = _Coded.of_scored(rows, settings)
    return coded.audit(), coded.cells


@dataclass(frozen=True)
class _Coded:
    """Cells whose decision and label are coded, and all else that needs the rows."""

    cells: pd.DataFrame
    settings: AuditRequest
    rule: str
    median: float | None
    aucs: Mapping[str, float]
    favorable: Sequence[str]

    @staticmethod
    def of_scored(rows: ScoredRows, settings: AuditRequest) -> "_Coded":
        median = rows.median()
        return _Coded.of(rows.cells(median), settings, median, rows)

    @staticmethod
    def of(
        cells: pd.DataFrame, settings: AuditRequest, median: float | None, scored: ScoredRows | None
    ) -> "_Coded":
        if cells.empty:
            raise InvalidInputError(
                "The data has no rows, so there is nothing to audit. Check the input and filters."
            )
        decisions = code_outcomes(cells, "decision", settings.decision, settings.favorable_decision)
        labels = code_outcomes(cells, "label", settings.label, settings.favorable_label)
        if cells.decision.isna().all():
            raise InvalidInputError(
                f"Column '{settings.decision or settings.score}' has no usable value in any of the "
                f"{cells['count'].sum():,} rows, so there is nothing to audit. Check the column."
            )
        aucs = scored.aucs(labels[True]) if labels and scored else {}
        rule = paragraph("decision_rule", settings, decisions.get(False), median)
        return _Coded(cells, settings, rule, median, aucs, decisions.get(True, ()))

    def audit(self, pairs: pd.DataFrame | None = None, by_period: pd.DataFrame | None = None) -> Audit:
        report = audit_cells(self.cells, self.settings, self.rule, self.median, self.aucs, pairs, by_period)
        return replace(report, favorable_values=self.favorable)


def audit_cells(
    cells: pd.DataFrame,
    settings: AuditRequest,
    rule: str,
    median: float | None,
    aucs: Mapping[str, float],
    pairs: pd.DataFrame | None = None,
    by_period: pd.DataFrame | None = None,
) -> Audit:
    """The part that needs no Spark. The cells' `decision` and `label` are coded 1, 0 or NaN."""
    decided = cells[cells.decision.notna()]
    total = cell_sums(decided).sum()
    overall = figures.overall_figures(total, settings, median)
    overall["undecided"] = int(cells["count"].sum() - decided["count"].sum())
    if settings.score is not None:
        overall["median_score"] = math.nan if median is None else median
        if settings.label is not None:
            overall["auc"] = aucs.get(EVERYONE, math.nan)
    if "fractions" in cells and not (settings.count or cells.fractions.any()):
        overall["weights_may_be_counts"] = bool(total.all_weight > total.all_count)
    tables, records, doubts = [], [], []
    ratios: dict[Comparison, GroupRatios] = {}
    for sums in sum_attributes(decided, settings, pairs):
        ratios |= {(sums.name, label): sums.judge(settings, among) for among, label in LABELS.items()}
        tables.append(figures.group_figures(sums, settings, median, aucs))
        records.append(figures.attribute_figures(sums, tables[-1], total, settings))
        if sums.name != settings.intersection:
            doubts += [f"In '{sums.name}', {warning}" for warning in ratios[sums.name, None].warnings()]
    groups = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
    attributes = pd.DataFrame(records)
    return Audit(
        groups=groups,
        attributes=attributes,
        overall=overall,
        rule=rule,
        warnings=[*doubts, *page.warnings(groups, attributes, overall, settings)],
        settings=asdict(settings),
        provenance=stamp(),
        ratios=ratios,
        tables={} if settings.period is None else period_tables(decided, settings, groups, by_period),
    )
