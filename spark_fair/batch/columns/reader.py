"""Reading a table's feature columns as a model does, and counting their values, in Spark SQL."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.additive.lookup import bin_sql, folded_sql, level_code
from spark_fair.batch.columns.encodings import MISSING, UNREADABLE, Category, Feature, Number
from spark_fair.batch.io.numbers import parse_number_sql
from spark_fair.batch.io.readings import code_column
from spark_fair.batch.io.spelling import find_column
from spark_fair.engine import sql
from spark_fair.engine.columns import group_sql, quoted

Codes = dict[str, Counter[int]]
"""By column, the rows of each code."""


class FeatureReader:
    """SQL for the features of one table, whose columns may be spelt and typed otherwise than in training."""

    def __init__(self, df: DataFrame) -> None:
        self._df = df
        self._types = {field.name: field.dataType for field in df.schema.fields}

    def located(self, name: str) -> str:
        return name if name in self._types else find_column(self._df, name, "The model")

    def type_of(self, name: str) -> T.DataType:
        return self._types[self.located(name)]

    def text(self, name: str) -> str:
        """Null where it is missing."""
        if isinstance(kind := self.type_of(name), T.NullType):
            return "string(NULL)"
        return group_sql(self.located(name), kind, "A feature")

    def number(self, name: str) -> str:
        """A double: null where it is missing, and NaN where it is text."""
        kind, value = self.type_of(name), f"double({quoted(self.located(name))})"
        if isinstance(kind, T.DoubleType | T.FloatType):
            return f"nanvl({value}, NULL)"
        if isinstance(kind, T.NumericType | T.BooleanType | T.NullType):
            return value
        return parse_number_sql(f"trim({self.text(name)})")

    def missing_code(self, name: str) -> str | None:
        """The code that a missing number was written as, if the table's reader kept such codes."""
        companion = code_column(self.located(name))
        return quoted(companion) if companion in self._types else None

    def level_code(self, feature: Category) -> str:
        """A slot, MISSING or UNSEEN. Rare levels have the code after the last level's."""
        own = replace(feature.binning, column=self.located(feature.name))
        otherwise = str(feature.unknown_code)
        if rare := [text for text, slot in feature.slot_of_spelling.items() if slot == own.other]:
            folded = folded_sql(self.text(feature.name), feature.is_exact)
            otherwise = f"if({folded} IN ({sql.texts(rare)}), {own.other}, {otherwise})"
        return level_code(self._df, own, str(MISSING), otherwise)

    def value(self, feature: Feature) -> str:
        """Its `number`, or the position of its level's bin."""
        if isinstance(feature, Number):
            return self.number(feature.name)
        return bin_sql(self._df, replace(feature.binning, column=self.located(feature.name)))

    def with_values(self, values: Sequence[str]) -> DataFrame:
        """The table, and these under `value_names`."""
        return self._df.selectExpr("*", *map("{} AS {}".format, values, value_names(values)))


def value_names(features: Sized) -> list[str]:
    return [f"_fair_value{position}" for position in range(len(features))]


def is_unreadable(number: str) -> str:
    return f"(abs({number}) >= double('inf')) <=> true"  # Spark sorts NaN above infinity


def number_of(df: DataFrame, name: str) -> Column:
    return F.expr(FeatureReader(df).number(name))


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
