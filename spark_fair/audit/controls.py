"""Audited rows and their controls, cached for the few passes of a regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import counting
from spark_fair.audit.settings import AuditRequest
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.passes import Request, Sums
from spark_fair.core.explain.design import Control
from spark_fair.engine.arrow_controls import control_sums
from spark_fair.engine.columns import (
    HIDDEN,
    crossings,
    number_column,
)
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import Source
from spark_fair.errors import InvalidInputError


@dataclass(frozen=True)
class _Columns:
    by_name: Mapping[str, Column]

    def columns(self, df: DataFrame) -> dict[str, Column]:
        return dict(self.by_name)


def own_controls(controls: Sequence[Control], settings: AuditRequest, attribute: str) -> list[Control]:
    """One attribute may be a control for another, but not for itself."""
    parts = (crossings(settings.sensitive, False) | crossings(settings.sensitive, True))[attribute]
    return [control for control in controls if control.name.lower() not in map(str.lower, parts)]


def expanded(df: DataFrame, count: str | None) -> DataFrame:
    """A row for each person, since a regression's errors and an exact quantile rest on rows."""
    if count is None:
        return df
    copies = number_column(df, count, "count")
    message, is_faulty = counting.count_fault(count, copies)
    if rows := df.where(is_faulty).count():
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
    """`columns` are named as `engine.arrow_controls` reads them."""
    extra = {"_label": label} | ({} if weight is None else {"_weight": weight})
    source = Source(_Columns(columns), "_label", None if weight is None else "_weight")
    return SparkData(rows.withColumns(extra), source, name)
