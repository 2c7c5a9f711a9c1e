"""The fair classifiers of Zafar et al., as `pyspark.ml` stages.

    model = FairLogisticRegression(sensitiveCols=["sex", "race"], minImpactRatio=0.8).fit(train)
    model.transform(applicants)  # needs no sensitive column
    print(model.summary)

Every Param is a keyword argument of the estimator; `explainParams()` describes them. Saved stages name the
classes below, so they stay in this module.
"""

from pyspark.ml.linalg import DenseVector, Vector
from scipy import special

from spark_fair.models.linear import LinearEstimator, LinearModel
from spark_fair.models.shared.params import LogisticParams, SvmParams


class FairLogisticRegressionModel(LinearModel, LogisticParams):
    """Fitted by `FairLogisticRegression`."""

    def predictProbability(self, value: Vector) -> DenseVector:
        probability = special.expit(self._margin(value))
        return DenseVector([1 - probability, probability])


class FairHingeClassifierModel(LinearModel):
    """Fitted by `FairHingeClassifier`."""


class FairLinearSVCModel(LinearModel, SvmParams):
    """Fitted by `FairLinearSVC`."""


class FairLogisticRegression(LinearEstimator[FairLogisticRegressionModel], LogisticParams):
    """Logistic regression under a fairness goal: an impact ratio of 0.8, unless another is set."""

    _loss = "logistic"
    _model_class = FairLogisticRegressionModel


class FairHingeClassifier(LinearEstimator[FairHingeClassifierModel]):
    """The hinge loss with no penalty, under a fairness goal. `FairLinearSVC` adds a penalty."""

    _loss = "hinge"
    _model_class = FairHingeClassifierModel


class FairLinearSVC(LinearEstimator[FairLinearSVCModel], SvmParams):
    """A linear support vector machine under a fairness goal."""

    _loss = "hinge"
    _model_class = FairLinearSVCModel
