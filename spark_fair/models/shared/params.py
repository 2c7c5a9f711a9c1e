"""The estimators' Params. Their names are file format. A class's docstring heads its table in the manual."""

import math
from typing import Any

from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.settings import Goal, Learner
from spark_fair.models.shared import param_checks as check
from spark_fair.models.shared.declaration import NamedParams, param
from spark_fair.models.shared.param_checks import bounds_check


class AttributeParams(NamedParams):
    """Who is compared"""

    sensitiveCols, getSensitiveCols, setSensitiveCols = param(
        check.names, "categorical attributes: string, boolean or whole-number columns", default=[], flag=False
    )
    groupProbabilityCols, getGroupProbabilityCols, setGroupProbabilityCols = param(
        check.probability_columns,
        "attributes known as probabilities: {attribute: [columns]}",
        default={},
        flag=False,
    )
    intersectional, getIntersectional, setIntersectional = param(
        check.flag, "compare the intersection of the attributes, not each on its own", default=False
    )
    referenceGroups, getReferenceGroups, setReferenceGroups = param(
        check.groups_by_attribute,
        "by attribute, the group whose rate is divided by, in place of the highest",
        default={},
    )
    minGroupSize, getMinGroupSize, setMinGroupSize = param(
        check.whole(0),
        "groups with fewer rows are shown, but not held to the ratio",
        default=Goal.min_group_size,
    )


class GroupParams(AttributeParams):
    """What a classifier compares"""

    parity, getParity, setParity = param(
        check.choice("selection", "opportunity", "odds"),
        "compare all rows (selection), those with the favorable label (opportunity) or each label (odds)",
        default=Goal.parity,
    )
    favorableLabel, getFavorableLabel, setFavorableLabel = param(
        check.whole(0, 1), "the label that people want", default=Goal.favorable_label, flag=False
    )


class BoundParams(NamedParams):
    """The goal"""

    minImpactRatio, getMinImpactRatio, setMinImpactRatio = param(
        check.number(0, 1, open_below=True),
        "the least that a group's favorable rate, or mean prediction, may be as a part of the highest",
    )
    covarianceBound, getCovarianceBound, setCovarianceBound = param(
        check.bounds, "the largest covariance allowed: a number, or one by column; inf for no constraint"
    )
    covarianceFactor, getCovarianceFactor, setCovarianceFactor = param(
        check.number(0), "bound each covariance by this multiple of the unconstrained fit's"
    )
    onUnmetGoal, getOnUnmetGoal, setOnUnmetGoal = param(
        check.choice("error", "warn"),
        "fail (error), or keep the nearest model, marked as unmet (warn)",
        default="error",
    )


class GoalParams(BoundParams):
    """A classifier's goal"""

    maxLossIncrease, getMaxLossIncrease, setMaxLossIncrease = param(
        check.number(0), "find the smallest covariance within this relative rise in the objective"
    )


class LeewayParams(NamedParams):
    """What a goal may change"""

    continuousSensitiveCols, getContinuousSensitiveCols, setContinuousSensitiveCols = param(
        check.names, "numeric attributes, such as age, whose covariance is bounded", default=[], flag=False
    )
    keepSigns, getKeepSigns, setKeepSigns = param(
        check.flag,
        "the goal may not reverse a coefficient, a step between bins or the order of levels; unless set, "
        "true under minImpactRatio and false under a covariance goal alone",
    )
    maxGrowth, getMaxGrowth, setMaxGrowth = param(
        check.number(1, may_be_infinite=True),
        "with keepSigns, each of those may shrink to 0, but grow to at most this multiple",
        default=Goal.max_growth,
    )


class DecisionParams(LeewayParams):
    """How the goal is held"""

    selectionRate, getSelectionRate, setSelectionRate = param(
        check.number(0, 1, open_below=True, open_above=True),
        "the share of rows to be favored; the fit finds the threshold",
    )
    ratioScope, getRatioScope, setRatioScope = param(
        check.choice("population", "training"),
        "where minImpactRatio holds: on the training rows and the rates to expect among new people "
        "(population), or on the training rows alone",
        default=Goal.ratio_scope,
    )
    ratioConfidence, getRatioConfidence, setRatioConfidence = param(
        check.number(0.5, 1, open_above=True), "the confidence with which the ratio is to hold on new people"
    )


class LabelParams(NamedParams):
    """Labels and weights"""

    labelCol, getLabelCol, setLabelCol = param(
        check.name, "the label column: 0 and 1 for a classifier", default="label", flag=False
    )
    weightCol, getWeightCol, setWeightCol = param(
        check.text, "the column of row weights, where 0 drops the row", flag=False
    )


class SolverParams(NamedParams):
    """The solver"""

    tol, getTol, setTol = param(
        check.number(0), "stop within this relative distance of the optimal objective", default=Learner.tol
    )
    maxIter, getMaxIter, setMaxIter = param(
        check.whole(0), "the most steps of one solver; a fit that runs out warns", default=Learner.max_iter
    )
    solver, getSolver, setSolver = param(
        check.choice("auto", "newton", "l-bfgs"),
        "newton, l-bfgs for wide data, or auto to choose by width",
        default=Learner.solver,
    )
    warmStartRows, getWarmStartRows, setWarmStartRows = param(
        check.whole(0),
        "about the most rows in the sample that the driver starts from; 0 draws none",
        default=SampleLimits.rows,
    )
    seed, getSeed, setSeed = param(check.whole(-(2**63)), "seeds that sample", default=SampleLimits.seed)
    aggregationDepth, getAggregationDepth, setAggregationDepth = param(
        check.whole(1),
        "the depth of treeAggregate, where the sums are too many or too large for depth 1",
        default=2,
    )
    maxBlockSizeInMB, getMaxBlockSizeInMB, setMaxBlockSizeInMB = param(
        check.number(0), "the size of the blocks that executors compute on; 0 chooses", default=0.0
    )


class PredictionParams(NamedParams):
    """Scoring, which a fitted model can change"""

    predictionCol, getPredictionCol, setPredictionCol = param(
        check.text,
        "the output column of predictions; empty for none",
        default="prediction",
        flag=False,
        after_fit=True,
    )
    handleInvalid, getHandleInvalid, setHandleInvalid = param(
        check.choice("error", "skip"),
        "null, NaN or infinite features, labels or weights: error, or skip (counted at fit, null outputs "
        "at transform)",
        default="error",
        after_fit=True,
    )


class ScoringParams(PredictionParams):
    """Scoring with a classifier"""

    rawPredictionCol, getRawPredictionCol, setRawPredictionCol = param(
        check.text,
        "the output column of margins, as (-m, m); empty for none",
        default="rawPrediction",
        flag=False,
        after_fit=True,
    )
    threshold, getThreshold, setThreshold = param(
        check.number(),
        "predict 1 strictly above this margin, or this probability if the model has one",
        default=Goal.cut,
        after_fit=True,
    )


class ProbabilityParams(ScoringParams):
    """Scoring with probabilities"""

    probabilityCol, getProbabilityCol, setProbabilityCol = param(
        check.text,
        "the output column of probabilities; empty for none",
        default="probability",
        flag=False,
        after_fit=True,
    )
    threshold, getThreshold, setThreshold = param(
        check.number(0, 1),
        "predict 1 where the probability is strictly above this",
        default=0.5,
        after_fit=True,
    )


class CommonParams(PredictionParams, SolverParams, LabelParams, LeewayParams, BoundParams, AttributeParams):
    """What every estimator has. A model keeps those that `fit` reads as a record."""


class SharedParams(ScoringParams, DecisionParams, GoalParams, GroupParams, CommonParams):
    """The loss"""

    positiveClassWeight, getPositiveClassWeight, setPositiveClassWeight = param(
        check.number(0, open_below=True),
        "multiplies the loss of rows with label 1, which in the jobs is the favorable one",
        default=Learner.positive_class_weight,
    )


class VectorParams(NamedParams):
    """Linear models"""

    featuresCol, getFeaturesCol, setFeaturesCol = param(
        check.name,
        "the column of dense or sparse feature vectors",
        default="features",
        flag=False,
        after_fit=True,
    )
    fitIntercept, getFitIntercept, setFitIntercept = param(
        check.flag, "fit an intercept", default=Learner.fit_intercept
    )
    standardization, getStandardization, setStandardization = param(
        check.flag,
        "penalise coefficients in units of their feature's standard deviation",
        default=Learner.standardization,
    )
    lowerBoundsOnCoefficients, getLowerBoundsOnCoefficients, setLowerBoundsOnCoefficients = param(
        bounds_check(-math.inf), "the least that each coefficient may be, by feature name or position"
    )
    upperBoundsOnCoefficients, getUpperBoundsOnCoefficients, setUpperBoundsOnCoefficients = param(
        bounds_check(math.inf), "the most that each coefficient may be, by feature name or position"
    )

    @property
    def _bounds(self) -> tuple[Any, Any]:
        return self.getLowerBoundsOnCoefficients(), self.getUpperBoundsOnCoefficients()


class FitParams(SharedParams, VectorParams):
    """Those of every linear classifier."""


class PenaltyParams(NamedParams):
    """The penalty, which `FairHingeClassifier` lacks"""

    regParam, getRegParam, setRegParam = param(
        check.number(0), "the strength of the penalty", default=Learner.reg_param
    )
    elasticNetParam, getElasticNetParam, setElasticNetParam = param(
        check.number(0, 1),
        "the part of the penalty that is L1: 0 is ridge, 1 is lasso",
        default=Learner.elastic_net_param,
    )


class SvmParams(PenaltyParams, FitParams):
    """Those of `FairLinearSVC`."""


class LogisticParams(ProbabilityParams, SvmParams):
    """Those of `FairLogisticRegression`."""
