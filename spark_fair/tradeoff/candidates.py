"""The models that a search tries: the path's points, the model with no goal, and that without each column."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pyspark.ml.linalg import DenseMatrix
from pyspark.sql import DataFrame

from spark_fair.engine.columns import column
from spark_fair.engine.training_rows import vector_metadata
from spark_fair.errors import InvalidInputError
from spark_fair.models.binned.request import ScorecardRequest
from spark_fair.models.shared.param_checks import by_position
from spark_fair.models.shared.params import GoalParams
from spark_fair.models.shared.request import FitRequest
from spark_fair.models.shared.stages import FairEstimator

DEFAULT_FACTORS = tuple(tenths / 10 for tenths in range(10, -1, -1))
MAX_POINTS = 200
SETTING_TITLES = {"covariance_factor": "Covariance factor", "min_impact_ratio": "Required ratio"}
CHAMPION, UNCONSTRAINED = "champion", "unconstrained"

Columns = Mapping[str, Sequence[int]]
"""By column, the positions of its features in the vector."""


@dataclass(frozen=True)
class SearchEntry:
    name: str
    kind: Literal["goal", "unconstrained", "without_column"]
    estimator: FairEstimator[Any]
    """Trains the candidate on its own."""
    request: FitRequest
    """Trains it on the rows that the search has cached."""
    value: float = math.nan
    """Of the setting that the path varies."""
    left_out: str | None = None

    def as_python(self) -> str:
        given = {
            p.name: self.estimator.getOrDefault(p) for p in self.estimator.params if self.estimator.isSet(p)
        }
        arguments = ", ".join(f"{name}={_as_python(value)}" for name, value in given.items())
        return f"{type(self.estimator).__name__}({arguments}).fit(train)"


def _as_python(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_as_python(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | DenseMatrix):
        items = value if isinstance(value, list) else value.values.tolist()
        return "[" + ", ".join(map(_as_python, items)) + "]"
    return f"float('{value}')" if value in (math.inf, -math.inf) else repr(value)


def points_of(
    estimator: FairEstimator[Any], factors: Iterable[float] | None, ratios: Iterable[float] | None
) -> tuple[str, list[SearchEntry]]:
    """The setting that the path varies, and its points."""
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
    points = []
    for value in values:
        point = estimator.copy().setParams(maxLossIncrease=None, **replaced, **{param: value})
        name = f"{SETTING_TITLES[setting].lower()} {point.getOrDefault(param):g}"
        points.append(SearchEntry(name, "goal", point, point._request(), point.getOrDefault(param)))
    return setting, points


def unconstrained_of(estimator: FairEstimator[Any]) -> SearchEntry:
    unset = dict.fromkeys([*GoalParams.declarations(), "ratioConfidence"])
    free = estimator.copy().setParams(**unset | {"covarianceBound": math.inf})
    return SearchEntry(UNCONSTRAINED, "unconstrained", free, free._request())


def without_each(unconstrained: SearchEntry, columns: bool | Columns, train: DataFrame) -> list[SearchEntry]:
    estimator, request = unconstrained.estimator, unconstrained.request
    if isinstance(request, ScorecardRequest):
        _check_count(len(request.inputs.names))
        return [_without_input(unconstrained, name) for name in request.inputs.names]
    return [
        SearchEntry(f"without {name}", "without_column", each, each._request(), left_out=name)
        for name, each in _without_features(estimator, columns, train).items()
    ]


def without_champion(unconstrained: SearchEntry) -> list[SearchEntry]:
    """The plain scorecard, if the search is of repairs."""
    request = unconstrained.request
    champion = isinstance(request, ScorecardRequest) and request.inputs.champion
    return [_without_input(unconstrained, champion)] if champion else []


def _check_count(columns: int) -> None:
    if not 2 <= columns <= MAX_POINTS:
        raise InvalidInputError(
            f"Refitting without each column takes 2 to {MAX_POINTS} columns, and there are {columns:,}. "
            "Turn it off, or change the columns."
        )


def _without_input(entry: SearchEntry, column: str) -> SearchEntry:
    """A champion's score has every column in it, so it is left out too."""
    assert isinstance(entry.request, ScorecardRequest)
    gone = tuple(filter(None, {column, entry.request.inputs.champion}))

    def others(name: str) -> Any:
        given = entry.estimator.getOrDefault(name)
        kept = [each for each in given if each not in gone]
        return ({each: given[each] for each in kept} if isinstance(given, dict) else kept) or None

    by_column = ("inputCols", "categoricalCols", "specialValues", "monotone", "reasonText", "fixedCols")
    estimator = entry.estimator.copy().setParams(
        championCol=None, **{name: others(name) for name in by_column}
    )
    request = replace(entry.request, left_out=gone)
    return SearchEntry(f"without {column}", "without_column", estimator, request, left_out=column)


def _without_features(
    linear: Any, columns: bool | Columns, train: DataFrame
) -> dict[str, FairEstimator[Any]]:
    """For each column, the estimator with that column's coefficients bounded to 0."""
    width, names = vector_metadata(train, linear.getFeaturesCol())
    if width is None:
        vector = column(linear.getFeaturesCol())
        width = max(
            (len(row[0]) for row in train.where(vector.isNotNull()).select(vector).take(1)), default=0
        )
    _check_count(len(columns) if isinstance(columns, Mapping) else width)
    if not isinstance(columns, Mapping):
        columns = {names[index] if names else f"feature {index}": [index] for index in range(width)}
    lower, upper = by_position(linear._bounds, names)

    def zeroed(bounds: tuple[float, ...], none: float, features: Sequence[int]) -> Any:
        listed = [0.0 if index in features else bound for index, bound in enumerate(bounds or [none] * width)]
        if names and len(set(names)) == len(listed):
            return {name: bound for name, bound in zip(names, listed, strict=True) if bound != none}
        return listed

    for name, features in columns.items():
        if not features or not set(features) <= set(range(width)):
            raise InvalidInputError(
                f"without_each_column gives '{name}' the features {features!r:.100}. Give positions in the "
                f"vector, from 0 to {width - 1}."
            )
    return {
        name: linear.copy().setParams(
            lowerBoundsOnCoefficients=zeroed(lower, -math.inf, features),
            upperBoundsOnCoefficients=zeroed(upper, math.inf, features),
        )
        for name, features in columns.items()
    }
