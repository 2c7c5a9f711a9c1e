"""On the executors: small Arrow batches joined into tables that are worth a call. No PySpark here."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa


class Waiting(NamedTuple):
    """The batches that are not yet in a table."""

    rows: int
    nbytes: int
    last: pa.RecordBatch


def joined(batches: Iterable[pa.RecordBatch], is_enough: Callable[[Waiting], bool]) -> Iterator[pa.Table]:
    waiting, rows, nbytes = [], 0, 0
    for batch in batches:
        waiting.append(batch)
        rows, nbytes = rows + batch.num_rows, nbytes + batch.get_total_buffer_size()
        if is_enough(Waiting(rows, nbytes, batch)):
            yield pa.Table.from_batches(waiting)
            waiting, rows, nbytes = [], 0, 0
    if rows:
        yield pa.Table.from_batches(waiting)
