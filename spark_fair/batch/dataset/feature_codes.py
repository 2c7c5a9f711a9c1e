"""Each feature's value as a small whole number, so that one aggregation counts them all."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame

from spark_fair.batch.dataset.feature_columns import MISSING, UNREADABLE, Feature, Number
from spark_fair.batch.dataset.feature_sql import FeatureReader, value_names
from spark_fair.engine import sql

Codes = dict[str, Counter[int]]
"""By column, the rows of each code."""


def count_codes(
    df: DataFrame, features: Sequence[Feature], cuts: Mapping[str, Sequence[float]], by: str | None = None
) -> dict[str | None, Codes]:
    """The features' codes, for each value of the column `by`, or for None.

    A level's code is its slot. A number's is how many of its `cuts` are at or below it.
    """
    codes = [
        _number_code(value, cuts.get(feature.name, ())) if isinstance(feature, Number) else value
        for feature, value in zip(features, value_names(features), strict=True)
    ]
    key = [f"{by} AS key"] if by else []
    reader = FeatureReader(df)
    values = reader.with_values(
        [
            reader.number(each.name) if isinstance(each, Number) else reader.level_code(each)
            for each in features
        ]
    )
    # In two steps, since only a projection keeps its expressions `apart`. The outer form of explode, or
    # Spark would first filter on the array's size, and so code every row twice.
    coded = values.selectExpr(*key, f"array({', '.join(codes)}) AS codes")
    cells = coded.selectExpr(*["key"] * bool(by), "posexplode_outer(codes) AS (position, code)")
    counts: dict[str | None, Codes] = defaultdict(lambda: {feature.name: Counter() for feature in features})
    for *keys, position, code, rows in cells.groupBy(*cells.columns).count().collect():
        counts[keys[0] if by else None][features[position].name][code] = rows
    return counts


def _number_code(value: str, cuts: Sequence[float]) -> str:
    return sql.apart(
        f"CASE WHEN abs({value}) < double('inf') THEN {sql.rank(value, cuts)} "
        f"WHEN {value} IS NULL THEN {MISSING} ELSE {UNREADABLE} END"
    )
