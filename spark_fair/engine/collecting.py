"""Bringing a bounded number of rows to the driver."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from spark_fair.engine import jvm

_MOST_BYTES = 64 << 20
_FIRST_ROWS = 10_000
_LARGE_BYTES = 2 << 20


@contextmanager
def cached(df: DataFrame) -> Iterator[DataFrame]:
    with ExitStack() as cache:
        with suppress(PySparkException):  # serverless platforms refuse to cache
            cache.callback(df.persist().unpersist)
        yield df


def cached_sums(sums: DataFrame) -> AbstractContextManager[DataFrame]:
    """Of an aggregation, whose cache would otherwise keep all the shuffle's partitions, each a task."""
    spark = sums.sparkSession
    return cached(sums.coalesce(2 * spark.sparkContext.defaultParallelism) if jvm.has_jvm(spark) else sums)


def most_bytes(spark: SparkSession) -> int:
    """How much `to_pandas` may be asked for."""
    limit = jvm.max_result_bytes(spark) if jvm.has_jvm(spark) else 0
    return min(_MOST_BYTES, limit // 2) if limit else _MOST_BYTES


def to_pandas(df: DataFrame) -> pd.DataFrame:
    """All the rows, by one job and through Arrow, whatever the session's settings. Text is categorical."""
    frame: Any = df
    if hasattr(type(df), "toArrow"):
        table = frame.toArrow()
    elif jvm.has_jvm(df.sparkSession):  # Spark 3.5
        batches = frame._collect_as_arrow()
        table = pa.Table.from_batches(batches, None if batches else to_arrow_schema(df.schema))
    else:
        table = frame._to_table()[0]
    return table.to_pandas(strings_to_categorical=True, use_threads=False)


def distinct_in_first_rows(df: DataFrame) -> dict[str, int]:
    """Of each column, so that an identifier is told from a category without reading a large table.

    It is empty for a small table, and where the first rows cost as much as all of them, as after a join.
    """
    if not (df.columns and jvm.has_jvm(df.sparkSession)):
        return {}
    size = jvm.scanned_bytes(df)
    if size is None or size < _LARGE_BYTES:
        return {}
    return pd.DataFrame(df.head(_FIRST_ROWS), columns=df.columns).nunique().to_dict()
