"""From a regressor's Params to what `core` is asked for, and from a fit on bins to a rating table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from spark_fair.additive.definition import Effect, Tariff
from spark_fair.core.binning.bins import Intervals
from spark_fair.core.binning.edges import LEVEL_PENALTY
from spark_fair.core.regression.fit import RegressionFit
from spark_fair.core.settings import Family, Learner
from spark_fair.engine.arrow import Amounts
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import RawInputs
from spark_fair.errors import InvalidInputError
from spark_fair.models.binned.inputs import Bins, Inputs
from spark_fair.models.regression.params import (
    DEFAULT_RATIO,
    POWERS,
    GlmParams,
    RatingTableParams,
    RegressionParams,
)
from spark_fair.models.shared.request import FitRequest, Fitted, filled, goal_of, solve, source_of
from spark_fair.report.tables import to_record


def table_state(fit: RegressionFit, bins: Bins) -> dict[str, Any]:
    """Each column's effects average 0, by exposure. A blank that training never met gets the highest."""
    assert fit.learner.family is not None
    link, moments, starts = fit.learner.family.link, fit.moments, bins.coding.starts
    effects = np.array([model.coefficients for model in fit.models])
    bases = [model.intercept + model.coefficients @ moments.means for model in fit.models]
    rows, spans = moments.counts.present.sum(axis=1), [slice(*ends) for ends in pairwise(starts)]
    for span in spans:
        own = effects[:, span]
        own -= (own @ moments.means[span])[:, None]
        if not rows[span][-1]:
            own[:, -1] = own.max(axis=1)
    tariff, free = (
        Tariff(
            [
                Effect(each, tuple(own[span].tolist()))
                for each, span in zip(bins.binnings, spans, strict=True)
            ],
            float(base),
            link,
        )
        for own, base in zip(effects, bases, strict=True)
    )
    shown = np.exp(effects) if link == "log" else effects
    table = {
        "column": bins.feature_columns,
        "bin": [label for binning in bins.binnings for label in binning.labels],
        "exposure": moments.means * moments.counts.weight * (rows > 0),
        "observed": np.where(rows > 0, fit.observed, np.nan),
        "relativity": shown[0],
        "unconstrained_relativity": shown[1],
    }
    return {
        "tariff": tariff.to_json(),
        "unconstrained": {"tariff": free.to_json()},
        "relativities": to_record(pd.DataFrame(table)),
    }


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


def glm_request(params: GlmParams) -> FitRequest:
    family = family_of(params)
    if family.link == "identity" and family.power and not params.getFitIntercept():
        raise InvalidInputError("This family needs an intercept under the identity link. Set fitIntercept.")
    return replace(_request(params, params.getFeaturesCol(), params.getOffsetCol()), bounds=params._bounds)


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
        source, names = requests[0].source, bins.feature_columns
        fits = solve(source, problems, df, data)
        return [Fitted(fit, source, data.skipped_rows, names, table_state(fit, bins)) for fit in fits]
