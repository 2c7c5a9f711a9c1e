"""What every estimator shares: fitting one or many settings, and reporting an unmet goal."""

import contextlib
import threading
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

from pyspark.ml import Estimator
from pyspark.ml.param import Param
from pyspark.sql import DataFrame
from threadpoolctl import threadpool_limits

from spark_fair.core.diagnostics import Diagnostics
from spark_fair.engine.columns import require_spark_frame
from spark_fair.engine.persistence import Savable
from spark_fair.engine.spark_data import SparkData
from spark_fair.errors import SparkFairWarning, UnmetGoalError
from spark_fair.models.shared.model import BaseModel, FairModel
from spark_fair.models.shared.params import CommonParams, SharedParams
from spark_fair.models.shared.request import FitRequest, Fitted
from spark_fair.models.shared.summary import summarize

M = TypeVar("M", bound=BaseModel[Any])


class BaseEstimator(Estimator[M], CommonParams, Savable, Generic[M]):
    _model_class: type[M]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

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

    @abstractmethod
    def _learnt(self, fitted: Fitted) -> dict[str, Any]:
        """The model's saved state, but for its summary."""

    def _model_of(self, fitted: Fitted) -> tuple[C, UnmetGoalError | None]:
        fit, diagnostics = fitted.fit, Diagnostics(fitted.fit, fitted.feature_names)
        threshold = self.getThreshold() if fit.goal.selection_rate is None else fit.rule.threshold
        summary = summarize(fit, diagnostics, fitted.skipped_rows, threshold, fitted.feature_names).to_dict()
        summary["warnings"] += fitted.cautions
        model = self._new_model({**self._learnt(fitted), "summary": summary})
        if fit.goal.selection_rate is not None:
            model._set(threshold=threshold)
        return model, diagnostics.failure


def request_of(estimator: BaseEstimator[M]) -> FitRequest:
    return estimator._request()


def model_of(estimator: BaseEstimator[M], fitted: Any) -> tuple[M, UnmetGoalError | None]:
    return estimator._model_of(fitted)


def fit_together(
    estimators: Sequence[BaseEstimator[M]], dataset: DataFrame
) -> list[tuple[M, UnmetGoalError | None]]:
    """Each estimator's model and its failure, if any. Nothing is raised or warned of for an unmet goal."""
    requests = [request_of(estimator) for estimator in estimators]
    name = type(estimators[0]).__name__ + (f" × {len(estimators)}" if len(estimators) > 1 else "")
    results = fit_all(dataset, requests, name)
    return [model_of(estimator, fitted) for estimator, fitted in zip(estimators, results, strict=True)]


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


def fit_all(df: DataFrame, requests: Sequence[FitRequest], name: str) -> list[Fitted]:
    require_spark_frame(df, "fit")
    results: dict[int, Fitted] = {}
    for source in dict.fromkeys(request.source for request in requests):
        chosen = {index: request for index, request in enumerate(requests) if request.source == source}
        with fitting(df, list(chosen.values()), name) as (fitted, _):
            results |= dict(zip(chosen, fitted, strict=True))
    return [results[index] for index in range(len(requests))]


@contextlib.contextmanager
def fitting(
    df: DataFrame, requests: Sequence[FitRequest], name: str
) -> Iterator[tuple[list[Fitted], SparkData]]:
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
