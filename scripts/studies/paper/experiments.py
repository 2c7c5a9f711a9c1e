"""Section 3 of the paper: each classifier along a path of factors, and the baselines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.classification import FairHingeClassifier, FairLinearSVC, FairLogisticRegression
from spark_fair.models.linear import LinearEstimator, LinearModel
from spark_fair.tradeoff import Tradeoff, tradeoff

from . import baselines

CLASSIFIERS = ("logistic", "hinge", "svm")
SENSITIVE = {"sex": ["sex"], "race": ["race"], "both": ["sex", "race"]}
RATIOS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)

_SVM_C = 1.0
_SHARE_TOLERANCE = 0.002
_WEIGHT_ROUNDS = 8
_SEED = 0


def classifier(name: str, training_rows: int) -> LinearEstimator[Any]:
    """The paper's equations 2, 3 and 5."""
    if name == "logistic":
        return FairLogisticRegression(regParam=0)
    if name == "hinge":
        return FairHingeClassifier()
    return FairLinearSVC(regParam=2 / (_SVM_C * training_rows), standardization=False)


def ratio_path(train: DataFrame, test: DataFrame | None = None) -> Tradeoff:
    """Not in the paper: the library's default classifier, held to ratios of real decisions."""
    return tradeoff(FairLogisticRegression(sensitiveCols=["sex"]), train, test, ratios=RATIOS)


@dataclass
class WeightSearch:
    """For the `positiveClassWeight` at which a model selects the share `target`, which rises with it."""

    target: float
    tried: list[tuple[float, float]] = field(default_factory=list)
    """Pairs of a weight's logarithm and the logarithm of the share ÷ the target."""

    def record(self, weight: float, share: float) -> None:
        self.tried.append((math.log(weight), math.log(max(share, 1e-3) / self.target)))

    @property
    def is_done(self) -> bool:
        return any(abs(math.expm1(miss)) * self.target <= _SHARE_TOLERANCE for _, miss in self.tried)

    def next_weight(self) -> float:
        """Interpolated once the target is bracketed; until then, as if share² were proportional to it."""
        below = max((point for point in self.tried if point[1] < 0), default=None)
        above = min((point for point in self.tried if point[1] > 0), default=None)
        if below is None or above is None:
            weight, miss = self.tried[-1]
            return math.exp(weight - np.clip(2 * miss, -0.7, 0.7))
        part = np.clip(below[1] / (below[1] - above[1]), 0.15, 0.85)
        return math.exp(below[0] + part * (above[0] - below[0]))


class Experiments:
    """Every figure is counted from the margins that `transform` gives.

    The paper names no test set, so all rows are fitted on and counted, unless UCI's test file is held out.
    """

    def __init__(
        self, rows: DataFrame, people: pd.DataFrame, factors: Sequence[float], hold_out: bool
    ) -> None:
        self._rows, self._factors = rows, factors
        self._people = people if hold_out else people.assign(rows="all")
        self._train = rows.where("rows = 'train'") if hold_out else rows

    def run(self, name: str, sensitive: str) -> Iterator[dict[str, Any]]:
        estimator = classifier(name, int((self._people.rows != "test").sum()))
        path = tradeoff(
            estimator.copy().setSensitiveCols(SENSITIVE[sensitive]), self._train, factors=self._factors
        )
        place = {"classifier": name, "sensitive": sensitive}
        steady = self._with_steady_share(estimator, path.models)
        for method, models in (("constrained", path.models), ("constrained, weighted", steady)):
            yield from self._of_models(models, "factor", self._factors, place | {"method": method})
        (margins,) = self._margins(path.models[:1])  # at a factor of 1, which is unconstrained
        for rows, people in self._people.groupby("rows", sort=False):
            for method, factor, decisions in self._baselines(people, margins[people.index], sensitive):
                figures = _figures(people, decisions)
                yield place | {"method": method, "factor": factor, "rows": rows} | figures

    def run_ratios(self) -> Iterator[dict[str, Any]]:
        place = {"classifier": "logistic", "sensitive": "sex", "method": "ratio goal"}
        return self._of_models(ratio_path(self._train).models, "min_impact_ratio", RATIOS, place)

    def _with_steady_share(
        self, estimator: LinearEstimator[Any], plain: list[LinearModel]
    ) -> list[LinearModel]:
        """The same bounds, each with the penalty on positives that restores the unconstrained share.

        `covarianceFactor` would start from each weight's own unconstrained fit. The paper's bounds stay
        fixed, so they are given outright, on one 0/1 column for each group as in its footnote 3.
        """
        constraints, target = plain[0].summary.constraints, plain[0].summary.unconstrainedSelectionRate
        indicators = {
            f"z{index}": (F.col(row.attribute) == row.group).cast("double")
            for index, row in enumerate(constraints.itertuples())
        }
        train = self._train.withColumns(indicators)
        estimator = estimator.copy().setContinuousSensitiveCols(list(indicators))
        nearest, searches = list(plain), [WeightSearch(target) for _ in plain]
        for search, model in zip(searches, plain, strict=True):
            search.record(1.0, model.summary.selectionRate)
        for _ in range(_WEIGHT_ROUNDS):
            points = [point for point, search in enumerate(searches) if not search.is_done]
            settings = [
                {
                    estimator.positiveClassWeight: searches[point].next_weight(),
                    estimator.covarianceBound: dict(
                        zip(indicators, plain[point].summary.constraints.bound, strict=True)
                    ),
                }
                for point in points
            ]
            for index, model in estimator.fitMultiple(train, settings):
                point = points[index]
                searches[point].record(model.getPositiveClassWeight(), model.summary.selectionRate)
                nearest[point] = min(
                    nearest[point], model, key=lambda m: abs(m.summary.selectionRate - target)
                )
        return nearest

    def _margins(self, models: Sequence[LinearModel]) -> np.ndarray:
        """(models, people), from one Spark job."""
        scored = self._rows
        for index, model in enumerate(models):
            outputs = {"rawPredictionCol": f"raw{index}", "predictionCol": ""}
            outputs |= {"probabilityCol": ""} if model.hasParam("probabilityCol") else {}
            scored = model.copy().setParams(**outputs).transform(scored)
        margins = [vector_to_array(F.col(f"raw{i}"))[1].alias(f"m{i}") for i in range(len(models))]
        table: Any = scored.select("id", *margins).toPandas()
        return table.set_index("id").sort_index().to_numpy().T

    def _of_models(
        self, models: Sequence[LinearModel], setting: str, values: Sequence[float], place: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        for value, model, margins in zip(values, models, self._margins(models), strict=True):
            fit = {
                "positive_class_weight": model.getPositiveClassWeight(),
                "objective": model.summary.objective,
                "converged": model.summary.converged,
                "largest_coefficient": np.abs(model.coefficients.toArray()).max(),
            }
            for rows, people in self._people.groupby("rows", sort=False):
                figures = _figures(people, margins[people.index] > 0)
                covariance = np.cov(people.sex == "Male", margins[people.index], ddof=0)[0, 1]
                yield place | {setting: value, "rows": rows} | figures | fit | {"sex_covariance": covariance}

    def _baselines(
        self, people: pd.DataFrame, margins: np.ndarray, sensitive: str
    ) -> Iterator[tuple[str, float, np.ndarray]]:
        decisions, women = margins > 0, (people.sex == "Female").to_numpy()
        orders = {"at random": np.random.default_rng(_SEED).random(len(people)), "by score": margins}
        for factor in self._factors:
            yield "random", factor, baselines.shuffled(decisions, factor, _SEED)
            for order, priority in orders.items() if sensitive == "sex" else ():
                yield f"ad-hoc, {order}", factor, baselines.flipped(decisions, women, factor, priority)


def _figures(people: pd.DataFrame, decisions: np.ndarray) -> dict[str, float]:
    figures = {"accuracy": np.mean(decisions == people.label), "positive_share": decisions.mean()}
    for attribute in ("sex", "race"):
        rates = pd.Series(decisions, people.index).groupby(people[attribute]).mean()
        figures[f"{attribute}_ratio"] = rates.min() / rates.max() if rates.max() else math.nan
        figures |= {f"rate[{attribute}={group}]": rate for group, rate in rates.items()}
    return figures
