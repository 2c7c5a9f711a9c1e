"""The `explain` function: an audit, then two regressions for each attribute on shared passes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import Audit, audit, counting
from spark_fair.audit.counting import ControlData, cached_controls, expanded, own_controls
from spark_fair.audit.settings import AuditRequest, as_list
from spark_fair.core.data.passes import run, together
from spark_fair.core.explain.solver import Decomposition, decompose
from spark_fair.core.settings import MAX_GROUPS, Control
from spark_fair.engine.columns import intersection_column, require_spark_frame
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import find_controls
from spark_fair.errors import InvalidInputError
from spark_fair.explain.result import Explanation, explanation_of


def explain(
    df: DataFrame,
    *,
    controls: str | Sequence[str],
    categorical_controls: str | Sequence[str] = (),
    **arguments: Any,
) -> Explanation:
    """An audit with two more tables: `drivers` of each group's gap, and `adjusted` odds of denial.

    Args:
        controls: columns that may account for the gaps. Numbers enter as straight lines, and text and
            booleans by level. Missing values are a level of their own.
        categorical_controls: numeric controls, such as codes, that enter by level.
        arguments: those of `audit`.
    """
    names = list(dict.fromkeys([*as_list(controls), *as_list(categorical_controls)]))
    _check(df, names, arguments)
    find_controls(df, names, as_list(categorical_controls))
    report = audit(df, **arguments)
    _check_not_the_decision(names, report.settings)
    settings = replace(AuditRequest(**report.settings), count=None)
    df = expanded(df, report.settings["count"])
    found, columns = find_controls(df, names, as_list(categorical_controls))
    references, skipped = _references(report)
    results: list[Decomposition] = []
    if references:
        first = sum(control.is_category for control in found)
        places = {name: Control(name, position, True) for position, name in enumerate(references, first)}
        with _cached(df, report, settings, places, columns) as cached:
            limits, numbers_in_a_row = cached.sample_limits, len(names) + len(references) + 3
            most_rows = min(limits.rows, limits.nbytes // (8 * numbers_in_a_row * len(references)))
            solvers = [
                decompose(
                    places[name],
                    reference,
                    own_controls(found, settings, name),
                    stride=math.ceil(report.overall["count"] / max(most_rows, 1)),
                    is_weighted=settings.weight is not None,
                )
                for name, reference in references.items()
            ]
            weight = report.overall["weight"]
            data = ControlData(cached, np.array([weight, weight * (1 - report.overall["rate"])]))
            results = run(data, together(solvers))
    return explanation_of(report, found, dict(zip(references, results, strict=True)), skipped)


def _cached(
    df: DataFrame,
    report: Audit,
    settings: AuditRequest,
    places: Mapping[str, Control],
    controls: Mapping[str, Column],
) -> SparkData:
    """The rows that `report` counted: those with a decision and a weight."""
    rows = counting.select_rows(df, settings, also=controls)
    selected = counting.selection(rows, settings, report.overall.get("median_score"), report.favorable_values)
    rows = rows.where(selected.isNotNull() & (F.col("weight") > 0))
    columns = {name: F.col(name) for name in controls}
    for name, place in places.items():
        columns[f"category{place.position}"] = intersection_column(
            rows, settings.categories[name], "sensitive"
        )
    columns["outcome"] = F.col("score") if settings.score else selected.cast("double")
    return cached_controls(rows, columns, ~selected, F.col("weight") if settings.weight else None, "explain")


def _check(df: DataFrame, names: list[str], arguments: Mapping[str, Any]) -> None:
    require_spark_frame(df, "explain")
    if not names or not all(isinstance(name, str) for name in names):
        raise InvalidInputError(f"controls is {names!r}. Name the columns that may account for the gaps.")
    if len(attribute := {*as_list(arguments.get("sensitive"))}) == 1 and attribute <= {*names}:
        raise InvalidInputError(
            f"'{attribute.pop()}' is both the attribute and a control, and cannot explain its own gap. "
            "Drop it from the controls."
        )
    if arguments.get("group_probabilities") and not arguments.get("sensitive"):
        raise InvalidInputError(
            "Groups known only as probabilities cannot be explained: the controls would take over part of "
            "what the probabilities leave unsure, and hide the gap. Name a column of groups in sensitive "
            "(--sensitive), or audit without controls."
        )


def _check_not_the_decision(names: list[str], settings: Mapping[str, Any]) -> None:
    source = settings["decision"] or settings["score"]
    if source.lower() in map(str.lower, names):
        raise InvalidInputError(
            f"The control '{source}' is what says who is selected, so it would account for everything. "
            "Give the columns that it was made from."
        )


def _references(report: Audit) -> tuple[dict[str, str], dict[str, str]]:
    """The reference of each attribute that can be explained, and why each of the others cannot."""
    references, skipped = {}, {}
    for name in report.attributes.attribute:
        ratios = report.ratios[name, None]
        if name in report.settings["group_probabilities"]:
            skipped[name] = "its groups are known only as probabilities"
        elif ratios.reference is None or ratios.has_rate.sum() < 2:
            skipped[name] = str(ratios.obstacle)
        elif len(ratios.counts.names) > MAX_GROUPS:
            skipped[name] = f"it has more than {MAX_GROUPS} groups"
        else:
            references[name] = ratios.counts.names[ratios.reference]
    return references, skipped
