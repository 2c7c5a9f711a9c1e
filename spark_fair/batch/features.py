"""From a table's columns to one feature vector, with native Spark expressions only.

This module's name, its classes' names and their saved state are file format.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.ml.feature import OneHotEncoder, VectorAssembler
from pyspark.ml.param.shared import HasOutputCol
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.additive.definition import Additive, Effect
from spark_fair.additive.linear import LinearTerms
from spark_fair.batch.columns.checks import not_a_feature
from spark_fair.batch.columns.encodings import (
    Category,
    Feature,
    FeatureReader,
    Number,
    is_unreadable,
    value_names,
)
from spark_fair.batch.columns.learning import FeatureRules, learn_features
from spark_fair.batch.columns.profile import profile_rows
from spark_fair.batch.runtime import failures
from spark_fair.batch.settings.groups import MAX_LEVELS, MIN_LEVEL_COUNT
from spark_fair.core.binning.bins import SIGMAS, Intervals
from spark_fair.engine import sql
from spark_fair.engine.persistence import Savable
from spark_fair.errors import InvalidInputError
from spark_fair.models.shared import param_checks as check
from spark_fair.models.shared.declaration import NamedParams, param


class FeaturePreparation(Estimator, NamedParams, Savable):
    """Learns a mean for each number, and the levels of each category. Refuses identifiers and dates."""

    inputCols, getInputCols, setInputCols = param(check.names, "the columns to prepare", default=[])
    outputCol, getOutputCol, setOutputCol = param(check.name, "the column of vectors", default="features")
    categoricalCols, getCategoricalCols, setCategoricalCols = param(
        check.names, "categories, whatever they look like", default=[]
    )
    trustedCols, getTrustedCols, setTrustedCols = param(
        check.names, "numbers that are never taken for identifiers", default=[]
    )
    minLevelCount, getMinLevelCount, setMinLevelCount = param(
        check.whole(0), "levels with fewer rows are pooled", default=MIN_LEVEL_COUNT
    )
    maxLevels, getMaxLevels, setMaxLevels = param(
        check.whole(0), "levels beyond the most frequent so many are pooled", default=MAX_LEVELS
    )

    def _fit(self, dataset: DataFrame) -> "FeaturePreparationModel":
        reader = FeatureReader(dataset)
        rules = FeatureRules(
            names=self.getInputCols(),
            categorical=self.getCategoricalCols(),
            trusted=self.getTrustedCols(),
            min_level_count=self.getMinLevelCount(),
            max_levels=self.getMaxLevels(),
        )
        if (profile := profile_rows(dataset, rules.plan(reader))) is None:
            raise InvalidInputError("There are no rows to learn the features from.")
        with failures.gathered():
            learnt = learn_features(reader, profile, rules)
            for name in learnt.dates:
                failures.report(not_a_feature(name, "it holds dates"))
        return FeaturePreparationModel(learnt.features)._set(outputCol=self.getOutputCol())


class FeaturePreparationModel(Model, HasOutputCol, Savable):
    """Adds the vector. Its slots are "column", "column=level", "column=(other)" and "column=(missing)".

    A missing number becomes its `filling`. An unseen level joins "(other)", or sets no slot if training
    pooled nothing. Text or infinity where a number should be becomes NaN, which no classifier here accepts.
    """

    _format_version = 3

    def __init__(
        self, features: list[Feature] | None = None, reasons: Mapping[str, str] | None = None
    ) -> None:
        """`reasons` are a linear model's words for some columns."""
        super().__init__()
        self.features, self.reasons = features or [], dict(reasons or {})

    @property
    def slotNames(self) -> list[str]:
        return [slot for feature in self.features for slot in feature.slots]

    @property
    def slotInputs(self) -> list[str]:
        """The input column behind each slot."""
        return [feature.name for feature in self.features for _ in feature.slots]

    def completed(self, model: Any) -> Self:
        """This stage as it is stored with the model that was fitted on it.

        Where training met no blank, a blank counts as the column's worst value, so it can never help.
        """
        twin, weights = self.copy(), model._terms().benefits
        twin.features = [_with_worst_blank(feature, weights[slots]) for feature, slots in self._slots()]
        return twin

    def additive(self, model: Any) -> Additive:
        """The two stages as one form, on the table's own columns."""
        terms: LinearTerms = model._terms()
        effects = [_effect(terms, feature, slots) for feature, slots in self._slots()]
        return terms.card([replace(each, reason=self.reasons.get(each.column)) for each in effects])

    def _slots(self) -> Iterator[tuple[Feature, list[int]]]:
        start = 0
        for feature in self.features:
            yield feature, list(range(start, start := start + len(feature.slots)))

    def for_fit(self, df: DataFrame) -> DataFrame:
        """`transform` for readable rows, several times faster. Only a fit takes its vector, a bare struct."""
        reader, width = FeatureReader(df), len(self.slotNames)
        slots: list[str] = []
        indices: list[str] = []
        stored: list[str] = []
        for (feature, own), value in zip(self._slots(), value_names(self.features), strict=True):
            if isinstance(feature, Number):
                slots += (numbers := _number_slots(reader, feature, value))
                indices += map(str, own)
                stored += numbers
            elif own:
                indices.append(_by_bin(feature, value, [str(slot) for slot in own], no_slot=str(own[0])))
                stored.append(_by_bin(feature, value, ["1D"] * len(own), no_slot="0D"))
                slots += (f"double({indices[-1]} = {slot})" for slot in own)
        if 1.5 * len(stored) < width:  # as MLlib chooses
            layout = f"'type', 0Y, 'size', {width}, 'indices', array({', '.join(indices)})"
        else:
            layout, stored = "'type', 1Y, 'size', int(NULL), 'indices', CAST(NULL AS array<int>)", slots
        vector = F.expr(f"named_struct({layout}, 'values', array({', '.join(stored)}))").alias(
            self.getOutputCol(), metadata=self._metadata()
        )
        return reader.with_values([*map(reader.value, self.features)]).select("*", vector)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        reader, output = FeatureReader(dataset), self.getOutputCol()
        parts, columns = [], []
        encoded: dict[str, str] = {}
        for feature, value in zip(self.features, value_names(self.features), strict=True):
            if isinstance(feature, Number):
                filled, *flags = _number_slots(reader, feature, value)
                for index, slot in enumerate(
                    [f"if({is_unreadable(value)}, double('nan'), {filled})", *flags]
                ):
                    parts.append(f"{value}_{index}")
                    columns.append(F.expr(f"{slot} AS {parts[-1]}"))
            elif count := len(feature.slots):
                # One index past the slots stands for "none of them"; the encoder drops the last.
                index_of = _by_bin(feature, value, [f"{slot}D" for slot in range(count)], no_slot=f"{count}D")
                size = {"ml_attr": {"type": "nominal", "num_vals": count + 1}}
                columns.append(F.expr(index_of).alias(f"{value}_index", metadata=size))
                parts.append(encoded.setdefault(f"{value}_index", f"{value}_hot"))
        rows = reader.with_values([*map(reader.value, self.features)]).select("*", *columns)
        if encoded:
            # With the sizes in the metadata, `fit` reads no data.
            encoder = OneHotEncoder(inputCols=list(encoded), outputCols=list(encoded.values()), dropLast=True)
            rows = encoder.fit(rows).transform(rows)
        rows = VectorAssembler(inputCols=parts, outputCol=output, handleInvalid="keep").transform(rows)
        return rows.drop(*value_names(self.features), *parts, *encoded).withMetadata(output, self._metadata())

    def _metadata(self) -> dict[str, Any]:
        slots = [{"idx": index, "name": name} for index, name in enumerate(self.slotNames)]
        return {"ml_attr": {"attrs": {"numeric": slots}, "num_attrs": len(slots)}}

    def _saved_state(self) -> dict[str, Any]:
        kinds = {Number: "number", Category: "category"}
        features = [{"kind": kinds[type(feature)], **asdict(feature)} for feature in self.features]
        return {"features": features, "reasons": self.reasons}

    @classmethod
    def _from_saved_state(cls, state: dict[str, Any], format_version: int) -> Self:
        kinds: dict[str, Any] = {"number": Number, "category": Category}
        features = [kinds[saved.pop("kind")](**saved) for saved in state["features"]]
        for upgrade in (_from_version_1, _from_version_2)[format_version - 1 :]:
            features = [upgrade(each) if isinstance(each, Category) else each for each in features]
        return cls(features, state.get("reasons"))


def _number_slots(reader: FeatureReader, feature: Number, value: str) -> list[str]:
    """One for each of `feature.slots`, from its `value`. The first is not finite if it is unreadable."""
    code = reader.missing_code(feature.name) or "double(NULL)"
    return [
        f"coalesce({value}, {sql.double(feature.filling)})",
        *[f"double({value} IS NULL)"] * feature.has_missing,
        *(f"double({code} <=> {sql.double(each)})" for each in feature.codes),
    ]


def _by_bin(feature: Category, index: str, values: Sequence[str], no_slot: str) -> str:
    """Which of `values`, one for each of the feature's slots, a row's bin has."""
    by_bin = (no_slot if slot is None else values[slot] for slot in feature.slot_of_bin)
    return f"array({', '.join(by_bin)})[{index}]"


def _with_worst_blank(feature: Feature, weights: np.ndarray) -> Feature:
    if feature.has_missing:
        return feature
    if isinstance(feature, Number):
        return replace(feature, blank=min(feature.range, key=lambda end: end * weights[0]))
    return replace(feature, blank=int(weights.argmin()))


def _effect(terms: LinearTerms, feature: Feature, slots: list[int]) -> Effect:
    weights = terms.weights[slots].tolist()
    if isinstance(feature, Category):
        by_bin = [0.0 if slot is None else weights[slot] for slot in feature.slot_of_bin]
        return terms.effect(feature.binning, slots, by_bin)
    slope, *flags = weights
    missing = slope * feature.filling + (flags.pop(0) if feature.has_missing else 0.0)
    by_bin = [slope * feature.mean, *(missing + flag for flag in flags), missing]
    binning = Intervals(feature.name, (), tuple(feature.codes))
    return terms.effect(binning, slots, by_bin, slope=slope, center=feature.mean)


def _from_version_2(feature: Category) -> Category:
    """It kept a final sigma."""
    spellings = {text.replace(*SIGMAS): slot for text, slot in feature.slot_of_spelling.items()}
    return replace(feature, slot_of_spelling=spellings)


def _from_version_1(feature: Category) -> Category:
    """It took "Plan 2.0" for "Plan 2", and was fitted so. It did not remember every rare level."""
    padded = {
        spelling + zeros: slot
        for spelling, slot in feature.slot_of_spelling.items()
        if re.search(r"\d$", spelling) and not re.fullmatch(r"-?\d+", spelling)
        for zeros in (".0", ".00", ".000")
    }
    spellings = feature.slot_of_spelling | padded | feature.slot_of_spelling
    return replace(feature, slot_of_spelling=spellings, unseen_share=float(feature.has_other))
