"""Figures that need scores in order: the exact median and the AUC. Neither sorts on one machine."""

from collections import defaultdict
from itertools import accumulate

import numpy as np
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from spark_fair.core.fairness.quality import auc
from spark_fair.engine.columns import column, column_type, number_column

_BUCKETS = 4096


def score_column(df: DataFrame, name: str, setting: str) -> Column:
    """A score as doubles, and null where it is missing or NaN.

    Of an ML vector it is element 1. A vector whose size is not 2 gives infinity, which callers refuse.
    """
    if isinstance(column_type(df, name, setting), VectorUDT):
        values = vector_to_array(column(name))
        second = F.when(F.size(values) == 2, values[1]).otherwise(float("inf"))
        score = F.when(column(name).isNotNull(), second)
    else:
        score = number_column(df, name, setting)
    return F.nanvl(score, F.lit(None).cast("double"))


def is_finite(number: Column) -> Column:
    """False for null too. Spark orders NaN above infinity."""
    return F.coalesce(F.abs(number) < float("inf"), F.lit(False))


def exact_median(rows: DataFrame) -> float | None:
    """The median of `score`, each row counting `weight` times. None if there are no scores.

    Each pass narrows a histogram to the bucket that holds the middle, so the driver sees only buckets;
    Spark's own exact percentile gathers every distinct value in one task. Two or three passes are usual.
    """
    score = F.col("score")
    rows = rows.where(is_finite(score) & is_finite(F.col("weight")) & (F.col("weight") > 0))
    # A logarithmic scale needs no first pass for the range. 1100 lifts the least double's log above zero.
    scale = F.coalesce(F.signum(score) * F.floor((F.log2(F.abs(score)) + 1100) * 64), F.lit(0.0))
    buckets = _histogram(rows, scale)
    if not buckets:
        return None
    half, before = sum(bucket.weight for bucket in buckets) / 2, 0.0
    slack = half * 1e-13  # sums of fractional weights are rounded
    next_score = None
    while True:
        ends = list(accumulate((bucket.weight for bucket in buckets), initial=before))
        at = next((i for i, end in enumerate(ends[1:]) if end >= half - slack), len(buckets) - 1)
        middle, before = buckets[at], ends[at]
        if at + 1 < len(buckets):
            next_score = buckets[at + 1].low
        if ends[at + 1] <= half + slack and next_score is not None:
            return float(middle.high / 2 + next_score / 2)
        if middle.low == middle.high:
            return float(middle.low)
        position = F.floor((score - middle.low) / (middle.high - middle.low) * _BUCKETS)
        inside = rows.where(score.between(middle.low, middle.high))
        buckets = _histogram(inside, score if middle.rows <= _BUCKETS else position)


def _histogram(rows: DataFrame, bucket: Column) -> list[Row]:
    sums = rows.groupBy(bucket.alias("bucket")).agg(
        F.min("score").alias("low"),
        F.max("score").alias("high"),
        F.sum("weight").alias("weight"),
        F.count(F.lit(1)).alias("rows"),
    )
    return sorted(sums.collect(), key=lambda row: row.low)


def auc_by_key(rows: DataFrame) -> dict[str, float]:
    """For each `key`, the chance that a `positive` row has a higher `score` than another; ties count half.

    Rows count `weight` times. A key that lacks either kind of row is left out.
    """
    positive, weight = F.col("positive"), F.col("weight")
    ties = rows.groupBy("key", "score").agg(
        F.sum(F.when(positive, weight).otherwise(0.0)).alias("positives"),
        F.sum(F.when(~positive, weight).otherwise(0.0)).alias("negatives"),
    )
    # Pairs within a range of scores are counted where the range lies, and pairs across ranges below.
    ranges = ties.repartitionByRange("key", "score").withColumn("range", F.spark_partition_id())
    so_far = Window.partitionBy("key", "range").orderBy("score").rowsBetween(Window.unboundedPreceding, 0)
    beaten = F.sum("negatives").over(so_far) - F.col("negatives") / 2
    parts = (
        ranges.withColumn("wins", F.col("positives") * beaten)
        .groupBy("key", "range")
        .agg(*(F.sum(name).alias(name) for name in ("wins", "positives", "negatives")))
        .collect()
    )
    by_key = defaultdict(list)
    for part in sorted(parts, key=lambda part: part.range):
        by_key[part.key].append((part.negatives, part.positives, part.wins))
    aucs = {key: float(auc(*np.transpose(sums))) for key, sums in by_key.items()}
    return {key: value for key, value in aucs.items() if not np.isnan(value)}
