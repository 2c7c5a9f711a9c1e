"""Passes through `treeAggregate`, over Arrow batches that the JVM writes."""

import contextlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel, TaskContext, cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_type

from spark_fair.core.data.passes import Sums, add
from spark_fair.engine import jvm
from spark_fair.engine.arrow import PartitionTask
from spark_fair.engine.arrow_frames import RowFiles, StoredFile, decoded, sums_of_files
from spark_fair.engine.shipping import Portable, missing_libraries_explained

logger = logging.getLogger("spark_fair")

_SPARE_DISK_BYTES = 1 << 30
_LARGEST_RESULT_BYTES = 256 << 20
_BROADCAST_FROM_BYTES = 1 << 19
_RELEASING = "spark_fair.releasing"

_IndexedTask = Callable[[int, Iterable[Any]], Sums]


def scan(df: DataFrame, task: PartitionTask, floats: int, description: str) -> Sums:
    """The task's sums over columns of numbers, text or booleans, in one job that keeps nothing."""
    with jvm.SessionScope(df.sparkSession).running(description), missing_libraries_explained():
        return _total(jvm.arrow_frames(df), _of_frames(task, df), floats, 2, _result_bytes(df.sparkSession))


class RddRoute:
    """Reads the source once, into files on each executor's own disk that Python maps: a pass copies nothing.

    On a cluster, Spark caches the files' names. It therefore sends each task to the executor that has its
    rows, and has a lost executor's written again. If files fail, or Spark is set to encrypt its disks, the
    JVMs cache the rows themselves, and send them to Python on every pass.
    """

    is_cached = True

    def __init__(self, flat: DataFrame, depth: int) -> None:
        self._flat, self._depth, self._spark = flat, depth, flat.sparkSession
        self._scope, self._cleanup = jvm.SessionScope(self._spark), contextlib.ExitStack()
        self._scratch = jvm.shared_scratch_folder(self._spark)
        self._uses_files = not jvm.encrypts_its_disks(self._spark)
        self._kept: Any = None
        self.result_bytes = _result_bytes(self._spark)

    def total(self, task: PartitionTask, floats: int, description: str) -> Sums:
        with self._scope.running(description):
            if self._uses_files:
                try:
                    return self._total_by_files(task, floats)
                except OSError as error:
                    logger.info(
                        "The rows are read again and cached in the JVM. Their files failed: %s", error
                    )
                    self.release()
                    self._uses_files, self._kept = False, None
            if self._kept is None:
                self._kept = jvm.arrow_frames(self._flat, spread=True, keep=self._cleanup)
            return _total(self._kept, _of_frames(task, self._flat), floats, self._depth, self.result_bytes)

    def release(self) -> None:
        self._cleanup.close()

    def _total_by_files(self, task: PartitionTask, floats: int) -> Sums:
        # On one machine any core can read any file, so after the first pass they are shared out evenly.
        shares_out, context = self._kept is None and bool(self._scratch), self._spark.sparkContext
        self._kept = self._kept or self._stored()
        run = partial(
            _total,
            self._kept,
            partial(sums_of_files, task, shares_out),
            floats,
            self._depth,
            self.result_bytes,
        )
        result = run() or {"sums": None, "files": []}
        if (failures := result.pop("failures", None)) and not self._scratch:
            # Tired of waiting for a busy executor, Spark may have run a task on another host. It is free now.
            result = add(result, run(only=list(failures)))
            failures = result.get("failures")
        if failures:
            raise OSError(next(iter(failures.values())))
        if shares_out:
            shares = _equal_shares(result["files"], context.defaultParallelism)
            self._kept = context.parallelize(shares, len(shares)).flatMap(list)
        return result["sums"]

    def _stored(self) -> Any:
        """An RDD of the files, which writes them when it is computed."""
        name, schema = f"spark_fair-rows-{uuid.uuid4().hex}", _arrow_schema(self._flat)
        files = RowFiles(os.path.join(self._scratch or "", name), _SPARE_DISK_BYTES)

        def store(frames: Iterable[bytes]) -> Iterable[StoredFile]:
            task: Any = TaskContext.get()
            return [] if task.getLocalProperty(_RELEASING) else files.store(decoded(schema, frames))

        stored = jvm.arrow_frames(self._flat, spread=not self._scratch).mapPartitions(Portable(store))
        if self._scratch:
            os.mkdir(files.folder, 0o700)
            self._cleanup.callback(files.remove)
        else:
            stored.persist(StorageLevel.MEMORY_AND_DISK).setName(jvm.TRAINING_ROWS)
            self._cleanup.callback(self._remove_from_executors, stored, files)
        return stored

    def _remove_from_executors(self, stored: Any, files: RowFiles) -> None:
        def remove(names: Iterable[StoredFile]) -> list[StoredFile]:
            files.remove()
            return list(names)

        # What cannot be removed now goes with the executor's other local files.
        with contextlib.suppress(Exception), self._scope.running("spark_fair: removing its files"):
            stored.context.setLocalProperty(_RELEASING, "true")
            stored.mapPartitions(Portable(remove)).count()
        stored.unpersist()


def _equal_shares(files: list[tuple[str, int]], most: int) -> list[list[tuple[str, int]]]:
    """The files in their order, in runs of about equal bytes."""
    shares: dict[int, list[tuple[str, int]]] = {}
    total, before = sum(size for _, size in files), 0
    for path, size in files:
        shares.setdefault(int(most * (before + size / 2) / total), []).append((path, size))
        before += size
    return list(shares.values()) or [[]]


def _of_frames(task: PartitionTask, df: DataFrame) -> _IndexedTask:
    schema = _arrow_schema(df)
    return lambda _, frames: task(decoded(schema, frames))


def _total(
    rdd: Any, task: _IndexedTask, floats: int, depth: int, result_bytes: int, only: list[int] | None = None
) -> Sums:
    pickled = cloudpickle.dumps(Portable(task))
    with contextlib.ExitStack() as cleanup:
        # PySpark would broadcast a large function itself, but keep its file until the context stops.
        shared = rdd.context.broadcast(pickled) if len(pickled) > _BROADCAST_FROM_BYTES else None
        if shared is not None:
            cleanup.callback(shared.destroy)
        inline = pickled if shared is None else b""
        partials = rdd.mapPartitionsWithIndex(
            lambda index, items: [pickle.loads(inline if shared is None else shared.value)(index, items)]
        )
        if only is not None:
            return reduce(add, rdd.context.runJob(partials, list, only))
        # Any depth above 1 shuffles, which pays only if the driver could not take every task's sums.
        tasks = rdd.getNumPartitions()
        is_large = tasks > 256 or 8 * floats * tasks > result_bytes
        adding = Portable(add)
        return partials.treeAggregate(None, adding, adding, depth if is_large else 1)


def _result_bytes(spark: SparkSession) -> int:
    """The most that the tasks of one pass may send the driver."""
    return min(jvm.max_result_bytes(spark) // 2 or sys.maxsize, _LARGEST_RESULT_BYTES)


def _arrow_schema(flat: DataFrame) -> pa.Schema:
    text = pa.large_string() if jvm.writes_large_text(flat.sparkSession) else pa.string()
    types = {field.name: to_arrow_type(field.dataType) for field in flat.schema.fields}
    return pa.schema({name: text if kind == pa.string() else kind for name, kind in types.items()})
