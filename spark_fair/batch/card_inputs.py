"""From a table's columns to a scorecard's inputs, read as the linear models' features are.

This module's name and its class's name are file format.
"""

from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.dataset.feature_columns import Category, Number, is_unreadable, number_of
from spark_fair.batch.features import FeaturePreparationModel
from spark_fair.card.binning import OTHER, Levels
from spark_fair.card.definition import Card, Characteristic
from spark_fair.card.lookup import bin_index
from spark_fair.engine.columns import column


class ColumnPreparationModel(FeaturePreparationModel):
    """Rewrites each feature in place: numbers as doubles, and levels in one spelling or as "(other)"."""

    def as_typed(self, df: DataFrame) -> list[Column]:
        """The inputs of a card `with_spellings`, whose reasons can then quote the applicant's own words."""
        return [
            (number_of(df, name) if isinstance(feature, Number) else column(name)).alias(feature.name)
            for feature, name in self._located(df)
        ]

    def is_readable(self, df: DataFrame) -> Column:
        """False if a row has text or an infinity where a number should be."""
        numbers = [number_of(df, name) for feature, name in self._located(df) if isinstance(feature, Number)]
        return ~F.array_contains(F.array(F.lit(False), *map(is_unreadable, numbers)), True)

    def with_spellings(self, card: Card) -> Card:
        """A card that was fitted on this stage's output, made to match every spelling of its levels."""
        categories = {feature.name: feature for feature in self.features if isinstance(feature, Category)}

        def respelled(part: Characteristic) -> Characteristic:
            if not isinstance(part.binning, Levels):
                return part
            category, bins, other = categories[part.column], part.binning.bin_of_text, part.binning.other
            bin_of_slot = [*(bins.get(level, other) for level in category.levels), other]
            spellings = {spelling: bin_of_slot[slot] for spelling, slot in category.slot_of_spelling.items()}
            return replace(part, binning=replace(part.binning, spellings=spellings))

        return replace(card, characteristics=tuple(map(respelled, card.characteristics)))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return dataset.withColumns(
            {
                feature.name: _checked_number(dataset, name)
                if isinstance(feature, Number)
                else _level(dataset, name, feature)
                for feature, name in self._located(dataset)
            }
        )


def _checked_number(df: DataFrame, name: str) -> Column:
    value = number_of(df, name)
    problem = f"spark_fair cannot score column '{name}': a row has text or an infinity there. Mend the row."
    return F.when(is_unreadable(value), F.raise_error(problem)).otherwise(value)


def _level(df: DataFrame, name: str, feature: Category) -> Column:
    slots = bin_index(df, Levels(name, tuple(feature.levels), spellings=feature.slot_of_spelling))
    return F.array(*map(F.lit, [*feature.levels, OTHER, None]))[slots]
