"""From a regressor's Params to what `core` is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark.sql import DataFrame

from spark_fair.additive.binning import Intervals
from spark_fair.core.binning.edges import LEVEL_PENALTY
from spark_fair.core.regression.fit import RegressionFit, train_regressions
from spark_fair.core.settings import Family, Goal, Learner
from spark_fair.engine.arrow import Amounts
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import RawInputs, find_controls, vector_metadata
from spark_fair.errors import InvalidInputError
from spark_fair.models.binned.inputs import Bins, Inputs
from spark_fair.models.regression.params import (
    DEFAULT_RATIO,
    POWERS,
    GlmParams,
    RatingTableParams,
    RegressionParams,
)
from spark_fair.models.shared.coefficient_bounds import GivenBounds, by_position
from spark_fair.models.shared.request import FitRequest, filled, goal_of, source_of


@dataclass(frozen=True)
class FittedRegression:
    fit: RegressionFit
    skipped_rows: int
    feature_names: list[str] | None
    bins: Bins | None = None


def family_of(params: RegressionParams) -> Family:
    name, power = params.getFamily(), params.getVariancePower()
    if power is not None and (name != "tweedie" or 0 < power < 1):
        raise InvalidInputError(
            f"variancePower is {power:g}, but only the tweedie family has one, and it is 0, or 1 and more."
        )
    power = POWERS[name] if power is None else power
    link: Any = params.getLink() or ("log" if power else "identity")
    return Family(power, link)


def _request(params: RegressionParams, features: str | RawInputs, offset: str | None) -> FitRequest:
    family, controls, gap = family_of(params), params.getControlCols(), params.getMaxAdjustedGap()
    if bool(controls) != (gap is not None):
        raise InvalidInputError("maxAdjustedGap is the gap after controlCols. Set both, or neither.")
    if controls and (params.getGroupProbabilityCols() or not params.getSensitiveCols()):
        raise InvalidInputError(
            "maxAdjustedGap needs known groups. Give sensitiveCols, and no probabilities."
        )
    amounts = Amounts(family.power, params.getExposureCol() or None, offset or None)
    source = replace(source_of(params, features), amounts=amounts, controls=tuple(controls))
    learner = filled(Learner, params, loss="deviance", reg_param=0.0, skip=("family",))
    return FitRequest(
        source, replace(learner, family=family), goal_of(params, source, None if controls else DEFAULT_RATIO)
    )


def _fitted(
    requests: Sequence[FitRequest], problems: list[tuple[Learner, Goal]], df: DataFrame, data: SparkData
) -> list[RegressionFit]:
    source = requests[0].source
    controls = tuple(find_controls(df, source.controls, ())[0])
    problems = [(learner, replace(goal, controls=controls)) for learner, goal in problems]
    return train_regressions(data, source.attributes_of(df), problems, data.sample_limits)


@dataclass(frozen=True)
class GlmRequest(FitRequest):
    lower: GivenBounds | None
    upper: GivenBounds | None

    @staticmethod
    def of_glm(params: GlmParams) -> "GlmRequest":
        request = _request(params, params.getFeaturesCol(), params.getOffsetCol())
        assert request.learner.family is not None
        if (
            request.learner.family.link == "identity"
            and request.learner.family.power
            and not params.getFitIntercept()
        ):
            raise InvalidInputError(
                "This family needs an intercept under the identity link. Set fitIntercept."
            )
        lower, upper = params.getLowerBoundsOnCoefficients(), params.getUpperBoundsOnCoefficients()
        return GlmRequest(**vars(request), lower=lower, upper=upper)

    @classmethod
    def fit_together(cls, requests: Sequence[Self], df: DataFrame, data: SparkData) -> list[Any]:
        _, names = vector_metadata(df, str(requests[0].source.features))
        problems = []
        for request in requests:
            learner, goal = request.problem(names or [])
            lower, upper = by_position(request.lower, request.upper, names)
            problems.append((replace(learner, lower_bounds=lower, upper_bounds=upper), goal))
        return [
            FittedRegression(fit, data.skipped_rows, names) for fit in _fitted(requests, problems, df, data)
        ]


@dataclass(frozen=True)
class TableRequest(FitRequest):
    inputs: Inputs
    monotone: dict[str, int]
    fixed: tuple[str, ...]

    @staticmethod
    def of_table(params: RatingTableParams) -> "TableRequest":
        inputs = Inputs.of(params)
        request = _request(params, inputs, None)
        learner = replace(request.learner, has_prior=params.getRegParam() is None, is_balanced=True)
        return TableRequest(
            request.source, learner, request.goal, inputs, params.getMonotone(), tuple(params.getFixedCols())
        )

    @classmethod
    def fit_together(cls, requests: Sequence[Self], df: DataFrame, data: SparkData) -> list[Any]:
        bins = requests[0].inputs.find_bins(df, data)
        data.code_by(bins.coding)
        # All of a number's steps together are expected to move it about as far as one level does.
        penalties = tuple(
            LEVEL_PENALTY
            * (max(len(binning.edges), 1) if isinstance(binning, Intervals) and at < binning.intervals else 1)
            for binning in bins.binnings
            for at in range(len(binning.labels))
        )
        problems = [
            (
                replace(bins.learner(each.learner, each.monotone), penalty_factors=penalties),
                replace(each.goal, fixed=bins.features_of(each.fixed)),
            )
            for each in requests
        ]
        fits = _fitted(requests, problems, df, data)
        return [FittedRegression(fit, data.skipped_rows, bins.feature_columns, bins) for fit in fits]
