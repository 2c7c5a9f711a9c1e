"""Fitting every candidate on one cached copy of the rows, and measuring them all on the same others."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from spark_fair.core.comparison import Comparison
from spark_fair.core.data.passes import Sums
from spark_fair.engine.columns import number_column, require_spark_frame
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import Source, flatten
from spark_fair.errors import InvalidInputError, SparkFairWarning
from spark_fair.models.shared.stages import FairEstimator, fitting
from spark_fair.tradeoff.candidates import (
    Columns,
    points_of,
    unconstrained_of,
    without_champion,
    without_each,
)
from spark_fair.tradeoff.measures import Measures
from spark_fair.tradeoff.result import Tradeoff
from spark_fair.tradeoff.search import JudgedRows, Search


def tradeoff(
    estimator: FairEstimator[Any],
    train: DataFrame,
    validation: DataFrame | None = None,
    *,
    factors: Iterable[float] | None = None,
    ratios: Iterable[float] | None = None,
    champion: str | None = None,
    without_each_column: bool | Columns = False,
) -> Tradeoff:
    """Fit `estimator` at each `covarianceFactor` in `factors`, or at each `minImpactRatio` in `ratios`.

    With neither, the factors run from 1 to 0 in tenths. The estimator's other Params hold at every point,
    except those that the path replaces: `maxLossIncrease`, and for factors, `covarianceBound`. A point that
    misses its goal is kept, marked and warned of.

    `champion` is the column of the score in service, higher being more favorable; by default it is a
    scorecard's `championCol`. `without_each_column` also fits the unconstrained model without each input or
    feature in turn. A dict, such as {"region": [3, 4, 5]}, says which features of a vector are one column.
    """
    if not isinstance(estimator, FairEstimator):
        raise InvalidInputError(
            f"tradeoff needs a classifier of spark_fair, not a {type(estimator).__name__}. "
            "If it is the last stage of a Pipeline, transform the rows with the other stages first."
        )
    if not champion and estimator.hasParam("championCol") and estimator.isDefined("championCol"):
        champion = estimator.getOrDefault("championCol")
    setting, points = points_of(estimator, factors, ratios)
    frames = {"train": train} if validation is None else {"train": train, "validation": validation}
    judged_on = list(frames)[-1]
    for rows, df in frames.items():
        _check_frame(rows, df, points[0].request.source, champion if rows == judged_on else None)
    unconstrained = unconstrained_of(estimator)
    candidates = [*points, unconstrained, *without_champion(unconstrained)]
    if without_each_column:
        candidates += without_each(unconstrained, without_each_column, train)

    name = f"{type(estimator).__name__} × {len(candidates)}"
    with fitting(train, [candidate.request for candidate in candidates], name) as (fitted, data):
        fit, source = fitted[0].fit, fitted[0].source
        comparison = Comparison.of([each.fit.rule for each in fitted], fit.moments, fit.goal.favorable_label)
        measures = {"train": Measures("train", data.total(comparison.request()), fit, data.skipped_rows)}

    differences, champion_row = None, None
    if champion or validation is not None:
        source = replace(source, continuous=(*source.continuous, champion)) if champion else source
        with SparkData(frames[judged_on], source, f"{name}, {judged_on}") as data:
            sums = _measure(data, judged_on, comparison)
            measures[judged_on] = Measures(judged_on, sums, fit, data.skipped_rows)
            judged = JudgedRows(data, comparison, measures[judged_on], fit, unconstrained=len(points))
            if champion:
                with _naming(judged_on):
                    differences, champion_row = judged.beside_champion(champion)
            else:
                differences = judged.beside_unconstrained()

    models = [
        candidate.estimator._model_of(each)[0] for candidate, each in zip(candidates, fitted, strict=True)
    ]
    result = Tradeoff(Search(setting, candidates, models, list(measures.values()), differences, champion_row))
    for message in result.warnings:
        warnings.warn(message, SparkFairWarning, stacklevel=2)
    return result


@contextlib.contextmanager
def _naming(rows: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"In the {rows} rows: {error}") from None


def _check_frame(rows: str, df: DataFrame, source: Source, champion: str | None) -> None:
    """What the schema can tell, so that a missing column does not wait for the fits."""
    require_spark_frame(df, rows)
    with _naming(rows):
        flatten(df, source)
        if champion:
            number_column(df, champion, "champion")


def _measure(data: SparkData, rows: str, comparison: Comparison) -> Sums:
    with _naming(rows):
        sums = data.total(comparison.request())
    if sums is None:
        raise InvalidInputError("There are no validation rows. Check the split, or leave validation out.")
    if "wrong_widths" in sums:
        raise InvalidInputError(
            f"The features column has {sums['wrong_widths'][0]} features in the validation rows and "
            f"{comparison.width} in the training rows. Prepare both with the same stages."
        )
    return sums
