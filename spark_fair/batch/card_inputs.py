"""From a table's columns to an additive model's inputs.

This module's name and its class's name are file format.
"""

from collections.abc import Callable
from typing import Any, Self

from pyspark.sql import DataFrame

from spark_fair.additive.definition import Additive
from spark_fair.batch.columns.encodings import Category, Feature, FeatureReader, Number, is_unreadable
from spark_fair.batch.features import FeaturePreparationModel
from spark_fair.core.binning.bins import OTHER
from spark_fair.engine import sql
from spark_fair.engine.columns import quoted


class ColumnPreparationModel(FeaturePreparationModel):
    """Rewrites each feature in place: numbers as doubles, and levels in one spelling or as "(other)"."""

    def completed(self, model: Any) -> Self:
        return self

    def additive(self, model: Any) -> Additive:
        return model._additive

    def for_fit(self, df: DataFrame) -> DataFrame:
        """Levels stay as they are written, since the bins know every spelling."""
        return self._replaced(df, _as_written)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self._replaced(dataset, _rewritten)

    def _replaced(self, df: DataFrame, value: Callable[[FeatureReader, Feature], str]) -> DataFrame:
        reader, columns = FeatureReader(df), {name.lower(): quoted(name) for name in df.columns}
        columns |= {
            each.name.lower(): f"{value(reader, each)} AS {quoted(each.name)}" for each in self.features
        }
        return df.selectExpr(*columns.values())


def _as_written(reader: FeatureReader, feature: Feature) -> str:
    return reader.text(feature.name) if isinstance(feature, Category) else card_input(reader, feature)


def card_input(reader: FeatureReader, feature: Feature) -> str:
    """A level is left as it was written, for a reason to quote. A code that is kept apart has its own bin."""
    if isinstance(feature, Category):
        return quoted(reader.located(feature.name))
    number, code = reader.number(feature.name), reader.missing_code(feature.name)
    if not (feature.codes and code):
        return number
    return f"if({code} IN ({sql.doubles(feature.codes)}), {code}, {number})"


def is_readable(reader: FeatureReader, features: list[Feature]) -> str:
    """False if a row has text or an infinity where a number should be."""
    numbers = [reader.number(feature.name) for feature in features if isinstance(feature, Number)]
    return f"{sql.total([f'int({is_unreadable(number)})' for number in numbers])} = 0"


def _rewritten(reader: FeatureReader, feature: Feature) -> str:
    if isinstance(feature, Category):
        return f"array({sql.texts([*feature.levels, OTHER])}, NULL)[{reader.value(feature)}]"
    value = card_input(reader, feature)
    problem = (
        f"spark_fair cannot score column '{feature.name}': a row has text or an infinity there. Mend the row."
    )
    return f"if({is_unreadable(value)}, raise_error({sql.text(problem)}), {value})"
