"""The Spark side of an explanation: the audited rows and their controls, cached for a few passes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.audit import Audit, counting
from spark_fair.audit.settings import AuditRequest
from spark_fair.core.data.passes import Request, Sums
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.explain.design import Control
from spark_fair.engine.arrow_controls import control_sums
from spark_fair.engine.columns import column_type, crossed_column, group_column, number_column
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import Source
from spark_fair.errors import InvalidInputError


def find_controls(
    df: DataFrame, names: Sequence[str], categorical: Sequence[str]
) -> tuple[list[Control], dict[str, Column]]:
    """Each control, and its column under the name that executors read it by. Needs only the schema."""
    controls: list[Control] = []
    columns = {}
    for name in names:
        is_category = name in categorical or not isinstance(column_type(df, name, "controls"), T.NumericType)
        position = sum(control.is_category == is_category for control in controls)
        controls.append(Control(name, position, is_category))
        kind, read = ("category", group_column) if is_category else ("number", number_column)
        columns[f"{kind}{position}"] = read(df, name, "controls")
    return controls, columns


@dataclass(frozen=True)
class _Columns:
    by_name: Mapping[str, Column]

    def columns(self, df: DataFrame) -> dict[str, Column]:
        return dict(self.by_name)


@dataclass(frozen=True)
class ControlData:
    """What `core.explain` runs on. `attributes` says where a block holds each attribute's groups."""

    cached: SparkData
    attributes: dict[str, Control]
    selection_rate: float

    def total(self, request: Request) -> Sums:
        task = partial(control_sums, request.task)
        result = self.cached.over_batches(task, request.description, request.floats)
        weight, denied = (1, np.nan) if result is None else result["totals"]
        if not abs(1 - denied / weight - self.selection_rate) < 1e-9:
            raise InvalidInputError(
                "The rows changed between two passes: the DataFrame gives other rows each time it is "
                "evaluated. Write it to a table and explain that."
            )
        return result["sums"]


@contextmanager
def control_data(
    df: DataFrame, report: Audit, attributes: Sequence[str], controls: Mapping[str, Column]
) -> Iterator[ControlData]:
    """The rows that `report` counted: those with a decision and a weight."""
    settings = AuditRequest(**report.settings)
    rows = counting.select_rows(df, settings, also=controls)
    if settings.decision is None:
        selected = counting.score_keys(settings, report.overall["median_score"])["decision"]
    else:
        decision = group_column(rows, "decision", "decision")
        selected = F.when(decision.isNotNull(), decision.isin(list(report.favorable_values)))
    rows = rows.withColumn("denied", ~selected).where(F.col("denied").isNotNull() & (F.col("weight") > 0))
    columns = {name: F.col(name) for name in controls}
    first = sum(name.startswith("category") for name in controls)
    places = {name: Control(name, position, True) for position, name in enumerate(attributes, first)}
    for name, place in places.items():
        parts = [group_column(rows, part, "sensitive") for part in settings.categories[name]]
        columns[f"category{place.position}"] = crossed_column(parts)
    columns["outcome"] = F.col("score") if settings.score else (~F.col("denied")).cast("double")
    source = Source(
        features=_Columns(columns),
        label="denied",
        weight=settings.weight and "weight",
        sensitive=(),
        intersectional=False,
        probabilities=(),
        continuous=(),
        skip_invalid=False,
        block_bytes=0,
        aggregation_depth=2,
        warm_start_rows=SampleLimits.rows,
        seed=0,
    )
    with SparkData(rows, source, "explain") as cached:
        yield ControlData(cached, places, report.overall["rate"])
