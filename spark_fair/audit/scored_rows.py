"""Audited rows that have a score, whose median and AUCs need them in order.

Rows that fit in a bounded part of the driver's memory are brought there by one query. More stay in Spark's
cache, and take a few passes. Both give the same figures, by the rules of `counting`, `ranking` and `aucs`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import counting, ranking
from spark_fair.audit.aucs import group_aucs, table_aucs
from spark_fair.audit.settings import AuditRequest
from spark_fair.engine import collecting
from spark_fair.engine.columns import group_column

RANK = "decision_rank"

_BYTES_PER_VALUE = 16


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
