"""On the executors: a scorecard's raw columns, first summarised, and then coded by their bins.

Nothing here imports PySpark. Input i is the batches' column `x{i}`, of doubles or text.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_fair.core.binning.labelled import LabelledSketch
from spark_fair.core.binning.levels import MAX_LEVELS
from spark_fair.core.data.blocks import Array, Matrix, csr
from spark_fair.core.data.passes import Sums, add
from spark_fair.engine.arrow_joining import joined

CHAMPION = "champion"

# Merging two sketches costs as much as sorting several thousand rows.
_PROFILED_TOGETHER = 100_000
_MOST_EDGES_COMPARED = 64


def input_name(position: int) -> str:
    return f"x{position}"


@dataclass(frozen=True)
class Profiler:
    """A partition's sketch of each number and of the champion, and its rows of each level."""

    specials: tuple[tuple[float, ...] | None, ...]
    """For each input, the values that lie in no interval; None for a category."""

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Sums:
        sums = None
        for table in joined(batches, lambda waiting: waiting.rows >= _PROFILED_TOGETHER):
            sums = add(sums, self._profile(_usable(table)))
            for position, specials in enumerate(self.specials):
                if specials is None and len(sums["inputs"][position]) > MAX_LEVELS:
                    return {"crowded": [position]}
        return sums

    def _profile(self, table: pa.Table) -> Sums:
        weights = table["weight"].to_numpy() if "weight" in table.column_names else None
        positive = table["label"].to_numpy() > 0
        inputs: dict[int, Sums] = {}
        for position, specials in enumerate(self.specials):
            column = table[input_name(position)]
            if specials is None:
                levels, counts = column.drop_null().value_counts().flatten()
                inputs[position] = dict(zip(levels.to_pylist(), counts.to_pylist(), strict=True))
            else:
                values = column.to_numpy()
                ordinary = np.where(np.isin(values, specials), np.nan, values) if specials else values
                inputs[position] = LabelledSketch.of(ordinary, positive, weights)
        sums = {"inputs": inputs, "rows": len(table)}
        if CHAMPION in table.column_names:
            sums[CHAMPION] = LabelledSketch.of(table[CHAMPION].to_numpy(), positive, weights)
        return sums


def _usable(table: pa.Table) -> pa.Table:
    """The rows that the fit will learn from. Its first pass reports or counts the others."""
    is_usable = np.isfinite(table["label"].to_numpy())
    for name in {"weight", CHAMPION}.intersection(table.column_names):
        values = table[name].to_numpy()
        is_usable &= np.isfinite(values) & ((values > 0) | (name == CHAMPION))
    return table if is_usable.all() else table.filter(is_usable)


@dataclass(frozen=True)
class NumberCoding:
    """Bins in the card's order: intervals, special values, missing."""

    edges: tuple[float, ...]
    specials: tuple[tuple[float, ...], ...]
    """The doubles that stand for each special value."""

    @property
    def bins(self) -> int:
        return len(self.edges) + len(self.specials) + 2

    def codes(self, column: pa.Array) -> Array:
        values, edges = column.to_numpy(zero_copy_only=False), np.array(self.edges)
        if len(edges) <= _MOST_EDGES_COMPARED:
            # Several times faster than a binary search, whose every branch is a coin toss.
            codes = (values >= edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.int32)
        else:
            codes = edges.searchsorted(values, side="right")
        for code, forms in enumerate(self.specials, len(edges) + 1):
            codes[np.isin(values, forms)] = code
        codes[np.isnan(values)] = self.bins - 1
        return codes


@dataclass(frozen=True)
class LevelCoding:
    """Bins in the card's order: levels, other, missing."""

    levels: tuple[str, ...]

    @property
    def bins(self) -> int:
        return len(self.levels) + 2

    def codes(self, column: pa.Array) -> Array:
        known = pa.array([*self.levels, None], column.type)
        codes = pc.index_in(column, known).fill_null(-1).to_numpy()
        return np.append(np.arange(len(self.levels)), [self.bins - 1, self.bins - 2]).take(codes)


@dataclass(frozen=True)
class Coding:
    """A feature for each bin of each input, and last the champion's score, if there is one."""

    inputs: tuple[NumberCoding | LevelCoding, ...]
    champion: str | None = None
    """The user's name for its column."""
    surest_probability: float | None = None
    """Set if the champion's score is a probability, which enters as its log-odds."""

    @property
    def starts(self) -> tuple[int, ...]:
        """Each input's first feature, and then the end of the last."""
        return tuple(np.cumsum([0, *(coding.bins for coding in self.inputs)]).tolist())

    def features(self, batch: pa.RecordBatch) -> Matrix:
        """The champion's feature is NaN where its score cannot be used."""
        stored, rows = len(self.inputs) + bool(self.champion), batch.num_rows
        indices, values = np.zeros((stored, rows), dtype=np.int32), np.ones((rows, stored))
        for position, coding in enumerate(self.inputs):
            indices[position] = coding.codes(batch[input_name(position)])
        indices += np.array(self.starts[:stored], dtype=np.int32)[:, None]
        if self.champion:
            values[:, -1] = self.champion_feature(batch[CHAMPION].to_numpy(zero_copy_only=False))
        row_starts = np.arange(rows + 1, dtype=np.int32) * stored
        return csr(values.ravel(), indices.T.ravel(), row_starts, self.starts[-1] + bool(self.champion))

    def champion_feature(self, scores: Array) -> Array:
        if self.surest_probability is None:
            return scores
        held = np.clip(scores, self.surest_probability, 1 - self.surest_probability)
        return np.where((scores >= 0) & (scores <= 1), np.log(held / (1 - held)), np.nan)
