"""The `audit` function: settings to cells to figures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from spark_fair import __version__
from spark_fair.audit import counting, figures, wording
from spark_fair.audit.outcomes import Outcomes, find_outcomes
from spark_fair.audit.ranking import exact_median
from spark_fair.audit.result import Audit
from spark_fair.audit.settings import AuditRequest, as_dict, as_list
from spark_fair.audit.sums import cell_sums, sum_attributes
from spark_fair.engine.columns import group_name
from spark_fair.errors import InvalidInputError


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
    confidence: float = 0.95,
    expected_groups: Mapping[str, Sequence[Any]] | None = None,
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
        intersectional: also audit the crossing of the `sensitive` columns.
        group_probabilities: {"race": ["p_black", "p_white"]}. Rows count fractionally in each group.
        bands: {"age": [25, 60]} cuts a column of `sensitive` at these edges.
        exclude_below: groups under this share of the rows, such as 0.02, get a rate but no ratio.
        confidence: of the intervals. Tests are at the level 1 − confidence.
        expected_groups: {"race": [...]} reports any of these groups that the data lacks.
    """
    if not hasattr(df, "sparkSession"):
        raise InvalidInputError(
            f"audit needs a Spark DataFrame, not a {type(df).__name__}. Use spark.createDataFrame."
        )
    if score is not None and decision == "prediction":
        has_predictions = "prediction" in (name.lower() for name in df.columns)
        decision = decision if cutoff is None and has_predictions else None
    settings = AuditRequest(
        sensitive=as_list(sensitive),
        decision=decision,
        favorable_decision=None if decision is None else favorable_decision,
        label=label,
        favorable_label=None if label is None else favorable_label,
        score=score,
        favorable_score=favorable_score,
        cutoff=cutoff,
        weight=weight,
        min_impact_ratio=min_impact_ratio,
        reference_groups={
            name: group_name(group) for name, group in as_dict(reference_groups, "reference_groups").items()
        },
        min_group_size=min_group_size,
        intersectional=intersectional,
        group_probabilities={
            name: as_list(columns)
            for name, columns in as_dict(group_probabilities, "group_probabilities").items()
        },
        bands=as_dict(bands, "bands"),
        exclude_below=exclude_below,
        confidence=confidence,
        expected_groups={
            name: [group_name(group) for group in as_list(groups)]
            for name, groups in as_dict(expected_groups, "expected_groups").items()
        },
    )
    rows = counting.select_rows(df, settings)
    if score is None:
        return _audit_rows(rows, settings)
    with _held(rows):
        return _audit_rows(rows, settings)


@contextmanager
def _held(rows: DataFrame) -> Iterator[None]:
    """A score takes several passes, which must see the same rows and should not each rerun a model."""
    try:
        rows.persist()
    except PySparkException:  # serverless platforms refuse to cache
        yield
        return
    try:
        yield
    finally:
        rows.unpersist()


def _audit_rows(rows: DataFrame, settings: AuditRequest) -> Audit:
    median = None if settings.score is None else exact_median(rows)
    cells = counting.count_cells(rows, settings, median)
    if cells.empty:
        raise InvalidInputError(
            "The data has no rows, so there is nothing to audit. Check the input and filters."
        )
    decisions = _code_outcomes(cells, "decision", settings.decision, settings.favorable_decision)
    labels = _code_outcomes(cells, "label", settings.label, settings.favorable_label)
    decided = cells[cells.decision.notna()]
    if decided.empty:
        raise InvalidInputError(
            f"Column '{settings.decision or settings.score}' has no usable value in any of the "
            f"{cells['count'].sum():,} rows, so there is nothing to audit. Check the column."
        )
    tallies = list(sum_attributes(decided, settings))
    total = cell_sums(decided).sum()
    overall = figures.overall_figures(total, settings, median)
    overall["undecided"] = int(cells["count"].sum() - decided["count"].sum())
    aucs: dict[str, float] = {}
    if settings.score is not None:
        overall["median_score"] = float("nan") if median is None else median
        if labels is not None:
            aucs = counting.group_aucs(rows, settings, labels)
            overall["auc"] = aucs.get(counting.EVERYONE, float("nan"))

    tables = [figures.group_figures(tally, settings, median, aucs) for tally in tallies]
    groups = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
    attributes = pd.DataFrame(
        figures.attribute_figures(tally, table, total, settings)
        for tally, table in zip(tallies, tables, strict=True)
    )
    return Audit(
        groups=groups,
        attributes=attributes,
        overall=overall,
        rule=wording.decision_rule(settings, decisions, median),
        warnings=wording.cautions(groups, attributes, overall, settings),
        settings=asdict(settings),
        provenance={
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "spark_fair_version": __version__,
            "spark_version": rows.sparkSession.version,
        },
    )


def _code_outcomes(cells: pd.DataFrame, key: str, name: str | None, favorable: Any) -> Outcomes | None:
    """Replace the values of the cells' decision or label by 1, 0 or NaN."""
    if name is None:
        return None
    outcomes = find_outcomes(cells[key], cells["count"], name, favorable, f"favorable_{key}")
    cells[key] = outcomes.code(cells[key])
    return outcomes
