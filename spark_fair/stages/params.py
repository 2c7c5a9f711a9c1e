"""The classifiers' Params. Their names are file format."""

from typing import Self

from spark_fair.stages import param_checks as check
from spark_fair.stages.param_checks import NamedParams, param


class ScoringParams(NamedParams):
    """What `transform` reads. These can be changed on a fitted model."""

    featuresCol = param("featuresCol", check.name, "the column of feature vectors")
    predictionCol = param("predictionCol", check.text, "the output column of decisions; empty for none")
    rawPredictionCol = param(
        "rawPredictionCol", check.text, "the output column of margins, as (-m, m); empty for none"
    )
    handleInvalid = param(
        "handleInvalid",
        check.choice("error", "skip"),
        "null, NaN or infinite values: error, or skip (counted at fit, null outputs at transform)",
    )
    threshold = param("threshold", check.number(), "predict 1 where the margin is strictly above this")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            featuresCol="features",
            predictionCol="prediction",
            rawPredictionCol="rawPrediction",
            handleInvalid="error",
            threshold=0.0,
        )

    def getFeaturesCol(self) -> str:
        return self._value("featuresCol")

    def getPredictionCol(self) -> str:
        return self._value("predictionCol")

    def getRawPredictionCol(self) -> str:
        return self._value("rawPredictionCol")

    def getHandleInvalid(self) -> str:
        return self._value("handleInvalid")

    def getThreshold(self) -> float:
        return self._value("threshold")

    def setFeaturesCol(self, value: str) -> Self:
        return self.setParams(featuresCol=value)

    def setPredictionCol(self, value: str) -> Self:
        return self.setParams(predictionCol=value)

    def setRawPredictionCol(self, value: str) -> Self:
        return self.setParams(rawPredictionCol=value)

    def setHandleInvalid(self, value: str) -> Self:
        return self.setParams(handleInvalid=value)

    def setThreshold(self, value: float) -> Self:
        return self.setParams(threshold=value)


class ProbabilityParams(ScoringParams):
    probabilityCol = param("probabilityCol", check.text, "the output column of probabilities; empty for none")
    threshold = param(
        "threshold", check.number(0, 1), "predict 1 where the probability is strictly above this"
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(probabilityCol="probability", threshold=0.5)

    def getProbabilityCol(self) -> str:
        return self._value("probabilityCol")

    def setProbabilityCol(self, value: str) -> Self:
        return self.setParams(probabilityCol=value)


class FitParams(ScoringParams):
    """What `fit` reads. A model keeps them as a record."""

    sensitiveCols = param(
        "sensitiveCols", check.names, "categorical attributes: string, boolean or whole-number columns"
    )
    continuousSensitiveCols = param("continuousSensitiveCols", check.names, "numeric attributes, such as age")
    groupProbabilityCols = param(
        "groupProbabilityCols",
        check.probability_columns,
        "attributes known as probabilities: {attribute: [columns]}",
    )
    intersectional = param(
        "intersectional", check.flag, "constrain the crossing of sensitiveCols, not each on its own"
    )
    covarianceBound = param(
        "covarianceBound", check.bounds, "the largest |covariance| allowed: a number, or one by column"
    )
    covarianceFactor = param(
        "covarianceFactor", check.number(0), "bound each covariance by this × the unconstrained fit's"
    )
    minImpactRatio = param(
        "minImpactRatio",
        check.number(0, 1, open_below=True),
        "the least that a group's favorable rate ÷ the highest group's may be",
    )
    referenceGroups = param(
        "referenceGroups", check.groups_by_attribute, "divide by this group's rate: {attribute: group}"
    )
    selectionRate = param(
        "selectionRate",
        check.number(0, 1, open_below=True, open_above=True),
        "the share of rows to be favored; fit finds the threshold",
    )
    ratioConfidence = param(
        "ratioConfidence",
        check.number(0.5, 1, open_above=True),
        "the confidence with which the ratio is to hold in the population",
    )
    maxLossIncrease = param(
        "maxLossIncrease",
        check.number(0),
        "find the smallest covariance within (1 + this) × the unconstrained objective",
    )
    parity = param(
        "parity",
        check.choice("selection", "opportunity", "odds"),
        "compare all rows (selection), those with the favorable label (opportunity) or each label (odds)",
    )
    favorableLabel = param("favorableLabel", check.whole(0, 1), "the label that people want")
    minGroupSize = param(
        "minGroupSize", check.whole(0), "smaller groups are reported, but not held to minImpactRatio"
    )
    onUnmetGoal = param(
        "onUnmetGoal",
        check.choice("error", "warn"),
        "raise UnmetGoalError (error), or return the nearest model, marked (warn)",
    )

    labelCol = param("labelCol", check.name, "the label column, of 0 and 1")
    weightCol = param("weightCol", check.text, "the column of row weights")
    positiveClassWeight = param(
        "positiveClassWeight", check.number(0, open_below=True), "multiplies the loss of rows with label 1"
    )
    fitIntercept = param("fitIntercept", check.flag, "whether to fit an intercept")
    standardization = param(
        "standardization", check.flag, "penalise coefficients in units of their feature's standard deviation"
    )
    maxIter = param("maxIter", check.whole(0), "the most steps that a solver takes")
    tol = param("tol", check.number(0), "stop within this relative distance of the optimal objective")
    solver = param(
        "solver",
        check.choice("auto", "newton", "l-bfgs"),
        "newton, l-bfgs for wide data, or auto to choose by width",
    )
    warmStartRows = param(
        "warmStartRows",
        check.whole(0),
        "the size of the sample that the driver starts from; 0 starts from nothing",
    )
    aggregationDepth = param(
        "aggregationDepth",
        check.whole(1),
        "the depth of treeAggregate, where the sums are too large for depth 1",
    )
    maxBlockSizeInMB = param(
        "maxBlockSizeInMB", check.number(0), "the size of the blocks that executors compute on; 0 chooses"
    )
    seed = param("seed", check.whole(-(2**63)), "seeds the warm start's sample")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            sensitiveCols=[],
            continuousSensitiveCols=[],
            groupProbabilityCols={},
            intersectional=False,
            referenceGroups={},
            parity="selection",
            favorableLabel=1,
            minGroupSize=30,
            onUnmetGoal="error",
            labelCol="label",
            positiveClassWeight=1.0,
            fitIntercept=True,
            standardization=True,
            maxIter=1000,
            tol=1e-6,
            solver="auto",
            warmStartRows=60_000,
            aggregationDepth=2,
            maxBlockSizeInMB=0.0,
            seed=0,
        )

    def getSensitiveCols(self) -> list[str]:
        return self._value("sensitiveCols")

    def getContinuousSensitiveCols(self) -> list[str]:
        return self._value("continuousSensitiveCols")

    def getGroupProbabilityCols(self) -> dict[str, list[str]]:
        return self._value("groupProbabilityCols")

    def getIntersectional(self) -> bool:
        return self._value("intersectional")

    def getCovarianceBound(self) -> float | dict[str, float] | None:
        return self._value("covarianceBound")

    def getCovarianceFactor(self) -> float | None:
        return self._value("covarianceFactor")

    def getMinImpactRatio(self) -> float | None:
        return self._value("minImpactRatio")

    def getReferenceGroups(self) -> dict[str, str]:
        return self._value("referenceGroups")

    def getSelectionRate(self) -> float | None:
        return self._value("selectionRate")

    def getRatioConfidence(self) -> float | None:
        return self._value("ratioConfidence")

    def getMaxLossIncrease(self) -> float | None:
        return self._value("maxLossIncrease")

    def getParity(self) -> str:
        return self._value("parity")

    def getFavorableLabel(self) -> int:
        return self._value("favorableLabel")

    def getMinGroupSize(self) -> int:
        return self._value("minGroupSize")

    def getOnUnmetGoal(self) -> str:
        return self._value("onUnmetGoal")

    def getLabelCol(self) -> str:
        return self._value("labelCol")

    def getWeightCol(self) -> str | None:
        return self._value("weightCol")

    def getPositiveClassWeight(self) -> float:
        return self._value("positiveClassWeight")

    def getFitIntercept(self) -> bool:
        return self._value("fitIntercept")

    def getStandardization(self) -> bool:
        return self._value("standardization")

    def getMaxIter(self) -> int:
        return self._value("maxIter")

    def getTol(self) -> float:
        return self._value("tol")

    def getSolver(self) -> str:
        return self._value("solver")

    def getWarmStartRows(self) -> int:
        return self._value("warmStartRows")

    def getAggregationDepth(self) -> int:
        return self._value("aggregationDepth")

    def getMaxBlockSizeInMB(self) -> float:
        return self._value("maxBlockSizeInMB")

    def getSeed(self) -> int:
        return self._value("seed")


class PenaltyParams(FitParams):
    regParam = param("regParam", check.number(0), "the L2 penalty")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(regParam=1e-4)

    def getRegParam(self) -> float:
        return self._value("regParam")
