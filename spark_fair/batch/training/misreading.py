"""Whether an earlier version would misread tonight's rows. It would then be too easy to beat."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.io.missing_values import MissingValues, saved_missing
from spark_fair.batch.io.numbers import PERCENT
from spark_fair.batch.io.profile import trimmed
from spark_fair.batch.io.readings import Reading, saved_readings
from spark_fair.batch.io.spelling import matching_names
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.engine.columns import quoted
from spark_fair.errors import InvalidInputError

_OR_PROMOTE = "or review the new version and promote it with `spark-fair models promote`."


def check_readings(manifest: dict[str, Any], data: Dataset, settings: CsvSettings) -> None:
    readings, dropped = saved_readings(manifest), {}
    named = saved_missing(manifest, CsvSettings())["missing_value"]
    for name in sorted(readings.keys() & manifest["input"]["needed"]):
        for match in matching_names(name, list(data.readings)):
            then, now = readings[name], data.readings[match]
            if _is_on_another_scale(then, now, settings):
                raise InvalidInputError(
                    f"It read '{name}' as {then.describe()}, and these rows have it as {now.describe()}. "
                    f"Write the column as before, {_OR_PROMOTE}"
                )
            if match in data.held_out.columns:
                words = {*named, *then.missing} - {*settings.missing_value, *now.missing}
                dropped[match] = MissingValues.of(words)
    _refuse_placeholders(data.held_out, dropped)


def _is_on_another_scale(then: Reading, now: Reading, settings: CsvSettings) -> bool:
    if not (then.is_numeric and now.is_numeric):
        return now.is_numeric and now.unit is not None
    return (then.unit == PERCENT) != (now.unit == PERCENT) and settings.percent_as != "points"


def _refuse_placeholders(rows: DataFrame, placeholders: Mapping[str, MissingValues]) -> None:
    examples = {}
    for name, missing in placeholders.items():
        value, type = quoted(name), rows.schema[name].dataType
        if isinstance(type, T.StringType) and missing.words:
            examples[name] = f"max(IF({missing.is_missing_text(trimmed(value))}, {value}, NULL))"
        elif isinstance(type, T.NumericType) and missing.codes:
            examples[name] = f"string(max(IF({missing.code_in_number(value)} IS NULL, NULL, {value})))"
    found = rows.selectExpr(*examples.values()).collect()[0] if examples else ()
    for name, text in zip(examples, found, strict=True):
        if text:
            raise InvalidInputError(
                f"It read '{text}' in '{name}' as no value, and these rows have it as a value. "
                f"Name it with --missing-value, {_OR_PROMOTE}"
            )
