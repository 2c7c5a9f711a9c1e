"""The median and the AUC of a score, among everyone and within each group.

Rows that fit in a bounded part of the driver's memory are brought there by one query, which can halve a
small training's time. More stay in Spark's cache, and take a few passes. Both give the same figures, by the
rules of `counting` and `ranking`.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import counting, ranking
from spark_fair.audit.ranking import auc_by_key
from spark_fair.audit.settings import AuditRequest
from spark_fair.core.fairness.quality import auc
from spark_fair.engine import collecting
from spark_fair.engine.columns import group_column, intersection_column, intersection_name

EVERYONE = "everyone"
"""The key of all rows together."""
RANK = "decision_rank"

_BYTES_PER_VALUE = 16


def auc_key(attribute: str, group: str) -> str:
    return f"{attribute}\x1f{group}"


def group_aucs(
    rows: DataFrame, settings: AuditRequest, favorable_labels: list[str], *, by_group: bool = True
) -> dict[str, float]:
    """By `auc_key` and for `EVERYONE`, in one pass. A key that lacks either label is left out.

    Rows that have a `period` are ranked within it, under `auc_key(period, key)`.
    """

    def member(key: Column, share: Column | None = None) -> Column:
        if "period" in rows.columns:
            key = F.concat(F.col("period"), F.lit(auc_key("", "")), key)
        return F.struct(key.alias("key"), (F.lit(1.0) if share is None else share).alias("share"))

    members = [member(F.lit(EVERYONE))]
    if by_group:
        for attribute, parts in settings.categories.items():
            group = intersection_column(rows, parts, "sensitive")
            members.append(member(F.concat(F.lit(auc_key(attribute, "")), group)))
        shares = counting.shares(settings)
        members += [member(F.lit(key), shares[name]) for key, name in _share_names(settings).items()]
    for name in _needed(settings):
        rows = rows.where((F.col(name) if name == "score" else group_column(rows, name, name)).isNotNull())
    memberships = rows.select(
        F.inline(F.array(*members)),
        (F.col("score") * _sign(settings)).alias("score"),
        group_column(rows, "label", "label").isin(favorable_labels).alias("positive"),
        "weight",
    )
    weighted = memberships.withColumn("weight", F.col("weight") * F.col("share"))
    return auc_by_key(weighted.where(F.col("key").isNotNull()))


def table_aucs(
    table: pd.DataFrame, settings: AuditRequest, favorable_labels: list[str], *, by_group: bool = True
) -> dict[str, float]:
    """`group_aucs` of rows that are on the driver, in rising order of score."""
    table = table.dropna(subset=_needed(settings))[:: _sign(settings)]
    scores, weights = table.score.to_numpy(float) * _sign(settings), table.weight.to_numpy(float)
    is_positive = table.label.isin(favorable_labels).to_numpy()

    def among(places: np.ndarray | slice, share: np.ndarray | float = 1.0) -> float:
        ties = np.cumsum(np.diff(scores[places], prepend=-np.inf) > 0)
        weight, positive = weights[places] * share, is_positive[places]
        return float(auc(np.bincount(ties, weight * ~positive), np.bincount(ties, weight * positive)))

    aucs = {EVERYONE: among(slice(None))}
    if by_group:
        aucs |= {key: among(places) for key, places in _members(table, settings)}
        aucs |= {
            key: among(slice(None), table[name].to_numpy()) for key, name in _share_names(settings).items()
        }
    return {key: value for key, value in aucs.items() if not np.isnan(value)}


def _members(table: pd.DataFrame, settings: AuditRequest) -> Iterator[tuple[str, np.ndarray]]:
    """Each group's key, and the positions of its rows."""
    for attribute, parts in settings.categories.items():
        known = table[parts].reset_index(drop=True).dropna()
        places = defaultdict(list)
        for values, rows in known.groupby(parts, observed=True):
            places[auc_key(attribute, intersection_name(values))].append(rows.index)
        yield from ((key, np.sort(np.concatenate(each))) for key, each in places.items())


def _needed(settings: AuditRequest) -> list[str]:
    """A row that lacks one of these is in no AUC."""
    return ["label", "score", *(["decision"] if settings.decision is not None else [])]


def _sign(settings: AuditRequest) -> int:
    return 1 if settings.favorable_score == "high" else -1


def _share_names(settings: AuditRequest) -> dict[str, str]:
    return {
        auc_key(attribute, name): counting.share_name(i, j)
        for i, (attribute, names) in enumerate(settings.group_probabilities.items())
        for j, name in enumerate(names)
    }


class RowsInSpark:
    def __init__(self, rows: DataFrame, settings: AuditRequest) -> None:
        self._rows, self._settings = rows, settings
        self.aucs = partial(group_aucs, rows.drop("period"), settings)

    def median(self) -> float | None:
        return ranking.exact_median(self._rows)

    def cells(self, median: float | None) -> pd.DataFrame:
        return counting.count_cells(self._rows, self._settings, median)

    def cells_by_rank(self, quantiles: list[float]) -> pd.DataFrame:
        """Cells with a RANK in place of the decision: how many of these quantiles their scores are above."""
        cuts = self._rows.approxQuantile("score", quantiles, 1e-4)
        rank = sum((F.col("score") > cut).cast("int") for cut in cuts)
        rows = self._rows.drop("decision").withColumn(RANK, F.lit(rank))
        return counting.count_cells(rows, self._settings, None)


class RowsOnDriver:
    def __init__(self, rows: DataFrame, settings: AuditRequest) -> None:
        columns = counting.row_columns(rows, settings)
        columns |= {name: group_column(rows, name, name) for name in counting.categories(columns)}
        table = collecting.to_pandas(rows.select(*(value.alias(name) for name, value in columns.items())))
        self._table, self._settings = table.sort_values("score", ignore_index=True), settings
        self.aucs = partial(table_aucs, self._table, settings)

    def median(self) -> float | None:
        score, weight = self._table.score, self._table.weight
        buckets = pd.DataFrame({"low": score, "high": score, "weight": weight})
        return ranking.median_of(buckets[ranking.has_place_in_median(score, weight)])

    def cells_by_rank(self, quantiles: list[float]) -> pd.DataFrame:
        score = self._table.score
        cuts = score.quantile(quantiles, interpolation="lower").sort_values()
        rank = pd.Series(cuts.searchsorted(score)).where(score.notna())
        return self._cells(self._table.drop(columns="decision").assign(**{RANK: rank}), None)

    def cells(self, median: float | None) -> pd.DataFrame:
        return self._cells(self._table, median)

    def _cells(self, table: pd.DataFrame, median: float | None) -> pd.DataFrame:
        # In a nullable type, what is compared with a missing score is missing too, as it is in Spark.
        score = table.score.astype("Float64")
        columns = {**table, "score": score, "median": pd.NA if median is None else median}
        keys = counting.cell_keys(columns, self._settings)
        terms = counting.cell_terms(columns, self._settings)
        parts = pd.DataFrame(keys | terms, copy=False).assign(count=table.get("copies", 1))
        sums = parts.groupby(list(keys), dropna=False, observed=True, sort=False).sum()
        cells = sums.head(counting.MAX_CELLS + 1).reset_index().astype(object)
        records = cells.where(cells.notna(), None).to_numpy().tolist()
        return counting.checked_cells(records, list(cells), self._settings)


ScoredRows = RowsInSpark | RowsOnDriver


@contextmanager
def scored_rows(rows: DataFrame, settings: AuditRequest, count: int | None = None) -> Iterator[ScoredRows]:
    """Of `counting.select_rows`, which are evaluated once. Knowing their `count` saves a query.

    Give it only if groups and outcomes are known to be a few words, and not some long text.
    """
    room, width = collecting.most_bytes(rows.sparkSession), _BYTES_PER_VALUE * len(rows.columns)
    if count is not None and count * width <= room:
        yield RowsOnDriver(rows, settings)
        return
    with collecting.cached(rows):
        fits = count is None and _size(rows, width) <= room
        yield (RowsOnDriver if fits else RowsInSpark)(rows, settings)


def _size(rows: DataFrame, width: int) -> int:
    texts = [name for name, kind in rows.dtypes if kind == "string"]
    return rows.agg(F.sum(F.octet_length(F.concat_ws("", *texts)) + width)).collect()[0][0] or 0
