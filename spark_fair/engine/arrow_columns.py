"""On the executors: Arrow columns as numbers, groups and texts, and coded by their bins.

Nothing here imports PySpark. A model's input i is the batches' column `x{i}`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import Matrix

from spark_fair.core.binning.bins import Binning, Levels, stored_forms
from spark_fair.core.data.blocks import Array, Groups, csr
from spark_fair.core.settings import Attribute

CHAMPION = "champion"
_MOST_EDGES_COMPARED = 64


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
    if waiting:
        yield pa.Table.from_batches(waiting)


def numbers_of(column: pa.Array) -> Array:
    """Null becomes NaN."""
    if column.null_count or not len(column):
        return column.to_numpy(zero_copy_only=False)
    # The same view as `to_numpy` gives, without the import of pandas that it costs each new worker.
    kind = np.dtype(column.type.to_pandas_dtype())
    return np.frombuffer(column.buffers()[1], kind, len(column), column.offset * kind.itemsize)


def texts_of(values: pa.Array | pa.ChunkedArray) -> list[Any]:
    """As Spark collects them: a typed source's text need not be valid UTF-8. Null is None."""
    cells = values.cast(pa.large_binary()).to_pylist()
    return [None if cell is None else cell.decode(errors="replace") for cell in cells]


def groups_of(column: pa.Array) -> Groups:
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return Groups(numbers_of(codes), tuple(texts_of(coded.dictionary)))


def input_name(position: int) -> str:
    return f"x{position}"


def attribute_columns(index: int, attribute: Attribute) -> dict[str, str]:
    """The batches' columns that hold a fit's attribute, by the user's names for them."""
    if attribute.kind == "probabilities":
        return {name: f"z{index}_{position}" for position, name in enumerate(attribute.groups)}
    return {attribute.name: f"z{index}"}


@dataclass(frozen=True)
class Coding:
    """A feature for each bin of each input, and last the champion's score, if there is one."""

    inputs: tuple[Binning, ...]
    champion: str | None = None
    """The user's name for its column."""
    surest_probability: float | None = None
    """Set if the champion's score is a probability, which enters as its log-odds."""

    @property
    def starts(self) -> tuple[int, ...]:
        """Each input's first feature, and then the end of the last."""
        return tuple(np.cumsum([0, *(binning.missing + 1 for binning in self.inputs)]).tolist())

    def features(self, batch: pa.RecordBatch) -> Matrix:
        """The champion's feature is NaN where its score cannot be used."""
        stored, rows = len(self.inputs) + bool(self.champion), batch.num_rows
        indices, values = np.zeros((stored, rows), dtype=np.int32), np.ones((rows, stored))
        for position, binning in enumerate(self.inputs):
            indices[position] = _bins(binning, batch[input_name(position)])
        indices += np.array(self.starts[:stored], dtype=np.int32)[:, None]
        if self.champion:
            values[:, -1] = self.champion_feature(numbers_of(batch[CHAMPION]))
        row_starts = np.arange(rows + 1, dtype=np.int32) * stored
        return csr(values.ravel(), indices.T.ravel(), row_starts, self.starts[-1] + bool(self.champion))

    def champion_feature(self, scores: Array) -> Array:
        if self.surest_probability is None:
            return scores
        held = np.clip(scores, self.surest_probability, 1 - self.surest_probability)
        return np.where((scores >= 0) & (scores <= 1), np.log(held / (1 - held)), np.nan)


def _bins(binning: Binning, column: pa.Array) -> Array:
    if isinstance(binning, Levels):
        texts = groups_of(column)
        return np.array([*map(binning.bin_of, texts.names), binning.missing]).take(texts.codes)
    values, edges = numbers_of(column), np.array(binning.edges)
    if len(edges) <= _MOST_EDGES_COMPARED:
        # Several times faster than a binary search, whose every branch is a coin toss.
        bins = (values >= edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.int32)
    else:
        bins = edges.searchsorted(values, side="right")
    for index, code in enumerate(binning.specials, binning.intervals):
        bins[np.isin(values, stored_forms(code))] = index
    bins[np.isnan(values)] = binning.missing
    return bins
