"""On the executors: all that `train` needs to know of its rows before the fit, from one pass.

Nothing here imports PySpark. Text is only counted here, so the driver reads each distinct value once.
"""

import heapq
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_fair.core.data.blocks import Array
from spark_fair.core.data.passes import Sums, add
from spark_fair.engine.arrow_joining import Waiting, joined

HELD_OUT, DRAW = "held_out", "draw"
"""The batches' columns that say which side a row is on, and give it a uniform random number."""

_HASHES_KEPT = 1024
_CELLS_TOGETHER = 2_000_000


@dataclass(frozen=True)
class Distinct:
    """The smallest hashes of some values. They count up to 1,023 exactly, and more to about 3%."""

    hashes: Array

    @staticmethod
    def of(bits: Array) -> "Distinct":
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 1):  # SplitMix64's mixing
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(multiplier)
        return Distinct(np.unique(bits)[:_HASHES_KEPT].copy())

    def __add__(self, other: "Distinct") -> "Distinct":
        return Distinct(np.union1d(self.hashes, other.hashes)[:_HASHES_KEPT])

    @property
    def count(self) -> float:
        if len(self.hashes) < _HASHES_KEPT:
            return len(self.hashes)
        return (_HASHES_KEPT - 1) * 2.0**64 / float(self.hashes[-1])


@dataclass(frozen=True)
class NumberSummary:
    """Null and NaN are missing. The other figures are of the finite values."""

    present: int
    infinite: int
    total: float
    low: float
    high: float
    whole: Distinct | None
    """None if any value has a fraction."""

    @staticmethod
    def of(values: Array) -> "NumberSummary":
        finite, infinite = values[np.isfinite(values)], int(np.isinf(values).sum())
        is_whole = (finite == np.rint(finite)).all()
        return NumberSummary(
            present=len(finite) + infinite,
            infinite=infinite,
            total=float(finite.sum()),
            low=float(finite.min(initial=np.inf)),
            high=float(finite.max(initial=-np.inf)),
            whole=Distinct.of((finite + 0.0).view(np.uint64)) if is_whole else None,
        )

    def __add__(self, other: "NumberSummary") -> "NumberSummary":
        return NumberSummary(
            present=self.present + other.present,
            infinite=self.infinite + other.infinite,
            total=self.total + other.total,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            whole=self.whole and other.whole and self.whole + other.whole,
        )

    @property
    def mean(self) -> float:
        return self.total / max(self.present - self.infinite, 1)


@dataclass(frozen=True)
class TextSummary:
    """The rows of each spelling. Past `most` spellings, only the commonest are kept."""

    present: int
    counts: dict[str, int]
    distinct: Distinct
    most: int

    @staticmethod
    def of(values: pa.ChunkedArray, most: int) -> "TextSummary":
        spellings, rows = values.drop_null().value_counts().flatten()
        counts: Counter[str] = Counter()
        for spelling, count in zip(texts_of(spellings), rows.to_pylist(), strict=True):
            counts[spelling] += count
        hashes = np.array([zlib.crc32(spelling.encode()) for spelling in counts], np.uint64)
        return TextSummary(counts.total(), _commonest(dict(counts), most), Distinct.of(hashes), most)

    def __add__(self, other: "TextSummary") -> "TextSummary":
        counts = _commonest(Counter(self.counts) + Counter(other.counts), self.most)
        return TextSummary(self.present + other.present, counts, self.distinct + other.distinct, self.most)

    @property
    def is_complete(self) -> bool:
        return sum(self.counts.values()) == self.present


def texts_of(values: pa.Array | pa.ChunkedArray) -> list[Any]:
    """As Spark collects them: a typed source's text need not be valid UTF-8. Null is None."""
    cells = values.cast(pa.large_binary()).to_pylist()
    return [None if cell is None else cell.decode(errors="replace") for cell in cells]


def _commonest(counts: dict[str, int], most: int) -> dict[str, int]:
    if len(counts) <= most:
        return counts
    return dict(heapq.nsmallest(most, counts.items(), key=lambda item: (-item[1], item[0])))


@dataclass(frozen=True)
class RowSample:
    """The `size` rows with the lowest DRAW, which are a uniform sample of however many there were."""

    table: pa.Table
    size: int

    @staticmethod
    def of(table: pa.Table, size: int) -> "RowSample":
        return RowSample(table.take(np.argsort(table[DRAW].to_numpy())[:size]), size)

    def __add__(self, other: "RowSample") -> "RowSample":
        return RowSample.of(pa.concat_tables([self.table, other.table]), self.size)


@dataclass(frozen=True)
class Surveyor:
    """A partition's summaries. The fields name columns of the batches, which may have others to sample."""

    summarised: tuple[str, ...]
    """Doubles or text, summarised for each side."""
    grouping: tuple[str, ...]
    """Text that is counted in all rows. One with over `most_groups` values ends the partition."""
    faults: tuple[str, ...]
    """Booleans. A row with one is on neither side, and nor is one that is infinite in any of `finite`."""
    finite: tuple[str, ...]
    most_groups: int
    most_levels: int
    sample_rows: int

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Sums:
        sums = None
        for table in joined(batches, _is_worth_surveying):
            sums = add(sums, self._survey(table.combine_chunks()))
            if not all(counted.is_complete for counted in sums["grouping"].values()):
                break
        return sums

    def _survey(self, table: pa.Table) -> Sums:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        faulty = {name: columns[name].to_numpy() for name in self.faults}
        faulty |= {name: np.isinf(columns[name].to_numpy()) for name in self.finite}
        is_valid = ~np.any([np.zeros(len(table), bool), *faulty.values()], axis=0)
        is_held_out = columns[HELD_OUT].to_numpy()
        train, held_out = (table.filter(is_valid & side) for side in (~is_held_out, is_held_out))
        return {
            "rows": len(table),
            "faults": {name: int(rows.sum()) for name, rows in faulty.items()},
            "grouping": {name: TextSummary.of(columns[name], self.most_groups) for name in self.grouping},
            "train": self._side(train),
            "held_out": self._side(held_out),
            "sample": RowSample.of(train, self.sample_rows),
        }

    def _side(self, table: pa.Table) -> Sums:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        summaries = {
            name: NumberSummary.of(columns[name].to_numpy())
            if pa.types.is_floating(columns[name].type)
            else TextSummary.of(columns[name], self.most_levels)
            for name in self.summarised
        }
        return {"rows": len(table), "columns": summaries}


def _is_worth_surveying(waiting: Waiting) -> bool:
    """Each column of a table costs a dozen calls, so a wide one must hold enough rows to be worth them."""
    return waiting.rows * waiting.last.num_columns >= _CELLS_TOGETHER
