"""From a job's settings to the stages of its pipeline."""

import logging
from typing import Any

from pyspark.sql import DataFrame

from spark_fair.batch.card_inputs import ColumnPreparationModel
from spark_fair.batch.dataset.feature_columns import Category
from spark_fair.batch.dataset.splits import LABEL, Dataset
from spark_fair.batch.features import FeaturePreparation, FeaturePreparationModel
from spark_fair.batch.io.spelling import matching_names
from spark_fair.batch.settings.classifier import ClassifierSettings
from spark_fair.batch.training.proxies import warn_of_proxies
from spark_fair.classification import FairHingeClassifier, FairLinearSVC, FairLogisticRegression
from spark_fair.errors import InvalidInputError
from spark_fair.scorecard import FairScorecard

log = logging.getLogger(__name__)

_CLASSIFIERS: dict[str, Any] = {
    "logistic": FairLogisticRegression,
    "svm": FairLinearSVC,
    "hinge": FairHingeClassifier,
    "scorecard": FairScorecard,
}
_FEATURES = "fair_features"
_BY_COLUMN = {"monotone": "--monotone", "specialValues": "--special-values", "reasonText": "--reason-text"}


def fit_preparation(data: Dataset, settings: ClassifierSettings) -> FeaturePreparationModel:
    log.info(
        "Training on %s rows, with %s held out.", *(f"{data.counts[k]:,}" for k in ("train", "held_out"))
    )
    log.info("Features: %s.", ", ".join(data.features))
    champion = data.champion
    preparation = FeaturePreparation(
        inputCols=data.features,
        outputCol=_FEATURES,
        categoricalCols=[_feature(data, name, "--categorical") for name in settings.categorical],
        trustedCols=[name for name in data.features if settings.feature or name == champion],
        minLevelCount=settings.min_level_count,
        maxLevels=settings.max_levels,
    ).fit(data.train)
    if any(feature.name == champion and isinstance(feature, Category) for feature in preparation.features):
        raise InvalidInputError(
            f"--champion needs a score, but '{champion}' is no number. Name another column."
        )
    warn_of_proxies(data.with_groups(data.train), data.counts["train"], preparation.features, data.attributes)
    return ColumnPreparationModel(preparation.features) if settings.classifier == "scorecard" else preparation


def prepared(df: DataFrame, data: Dataset, preparation: FeaturePreparationModel) -> DataFrame:
    """Rows as the classifier takes them."""
    return data.with_groups(preparation.transform(df))


def make_classifier(data: Dataset, settings: ClassifierSettings, goal: dict[str, Any]) -> Any:
    """The estimator. Its columns are prefixed, so that they stay clear of the user's own."""
    attributes = data.attributes
    params = {
        # A night that cannot meet the population scope still gets a model, unless the scope was named.
        "ratioScope": "auto",
        **settings.params,
        **(
            _scorecard_params(data, settings)
            if settings.classifier == "scorecard"
            else {"featuresCol": _FEATURES}
        ),
        "labelCol": LABEL,
        "predictionCol": "fair_prediction",
        "rawPredictionCol": "fair_raw_prediction",
        "probabilityCol": "fair_probability" if settings.has_probability else None,
        "weightCol": data.weight,
        "sensitiveCols": attributes.categorical or None,
        "continuousSensitiveCols": attributes.continuous or None,
        "groupProbabilityCols": attributes.probabilities or None,
        "referenceGroups": data.reference_groups or None,
        **goal,
    }
    return _CLASSIFIERS[settings.classifier](
        **{name: value for name, value in params.items() if value is not None}
    )


def _scorecard_params(data: Dataset, settings: ClassifierSettings) -> dict[str, Any]:
    by_column = {
        param: {_feature(data, name, flag): value for name, value in settings.params[param].items()}
        for param, flag in _BY_COLUMN.items()
        if param in settings.params
    }
    return {
        **by_column,
        "inputCols": [name for name in data.features if name != data.champion],
        "championCol": data.champion,
        "minBinCount": settings.min_level_count,
        "pointsCol": "fair_points",
    }


def _feature(data: Dataset, name: str, flag: str) -> str:
    """The feature that a flag names, however it spells it."""
    if not (matches := matching_names(name, data.features)):
        raise InvalidInputError(
            f"{flag} names '{name}', which is not a feature. Choose from: {', '.join(data.features[:30])}."
        )
    return matches[0]
