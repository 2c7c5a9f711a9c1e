"""Passes over a DataFrame: `treeAggregate` on cached Arrow batches, or `mapInArrow` on Spark Connect."""

import contextlib
import logging
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.core.data.counts import mixed_widths, too_many_groups
from spark_fair.core.data.passes import Request, Sums, add
from spark_fair.core.data.sample import SampleLimits
from spark_fair.engine import jvm
from spark_fair.engine.arrow import Fault, partition_sums
from spark_fair.engine.arrow_bins import Coding
from spark_fair.engine.connect_route import ConnectRoute
from spark_fair.engine.shipping import MISSING_LIBRARIES, Portable
from spark_fair.engine.training_rows import Source, flatten
from spark_fair.errors import InvalidInputError, SparkFairError

logger = logging.getLogger("spark_fair")

_PartitionTask = Callable[[Iterable[pa.RecordBatch]], Sums]
_LARGEST_RESULT_BYTES = 256 << 20
_BROADCAST_FROM_BYTES = 1 << 19
# Progress is logged at INFO; a fit that runs longer than this also shows where logging is not set up.
_LONG_FIT_SECONDS = 60


class SparkData:
    """A context manager, which releases its cache on success, on error and on Ctrl-C."""

    def __init__(self, df: DataFrame, source: Source, name: str) -> None:
        flat = flatten(df, source)
        route = _RddRoute if jvm.has_jvm(df.sparkSession) else ConnectRoute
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

    def over_batches(self, task: _PartitionTask, purpose: str, floats: int) -> Sums:
        """One pass over the rows as they are cached, unchecked. A partition's sums hold about `floats`."""
        self._passes += 1
        description = f"{self._name}, pass {self._passes}: {purpose}"
        try:
            result = self._route.total(task, floats, description)
        except Exception as error:
            lacking = re.search(re.escape(MISSING_LIBRARIES) + r" \w.*", str(error))
            if lacking:
                raise SparkFairError(f"{lacking.group()} Install them there.") from None
            raise
        elapsed = time.monotonic() - self._started
        is_unseen = elapsed > _LONG_FIT_SECONDS and not logger.hasHandlers()
        logger.log(logging.WARNING if is_unseen else logging.INFO, "%s (%.1f s in all)", description, elapsed)
        return result

    def _check(self, result: Sums) -> None:
        for kind, *details in result.get("refusals", []):
            raise mixed_widths(*details) if kind == "widths" else too_many_groups(*details)
        first = self._first_pass
        if first is None:
            faults = [f for f in result["faults"] if not (f.is_skippable and self._source.skip_invalid)]
            if faults:
                raise InvalidInputError(" ".join(_explain(fault, result) for fault in faults))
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


def _explain(fault: Fault, result: Sums) -> str:
    rows = result["faults"][fault]
    fix = "Mend or drop them, or set handleInvalid='skip'." if fault.is_skippable else "Recode or drop them."
    return (
        f"Column '{fault.column}' has {rows:,} invalid {'row' if rows == 1 else 'rows'}, with values such as "
        f"{result['examples'][fault][0]}: {fault.rule}. {fix}"
    )


class _RddRoute:
    is_cached = True

    def __init__(self, flat: DataFrame, depth: int) -> None:
        self._spark, self._depth = flat.sparkSession, depth
        self._cache, self._schema = jvm.ArrowCache(flat), _arrow_schema(flat)
        self._batches: Any = None
        self.result_bytes = min(jvm.max_result_bytes(self._spark) // 2 or sys.maxsize, _LARGEST_RESULT_BYTES)

    def total(self, task: _PartitionTask, floats: int, description: str) -> Sums:
        context, schema = self._spark.sparkContext, self._schema

        def of_partition(frames: Iterable[bytes]) -> list[Sums]:
            return [task(pa.ipc.read_record_batch(pa.py_buffer(frame), schema) for frame in frames)]

        with contextlib.ExitStack() as cleanup:
            callers: Any = context.getLocalProperty("spark.job.description")
            cleanup.callback(context.setJobDescription, callers)
            context.setJobDescription(description)
            if self._batches is None:
                self._batches = self._cache.fill()
            pickled = cloudpickle.dumps(Portable(of_partition))
            # PySpark would broadcast a large function itself, but keep its file until the context stops.
            shared = context.broadcast(pickled) if len(pickled) > _BROADCAST_FROM_BYTES else None
            if shared is not None:
                cleanup.callback(shared.destroy)
            inline = pickled if shared is None else b""
            partials = self._batches.mapPartitions(
                lambda frames: pickle.loads(inline if shared is None else shared.value)(frames)
            )
            # Any depth above 1 shuffles, which pays only if the driver could not take every task's sums.
            tasks = self._batches.getNumPartitions()
            depth = self._depth if tasks > 256 or 8 * floats * tasks > self.result_bytes else 1
            return partials.treeAggregate(None, Portable(add), Portable(add), depth)

    def release(self) -> None:
        self._cache.release()


def _arrow_schema(flat: DataFrame) -> pa.Schema:
    spark = flat.sparkSession
    is_large = spark.conf.get("spark.sql.execution.arrow.useLargeVarTypes", "false") == "true"
    text = pa.large_string() if is_large and not spark.version.startswith("3.") else pa.string()
    types = {"size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    return pa.schema(
        (
            field.name,
            types.get(field.name, pa.float64() if isinstance(field.dataType, T.DoubleType) else text),
        )
        for field in flat.schema.fields
    )
