"""Setters for the Params that only an estimator can change."""

from typing import Any, Self

from spark_fair.stages.params import FitParams, PenaltyParams


class FitSetters(FitParams):
    def setSensitiveCols(self, value: list[str]) -> Self:
        return self.setParams(sensitiveCols=value)

    def setContinuousSensitiveCols(self, value: list[str]) -> Self:
        return self.setParams(continuousSensitiveCols=value)

    def setGroupProbabilityCols(self, value: dict[str, list[str]]) -> Self:
        return self.setParams(groupProbabilityCols=value)

    def setIntersectional(self, value: bool) -> Self:
        return self.setParams(intersectional=value)

    def setCovarianceBound(self, value: float | dict[str, float] | None) -> Self:
        return self.setParams(covarianceBound=value)

    def setCovarianceFactor(self, value: float | None) -> Self:
        return self.setParams(covarianceFactor=value)

    def setMinImpactRatio(self, value: float | None) -> Self:
        return self.setParams(minImpactRatio=value)

    def setReferenceGroups(self, value: dict[str, Any]) -> Self:
        return self.setParams(referenceGroups=value)

    def setSelectionRate(self, value: float | None) -> Self:
        return self.setParams(selectionRate=value)

    def setRatioConfidence(self, value: float | None) -> Self:
        return self.setParams(ratioConfidence=value)

    def setMaxLossIncrease(self, value: float | None) -> Self:
        return self.setParams(maxLossIncrease=value)

    def setParity(self, value: str) -> Self:
        return self.setParams(parity=value)

    def setFavorableLabel(self, value: int) -> Self:
        return self.setParams(favorableLabel=value)

    def setMinGroupSize(self, value: int) -> Self:
        return self.setParams(minGroupSize=value)

    def setOnUnmetGoal(self, value: str) -> Self:
        return self.setParams(onUnmetGoal=value)

    def setLabelCol(self, value: str) -> Self:
        return self.setParams(labelCol=value)

    def setWeightCol(self, value: str | None) -> Self:
        return self.setParams(weightCol=value)

    def setPositiveClassWeight(self, value: float) -> Self:
        return self.setParams(positiveClassWeight=value)

    def setFitIntercept(self, value: bool) -> Self:
        return self.setParams(fitIntercept=value)

    def setStandardization(self, value: bool) -> Self:
        return self.setParams(standardization=value)

    def setMaxIter(self, value: int) -> Self:
        return self.setParams(maxIter=value)

    def setTol(self, value: float) -> Self:
        return self.setParams(tol=value)

    def setSolver(self, value: str) -> Self:
        return self.setParams(solver=value)

    def setWarmStartRows(self, value: int) -> Self:
        return self.setParams(warmStartRows=value)

    def setAggregationDepth(self, value: int) -> Self:
        return self.setParams(aggregationDepth=value)

    def setMaxBlockSizeInMB(self, value: float) -> Self:
        return self.setParams(maxBlockSizeInMB=value)

    def setSeed(self, value: int) -> Self:
        return self.setParams(seed=value)


class PenaltySetters(PenaltyParams):
    def setRegParam(self, value: float) -> Self:
        return self.setParams(regParam=value)
