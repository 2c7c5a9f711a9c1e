"""What the three linear classifiers share: coefficients on a feature vector, and scoring by them."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.sql import DataFrame, SparkSession
from scipy import special

from spark_fair.additive.linear import LinearTerms
from spark_fair.engine.mllib_export import export_to_mllib
from spark_fair.engine.scoring import Scoring
from spark_fair.errors import InvalidInputError
from spark_fair.models.shared.params import FitParams, ProbabilityParams
from spark_fair.models.shared.request import FitRequest, classifier_request
from spark_fair.models.shared.stages import FairEstimator, FairModel


class Coefficients:
    """Of a model whose state has a `coefficient_state`."""

    _state: dict[str, Any]

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return np.array(self._state["coefficients"], dtype=float)

    @property
    def coefficients(self) -> DenseVector:
        return DenseVector(self._coefficients.copy())

    @property
    def intercept(self) -> float:
        return float(self._state["intercept"])

    @property
    def numFeatures(self) -> int:
        return len(self._coefficients)

    @property
    def featureMeans(self) -> np.ndarray:
        """Weighted, over the training rows. Reasons for a decision are measured from these."""
        return np.array(self._state["featureMeans"], dtype=float)

    @property
    def featureNames(self) -> list[str] | None:
        """As the training column's metadata gave them, if it did."""
        names = self._state["featureNames"]
        return None if names is None else list(names)

    def _margin(self, value: Vector) -> float:
        features = np.asarray(value.toArray() if isinstance(value, Vector) else value, dtype=float)
        if features.shape != self._coefficients.shape or not np.isfinite(features).all():
            raise InvalidInputError(
                f"The model scores a vector of {self.numFeatures} finite numbers, not {value!r:.200}."
            )
        return float(features @ self._coefficients + self.intercept)


class LinearModel(FairModel, Coefficients, FitParams):
    """Scoring reads the feature vector and nothing else."""

    def _terms(self) -> LinearTerms:
        return LinearTerms(self)

    def predictRaw(self, value: Vector) -> DenseVector:
        margin = self._margin(value)
        return DenseVector([-margin, margin])

    def predict(self, value: Vector) -> float:
        margin = self._margin(value)
        score = special.expit(margin) if isinstance(self, ProbabilityParams) else margin
        return float(score > self.getThreshold())

    def saveAsMLlib(self, path: str) -> None:
        """Save as MLlib's `LogisticRegressionModel` or `LinearSVCModel`, which makes the same decisions."""
        export_to_mllib(SparkSession.active(), self._scoring(), self.uid, str(path))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}: uid={self.uid}, numFeatures={self.numFeatures}, "
            f"goalMet={self.summary.goalMet}"
        )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._warn_if_threshold_moved()
        return self._scoring().apply(dataset)

    def _scoring(self) -> Scoring:
        return Scoring(
            self.coefficients,
            self.intercept,
            self.getThreshold(),
            isinstance(self, ProbabilityParams),
            self.getFeaturesCol(),
            self.getHandleInvalid() == "skip",
            self.getRawPredictionCol(),
            self.getProbabilityCol() if isinstance(self, ProbabilityParams) else "",
            self.getPredictionCol(),
        )


M = TypeVar("M", bound=LinearModel)


class LinearEstimator(FairEstimator[M], FitParams):
    _loss: ClassVar[Literal["logistic", "hinge"]]

    def _request(self) -> FitRequest:
        return replace(classifier_request(self, self._loss, self.getFeaturesCol()), bounds=self._bounds)
