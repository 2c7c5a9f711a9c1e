"""Fitting and measuring every point of a path on one cached copy of the rows."""

import warnings
from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame

from spark_fair.core.comparison import Comparison
from spark_fair.core.data.passes import Sums
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import Source, flatten
from spark_fair.errors import InvalidInputError, SparkFairWarning
from spark_fair.stages.estimator import FairEstimator, model_of, request_of
from spark_fair.stages.fitting import fitting
from spark_fair.tradeoff.measures import Measures
from spark_fair.tradeoff.result import Tradeoff

DEFAULT_FACTORS = tuple(tenths / 10 for tenths in range(10, -1, -1))
MAX_POINTS = 200


def tradeoff(
    estimator: FairEstimator[Any],
    train: DataFrame,
    validation: DataFrame | None = None,
    *,
    factors: Iterable[float] | None = None,
    ratios: Iterable[float] | None = None,
) -> Tradeoff:
    """Fit `estimator` at each `covarianceFactor` in `factors`, or at each `minImpactRatio` in `ratios`.

    With neither, the factors run from 1 to 0 in tenths. The estimator's other Params hold at every point,
    except those that the path replaces: `maxLossIncrease`, and for factors, `covarianceBound`. A point that
    misses its goal is kept, marked and warned of.
    """
    setting, values, points = _points(estimator, factors, ratios)
    requests = [request_of(point) for point in points]
    source, name = requests[0].source, f"{type(estimator).__name__} × {len(points)}"
    _check_frame("train", train, source)
    if validation is not None:
        _check_frame("validation", validation, source)

    with fitting(train, requests, name) as (fitted, data):
        fits = [each.fit for each in fitted]
        comparison = Comparison([fit.rule for fit in fits], fits[0].moments, estimator.getFavorableLabel())
        on_train = Measures("train", data.total(comparison.request()), fits[0], data.skipped_rows)
    measures = [on_train]
    if validation is not None:
        sums, skipped = _measure_validation(validation, source, name, comparison)
        measures.append(Measures("validation", sums, fits[0], skipped))

    models = [model_of(point, each)[0] for point, each in zip(points, fitted, strict=True)]
    result = Tradeoff(setting, values, models, measures)
    for message in result.warnings:
        warnings.warn(message, SparkFairWarning, stacklevel=2)
    return result


def _points(
    estimator: FairEstimator[Any], factors: Iterable[float] | None, ratios: Iterable[float] | None
) -> tuple[str, list[float], list[FairEstimator[Any]]]:
    if not isinstance(estimator, FairEstimator):
        raise InvalidInputError(
            f"tradeoff needs a classifier of spark_fair.classification, not a {type(estimator).__name__}. "
            "If it is the last stage of a Pipeline, transform the rows with the other stages first."
        )
    if factors is not None and ratios is not None:
        raise InvalidInputError("A path runs over factors or over ratios, but both are given. Give one.")
    if ratios is None:
        argument, given = "factors", DEFAULT_FACTORS if factors is None else factors
        setting, param, replaced = "covariance_factor", "covarianceFactor", {"covarianceBound": None}
    else:
        argument, given = "ratios", ratios
        setting, param, replaced = "min_impact_ratio", "minImpactRatio", {}
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if not 0 < len(values) <= MAX_POINTS or any(value is None for value in values):
        raise InvalidInputError(f"{argument} is {given!r:.100}. Give a list of 1 to {MAX_POINTS} numbers.")
    points = [
        estimator.copy().setParams(maxLossIncrease=None, **replaced, **{param: value}) for value in values
    ]
    return setting, [point.getOrDefault(param) for point in points], points


def _check_frame(argument: str, df: DataFrame, source: Source) -> None:
    """What the schema can tell, so that a missing column does not wait for the fits."""
    if not hasattr(df, "sparkSession"):
        raise InvalidInputError(
            f"{argument} must be a Spark DataFrame, not a {type(df).__name__}. Use createDataFrame."
        )
    try:
        flatten(df, source)
    except InvalidInputError as error:
        raise InvalidInputError(f"In the {argument} rows: {error}") from None


def _measure_validation(df: DataFrame, source: Source, name: str, comparison: Comparison) -> tuple[Sums, int]:
    try:
        with SparkData(df, source, f"{name}, validation") as data:
            sums = data.total(comparison.request())
    except InvalidInputError as error:
        raise InvalidInputError(f"In the validation rows: {error}") from None
    if sums is None:
        raise InvalidInputError("There are no validation rows. Check the split, or leave validation out.")
    if "wrong_widths" in sums:
        raise InvalidInputError(
            f"Column '{source.features}' has {sums['wrong_widths'][0]} features in the validation rows and "
            f"{comparison.coefficients.shape[1]} in the training rows. Prepare both with the same stages."
        )
    return sums, data.skipped_rows
