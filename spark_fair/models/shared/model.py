"""What every fitted model shares: its saved state, its summary, and an audit of its decisions."""

import warnings
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from pyspark.ml import Model
from pyspark.sql import DataFrame

from spark_fair.audit import Audit, audit
from spark_fair.audit.settings import as_list
from spark_fair.core.fairness.ratios import FOUR_FIFTHS
from spark_fair.engine.columns import crossings
from spark_fair.engine.persistence import Savable
from spark_fair.errors import SparkFairWarning
from spark_fair.models.shared.params import CommonParams, GroupParams, ProbabilityParams, SharedParams
from spark_fair.models.shared.summary import FairTrainingSummary


def audit_arguments(params: GroupParams) -> dict[str, Any]:
    """What makes an audit compare the groups that a fit with these Params would."""
    sensitive, probabilities = params.getSensitiveCols(), params.getGroupProbabilityCols()
    return {
        "sensitive": sensitive,
        "group_probabilities": probabilities,
        "intersectional": params.getIntersectional(),
        "judged": [*crossings(sensitive, params.getIntersectional()), *probabilities],
        "parity": params.getParity(),
        "favorable_decision": params.getFavorableLabel(),
        "favorable_label": params.getFavorableLabel(),
        "reference_groups": params.getReferenceGroups(),
        "min_group_size": params.getMinGroupSize(),
    }


S = TypeVar("S")


class BaseModel(Model, CommonParams, Savable, Generic[S]):
    _summary_class: Callable[[dict[str, Any]], S]

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__()
        self._state = state
        self._summary = type(self)._summary_class(state["summary"])

    def _saved_state(self) -> dict[str, Any]:
        return self._state

    @classmethod
    def _from_saved_state(cls, state: dict[str, Any], format_version: int) -> Self:
        return cls(state)

    @property
    def hasSummary(self) -> bool:
        return True

    @property
    def summary(self) -> S:
        return self._summary


class FairModel(BaseModel[FairTrainingSummary], SharedParams):
    """A fitted classifier."""

    _summary_class = FairTrainingSummary

    @property
    def numClasses(self) -> int:
        return 2

    def setParams(self, **params: Any) -> Self:
        super().setParams(**params)
        if "threshold" in params:
            self._warn_if_threshold_moved()
        return self

    def evaluate(self, dataset: DataFrame, **options: Any) -> Audit:
        """An audit of this model's decisions on `dataset`, by the attributes and settings it was fitted with.

        Labels and weights are used if `dataset` has their columns. `options` are those of `audit`.
        """
        decision, score = "model_decision", "model_score"
        outputs = {"predictionCol": decision, "rawPredictionCol": score}
        if isinstance(self, ProbabilityParams):
            outputs |= {"rawPredictionCol": "", "probabilityCol": score}
        present = {name.lower() for name in dataset.columns}
        label, weight, favorable = self.getLabelCol(), self.getWeightCol(), self.getFavorableLabel()
        bands = options.get("bands") or {}
        settings: dict[str, Any] = audit_arguments(self) | {
            "sensitive": list(dict.fromkeys([*self.getSensitiveCols(), *bands])),
            "label": label if label.lower() in present else None,
            "favorable_score": "high" if favorable == 1 else "low",
            "weight": weight if weight and weight.lower() in present else None,
            "min_impact_ratio": self.getMinImpactRatio() or FOUR_FIFTHS,
        }
        if options.keys() & {"sensitive", "bands", "intersectional", "group_probabilities"}:
            settings["judged"] = ()
        if (settings | options)["label"] is None and settings.pop("parity") != "selection":
            message = f"Without '{label}', impact_ratio is of selection rates, not of the model's parity."
            warnings.warn(message, SparkFairWarning, stacklevel=2)
        audited = {*settings["judged"], *as_list((settings | options)["sensitive"])} - set(bands)
        trained = self.summary.groups.dropna(subset="group").groupby("attribute")
        settings["expected_groups"] = {name: list(table.group) for name, table in trained if name in audited}
        scored = self._writing_only(**outputs).transform(dataset.drop(decision, score))
        return audit(scored, decision=decision, score=score, **(settings | options))

    def _writing_only(self, **outputs: str) -> Self:
        return self.copy().setParams(**outputs)

    def _warn_if_threshold_moved(self) -> None:
        if self.getThreshold() != self.summary.threshold:
            warnings.warn(
                f"The threshold is {self.getThreshold():g}, but the model was fitted, and its fairness "
                f"counted, at {self.summary.threshold:g}. Fit again with the new threshold, or check it "
                "with evaluate().",
                SparkFairWarning,
                stacklevel=3,
            )
