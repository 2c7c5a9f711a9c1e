"""The readings that are kept with a model: what training adds to them, and how two nights' differ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.batch.dataset.feature_columns import Category, Feature
from spark_fair.batch.io.cell_sql import trimmed
from spark_fair.batch.io.column_cells import Sizes
from spark_fair.batch.io.missing_values import MissingValues
from spark_fair.batch.io.numbers import PERCENT
from spark_fair.batch.io.readings import Reading
from spark_fair.engine.columns import quoted


def completed_readings(
    readings: Mapping[str, Reading], learnt: list[Feature], sample: pd.DataFrame, missing: Sequence[str]
) -> dict[str, Reading]:
    completed = {name: _with_sizes(reading, sample.get(name)) for name, reading in readings.items()}
    words = MissingValues.of(missing).words
    for feature in learnt:
        if isinstance(feature, Category) and feature.name in completed:
            kept = [word for word in words if word in feature.slot_of_spelling]
            completed[feature.name] = replace(completed[feature.name], kept_words=kept)
    return completed


def is_read_otherwise(earlier: Reading, now: Reading, rows: int) -> bool:
    """Whether values read as `now` would mislead a model that was trained on values read as `earlier`."""
    if not (earlier.is_numeric and now.is_numeric):
        return now.is_numeric and now.unit is not None
    if (earlier.unit == PERCENT) == (now.unit == PERCENT) or not now.typical:
        return False
    sizes = Sizes(rows, math.log(now.typical), now.spread)
    return not (earlier.typical and sizes.are_like(earlier.typical, earlier.spread))


def find_placeholder(rows: DataFrame, placeholders: Mapping[str, MissingValues]) -> tuple[str, str] | None:
    """A column that still holds one of its `placeholders` as a value, and that value."""
    examples = {}
    for name, missing in placeholders.items():
        value, type = quoted(name), rows.schema[name].dataType
        if isinstance(type, T.StringType) and missing.words:
            examples[name] = f"max(IF({missing.is_missing_text(trimmed(value))}, {value}, NULL))"
        elif isinstance(type, T.NumericType) and missing.codes:
            examples[name] = f"string(max(IF({missing.is_code(value, type)}, {value}, NULL)))"
    found = rows.selectExpr(*examples.values()).collect()[0] if examples else ()
    return next(((name, text) for name, text in zip(examples, found, strict=True) if text), None)


def _with_sizes(reading: Reading, sampled: pd.Series | None) -> Reading:
    """So that a percent sign on new rows can be judged, though training's source had plain numbers."""
    if reading.typical or sampled is None or sampled.dtype.kind != "f":
        return reading
    sizes = sampled.abs()
    logs = np.log(sizes[(sizes > 0) & (sizes < np.inf)].to_numpy())
    return (
        replace(reading, typical=float(np.exp(logs.mean())), spread=float(logs.std()))
        if len(logs)
        else reading
    )
