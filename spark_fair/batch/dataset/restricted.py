"""Joining `--sensitive-input`, a restricted table of attributes, to the rows of a job."""

import logging

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.dataset.attributes import group_kinds
from spark_fair.batch.io.addresses import resolve
from spark_fair.batch.io.readings import ReadRequest
from spark_fair.batch.io.spelling import find_column, matching_names
from spark_fair.batch.io.tables import read_table
from spark_fair.batch.settings.groups import AttributeSettings, CsvSettings
from spark_fair.engine.columns import column, group_column
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

MATCHED = "_fair_matched"
_KEY = "_fair_key"


def id_text(df: DataFrame, name: str) -> Column:
    """An id as text, so that 7 in one table is "7" in another, and "7.0" where pandas met a gap."""
    text = F.trim(group_column(df, find_column(df, name, "--id"), "--id"))
    return F.when(text.contains("."), F.regexp_replace(text, r"^([0-9]+)\.0+$", "$1")).otherwise(text)


class RestrictedTable:
    def __init__(self, df: DataFrame, settings: AttributeSettings) -> None:
        """Read the table that goes with `df`, and refuse it if an id repeats."""
        assert settings.sensitive_input and settings.id
        setting = "--sensitive-input"
        address = resolve(
            settings.sensitive_input,
            settings.sensitive_input_format,
            settings.sensitive_input_option,
            setting,
        )
        # It comes from another system, so what was said of --input's layout does not apply to it.
        csv = CsvSettings(missing_value=settings.missing_value, not_missing=settings.not_missing)
        read = read_table(df.sparkSession, [address], csv, ReadRequest(group_kinds(settings)), setting)
        table, self.readings = read.rows, read.readings
        key = find_column(table, settings.id, f"For {setting}, --id")
        self._id = settings.id
        self.columns = [name for name in table.columns if name != key]
        if shared := [name for name in self.columns if matching_names(name, df.columns)]:
            raise InvalidInputError(
                f"--input and {setting} both have a column '{shared[0]}'. Only --id may be in both; "
                "drop or rename the other."
            )
        self._table = table.select(id_text(table, key).alias(_KEY), *map(column, self.columns)).dropna(
            subset=_KEY
        )
        repeated = (
            self._table.groupBy(_KEY).count().where("count > 1").agg(F.count("*"), F.min(_KEY)).collect()[0]
        )
        if repeated[0]:
            raise InvalidInputError(
                f"{setting} has {repeated[0]:,} duplicated id(s) in '{key}', such as '{repeated[1]}'. "
                "A join would count those people twice. Keep one row for each id."
            )

    def join(self, df: DataFrame) -> DataFrame:
        """Every row of `df`, with the restricted columns and MATCHED, which are null where no id matches."""
        keyed = df.withColumn(_KEY, id_text(df, self._id))
        return keyed.join(self._table.withColumn(MATCHED, F.lit(True)), _KEY, "left").drop(_KEY)


def count_unmatched(df: DataFrame) -> int:
    """Report the joined rows whose id the restricted table lacks."""
    rows, matched = df.agg(F.count("*"), F.count(MATCHED)).collect()[0]
    if rows and not matched:
        raise InvalidInputError(
            f"None of the {rows:,} rows has an id that --sensitive-input has. Check that --id is written "
            "alike in both, leading zeros included."
        )
    if matched < rows:
        log.warning(
            "%s of %s rows have an unmatched id: --sensitive-input has no row for it. Their groups are "
            "unknown.",
            f"{rows - matched:,}",
            f"{rows:,}",
        )
    return rows - matched
