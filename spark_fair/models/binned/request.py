"""From a scorecard's Params to a fit on its bins, and back to a card."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from pyspark.sql import DataFrame

from spark_fair.additive.definition import TICKS_PER_POINT, Scale
from spark_fair.core.data.counts import label_shares
from spark_fair.core.data.passes import run
from spark_fair.core.fit.result import Fit
from spark_fair.core.settings import Goal, Grid, Learner
from spark_fair.engine.spark_data import SparkData
from spark_fair.models.binned.cards import card_of, card_warnings
from spark_fair.models.binned.inputs import Bins, Inputs
from spark_fair.models.binned.params import ScorecardParams
from spark_fair.models.shared.request import FitRequest, Fitted, classifier_request, solve

# The training rows that it takes to learn the points of a blank.
_FEWEST_BLANKS = 10


def grid_of(scale: Scale, favorable_label: int, starts: tuple[int, ...] = ()) -> Grid:
    towards_favor = 1 if favorable_label else -1
    margin_per_tick = towards_favor / (scale.points_per_log_odds * TICKS_PER_POINT)
    return Grid(margin_per_tick, scale.even_odds_points * TICKS_PER_POINT, starts)


@dataclass(frozen=True)
class ScorecardRequest(FitRequest):
    """Its learner is completed once the bins are known."""

    inputs: Inputs
    monotone: dict[str, int]
    fixed: tuple[str, ...]
    reasons: dict[str, str]
    scale: Scale
    penalty_is_given: bool
    left_out: tuple[str, ...] = ()
    """Inputs that get no points."""

    @staticmethod
    def of_scorecard(params: ScorecardParams) -> "ScorecardRequest":
        inputs = Inputs.of(params, params.getChampionCol())
        return ScorecardRequest(
            **vars(classifier_request(params, "logistic", inputs)),
            inputs=inputs,
            monotone=params.getMonotone(),
            fixed=tuple(params.getFixedCols()),
            reasons=params.getReasonText(),
            scale=Scale(params.getAnchorPoints(), params.getAnchorOdds(), params.getPointsToDoubleOdds()),
            penalty_is_given=params.getRegParam() is not None,
        )

    @classmethod
    def fit_together(cls, requests: Sequence[Self], df: DataFrame, data: SparkData) -> list[Fitted[Fit]]:
        bins = requests[0].inputs.find_bins(df, data, requests[0].source.attributes)
        source = replace(requests[0].source, coding=bins.coding)
        data.code_by(bins.coding)
        fits = solve(
            source, [(request._learner(bins), request._goal(bins)) for request in requests], df, data
        )
        rates, results = run(data, label_shares(fits[0].moments.counts)), []
        for own, fit in zip(requests, fits, strict=True):
            card = card_of(
                fit, bins, rates[:, fit.goal.favorable_label], own.scale, own.reasons, own.monotone
            )
            state = {"card": card.to_json()}
            warnings = [*bins.warnings, *card_warnings(card, fit, bins.champion)]
            results.append(Fitted(fit, source, data.skipped_rows, bins.feature_columns, state, warnings))
        return results

    def _goal(self, bins: Bins) -> Goal:
        return replace(self.goal, fixed=bins.features_of(self.fixed))

    def _learner(self, bins: Bins) -> Learner:
        towards_favor, starts = 1 if self.goal.favorable_label else -1, bins.coding.starts
        named = {name: direction * towards_favor for name, direction in self.monotone.items()}
        grid = grid_of(self.scale, self.goal.favorable_label, starts)
        learner = replace(
            bins.learner(self.learner, named),
            reg_param=self.learner.reg_param if self.penalty_is_given else 1 / max(bins.rows, 1),
            penalty_factors=bins.penalties,
            left_out=bins.features_of(self.left_out),
            grid=replace(grid, least_learned=(_FEWEST_BLANKS - 0.5) / max(bins.rows, 1)),
        )
        if not bins.champion:
            return learner
        # The champion is not shrunk, and a higher score of its own never costs points.
        bound = (*[-towards_favor * float("inf")] * starts[-1], 0.0)
        learner = replace(learner, penalty_factors=(*bins.penalties, 0.0))
        return (
            replace(learner, lower_bounds=bound)
            if towards_favor > 0
            else replace(learner, upper_bounds=bound)
        )
