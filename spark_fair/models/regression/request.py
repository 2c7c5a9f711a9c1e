"""From a regressor's Params to what `core` is asked for, and from a fit on bins to a rating table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from spark_fair.additive.definition import Effect, Tariff
from spark_fair.core.binning.bins import Binning, Intervals, without_idle_edges
from spark_fair.core.binning.edges import LEVEL_PENALTY
from spark_fair.core.fairness.quality import share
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

_RELATIVITIES = ["relativity", "unconstrained_relativity"]


def table_state(fit: RegressionFit, bins: Bins) -> dict[str, Any]:
    assert fit.learner.family is not None
    link, means = fit.learner.family.link, fit.moments.means
    spans = (slice(*ends) for ends in pairwise(bins.coding.starts))
    binnings, tables = zip(*map(partial(_column_rates, fit), bins.binnings, spans), strict=True)
    states = []
    for model, name in zip(fit.models, _RELATIVITIES, strict=True):
        effects = [Effect(each, tuple(table[name])) for each, table in zip(binnings, tables, strict=True)]
        tariff = Tariff(effects, float(model.intercept + model.coefficients @ means), link)
        states.append({"tariff": tariff.to_json()})
    table = pd.concat(tables)
    table[_RELATIVITIES] = tariff.shown(table[_RELATIVITIES])
    return states[0] | {"unconstrained": states[1], "relativities": to_record(table)}


def _column_rates(fit: RegressionFit, binning: Binning, span: slice) -> tuple[Binning, pd.DataFrame]:
    """Its effects average 0, by exposure. A blank that training never met gets the highest."""
    counts, effects = fit.moments.counts, np.array([model.coefficients[span] for model in fit.models])
    shares = fit.moments.means[span] * counts.present[span].any(axis=1)
    effects -= (effects @ shares)[:, None]
    if not shares[-1]:
        effects[:, -1] = effects.max(axis=1)
    binning, starts = without_idle_edges(binning, effects)
    shares, losses = np.add.reduceat([shares, shares * fit.observed[span]], starts, axis=1)
    table = {
        "column": binning.column,
        "bin": binning.labels,
        "exposure": shares * counts.weight,
        "observed": share(losses, shares),
    }
    return binning, pd.DataFrame(table | dict(zip(_RELATIVITIES, effects[:, starts], strict=True)))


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
        bins = requests[0].inputs.find_bins(df, data, requests[0].source.attributes)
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
        return [
            Fitted(fit, source, data.skipped_rows, names, table_state(fit, bins), bins.warnings)
            for fit in fits
        ]
