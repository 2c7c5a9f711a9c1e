"""The Spark side of an audit: one aggregation that turns rows into cells.

A cell holds the rows that share every group, the decision and the label. Whatever can wait, such as naming
groups and checking values, is done on cells, so that the scan costs little more than a `groupBy` count.

`Columns` are Spark's, or those of a pandas table: a rule that takes them serves `aucs` too.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from spark_fair.audit import counting
from spark_fair.audit.ranking import is_finite, score_column
from spark_fair.audit.settings import AuditRequest, band_column
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.passes import Request, Sums
from spark_fair.core.settings import MAX_PROBABILITY_SUM, Control
from spark_fair.engine.arrow import control_sums
from spark_fair.engine.columns import (
    HIDDEN,
    column,
    group_column,
    in_precision_of,
    intersections,
    number_column,
)
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import Source
from spark_fair.errors import InvalidInputError

MAX_CELLS = 100_000
"""Combinations of groups, decision and label that occur in the data."""

Columns = Mapping[str, Any]


def select_rows(df: DataFrame, settings: AuditRequest, also: Mapping[str, Column] | None = None) -> DataFrame:
    """Only the audited columns, under fixed names, with their types checked.

    Those of `also` whose names begin with "decision" or "period" split the cells further. One called "loss"
    is added up in each cell, by weight.
    """

    def category(name: str, setting: str) -> Column:
        group_column(df, name, setting)
        return column(name)

    columns = {
        f"group{i}": band_column(df, name, settings.bands[name])
        if name in settings.bands
        else category(name, "sensitive")
        for i, name in enumerate(settings.sensitive)
    }
    if settings.decision is not None:
        columns["decision"] = category(settings.decision, "decision")
    if settings.label is not None:
        columns["label"] = category(settings.label, "label")
    if settings.period is not None:
        columns["period"] = category(settings.period, "period")
    if settings.score is not None:
        columns["score"] = score_column(df, settings.score, "score")
        if settings.cutoff is not None:
            columns["cutoff"] = F.lit(in_precision_of(df, settings.score, settings.cutoff))
    columns["weight"] = (
        F.lit(1.0) if settings.weight is None else number_column(df, settings.weight, "weight")
    )
    if settings.count is not None:
        columns["copies"] = number_column(df, settings.count, "count")
        columns["weight"] *= columns["copies"]
        df = df.where(~columns["copies"].eqNullSafe(0))
    for i, names in enumerate(settings.group_probabilities.values()):
        for j, name in enumerate(names):
            columns[share_name(i, j)] = number_column(df, name, "group_probabilities")
    for key, name in zip(strata_of(settings), settings.within, strict=True):
        columns[key] = category(name, "within")
    rows = df.select(*(value.alias(name) for name, value in {**columns, **(also or {})}.items()))
    return rows.withColumn("top", _is_in_top(rows, settings)) if settings.top else rows


def strata_of(settings: AuditRequest) -> list[str]:
    return [f"stratum{i}" for i in range(len(settings.within))]


def _is_in_top(rows: DataFrame, settings: AuditRequest) -> Column:
    """1 where fewer than `top` people of the stratum score better, so all who tie for a place get one."""
    strata = [group_column(rows, name, "within") for name in strata_of(settings)]
    order = F.desc_nulls_last("score") if settings.favorable_score == "high" else F.asc_nulls_last("score")
    people = F.sum("copies" if settings.count else F.lit(1))
    ranked = Window.partitionBy(*strata).orderBy(order)
    better = people.over(ranked) - people.over(ranked.rangeBetween(Window.currentRow, Window.currentRow))
    is_ranked = reduce(operator.and_, (each.isNotNull() for each in (F.col("score"), *strata)))
    return F.when(is_ranked, (better < F.lit(settings.top)).cast("double"))


def selection(
    rows: DataFrame, settings: AuditRequest, median: float | None, favorable: Sequence[str]
) -> Column:
    """Whether each row is selected, given what an audit found: the median, and the favorable values."""
    if settings.decision is None:
        columns = {name: F.col(name) for name in rows.columns} | {"median": F.lit(median).cast("double")}
        return _keys_by_score(columns, settings)["decision"].cast("boolean")
    decision = group_column(rows, "decision", "decision")
    return F.when(decision.isNotNull(), decision.isin(list(favorable)))


def share_name(attribute: int, group: int) -> str:
    """The column of a row's probability of being in a group, and the prefix of that group's sums."""
    return f"share{attribute}_{group}_"


def count_cells(rows: DataFrame, settings: AuditRequest, median: float | None) -> pd.DataFrame:
    """The cells: `group0`..., `decision`, `label` and `beats_median`, then the sums of `cell_terms`."""
    columns = row_columns(rows, settings) | {"median": F.lit(median).cast("double")}
    keys = (key.alias(name) for name, key in cell_keys(columns, settings).items())
    sums = (
        (F.count(F.lit(1)) if term is None else F.sum(term)).alias(name)
        for name, term in cell_terms(columns, settings).items()
    )
    grouped = rows.groupBy(*keys).agg(*sums)
    named = grouped.withColumns(
        {name: group_column(grouped, name, name) for name in categories(rows.columns)}
    )
    return checked_cells(named.limit(MAX_CELLS + 1).collect(), grouped.columns, settings)


def categories(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(("group", "decision", "label", "period"))]


def row_columns(rows: DataFrame, settings: AuditRequest) -> dict[str, Column]:
    """Those of `select_rows`, with each row's shares and errors. Cells are made of these and the `median`."""
    tests = {f"error{i}": error for i, error in enumerate(errors(settings).values())}
    return {name: F.col(name) for name in rows.columns} | shares(settings) | tests


def cell_keys(columns: Columns, settings: AuditRequest) -> dict[str, Any]:
    keys = {name: columns[name] for name in categories(columns)}
    if settings.score is not None:
        keys |= _keys_by_score(columns, settings)
    if settings.weight is not None:
        keys["has_weight"] = columns["weight"] > 0
    return keys | {name: error for name, error in columns.items() if name.startswith("error")}


def _keys_by_score(columns: Columns, settings: AuditRequest) -> dict[str, Any]:
    score, high = columns["score"], settings.favorable_score == "high"
    keys = {"beats_median": score > columns["median"] if high else score < columns["median"]}
    if settings.cutoff is not None:
        keys["decision"] = score > columns["cutoff"] if high else score <= columns["cutoff"]
    elif settings.decision is None:
        keys["decision"] = columns["top"] if settings.top else keys["beats_median"]
    return keys


def cell_terms(columns: Columns, settings: AuditRequest) -> dict[str, Any]:
    """What a row adds to its cell's rows, Σw, Σw² and the score's moments. None stands for 1.

    Sums that would only repeat the count are left out.
    """
    terms = {"loss": columns["weight"] * columns["loss"]} if "loss" in columns else {}
    copies = columns.get("copies")
    if settings.weight is not None:
        terms["fractions"] = columns["weight"] % 1
    for prefix in ["", *(name for name in columns if name.startswith("share"))]:
        share = columns.get(prefix)
        terms[f"{prefix}count"] = share if copies is None else copies * (1 if share is None else share)
        weight = columns["weight"] if share is None else columns["weight"] * share
        if settings.weight is not None or share is not None:
            terms |= {
                f"{prefix}weight": weight,
                f"{prefix}squares": weight * weight / (1 if copies is None else copies),
            }
        if settings.score is not None:
            # Moments about the median lose no digits to a score with a large offset.
            offset = columns["score"] - columns["median"]
            terms |= {
                f"{prefix}score_sum": weight * offset,
                f"{prefix}score_squares": weight * offset * offset,
            }
    return terms


def checked_cells(records: Sequence[Sequence[Any]], names: list[str], settings: AuditRequest) -> pd.DataFrame:
    cells = pd.DataFrame(records, columns=names)
    if len(cells) > MAX_CELLS:
        raise _too_many_cells(cells, settings)
    for i, message in enumerate(errors(settings)):
        if len(invalid := cells["count"][cells[f"error{i}"].astype(bool)]):
            raise InvalidInputError(
                f"In {'some' if settings.count else f'{invalid.sum():,}'} of the rows, {message}"
            )
    return cells.astype({"count": "int64"})


def _probabilities(settings: AuditRequest) -> list[list[str]]:
    return [
        [share_name(i, j) for j in range(len(names))]
        for i, names in enumerate(settings.group_probabilities.values())
    ]


def shares(settings: AuditRequest) -> dict[str, Column]:
    """Each row's membership of each group. A row that lacks any probability of an attribute is unknown."""
    shares: dict[str, Column] = {}
    for names in _probabilities(settings):
        known = is_finite(reduce(operator.add, map(F.col, names)))
        shares |= {name: F.when(known, F.col(name)).otherwise(0.0) for name in names}
    return shares


def errors(settings: AuditRequest) -> dict[str, Column]:
    """Conditions that no row may meet, by the end of their error message."""
    errors = {} if settings.count is None else dict([count_error(settings.count, F.col("copies"))])
    if settings.weight is not None:
        message = (
            f"the weight '{settings.weight}' is missing, negative or infinite. "
            "Weights must be finite and 0 or more: fix or drop those rows."
        )
        errors[message] = ~is_finite(F.col("weight")) | (F.col("weight") < 0)
    if settings.score is not None:
        message = (
            f"the score '{settings.score}' is infinite, or is a vector without exactly two elements. "
            "Fix or drop those rows."
        )
        errors[message] = F.col("score").isNotNull() & ~is_finite(F.col("score"))
    for (attribute, columns), names in zip(
        settings.group_probabilities.items(), _probabilities(settings), strict=True
    ):
        message = (
            f"the probabilities of '{attribute}' ({', '.join(columns)}) are outside 0 to 1, or add up to "
            "more than 1. If they are percentages, divide them by 100."
        )
        values = [F.coalesce(F.nanvl(F.col(name), F.lit(0.0)), F.lit(0.0)) for name in names]
        errors[message] = (
            (F.least(*values) < 0)
            | (F.greatest(*values) > 1)
            | (reduce(operator.add, values) > MAX_PROBABILITY_SUM)
        )
    return errors


def count_error(name: str, copies: Column) -> tuple[str, Column]:
    message = f"the count '{name}' is missing, negative or fractional. Mend it, or give it as the weight."
    return message, ~is_finite(copies) | (copies < 0) | (copies != F.rint(copies))


def _too_many_cells(cells: pd.DataFrame, settings: AuditRequest) -> InvalidInputError:
    names = {f"group{i}": name for i, name in enumerate(settings.sensitive)}
    names |= {key: name for key in ("decision", "label", "period") if (name := getattr(settings, key))}
    widest = max(names, key=lambda key: cells[key].nunique())
    return InvalidInputError(
        f"The audited columns form more than {MAX_CELLS:,} combinations, which is the limit; "
        f"'{names[widest]}' alone has at least {cells[widest].nunique():,} values. Cut a continuous "
        "attribute into bands, pass a continuous decision as the score, or audit fewer attributes or periods."
    )


@dataclass(frozen=True)
class _Columns:
    by_name: Mapping[str, Column]

    def columns(self, df: DataFrame) -> dict[str, Column]:
        return dict(self.by_name)


def own_controls(controls: Sequence[Control], settings: AuditRequest, attribute: str) -> list[Control]:
    """One attribute may be a control for another, but not for itself."""
    parts = (intersections(settings.sensitive, False) | intersections(settings.sensitive, True))[attribute]
    return [control for control in controls if control.name.lower() not in map(str.lower, parts)]


def expanded(df: DataFrame, count: str | None) -> DataFrame:
    """A row for each person, since a regression's errors and an exact quantile rest on rows."""
    if count is None:
        return df
    copies = number_column(df, count, "count")
    message, is_invalid = counting.count_error(count, copies)
    if rows := df.where(is_invalid).count():
        raise InvalidInputError(f"In {rows:,} of the rows, {message}")
    return df.withColumn(f"{HIDDEN}copy", F.explode(F.array_repeat(F.lit(0), copies.cast("int"))))


@dataclass
class ControlData:
    """What `core.explain` and `core.amounts` run on. `totals` are Σw and Σw × label, once they are known."""

    cached: SparkData
    totals: Array | None = None

    def total(self, request: Request) -> Sums:
        task = partial(control_sums, request.task)
        result = self.cached.over_batches(task, request.description, request.floats)
        totals = np.zeros(2) if result is None else result["totals"]
        if self.totals is not None and not np.allclose(totals, self.totals, rtol=1e-9):
            raise InvalidInputError(
                "The rows changed between two passes: the DataFrame gives other rows each time it is "
                "evaluated. Write it to a table and audit that."
            )
        self.totals = totals
        return result and result["sums"]


def cached_controls(
    rows: DataFrame, columns: Mapping[str, Column], label: Column, weight: Column | None, name: str
) -> SparkData:
    """`columns` are named as `engine.arrow.control_sums` reads them."""
    extra = {"_label": label} | ({} if weight is None else {"_weight": weight})
    source = Source(_Columns(columns), "_label", None if weight is None else "_weight")
    return SparkData(rows.withColumns(extra), source, name)
