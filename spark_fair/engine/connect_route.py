"""Passes over a DataFrame through `mapInArrow`, for Spark Connect, which has no RDDs."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from spark_fair.core.passes import Request, Sums, add
from spark_fair.engine.shipping import Portable

logger = logging.getLogger("spark_fair")

_PartitionTask = Callable[[Iterable[pa.RecordBatch]], Sums]


class ConnectRoute:
    """Public API only."""

    result_bytes = 256 << 20

    def __init__(self, flat: DataFrame, depth: int) -> None:
        self._flat, self._depth = flat, depth
        self._tasks: int | None = None
        self._is_persisted = False
        # Another fit can drop a cache of the same plan, so every pass checks its rows.
        self.is_cached = False

    def total(self, task: _PartitionTask, request: Request, description: str) -> Sums:
        if self._tasks is None:
            try:
                self._is_persisted = True
                self._flat.persist()
            except PySparkException:
                self._is_persisted = False
                logger.info("This platform refuses to cache, so every pass reads the source again.")

        def packed(sums: Sums) -> Iterator[pa.RecordBatch]:
            yield pa.record_batch([pa.array([pickle.dumps(sums)], pa.binary())], names=["sums"])

        def merge(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return packed(reduce(add, (pickle.loads(p.as_py()) for b in batches for p in b["sums"]), None))

        partials = self._flat.mapInArrow(_plain(lambda batches: packed(task(batches))), "sums binary")
        if self._depth > 1 and 8 * request.floats * (self._tasks or 0) > self.result_bytes:
            mergers = max(self.result_bytes // (8 * request.floats), 1)
            partials = partials.repartition(mergers).mapInArrow(_plain(merge), "sums binary")
        rows = partials.collect()
        self._tasks = len(rows) if self._tasks is None else self._tasks
        return reduce(add, (pickle.loads(row.sums) for row in rows), None)

    def release(self) -> None:
        if self._is_persisted:
            self._flat.unpersist()


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """`mapInArrow` inspects its argument, which therefore has to be an ordinary function."""
    portable = Portable(function)
    return lambda batches: portable(batches)
