"""On the executors: the JVM's serialised Arrow batches, and files of them that a worker maps into memory."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from spark_fair.core.data.passes import Sums
from spark_fair.engine.arrow import DENSE_BLOCK_BYTES, SMALLEST_BLOCK_ROWS, PartitionTask, is_dense
from spark_fair.engine.arrow_columns import Waiting, joined

# A file is one batch. At either size, what each batch costs in Python no longer shows in a pass.
_FILE_ROWS, _FILE_BYTES = 40_000, 24 << 20

StoredFile = tuple[str, int] | OSError
"""A path and its bytes, or why it could not be written."""


def decoded(schema: pa.Schema, frames: Iterable[bytes]) -> Iterator[pa.RecordBatch]:
    return (pa.ipc.read_record_batch(pa.py_buffer(frame), schema) for frame in frames)


def mapped(files: Iterable[StoredFile]) -> Iterator[pa.RecordBatch]:
    for stored in files:
        if isinstance(stored, OSError):
            raise stored
        try:
            with pa.memory_map(stored[0]) as file:
                batch = pa.ipc.open_stream(file).read_next_batch()
        except (pa.ArrowInvalid, StopIteration) as error:
            raise OSError(f"{stored[0]} is cut short") from error
        yield batch


def sums_of_files(task: PartitionTask, names_them: bool, partition: int, files: Iterable[StoredFile]) -> Sums:
    """A file's failure is returned, since Spark would retry a raised one in vain and then fail the job."""
    listed = list(files)
    try:
        return {"sums": task(mapped(listed)), "files": listed if names_them else []}
    except OSError as error:
        return {"failures": {partition: str(error)}}


@dataclass(frozen=True)
class RowFiles:
    """A folder that only this user can open. One that is not absolute is on each executor's own disk."""

    folder: str
    spare_bytes: int
    """To be left free on that disk."""

    def store(self, batches: Iterable[pa.RecordBatch]) -> Iterator[StoredFile]:
        tables = (table.combine_chunks() for table in joined(batches, _fills_a_file))
        for batch in (_texts_coded(batch) for table in tables for batch in table.to_batches()):
            try:
                yield self._written(batch), batch.nbytes
            except OSError as error:
                yield error
                return

    def remove(self) -> None:
        # Renamed first, so that a task which outlives an interrupted pass can add no file.
        with contextlib.suppress(OSError):
            os.rename(self._path, f"{self._path}-released")
            shutil.rmtree(f"{self._path}-released")

    @property
    def _path(self) -> str:
        """Spark removes its local folders when the executor or the application ends."""
        return os.path.join(os.environ.get("SPARK_LOCAL_DIRS", os.devnull).split(",")[0], self.folder)

    def _written(self, batch: pa.RecordBatch) -> str:
        if not os.path.isabs(self.folder):
            os.makedirs(self._path, 0o700, exist_ok=True)
        if shutil.disk_usage(self._path).free < batch.nbytes + self.spare_bytes:
            raise OSError(f"the disk of {self._path} is nearly full")
        path = os.path.join(self._path, uuid.uuid4().hex)
        with pa.OSFile(path, "w") as file, pa.ipc.new_stream(file, batch.schema) as writer:
            writer.write_batch(batch)
        return path


def _texts_coded(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Once, and not on every pass."""
    texts = (pa.string(), pa.large_string())
    columns = [each.dictionary_encode() if each.type in texts else each for each in batch.columns]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _fills_a_file(waiting: Waiting) -> bool:
    enough_bytes = DENSE_BLOCK_BYTES if is_dense(waiting.last) else _FILE_BYTES
    return waiting.rows >= _FILE_ROWS or (
        waiting.nbytes >= enough_bytes and waiting.rows >= SMALLEST_BLOCK_ROWS
    )
