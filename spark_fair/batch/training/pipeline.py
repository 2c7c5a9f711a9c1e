"""From a job's settings to the stages of its pipeline."""

from typing import Any

from pyspark.sql import DataFrame

from spark_fair.batch.card_inputs import ColumnPreparationModel
from spark_fair.batch.columns.encodings import Category, Number
from spark_fair.batch.dataset.chosen import feature_named
from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.dataset.validity import LABEL
from spark_fair.batch.features import FeaturePreparationModel
from spark_fair.batch.settings.model import ModelSettings
from spark_fair.models.binned.inputs import InputProfile

_FEATURES = "fair_features"
_BY_COLUMN = {"monotone": "--monotone", "specialValues": "--special-values", "reasonText": "--reason-text"}


def preparation_of(data: Dataset, settings: ModelSettings) -> FeaturePreparationModel:
    if settings.kind.is_binned:
        return ColumnPreparationModel(data.learnt)
    words = settings.params.get("reasonText", {}).items()
    reasons = {feature_named(name, data.features, "--reason-text"): text for name, text in words}
    return FeaturePreparationModel(data.learnt, reasons)._set(outputCol=_FEATURES)


def prepared(df: DataFrame, data: Dataset, preparation: FeaturePreparationModel) -> DataFrame:
    """Rows as the estimator takes them."""
    return data.with_groups(preparation.transform(df))


def make_estimator(data: Dataset, settings: ModelSettings, goal: dict[str, Any]) -> Any:
    """The estimator. Its columns are prefixed, so that they stay clear of the user's own."""
    attributes = data.attributes.fitted
    references = {k: group for k, group in data.reference_groups.items() if k not in data.attributes.watched}
    params = {
        **settings.params,
        **(_binned_params(data, settings) if settings.kind.is_binned else {"featuresCol": _FEATURES}),
        "labelCol": LABEL,
        "predictionCol": "fair_prediction",
        "rawPredictionCol": "fair_raw_prediction",
        "probabilityCol": "fair_probability",
        "exposureCol": data.exposure,
        "controlCols": data.controls or None,
        "weightCol": data.weight,
        "sensitiveCols": attributes.categorical or None,
        "continuousSensitiveCols": attributes.continuous or None,
        "groupProbabilityCols": attributes.probabilities or None,
        "referenceGroups": references or None,
        **goal,
    }
    given = {name: value for name, value in params.items() if value is not None and settings.kind.has(name)}
    estimator = settings.kind.estimator(**given)
    if settings.kind.is_binned:
        estimator._profile = _input_profile(data)
    return estimator


def _input_profile(data: Dataset) -> InputProfile:
    columns: dict[str, Any] = data.profile.columns
    categories = [each for each in data.learnt if isinstance(each, Category)]
    return InputProfile(
        data.profile.weighted_rows,
        numbers={each.name: columns[each.name].sketch for each in data.learnt if isinstance(each, Number)},
        levels={each.name: each.rows_by_level(columns[each.name]) for each in categories},
        spellings={each.name: each.binning for each in categories},
    )


def _binned_params(data: Dataset, settings: ModelSettings) -> dict[str, Any]:
    by_column = {
        param: {
            feature_named(name, data.features, flag): value for name, value in settings.params[param].items()
        }
        for param, flag in _BY_COLUMN.items()
        if param in settings.params
    }
    for feature in data.learnt:
        if isinstance(feature, Number) and feature.codes:
            specials = by_column.setdefault("specialValues", {})
            specials[feature.name] = list(dict.fromkeys([*specials.get(feature.name, []), *feature.codes]))
    return {
        **by_column,
        "fixedCols": [
            feature_named(name, data.features, "--fixed-cols")
            for name in settings.params.get("fixedCols", [])
        ],
        "inputCols": [name for name in data.features if name != data.champion],
        "championCol": data.champion,
        "minBinCount": settings.min_level_count,
        "pointsCol": "fair_points",
    }
