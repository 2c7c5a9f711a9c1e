"""Running requests on a DataFrame, with one cached copy of the rows for all that read the same columns."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T
from threadpoolctl import threadpool_limits

from spark_fair.core.fit import Fit, train
from spark_fair.core.settings import Attribute
from spark_fair.engine.columns import column_type
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import Source, vector_metadata
from spark_fair.errors import InvalidInputError
from spark_fair.stages.request import FitRequest


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    skipped_rows: int
    feature_names: list[str] | None


def fit_all(df: DataFrame, requests: Sequence[FitRequest], name: str) -> list[Fitted]:
    if not hasattr(df, "sparkSession"):
        raise InvalidInputError(
            f"fit needs a Spark DataFrame, not a {type(df).__name__}. Use createDataFrame."
        )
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
    source = requests[0].source
    with SparkData(df, source, name) as data, _BLAS.on_one_thread():
        problems = [(request.learner, request.goal) for request in requests]
        fits = train(data, _with_types(df, source), problems, data.sample_limits)
        _, names = vector_metadata(df, source.features)
        yield [Fitted(fit, data.skipped_rows, names) for fit in fits], data


def _with_types(df: DataFrame, source: Source) -> list[Attribute]:
    fractional = {
        name
        for name in source.sensitive
        if isinstance(column_type(df, name, "sensitiveCols"), T.FractionalType)
    }
    return [replace(a, must_be_whole=a.name in fractional) for a in source.attributes]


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
