"""On the executors: the JVM's serialised Arrow batches, and files of them that a worker maps into memory."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from spark_fair.core.data.passes import Sums
from spark_fair.engine.arrow import DENSE_BLOCK_BYTES, SMALLEST_BLOCK_ROWS, PartitionTask, is_dense
from spark_fair.engine.arrow_joining import Waiting, joined

# A file is one batch. At either size, what each batch costs in Python no longer shows in a pass.
_FILE_ROWS, _FILE_BYTES = 40_000, 24 << 20


def decoded(schema: pa.Schema, frames: Iterable[bytes]) -> Iterator[pa.RecordBatch]:
    return (pa.ipc.read_record_batch(pa.py_buffer(frame), schema) for frame in frames)


def mapped(paths: Iterable[str]) -> Iterator[pa.RecordBatch]:
    for path in paths:
        try:
            with pa.memory_map(path) as file:
                batch = pa.ipc.open_stream(file).read_next_batch()
        except (pa.ArrowInvalid, StopIteration) as error:
            raise OSError(f"{path} is cut short") from error
        yield batch


def sums_or_failure(task: PartitionTask, batches: Iterable[pa.RecordBatch]) -> Sums:
    """A file's failure is returned, since Spark would retry a raised one in vain and then fail the job."""
    try:
        return {"sums": task(batches)}
    except OSError as error:
        return {"failures": [str(error)]}


@dataclass(frozen=True)
class Storing:
    """Runs a task, and leaves the rows that it was given in files."""

    task: PartitionTask
    folder: str
    spare_bytes: int
    """To be left free on the folder's disk."""

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Sums:
        sizes: dict[str, int] = {}
        tables = (table.combine_chunks() for table in joined(batches, _fills_a_file))
        stored = (self._store(batch, sizes) for table in tables for batch in table.to_batches())
        sums = self.task(stored)
        for _ in stored:  # the task may have stopped early
            pass
        return {"sums": sums, "sizes": sizes}

    def _store(self, batch: pa.RecordBatch, sizes: dict[str, int]) -> pa.RecordBatch:
        if shutil.disk_usage(self.folder).free < batch.nbytes + self.spare_bytes:
            raise OSError(f"the disk of {self.folder} is nearly full")
        path = os.path.join(self.folder, uuid.uuid4().hex)
        with pa.OSFile(path, "w") as file, pa.ipc.new_stream(file, batch.schema) as writer:
            writer.write_batch(batch)
        sizes[path] = batch.nbytes
        return batch


def _fills_a_file(waiting: Waiting) -> bool:
    enough_bytes = DENSE_BLOCK_BYTES if is_dense(waiting.last) else _FILE_BYTES
    return waiting.rows >= _FILE_ROWS or (
        waiting.nbytes >= enough_bytes and waiting.rows >= SMALLEST_BLOCK_ROWS
    )
