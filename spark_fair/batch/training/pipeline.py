"""From a job's settings to the stages of its pipeline."""

import logging
from typing import Any

from pyspark.sql import DataFrame

from spark_fair.batch.dataset.splits import LABEL, Dataset
from spark_fair.batch.features import FeaturePreparation, FeaturePreparationModel
from spark_fair.batch.io.spelling import find_column, matching_names
from spark_fair.batch.settings.classifier import ClassifierSettings
from spark_fair.batch.training.proxies import warn_of_proxies
from spark_fair.classification import FairHingeClassifier, FairLinearSVC, FairLogisticRegression
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

_CLASSIFIERS: dict[str, Any] = {
    "logistic": FairLogisticRegression,
    "svm": FairLinearSVC,
    "hinge": FairHingeClassifier,
}
_FEATURES = "fair_features"


def fit_preparation(data: Dataset, settings: ClassifierSettings) -> FeaturePreparationModel:
    log.info(
        "Training on %s rows, with %s held out.", *(f"{data.counts[k]:,}" for k in ("train", "held_out"))
    )
    log.info("Features: %s.", ", ".join(data.features))
    for name in settings.categorical:
        if not matching_names(name, data.features):
            raise InvalidInputError(f"--categorical names '{name}', which is not a feature. Drop the flag.")
    preparation = FeaturePreparation(
        inputCols=data.features,
        outputCol=_FEATURES,
        categoricalCols=[find_column(data.train, name, "--categorical") for name in settings.categorical],
        trustedCols=data.features if settings.feature else [],
        minLevelCount=settings.min_level_count,
        maxLevels=settings.max_levels,
    ).fit(data.train)
    warn_of_proxies(data.with_groups(data.train), data.counts["train"], preparation.features, data.attributes)
    return preparation


def prepared(df: DataFrame, data: Dataset, preparation: FeaturePreparationModel) -> DataFrame:
    """Rows as the classifier takes them."""
    return data.with_groups(preparation.transform(df))


def make_classifier(data: Dataset, settings: ClassifierSettings, goal: dict[str, Any]) -> Any:
    """The estimator. Its columns are prefixed, so that they stay clear of the user's own."""
    attributes = data.attributes
    params = {
        **settings.params,
        "featuresCol": _FEATURES,
        "labelCol": LABEL,
        "predictionCol": "fair_prediction",
        "rawPredictionCol": "fair_raw_prediction",
        "probabilityCol": "fair_probability" if settings.classifier == "logistic" else None,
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
