"""What both regressors and their models share."""

from typing import Any, Self, TypeVar

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import AmountAudit, audit_amounts
from spark_fair.audit.amounts import MAX_GAP
from spark_fair.core.regression.fit import RegressionFit
from spark_fair.engine.columns import column
from spark_fair.errors import UnmetGoalError
from spark_fair.models.regression.params import RegressionParams
from spark_fair.models.regression.request import family_of
from spark_fair.models.regression.summary import FairRegressionSummary, summarize
from spark_fair.models.shared.request import Fitted
from spark_fair.models.shared.stages import BaseEstimator, BaseModel, coefficient_state


class RegressionModel(BaseModel[FairRegressionSummary], RegressionParams):
    _summary_class = FairRegressionSummary

    def _without_goal(self) -> Self:
        twin = type(self)(self._state | self._state["unconstrained"])
        return self._copyValues(twin._resetUid(self.uid))

    def evaluate(self, dataset: DataFrame, **options: Any) -> AmountAudit:
        """An audit of this model's predictions, of which people are taken to want low ones.

        Labels, exposures, weights and controls are used if `dataset` has their columns, and a group's
        `loss_ratio` is then its actual ÷ expected. `options` are those of `audit_amounts`.
        """
        amount, present = "model_prediction", {name.lower() for name in dataset.columns}
        named = {"exposure": self.getExposureCol(), "weight": self.getWeightCol(), "loss": self.getLabelCol()}
        columns: dict[str, Any] = {
            role: name for role, name in named.items() if name and name.lower() in present
        }
        if named["exposure"] and "exposure" not in columns:
            columns.pop("loss", None)
        scored = self.copy().setPredictionCol(amount).transform(dataset.drop(amount))
        total = F.col(amount) * (column(columns["exposure"]) if "exposure" in columns else 1)
        ratio = self.getMinImpactRatio()
        controls = [name for name in self.getControlCols() if name.lower() in present]
        settings: dict[str, Any] = {
            "favorable_amount": "low",
            "sensitive": self.getSensitiveCols(),
            "group_probabilities": self.getGroupProbabilityCols(),
            "intersectional": self.getIntersectional(),
            "reference_groups": self.getReferenceGroups(),
            "min_group_size": self.getMinGroupSize(),
            "controls": controls,
            "logarithm": family_of(self).link == "log",
            "max_gap": (controls and self.getMaxAdjustedGap())
            or (ratio and min(1 / ratio - 1, 1))
            or MAX_GAP,
        }
        return audit_amounts(scored.withColumn(amount, total), amount=amount, **columns | settings | options)


M = TypeVar("M", bound=RegressionModel)


class Regressor(BaseEstimator[M], RegressionParams):
    def _model_of(self, fitted: Fitted[RegressionFit]) -> tuple[M, UnmetGoalError | None]:
        summary, failure = summarize(fitted)
        own, free = (coefficient_state(each, fitted) for each in fitted.fit.models)
        state = fitted.state or own | {
            "unconstrained": {key: free[key] for key in ("coefficients", "intercept")}
        }
        return self._new_model({**state, "summary": summary}), failure
