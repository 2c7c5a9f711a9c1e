"""From a table's columns to an additive model's inputs.

This module's name and its class's name are file format.
"""

from dataclasses import replace
from typing import Any, Self

from pyspark.sql import DataFrame

from spark_fair.additive.binning import OTHER, Binning, Levels
from spark_fair.additive.definition import Additive
from spark_fair.batch.columns.encodings import Category, Feature, Number
from spark_fair.batch.columns.reader import FeatureReader, is_unreadable
from spark_fair.batch.features import FeaturePreparationModel
from spark_fair.engine import sql
from spark_fair.engine.columns import quoted


class ColumnPreparationModel(FeaturePreparationModel):
    """Rewrites each feature in place: numbers as doubles, and levels in one spelling or as "(other)"."""

    def completed(self, model: Any) -> tuple[Self, Any]:
        """The card is made to match every spelling of its levels, so that it can do without this stage."""
        categories = {feature.name: feature for feature in self.features if isinstance(feature, Category)}

        def respelled(binning: Binning) -> Binning:
            if not isinstance(binning, Levels):
                return binning
            own, bins = categories[binning.column].binning, binning.bin_of_text
            spellings = {
                text: bins.get(own.levels[slot], binning.other) for text, slot in own.spellings.items()
            }
            return replace(binning, spellings=spellings, is_exact=own.is_exact)

        return self, model._respelled(respelled)

    def additive(self, model: Any) -> Additive:
        return model._additive

    def for_fit(self, df: DataFrame) -> DataFrame:
        return self.transform(df)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        reader = FeatureReader(dataset)
        columns = {name.lower(): quoted(name) for name in dataset.columns}
        columns |= {
            each.name.lower(): f"{_rewritten(reader, each)} AS {quoted(each.name)}" for each in self.features
        }
        return dataset.selectExpr(*columns.values())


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
