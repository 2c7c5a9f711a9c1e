"""From an estimator's Params to what `core` is asked for, refusing combinations that make no sense."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic.alias_generators import to_snake
from pyspark.sql import DataFrame
from scipy import special

from spark_fair.core.data.counts import too_many_groups
from spark_fair.core.diagnostics.evidence import column_of
from spark_fair.core.fairness.ratios import FOUR_FIFTHS
from spark_fair.core.fit import Fit, train
from spark_fair.core.regression.fit import RegressionFit, train_regressions
from spark_fair.core.settings import MAX_GROUPS, Goal, Learner
from spark_fair.engine.columns import intersection_name
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import KERNEL_FEATURE, RawInputs, Source, find_controls, vector_metadata
from spark_fair.errors import InvalidInputError, check_among
from spark_fair.models.shared.param_checks import GivenBounds, by_position
from spark_fair.models.shared.params import CommonParams, SharedParams

Settings = TypeVar("Settings", Learner, Goal)
F = TypeVar("F", Fit, RegressionFit)


@dataclass(frozen=True)
class Fitted(Generic[F]):
    fit: F
    source: Source
    """Reads other rows as the training rows were read."""
    skipped_rows: int
    feature_names: list[str] | None
    state: dict[str, Any] | None = None
    """What a model on bins saves. One on a vector saves its coefficients."""
    warnings: Sequence[str] = ()
    """Warnings beside those of the fit itself."""


@dataclass(frozen=True)
class FitRequest:
    source: Source
    learner: Learner
    goal: Goal
    bounds: tuple[GivenBounds | None, GivenBounds | None] = field(default=(None, None), kw_only=True)
    """Lower and upper. The learner gets them once the features' names are known."""

    @classmethod
    def fit_together(cls, requests: Sequence[Self], df: DataFrame, data: SparkData) -> list[Any]:
        """The fits of requests with one source, whose rows `data` holds."""
        source = requests[0].source
        _, names = vector_metadata(df, str(source.features))
        fits = solve(source, [request._problem(names) for request in requests], df, data)
        return [Fitted(fit, source, data.skipped_rows, names) for fit in fits]

    def _problem(self, names: list[str] | None) -> tuple[Learner, Goal]:
        # A kernel feature is no column that anyone has, so its sign means nothing.
        is_kernel = any(KERNEL_FEATURE in name for name in names or ())
        goal = replace(self.goal, keep_signs=False) if is_kernel else self.goal
        lower, upper = by_position(self.bounds, names)
        categories = _categories(names or [])
        return replace(self.learner, categories=categories, lower_bounds=lower, upper_bounds=upper), goal


def solve(source: Source, problems: list[tuple[Learner, Goal]], df: DataFrame, data: SparkData) -> list[Any]:
    controls = tuple(find_controls(df, source.controls, ())[0])
    problems = [(learner, replace(goal, controls=controls)) for learner, goal in problems]
    solver = train_regressions if source.amounts else train
    return solver(data, source.attributes_of(df), problems, data.sample_limits)


def classifier_request(
    params: SharedParams, loss: Literal["logistic", "hinge"], features: str | RawInputs
) -> FitRequest:
    source = source_of(params, features)
    goal = goal_of(params, source, FOUR_FIFTHS)
    if params.getRatioConfidence() is not None and goal.min_impact_ratio is None:
        raise InvalidInputError(
            "ratioConfidence tightens minImpactRatio, which is not in force. Set that too."
        )
    if params.getSelectionRate() is not None and params.isSet("threshold"):
        raise InvalidInputError("selectionRate finds the threshold, so they cannot both be set. Unset one.")
    cut = float(special.logit(params.getThreshold())) if loss == "logistic" else params.getThreshold()
    return FitRequest(source, filled(Learner, params, loss=loss, reg_param=0.0), replace(goal, cut=cut))


def _categories(names: list[str]) -> tuple[tuple[int, ...], ...]:
    levels = defaultdict(list)
    for feature, name in enumerate(names):
        if column_of(name) != name:
            levels[column_of(name)].append(feature)
    return tuple(map(tuple, levels.values()))


def filled(kind: type[Settings], params: CommonParams, skip: Sequence[str] = (), **others: Any) -> Settings:
    """A field `max_iter` takes the Param `maxIter` where the stage has it, and else what `others` gives."""
    values = {
        to_snake(param.name): value
        for param, value in params.extractParamMap().items()
        if param.name not in skip
    }
    return kind(**others | {field.name: values[field.name] for field in fields(kind) if field.name in values})


def source_of(params: CommonParams, features: str | RawInputs) -> Source:
    probabilities = params.getGroupProbabilityCols()
    named = Counter([*params.getSensitiveCols(), *params.getContinuousSensitiveCols(), *probabilities])
    for name, count in named.items():
        if count > 1:
            raise InvalidInputError(f"'{name}' is given as more than one kind of attribute. Keep one.")
        if name == params.getLabelCol():
            raise InvalidInputError(
                f"'{name}' is both the label and a sensitive attribute. Check both Params."
            )
        if len(probabilities.get(name, ())) > MAX_GROUPS:
            raise too_many_groups(name, len(probabilities[name]))
    return Source(
        features=features,
        label=params.getLabelCol(),
        weight=params.getWeightCol() or None,
        sensitive=tuple(params.getSensitiveCols()),
        intersectional=params.getIntersectional(),
        probabilities=tuple((name, tuple(columns)) for name, columns in probabilities.items()),
        continuous=tuple(params.getContinuousSensitiveCols()),
        skip_invalid=params.getHandleInvalid() == "skip",
        block_bytes=params.getMaxBlockSizeInMB() * 2**20,
        aggregation_depth=params.getAggregationDepth(),
        warm_start_rows=params.getWarmStartRows(),
        seed=params.getSeed(),
    )


def goal_of(params: CommonParams, source: Source, default_ratio: float | None) -> Goal:
    ratio = _ratio(params, source, default_ratio)
    categorical = [attribute.name for attribute in source.attributes if attribute.is_categorical]
    check_among("referenceGroups", params.getReferenceGroups(), categorical, "one of its attributes")
    bound = _bound(params.getCovarianceBound(), source)
    return replace(filled(Goal, params), covariance_bound=bound, min_impact_ratio=ratio)


def _ratio(params: CommonParams, source: Source, default: float | None) -> float | None:
    """The impact ratio in force, which is the default where no goal is set."""
    bounds = ("covarianceBound", "covarianceFactor", "maxLossIncrease")
    goals = [name for name in bounds if params.hasParam(name) and params.isDefined(name)]
    ratio = params.getMinImpactRatio()
    if len(goals) > 1:
        raise InvalidInputError(f"{' and '.join(goals)} each decide the covariance bounds. Set only one.")
    if ratio is not None and "maxLossIncrease" in goals:
        raise InvalidInputError("minImpactRatio cannot be held within maxLossIncrease. Set only one.")
    if not source.attributes and (params.getCovarianceBound() != math.inf or ratio is not None):
        raise InvalidInputError(
            "The goal has nothing to constrain. Set sensitiveCols, continuousSensitiveCols or "
            "groupProbabilityCols, or covarianceBound=float('inf') for an unconstrained fit."
        )
    has_groups = any(attribute.is_categorical for attribute in source.attributes)
    if ratio is not None and not has_groups:
        raise InvalidInputError(
            "minImpactRatio compares groups, so it has nothing to constrain in a continuous attribute. "
            "Cut the attribute into bands for sensitiveCols, or use covarianceBound."
        )
    return default if ratio is None and not goals and has_groups else ratio


def _bound(bound: float | dict[str, float] | None, source: Source) -> float | dict[str, float] | None:
    if not isinstance(bound, dict):
        return bound
    names = [attribute.name for attribute in source.attributes]
    check_among("covarianceBound", bound, dict.fromkeys([*names, *source.sensitive]), "one of its attributes")
    # An intersection takes the tightest bound given for it or for any of its columns.
    keys = {name: [name] for name in names} | {
        intersection_name(c): [intersection_name(c), *c] for c in source.intersections
    }
    given = {name: [bound[key] for key in keys[name] if key in bound] for name in names}
    return {name: min(values) for name, values in given.items() if values}
