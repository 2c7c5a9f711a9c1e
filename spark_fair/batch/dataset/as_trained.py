"""Reading new rows as a stored version's training rows were read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from spark_fair.batch.columns.encodings import Category, Feature
from spark_fair.batch.io.missing_values import saved_missing
from spark_fair.batch.io.readings import Reading, saved_readings
from spark_fair.batch.settings.groups import MISSING_VALUES, CsvSettings

S = TypeVar("S", bound=CsvSettings)


def with_trainings_missing(settings: S, manifest: dict[str, Any]) -> S:
    """A placeholder such as -999 must not become a number just because tonight's flags omit it."""
    return settings.model_copy(update=saved_missing(manifest, settings))


def trained_readings(manifest: dict[str, Any], features: Sequence[Feature]) -> dict[str, Reading]:
    """A word such as NA that the model learnt as a level stays one, in any format."""
    readings = saved_readings(manifest)
    for feature in features:
        if isinstance(feature, Category) and (reading := readings.get(feature.name)):
            levels = {*reading.kept_words, *map(str.lower, feature.slot_of_spelling)}
            kept = [word for word in map(str.lower, MISSING_VALUES) if word in levels]
            readings[feature.name] = replace(reading, kept_words=kept)
    return readings
