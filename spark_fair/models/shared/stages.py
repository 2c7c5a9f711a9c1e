"""What every estimator and model shares: fitting one or many settings, saved state, and an audit."""

import contextlib
import threading
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param
from pyspark.sql import DataFrame
from threadpoolctl import threadpool_limits

from spark_fair.audit import Audit, audit
from spark_fair.audit.settings import as_list
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.fairness.ratios import FOUR_FIFTHS
from spark_fair.core.fit.result import Fit
from spark_fair.core.problem.coordinates import Linear
from spark_fair.engine.columns import intersections, require_spark_frame
from spark_fair.engine.persistence import Savable, SavedState
from spark_fair.engine.spark_data import SparkData
from spark_fair.errors import SparkFairWarning, UnmetGoalError
from spark_fair.models.shared.params import CommonParams, GroupParams, ProbabilityParams, SharedParams
from spark_fair.models.shared.request import FitRequest, Fitted
from spark_fair.models.shared.summary import FairTrainingSummary, summarize

M = TypeVar("M", bound="BaseModel[Any]")


def audit_arguments(params: GroupParams) -> dict[str, Any]:
    """What makes an audit compare the groups that a fit with these Params would."""
    sensitive, probabilities = params.getSensitiveCols(), params.getGroupProbabilityCols()
    return {
        "sensitive": sensitive,
        "group_probabilities": probabilities,
        "intersectional": params.getIntersectional(),
        "judged": [*intersections(sensitive, params.getIntersectional()), *probabilities],
        "parity": params.getParity(),
        "favorable_decision": params.getFavorableLabel(),
        "favorable_label": params.getFavorableLabel(),
        "reference_groups": params.getReferenceGroups(),
        "min_group_size": params.getMinGroupSize(),
    }


S = TypeVar("S")


class BaseModel(Model, CommonParams, SavedState, Generic[S]):
    _summary_class: Callable[[dict[str, Any]], S]

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__()
        self._state = state
        self._summary = type(self)._summary_class(state["summary"])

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


class BaseEstimator(Estimator[M], CommonParams, Savable, Generic[M]):
    _model_class: type[M]

    @abstractmethod
    def _request(self) -> FitRequest: ...

    @abstractmethod
    def _model_of(self, fitted: Any) -> tuple[M, UnmetGoalError | None]:
        """The model, and its failure to meet the goal, if any."""

    def _new_model(self, state: dict[str, Any]) -> M:
        model = self._model_class(state)
        # As in MLlib, a model has its estimator's uid, so that a Param map meant for one fits the other.
        model._resetUid(self.uid)
        return self._copyValues(model)

    def _fit(self, dataset: DataFrame) -> M:
        ((model, failure),) = fit_together([self], dataset)
        return _reported(model, failure)

    def fitMultiple(
        self, dataset: DataFrame, paramMaps: Sequence[dict[Param, Any]]
    ) -> Iterator[tuple[int, M]]:
        """Fits every setting at the first request for a model, on one cached copy and shared passes."""
        return _SharedFits([self.copy(params) for params in paramMaps], dataset)


C = TypeVar("C", bound=FairModel)


class FairEstimator(BaseEstimator[C], SharedParams):
    """A classifier."""

    def _model_of(self, fitted: Fitted[Fit]) -> tuple[C, UnmetGoalError | None]:
        fit, diagnostics = fitted.fit, Diagnostics(fitted.fit, fitted.feature_names)
        threshold = self.getThreshold() if fit.goal.selection_rate is None else fit.rule.threshold
        summary = summarize(fit, diagnostics, fitted.skipped_rows, threshold, fitted.feature_names)
        summary["warnings"] += fitted.warnings
        state = fitted.state or coefficient_state(fit.rule.model, fitted)
        model = self._new_model({**state, "summary": summary})
        if fit.goal.selection_rate is not None:
            model._set(threshold=threshold)
        return model, diagnostics.failure


def fit_together(
    estimators: Sequence[BaseEstimator[M]], dataset: DataFrame
) -> list[tuple[M, UnmetGoalError | None]]:
    """Each estimator's model and its failure, if any. Nothing is raised or warned of for an unmet goal."""
    requests = [estimator._request() for estimator in estimators]
    results: dict[int, Any] = {}
    name = type(estimators[0]).__name__ + (f" × {len(estimators)}" if len(estimators) > 1 else "")
    require_spark_frame(dataset, "fit")
    for source in dict.fromkeys(request.source for request in requests):
        chosen = {index: request for index, request in enumerate(requests) if request.source == source}
        with fitting(dataset, list(chosen.values()), name) as (fitted, _):
            results |= dict(zip(chosen, fitted, strict=True))
    return [estimator._model_of(results[index]) for index, estimator in enumerate(estimators)]


def _reported(model: M, failure: UnmetGoalError | None) -> M:
    if failure is not None and model.getOnUnmetGoal() == "error":
        raise failure
    for message in model.summary.warnings:
        warnings.warn(message, SparkFairWarning, stacklevel=4)
    return model


class _SharedFits(Iterator[tuple[int, M]]):
    """Tuners share one iterator between threads and never exhaust it, so no cache may outlive a `next`."""

    def __init__(self, estimators: list[BaseEstimator[M]], dataset: DataFrame) -> None:
        self._estimators, self._dataset = estimators, dataset
        self._lock = threading.Lock()
        self._results: list[tuple[M, UnmetGoalError | None]] | None = None
        self._error: Exception | None = None
        self._given = 0

    def __next__(self) -> tuple[int, M]:
        with self._lock:
            if self._given == len(self._estimators):
                raise StopIteration
            if self._error is not None:
                raise self._error
            if self._results is None:
                try:
                    self._results = fit_together(self._estimators, self._dataset)
                except Exception as error:
                    self._error = error
                    raise
            index, self._given = self._given, self._given + 1
        return index, _reported(*self._results[index])


@contextlib.contextmanager
def fitting(
    df: DataFrame, requests: Sequence[FitRequest], name: str
) -> Iterator[tuple[list[Fitted[Any]], SparkData]]:
    """The fits of requests with one source, and their rows, which stay cached until the context ends."""
    with SparkData(df, requests[0].source, name) as data, _BLAS.on_one_thread():
        yield requests[0].fit_together(requests, df, data), data


class _Blas:
    """On the driver's small matrices, NumPy's and SciPy's thread pools only fight over the cores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextlib.contextmanager
    def on_one_thread(self) -> Iterator[None]:
        # The limit is process-wide, and a tuner fits in several threads: the last one out restores it.
        with self._lock:
            if not self._users:
                self._limits = threadpool_limits(1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.restore_original_limits()


_BLAS = _Blas()


def coefficient_state(model: Linear, fitted: Fitted[Any]) -> dict[str, Any]:
    return {
        "coefficients": model.coefficients.tolist(),
        "intercept": float(model.intercept),
        "featureMeans": fitted.fit.moments.means.tolist(),
        "featureNames": fitted.feature_names,
    }
