"""Each feature's value as a small whole number, so that one aggregation counts them all."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.dataset.feature_columns import Category, Number, is_unreadable, level_of, number_of
from spark_fair.batch.io.spelling import find_column

MISSING, UNSEEN, UNREADABLE = -1, -2, -3

Codes = dict[str, Counter[int]]
"""By column, the rows of each code."""


def value_of(df: DataFrame, feature: Number | Category) -> Column:
    name = find_column(df, feature.name, "The model")
    return number_of(df, name) if isinstance(feature, Number) else level_of(df, name)


def slot_of(feature: Category, level: Column) -> Column:
    """Null for a level that training did not see."""
    return F.try_element_at(
        F.from_json(F.lit(json.dumps(feature.slot_of_spelling)), "map<string,int>"), level
    )


def with_codes(
    df: DataFrame, features: Sequence[Number | Category], cuts: Mapping[str, Sequence[float]]
) -> tuple[DataFrame, dict[str, str]]:
    """Add a column of codes for each feature, and say which is whose.

    A level's code is its slot. A number's is how many of its `cuts` are at or below it.
    """
    names = {feature.name: f"_fair_code{index}" for index, feature in enumerate(features)}
    # In two steps, so that text is parsed once and not once for each cut.
    values = df.withColumns({names[feature.name]: value_of(df, feature) for feature in features})
    codes = {
        name: _number_code(name, cuts.get(feature.name, ()))
        if isinstance(feature, Number)
        else F.when(F.col(name).isNull(), MISSING).otherwise(
            F.coalesce(slot_of(feature, F.col(name)), F.lit(UNSEEN))
        )
        for feature, name in zip(features, names.values(), strict=True)
    }
    return values.withColumns(codes), names


def _number_code(name: str, cuts: Sequence[float]) -> Column:
    # As SQL, since each step of a chain of Columns is a call to the JVM.
    below = " + ".join(f"int({name} >= {cut!r}D)" for cut in cuts) or "0"
    value = F.col(name)
    return F.when(value.isNull(), MISSING).when(is_unreadable(value), UNREADABLE).otherwise(F.expr(below))


def count_codes(df: DataFrame, columns: Mapping[str, str], by: str | None = None) -> dict[str | None, Codes]:
    """For each value of the column `by` (or for None), the codes of `columns`, in one aggregation."""
    names = list(columns)
    key = F.col(by) if by else F.lit(None).cast("string")
    cells = df.select(key.alias("key"), F.posexplode(F.array(*columns.values())).alias("index", "code"))
    counts: dict[str | None, Codes] = defaultdict(lambda: {name: Counter() for name in names})
    for value, index, code, rows in cells.groupBy("key", "index", "code").count().collect():
        counts[value][names[index]][code] = rows
    return counts
