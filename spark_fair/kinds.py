"""The one list of the kinds of model that the jobs train."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from spark_fair.classification import FairHingeClassifier, FairLinearSVC, FairLogisticRegression
from spark_fair.regression import FairGeneralizedLinearRegression, FairRatingTable
from spark_fair.scorecard import FairScorecard


@dataclass(frozen=True)
class Kind:
    """What the jobs do with a kind follows from the Params that its estimator has."""

    name: str
    title: str
    estimator: Any

    def has(self, param: str) -> bool:
        return hasattr(self.estimator, param)

    @property
    def is_binned(self) -> bool:
        """It takes raw columns, not a feature vector."""
        return self.has("inputCols")

    @property
    def prices(self) -> bool:
        return self.has("family")

    @property
    def flag(self) -> str:
        return f"--{'regressor' if self.prices else 'classifier'} {self.name}"


KINDS = {
    kind.name: kind
    for kind in (
        Kind("logistic", "logistic regression", FairLogisticRegression),
        Kind("svm", "linear SVM", FairLinearSVC),
        Kind("hinge", "hinge classifier", FairHingeClassifier),
        Kind("scorecard", "scorecard", FairScorecard),
        Kind("glm", "generalized linear model", FairGeneralizedLinearRegression),
        Kind("rating-table", "rating table", FairRatingTable),
    )
}


def kind_of(manifest: Mapping[str, Any]) -> Kind:
    return KINDS[manifest["settings"].get("regressor") or manifest["settings"]["classifier"]]
