"""On the executors: the batches of an explanation as blocks, in the layout that `core.explain` reads."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from spark_fair.core.data.blocks import Array, Block, Groups
from spark_fair.core.data.passes import Sums, add


def control_sums(task: Callable[[Block], Sums], batches: Iterable[pa.RecordBatch]) -> Sums:
    """The task's sums over one partition, and totals by which a change of rows between passes shows."""
    sums, totals = None, np.zeros(2)
    for batch in batches:
        if batch.num_rows:
            block = _block(batch)
            sums = add(sums, task(block))
            totals += block.weights.sum(), block.weights @ block.positive
    return {"sums": sums, "totals": totals}


def _block(batch: pa.RecordBatch) -> Block:
    """From the columns `number…`, `category…`, `outcome`, `label` and, if rows are weighted, `weight`."""
    names = batch.schema.names
    numbers, categories = control_columns(batch)
    return Block(
        np.reshape(numbers, (len(numbers), batch.num_rows)).T,
        _numbers(batch["label"]) == 1,
        _numbers(batch["weight"]) if "weight" in names else np.ones(batch.num_rows),
        (*categories, _numbers(batch["outcome"])),
    )


def control_columns(batch: pa.RecordBatch) -> tuple[list[Array], list[Groups]]:
    numbers = [_numbers(batch[name]) for name in batch.schema.names if name.startswith("number")]
    return numbers, [_groups(batch[name]) for name in batch.schema.names if name.startswith("category")]


def _numbers(column: pa.Array) -> Array:
    return column.to_numpy(zero_copy_only=False)


def _groups(column: pa.Array) -> Groups:
    coded = column.dictionary_encode()
    return Groups(_numbers(coded.indices.fill_null(-1)), tuple(coded.dictionary.to_pylist()))
