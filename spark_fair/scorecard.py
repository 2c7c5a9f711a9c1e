"""A points scorecard trained to a fairness goal, as a `pyspark.ml` stage on raw columns.

    model = FairScorecard(
        inputCols=["income", "loan_purpose"], sensitiveCols=["race"], monotone={"income": 1}
    ).fit(applications)
    print(model.points)

Every Param is a keyword argument of the estimator; `explainParams()` describes them. Saved stages name the
classes below, so they stay in this module.
"""

from dataclasses import replace
from typing import Any, Self

import pandas as pd
from pyspark.sql import DataFrame
from scipy import special

from spark_fair.additive.definition import TICKS_PER_POINT, Card
from spark_fair.additive.scoring import OutputNames, score
from spark_fair.additive.table import points_table, to_csv
from spark_fair.core.binning.bins import Intervals
from spark_fair.models.binned.comparison import ChampionComparison, compare_with_champion
from spark_fair.models.binned.params import ScorecardParams
from spark_fair.models.binned.request import ScorecardRequest, grid_of
from spark_fair.models.shared.request import FitRequest
from spark_fair.models.shared.stages import FairEstimator, FairModel

__all__ = ["ChampionComparison", "FairScorecard", "FairScorecardModel"]


class FairScorecardModel(FairModel, ScorecardParams):
    """Fitted by `FairScorecard`. Scoring reads only the inputs and the champion's score."""

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__(state)
        self._fitted_card = Card.from_json(state["card"])

    @property
    def card(self) -> Card:
        """The whole scorecard as plain data, with the cut-off of the `threshold` in force."""
        card, threshold = self._fitted_card, self.getThreshold()
        if threshold == self.summary.threshold:
            return card
        cutoff = grid_of(card.scale, card.favorable_label).cutoff(special.logit(threshold)) / TICKS_PER_POINT
        return replace(card, cutoff_points=cutoff)

    @property
    def points(self) -> pd.DataFrame:
        """A row for each bin: column, bin, count, favorable_rate, points, unconstrained_points."""
        return points_table(self.card)

    @property
    def basePoints(self) -> float:
        """What every row starts from, which is also the training rows' average."""
        return self.card.base_points

    @property
    def cutoffPoints(self) -> float:
        """The fewest points that get the favorable decision."""
        return self.card.cutoff_points

    @property
    def directions(self) -> dict[str, int]:
        """For each number, as `monotone` named it or as the data showed it: 1, −1, or 0 for free."""
        parts = self.card.characteristics
        return {part.column: part.direction for part in parts if isinstance(part.binning, Intervals)}

    def compareWithChampion(self, dataset: DataFrame) -> ChampionComparison:
        """This model beside its champion alone at the same share, on rows with labels and attributes."""
        # A fit at a share has set the threshold, and a request takes only one of the two.
        as_asked = self.copy()
        as_asked.clear(as_asked.threshold)
        return compare_with_champion(self.card, ScorecardRequest.of_scorecard(as_asked), dataset)

    def toSQL(self, table: str, dialect: str = "spark", reasons: int = 4, prefix: str = "") -> str:
        """One `SELECT` of the table's columns and then, after `prefix`, points, prediction and reasons."""
        from spark_fair.additive.sql import to_sql  # only an export should wait for sqlglot to load

        self._warn_if_threshold_moved()
        return to_sql(self.card, table=table, dialect=dialect, reasons=reasons, prefix=prefix)

    def toPMML(self, reasons: int = 4, prefix: str = "") -> str:
        """The text of a PMML 4.4 `Scorecard`."""
        from spark_fair.additive.pmml import to_pmml

        self._warn_if_threshold_moved()
        return to_pmml(self.card, reasons=reasons, prefix=prefix)

    def toCSV(self) -> str:
        """The points table, for a spreadsheet."""
        self._warn_if_threshold_moved()
        return to_csv(self.card)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}: uid={self.uid}, columns={len(self.card.characteristics)}, "
            f"cutoffPoints={self.cutoffPoints:g}, goalMet={self.summary.goalMet}"
        )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._warn_if_threshold_moved()
        names = OutputNames(
            points=self.getPointsCol(),
            raw_prediction=self.getRawPredictionCol(),
            probability=self.getProbabilityCol(),
            prediction=self.getPredictionCol(),
        )
        return score(self.card, dataset, names, skip_invalid=self.getHandleInvalid() == "skip")

    @property
    def _additive(self) -> Card:
        return self.card

    def _writing_only(self, **outputs: str) -> Self:
        return super()._writing_only(pointsCol="", **outputs)


class FairScorecard(FairEstimator[FairScorecardModel], ScorecardParams):
    """Binned logistic regression under a fairness goal: an impact ratio of 0.8, unless another is set."""

    _model_class = FairScorecardModel

    def _request(self) -> FitRequest:
        return ScorecardRequest.of_scorecard(self)
