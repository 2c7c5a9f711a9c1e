"""Passes over a DataFrame: `treeAggregate` on cached Arrow batches, or `mapInArrow` on Spark Connect."""

import logging
import pickle
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from spark_fair.core.data.counts import mixed_widths, too_many_groups
from spark_fair.core.data.passes import Request, Sums, add
from spark_fair.core.data.sample import SampleLimits
from spark_fair.engine import jvm
from spark_fair.engine.arrow import PartitionTask, RowError, partition_sums
from spark_fair.engine.arrow_columns import Coding
from spark_fair.engine.rdd_route import RddRoute
from spark_fair.engine.shipping import Portable, missing_libraries_explained
from spark_fair.engine.training_rows import Source, flatten
from spark_fair.errors import InvalidInputError

logger = logging.getLogger("spark_fair")

# Progress is logged at INFO; a fit that runs longer than this also shows where logging is not set up.
_LONG_FIT_SECONDS = 60

_Piece = tuple[str, int, bytes]
"""A slice of one task's pickled sums: the task's name, the slice's offset and its bytes."""

_PIECE_COLUMNS = "task string, start long, piece binary"
# Connect refuses a message over 128 MB, and before Spark 4.1 cannot split a row.
_PIECE_BYTES = 8 << 20


class ConnectRoute:
    # Another fit can drop a cache of the same plan, so every pass checks its rows.
    is_cached = False
    result_bytes = 256 << 20

    def __init__(self, flat: DataFrame, depth: int) -> None:
        self._flat, self._depth = flat, depth
        self._tasks: int | None = None
        self._is_persisted = False

    def total(self, task: PartitionTask, floats: int, description: str) -> Sums:
        if self._tasks is None:
            self._persist()
        pieces = _map_to_pieces(self._flat, task)
        task_bytes = 8 * floats
        if self._depth > 1 and task_bytes * (self._tasks or 0) > self.result_bytes:
            mergers = max(self.result_bytes // task_bytes, 1)
            pieces = _map_to_pieces(pieces.repartition(mergers, "task"), _merger())
        rows = pieces.collect()
        if self._tasks is None:
            self._tasks = sum(row.start == 0 for row in rows)
        return _adder()(rows)

    def release(self) -> None:
        if self._is_persisted:
            self._flat.unpersist()

    def _persist(self) -> None:
        # Set first, so that Ctrl-C during the call still releases the cache.
        self._is_persisted = True
        try:
            self._flat.persist()
        except PySparkException:
            self._is_persisted = False
            logger.info("This platform refuses to cache, so every pass reads the source again.")


# Executors may lack this module, so what they run is nested: such functions are pickled whole.


def _map_to_pieces(df: DataFrame, task: PartitionTask) -> DataFrame:
    portable: Any = Portable(task)

    def pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        pickled, name = pickle.dumps(portable(batches)), uuid.uuid4().hex
        for start in range(0, len(pickled), _PIECE_BYTES):
            piece = pickled[start : start + _PIECE_BYTES]
            yield pa.RecordBatch.from_pydict({"task": [name], "start": [start], "piece": [piece]})

    return df.mapInArrow(pieces, _PIECE_COLUMNS)


def _adder() -> Callable[[Iterable[Any]], Sums]:
    def add_pieces(pieces: Iterable[_Piece]) -> Sums:
        by_task: dict[str, dict[int, bytes]] = {}
        for name, start, piece in pieces:
            by_task.setdefault(name, {})[start] = piece
        pickles = (b"".join(slices[start] for start in sorted(slices)) for slices in by_task.values())
        return reduce(add, map(pickle.loads, pickles), None)

    return add_pieces


def _merger() -> PartitionTask:
    add_pieces = _adder()
    return lambda batches: add_pieces(row.values() for batch in batches for row in batch.to_pylist())


class SparkData:
    """A context manager, which releases its cache on success, on error and on Ctrl-C."""

    def __init__(self, df: DataFrame, source: Source, name: str) -> None:
        flat = flatten(df, source)
        route = RddRoute if jvm.has_jvm(df.sparkSession) else ConnectRoute
        self._route = route(flat, source.aggregation_depth)
        self._source, self._name = source, name
        self._layout = replace(source.layout, is_cached=self._route.is_cached)
        self._first_pass: Sums = None
        self._passes, self._started = 0, time.monotonic()

    def __enter__(self) -> "SparkData":
        return self

    def __exit__(self, *_: object) -> None:
        self._route.release()

    @property
    def sample_limits(self) -> SampleLimits:
        nbytes = min(SampleLimits.nbytes, self._route.result_bytes // 2)
        return SampleLimits(self._source.warm_start_rows, nbytes, self._source.seed)

    @property
    def skipped_rows(self) -> int:
        return int(self._first_pass["skipped"])

    def code_by(self, coding: Coding) -> None:
        """Say how raw inputs become features, which `total` needs to know."""
        self._layout = replace(self._layout, features=coding)

    def total(self, request: Request) -> Sums:
        layout = self._layout
        if layout.is_checked and not request.reads_attributes:
            layout = replace(layout, attributes=())
        task = partial(partition_sums, layout, request.task)
        result = self.over_batches(task, request.description, request.floats)
        if result is None:
            return None
        self._check(result)
        return result["sums"]

    def over_batches(self, task: PartitionTask, purpose: str, floats: int) -> Sums:
        """One pass over the rows as they are cached, unchecked. A partition's sums hold about `floats`."""
        self._passes += 1
        description = f"{self._name}, pass {self._passes}: {purpose}"
        with missing_libraries_explained():
            result = self._route.total(task, floats, description)
        elapsed = time.monotonic() - self._started
        is_unseen = elapsed > _LONG_FIT_SECONDS and not logger.hasHandlers()
        logger.log(logging.WARNING if is_unseen else logging.INFO, "%s (%.1f s in all)", description, elapsed)
        return result

    def _check(self, result: Sums) -> None:
        for kind, *details in result.get("refusals", []):
            raise mixed_widths(*details) if kind == "widths" else too_many_groups(*details)
        first = self._first_pass
        if first is None:
            errors = [e for e in result["errors"] if not (e.is_skippable and self._source.skip_invalid)]
            if errors:
                raise InvalidInputError(" ".join(_explain(error, result) for error in errors))
            self._first_pass = result
            is_clean = not (result["skipped"] or result["weightless"])
            self._layout = replace(self._layout, is_checked=is_clean and self._route.is_cached)
        elif result["rows"] != first["rows"] or not np.allclose(
            result["fingerprint"], first["fingerprint"], rtol=1e-9, atol=1e-9 * first["fingerprint"][0]
        ):
            raise InvalidInputError(
                "The training rows changed between two passes: the DataFrame gives other rows each time it "
                "is evaluated, and they could not be kept in a cache. Write it to a table and fit on that."
            )


def _explain(error: RowError, result: Sums) -> str:
    rows = result["errors"][error]
    fix = "Mend or drop them, or set handleInvalid='skip'." if error.is_skippable else "Recode or drop them."
    return (
        f"Column '{error.column}' has {rows:,} invalid {'row' if rows == 1 else 'rows'}, with values such as "
        f"{result['examples'][error][0]}: {error.rule}. {fix}"
    )
