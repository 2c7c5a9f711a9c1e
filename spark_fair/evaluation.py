"""Measuring a model for tuning: fairness metrics, quality metrics, and quality subject to a ratio."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark import keyword_only
from pyspark.ml.evaluation import Evaluator
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import Audit, audit
from spark_fair.audit.ranking import auc_by_key, is_finite, score_column
from spark_fair.core.fairness.quality import LEAST_PROBABILITY, Confusion, share
from spark_fair.engine.columns import number_column
from spark_fair.engine.persistence import Savable
from spark_fair.errors import InvalidInputError, SparkFairWarning
from spark_fair.models.shared import param_checks as check
from spark_fair.models.shared.declaration import param
from spark_fair.models.shared.params import GroupParams, LabelParams
from spark_fair.models.shared.stages import audit_arguments

QUALITY_METRICS = ("accuracy", "areaUnderROC", "logLoss", "precision")
_GAPS = {"parityGap": "parity_gap", "opportunityGap": "opportunity_gap", "oddsGap": "odds_gap"}
FAIRNESS_METRICS = ("impactRatio", *_GAPS)

# Far outside every metric's range, so that one bad fold sinks a candidate's average over all folds.
_MISSED = 1e6
_UNDEFINED = 1e9


def is_larger_better(metric: str) -> bool:
    """Whether a higher value of a quality or fairness metric is the better one."""
    check.choice(*FAIRNESS_METRICS, *QUALITY_METRICS)("metric", metric)
    return metric != "logLoss" and metric not in _GAPS


def row_log_loss(label: Column, probability: Column) -> Column:
    """`probability` is that of label 1. Null if either is."""
    chance = F.when(label == 1, probability).when(label == 0, 1 - probability)
    return -F.log(F.when(chance < LEAST_PROBABILITY, LEAST_PROBABILITY).otherwise(chance))


def quality(
    df: DataFrame,
    metric: str,
    *,
    label: str = "label",
    prediction: str | None = "prediction",
    score: str | None = None,
    weight: str | None = None,
    favorable_label: float = 1,
) -> float | None:
    """One of `QUALITY_METRICS`, or None where it is undefined, as precision is when no one is selected.

    `label` and `prediction` hold 0 or 1. `score`, a number or a two-element ML vector, rises with the chance
    of label 1, and for `logLoss` is that chance. Rows that lack a value are left out, with a warning.
    """
    check.choice(*QUALITY_METRICS)("metric", metric)
    if favorable_label not in (0, 1):
        raise InvalidInputError(f"favorable_label is {favorable_label!r}. Use 0 or 1.")
    setting, name = ("score", score) if metric in ("areaUnderROC", "logLoss") else ("prediction", prediction)
    if name is None:
        raise InvalidInputError(f"{metric} needs a {setting}. Name its column, or choose another metric.")
    rows = df.select(
        F.nanvl(number_column(df, label, "label"), F.lit(None)).alias("label"),
        score_column(df, name, setting).alias("score"),
        (F.lit(1.0) if weight is None else number_column(df, weight, "weight")).alias("weight"),
    )
    truth, output, row_weight = F.col("label"), F.col("score"), F.col("weight")
    rule, valid = {
        "areaUnderROC": ("a finite number", output.isNull() | is_finite(output)),
        "logLoss": ("a probability, from 0 to 1", output.between(0, 1)),
    }.get(metric, ("0 or 1", output.isin(0, 1)))
    errors = {
        f"The label '{label}' must be 0 or 1": ~truth.isin(0, 1),
        f"For {metric}, '{name}' must be {rule}": ~valid,
        f"The weight '{weight}' must be finite and 0 or more": ~is_finite(row_weight) | (row_weight < 0),
    }
    complete = truth.isNotNull() & output.isNotNull()
    wanted, selected = truth == favorable_label, output == favorable_label
    parts = [wanted, wanted & selected, ~wanted, ~wanted & selected, row_log_loss(truth, output)]
    sums, (incomplete, *error_counts) = rows.agg(
        F.array(
            *(F.sum(F.when(complete, row_weight * part.cast("double")).otherwise(0.0)) for part in parts)
        ),
        F.array(*(F.count(F.when(condition, 1)) for condition in (~complete, *errors.values()))),
    ).collect()[0]
    for message, count in zip(errors, error_counts, strict=True):
        if count:
            raise InvalidInputError(f"{message}, but in {count:,} of the rows it is not. Fix or drop them.")
    if incomplete:
        message = f"{metric} leaves out {incomplete:,} of the rows, which lack '{label}' or '{name}'."
        warnings.warn(message, SparkFairWarning, stacklevel=2)
    if metric == "areaUnderROC":
        ranked = rows.where(complete).withColumns({"key": F.lit(metric), "positive": truth == 1})
        return auc_by_key(ranked).get(metric)
    *weights, total_loss = (total or 0.0 for total in sums)
    value = (
        share(total_loss, weights[0] + weights[2])
        if metric == "logLoss"
        else Confusion(*weights).figures()[metric]
    )
    return None if math.isnan(value) else float(value)


class FairnessEvaluator(Evaluator, GroupParams, LabelParams, Savable):
    """An Evaluator for `CrossValidator` and `TrainValidationSplit`, on the output of any binary classifier.

    A fairness metric is that of the worst attribute. With `minImpactRatio` set, a candidate that misses it
    scores 1e6 × (1 + shortfall) in the bad direction. An undefined metric warns and scores 1e9 in the bad
    direction: never NaN, which would win a search.
    """

    metricName, getMetricName, setMetricName = param(
        check.choice(*FAIRNESS_METRICS, *QUALITY_METRICS), "the figure to return", default="impactRatio"
    )
    minImpactRatio, getMinImpactRatio, setMinImpactRatio = param(
        check.number(0, 1, open_below=True), "a candidate under this ranks below all that meet it"
    )
    predictionCol, getPredictionCol, setPredictionCol = param(
        check.name, "the column of decisions", default="prediction"
    )
    rawPredictionCol, getRawPredictionCol, setRawPredictionCol = param(
        check.name, "the column of scores, for areaUnderROC", default="rawPrediction"
    )
    probabilityCol, getProbabilityCol, setProbabilityCol = param(
        check.name, "the column of probabilities, for logLoss", default="probability"
    )

    _input_kwargs: dict[str, Any]

    @keyword_only
    def __init__(
        self,
        *,
        metricName: str | None = None,
        sensitiveCols: Sequence[str] | None = None,
        groupProbabilityCols: Mapping[str, Sequence[str]] | None = None,
        intersectional: bool | None = None,
        minImpactRatio: float | None = None,
        referenceGroups: Mapping[str, Any] | None = None,
        parity: str | None = None,
        favorableLabel: int | None = None,
        minGroupSize: int | None = None,
        labelCol: str | None = None,
        predictionCol: str | None = None,
        rawPredictionCol: str | None = None,
        probabilityCol: str | None = None,
        weightCol: str | None = None,
    ) -> None:
        super().__init__()
        self._groups_seen: dict[str, frozenset[str]] = {}
        self.setParams(**self._input_kwargs)

    def isLargerBetter(self) -> bool:
        return is_larger_better(self.getMetricName())

    def _evaluate(self, dataset: DataFrame) -> float:
        metric, required = self.getMetricName(), self.getMinImpactRatio()
        worse = -1 if self.isLargerBetter() else 1
        if metric in QUALITY_METRICS and required is None:
            return self._or_last(self._quality(dataset), metric, None)
        report = self._audit(dataset)
        self._warn_of_groups_left_out(report)
        ratio = report.impact_ratio
        if metric == "impactRatio" or required is not None:
            if ratio is None:
                return self._or_last(None, "impactRatio", report)
            if required is not None and ratio < required:
                return worse * _MISSED * (1 + required - ratio)
        if metric in _GAPS:
            judged = report.attributes.set_index("attribute").loc[report.settings["judged"]]
            gaps = judged[_GAPS[metric]][~judged.exempt | judged.exempt.all()]
            return self._or_last(gaps.max(skipna=False), metric, report)
        return self._or_last(ratio if metric == "impactRatio" else self._quality(dataset), metric, None)

    def _warn_of_groups_left_out(self, report: Audit) -> None:
        """A fold is measured on the groups that it has, which only other folds can show to be too few."""
        judged = report.compared()
        exempt = [
            f"{name} '{group}'" for (name, _), each in judged.items() for group in each.names(each.exempt)
        ]
        if exempt and not all(each.is_exempt for each in judged.values()):
            message = (
                f"Under minGroupSize, and exempt from the ratio: {', '.join(dict.fromkeys(exempt[:8]))}."
            )
            warnings.warn(message, SparkFairWarning, stacklevel=4)
        present = report.groups[report.groups["count"] > 0]
        for attribute, table in present.groupby("attribute"):
            groups = frozenset(table.group)
            if absent := sorted(groups ^ self._groups_seen.setdefault(attribute, groups)):
                message = (
                    f"Some of the sets of rows evaluated lack the group '{absent[0]}' of '{attribute}', so "
                    "their metrics leave it out. Use fewer folds, or merge small groups."
                )
                warnings.warn(message, SparkFairWarning, stacklevel=4)

    def _or_last(self, value: float | None, metric: str, report: Audit | None) -> float:
        """The value, or if it is undefined, a warning and a score that ranks last."""
        if value is not None and not math.isnan(value):
            return float(value)
        causes = ["They lack one of the labels, or no one is selected."]
        if report is not None:
            reasons = report.attributes.dropna(subset="reason")
            causes = [
                f"In '{row.attribute}', {row.reason}." for row in reasons.itertuples()
            ] or report.warnings
        message = " ".join([f"{metric} is undefined on these rows, so the candidate ranks last.", *causes])
        warnings.warn(message, SparkFairWarning, stacklevel=4)
        return -_UNDEFINED if self.isLargerBetter() else _UNDEFINED

    def _audit(self, dataset: DataFrame) -> Audit:
        if not self.getSensitiveCols() and not self.getGroupProbabilityCols():
            raise InvalidInputError(
                "There are no groups to compare. Set sensitiveCols or groupProbabilityCols."
            )
        needs_label = self.getParity() != "selection" or self.getMetricName() in ("opportunityGap", "oddsGap")
        label, weight = self.getLabelCol() if needs_label else None, self.getWeightCol() or None
        return audit(
            dataset, decision=self.getPredictionCol(), label=label, weight=weight, **audit_arguments(self)
        )

    def _quality(self, dataset: DataFrame) -> float | None:
        metric = self.getMetricName()
        return quality(
            dataset,
            metric,
            label=self.getLabelCol(),
            prediction=self.getPredictionCol(),
            score=self.getProbabilityCol() if metric == "logLoss" else self.getRawPredictionCol(),
            weight=self.getWeightCol() or None,
            favorable_label=self.getFavorableLabel(),
        )
