"""The rows of a job that compares groups: input, restricted attributes, derived columns, selection."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from spark_fair.batch.data.expressions import add_derived
from spark_fair.batch.data.restricted import RestrictedTable
from spark_fair.batch.data.selection import select_rows
from spark_fair.batch.settings.groups import AttributeSettings
from spark_fair.batch.tables.csv_table import ColumnKind
from spark_fair.batch.tables.sources import read_input


@dataclass(frozen=True)
class Loaded:
    """`rows` are selected and completed. `as_read` is the input before any of that."""

    rows: DataFrame
    as_read: DataFrame
    restricted: RestrictedTable | None


def load(spark: SparkSession, settings: AttributeSettings, kinds: dict[str, ColumnKind]) -> Loaded:
    known: dict[str, ColumnKind] = {**dict.fromkeys(settings.band, "integer"), **kinds}
    if settings.id:
        known[settings.id] = "id"
    as_read = read_input(spark, settings, known)
    restricted = RestrictedTable(as_read, settings) if settings.sensitive_input else None
    return Loaded(select_rows(complete(as_read, restricted, settings), settings), as_read, restricted)


def complete(df: DataFrame, restricted: RestrictedTable | None, settings: AttributeSettings) -> DataFrame:
    """Add the restricted columns, then the derived ones, which may use them."""
    return add_derived(restricted.join(df) if restricted else df, settings.derive)
