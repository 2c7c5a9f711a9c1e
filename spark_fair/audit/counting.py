"""The Spark side of an audit: one aggregation that turns rows into cells.

A cell holds the rows that share every group, the decision and the label. Whatever can wait, such as naming
groups and checking values, is done on cells, so that the scan costs little more than a `groupBy` count.
"""

import operator
from collections.abc import Mapping
from functools import reduce

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit.bands import band_column
from spark_fair.audit.ranking import auc_by_key, is_finite, score_column
from spark_fair.audit.settings import AuditRequest
from spark_fair.core.settings import MAX_PROBABILITY_SUM
from spark_fair.engine.columns import column, crossed_column, group_column, in_precision_of, number_column
from spark_fair.errors import InvalidInputError

MAX_CELLS = 100_000
"""Combinations of groups, decision and label that occur in the data."""

EVERYONE = "everyone"
"""The AUC's key for all rows together."""


def select_rows(df: DataFrame, settings: AuditRequest, also: Mapping[str, Column] | None = None) -> DataFrame:
    """Only the audited columns, under fixed names, with their types checked.

    Those of `also` whose names begin with "decision" or "period" split the cells further.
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
    for i, names in enumerate(settings.group_probabilities.values()):
        for j, name in enumerate(names):
            columns[share_name(i, j)] = number_column(df, name, "group_probabilities")
    return df.select(*(value.alias(name) for name, value in {**columns, **(also or {})}.items()))


def share_name(attribute: int, group: int) -> str:
    """The column of a row's probability of being in a group, and the prefix of that group's sums."""
    return f"share{attribute}_{group}_"


def count_cells(rows: DataFrame, settings: AuditRequest, median: float | None) -> pd.DataFrame:
    """The cells: `group0`..., `decision`, `label` and `beats_median`, then the sums of `_sums`."""
    categories = [name for name in rows.columns if name.startswith(("group", "decision", "label", "period"))]
    keys = {name: F.col(name) for name in categories}
    if settings.score is not None:
        keys |= score_keys(settings, median)
    if settings.weight is not None:
        keys["has_weight"] = F.col("weight") > 0
    faults = _faults(settings)
    keys |= {f"fault{i}": fault for i, fault in enumerate(faults.values())}
    sums = _sums("", None, settings, median)
    for name, share in _shares(settings).items():
        sums += _sums(name, share, settings, median)

    grouped = rows.groupBy(*(key.alias(name) for name, key in keys.items())).agg(*sums)
    named = grouped.select(
        *(
            group_column(grouped, name, name).alias(name) if name in categories else name
            for name in grouped.columns
        )
    )
    cells = pd.DataFrame(named.limit(MAX_CELLS + 1).collect(), columns=grouped.columns)
    if len(cells) > MAX_CELLS:
        raise _too_many_cells(cells, settings)
    for i, message in enumerate(faults):
        if count := cells["count"][cells[f"fault{i}"].astype(bool)].sum():
            raise InvalidInputError(f"In {count:,} of the rows, {message}")
    return cells


def score_keys(settings: AuditRequest, median: float | None) -> dict[str, Column]:
    """Whether a row `beats_median` and, if its score is what selects it, its `decision`."""
    score, high, middle = F.col("score"), settings.favorable_score == "high", F.lit(median).cast("double")
    keys = {"beats_median": score > middle if high else score < middle}
    if settings.cutoff is not None:
        keys["decision"] = score > F.col("cutoff") if high else score <= F.col("cutoff")
    elif settings.decision is None:
        keys["decision"] = keys["beats_median"]
    return keys


def _sums(prefix: str, share: Column | None, settings: AuditRequest, median: float | None) -> list[Column]:
    """Rows, Σw, Σw² and the score's moments. Sums that would only repeat the count are left out."""
    sums = {"count": F.count(F.lit(1)) if share is None else F.sum(share)}
    weight = F.col("weight") if share is None else F.col("weight") * share
    if settings.weight is not None or share is not None:
        sums |= {"weight": F.sum(weight), "squares": F.sum(weight * weight)}
    if settings.score is not None:
        # Moments about the median lose no digits to a score with a large offset.
        offset = F.col("score") - (median or 0.0)
        sums |= {"score_sum": F.sum(weight * offset), "score_squares": F.sum(weight * offset * offset)}
    return [total.alias(prefix + name) for name, total in sums.items()]


def _probabilities(settings: AuditRequest) -> list[list[str]]:
    return [
        [share_name(i, j) for j in range(len(names))]
        for i, names in enumerate(settings.group_probabilities.values())
    ]


def _shares(settings: AuditRequest) -> dict[str, Column]:
    """Each row's membership of each group. A row that lacks any probability of an attribute is unknown."""
    shares: dict[str, Column] = {}
    for names in _probabilities(settings):
        known = is_finite(reduce(operator.add, map(F.col, names)))
        shares |= {name: F.when(known, F.col(name)).otherwise(0.0) for name in names}
    return shares


def _faults(settings: AuditRequest) -> dict[str, Column]:
    """Conditions that no row may meet, by the end of their error message."""
    faults = {}
    if settings.weight is not None:
        message = (
            f"the weight '{settings.weight}' is missing, negative or infinite. "
            "Weights must be finite and 0 or more: fix or drop those rows."
        )
        faults[message] = ~is_finite(F.col("weight")) | (F.col("weight") < 0)
    if settings.score is not None:
        message = (
            f"the score '{settings.score}' is infinite, or is a vector without exactly two elements. "
            "Fix or drop those rows."
        )
        faults[message] = F.col("score").isNotNull() & ~is_finite(F.col("score"))
    for (attribute, columns), names in zip(
        settings.group_probabilities.items(), _probabilities(settings), strict=True
    ):
        message = (
            f"the probabilities of '{attribute}' ({', '.join(columns)}) are outside 0 to 1, or add up to "
            "more than 1. If they are percentages, divide them by 100."
        )
        values = [F.coalesce(F.nanvl(F.col(name), F.lit(0.0)), F.lit(0.0)) for name in names]
        faults[message] = (
            (F.least(*values) < 0)
            | (F.greatest(*values) > 1)
            | (reduce(operator.add, values) > MAX_PROBABILITY_SUM)
        )
    return faults


def _too_many_cells(cells: pd.DataFrame, settings: AuditRequest) -> InvalidInputError:
    names = {f"group{i}": name for i, name in enumerate(settings.sensitive)}
    names |= {key: name for key in ("decision", "label", "period") if (name := getattr(settings, key))}
    widest = max(names, key=lambda key: cells[key].nunique())
    return InvalidInputError(
        f"The audited columns form more than {MAX_CELLS:,} combinations, which is the limit; "
        f"'{names[widest]}' alone has at least {cells[widest].nunique():,} values. Cut a continuous "
        "attribute into bands, pass a continuous decision as the score, or audit fewer attributes or periods."
    )


def auc_key(attribute: str, group: str) -> str:
    return f"{attribute}\x1f{group}"


def group_aucs(rows: DataFrame, settings: AuditRequest, favorable_labels: list[str]) -> dict[str, float]:
    """The AUC of the score for the favorable label, by `auc_key` and for `EVERYONE`, in one pass.

    Rows that have a `period` are ranked within it, under `auc_key(period, key)`.
    """

    def member(key: Column, share: Column | None = None) -> Column:
        if "period" in rows.columns:
            key = F.concat(F.col("period"), F.lit(auc_key("", "")), key)
        return F.struct(key.alias("key"), (F.lit(1.0) if share is None else share).alias("share"))

    members = [member(F.lit(EVERYONE))]
    for attribute, parts in settings.categories.items():
        group = crossed_column([group_column(rows, part, "sensitive") for part in parts])
        members.append(member(F.concat(F.lit(auc_key(attribute, "")), group)))
    shares = _shares(settings)
    for i, (attribute, names) in enumerate(settings.group_probabilities.items()):
        members += [
            member(F.lit(auc_key(attribute, name)), shares[share_name(i, j)]) for j, name in enumerate(names)
        ]

    label = group_column(rows, "label", "label")
    usable = label.isNotNull() & F.col("score").isNotNull()
    if settings.decision is not None:
        usable &= group_column(rows, "decision", "decision").isNotNull()
    memberships = rows.where(usable).select(
        F.inline(F.array(*members)),
        (F.col("score") if settings.favorable_score == "high" else -F.col("score")).alias("score"),
        label.isin(favorable_labels).alias("positive"),
        "weight",
    )
    weighted = memberships.withColumn("weight", F.col("weight") * F.col("share"))
    return auc_by_key(weighted.where(F.col("key").isNotNull()))
