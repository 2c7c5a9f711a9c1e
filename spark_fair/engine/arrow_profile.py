"""On the executors: the one profile of a table's columns, from which come its checks, levels and bins.

Nothing here imports PySpark. Text is only counted here, so the driver reads each distinct value once.
"""

import heapq
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from spark_fair.core.binning.bins import MAX_DISTINCT_VALUES, stored_forms, value_key
from spark_fair.core.binning.sketch import LabelledSketch
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.passes import Sums, add
from spark_fair.engine.arrow_columns import CHAMPION, Waiting, groups_of, joined, numbers_of, texts_of

HELD_OUT, DRAW = "held_out", "draw"
"""The batches' columns that say which side a row is on, and give it a uniform random number."""

_HASHES_KEPT = 1024
_SEEDING_ROWS = 64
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
    sketch: LabelledSketch | None = None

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
            whole=Distinct.of(pa.array(finite + 0.0).unique().to_numpy().view(np.uint64))
            if is_whole
            else None,
        )

    def __add__(self, other: "NumberSummary") -> "NumberSummary":
        return NumberSummary(
            present=self.present + other.present,
            infinite=self.infinite + other.infinite,
            total=self.total + other.total,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            whole=self.whole and other.whole and self.whole + other.whole,
            sketch=add(self.sketch, other.sketch),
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
class Profiler:
    """A partition's summaries. The fields name columns of the batches, which may have others to sample."""

    summarised: tuple[str, ...]
    """Doubles or text, summarised for each side."""
    grouping: tuple[str, ...]
    """Text that is counted in all rows. One with over `most_groups` values ends the partition."""
    errors: tuple[str, ...] = ()
    """Booleans. A row with one is on neither side, and nor is one that is infinite in any of `finite`."""
    finite: tuple[str, ...] = ()
    most_groups: int = MAX_DISTINCT_VALUES
    most_levels: int = MAX_DISTINCT_VALUES
    sample_rows: int = 0
    """Of the training side, by their DRAW. Batches with no HELD_OUT are all of that side."""
    sketched: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The numbers that get bins, each with its special values."""
    label: str = "label"
    favorable: Collection[str] = ()
    """The `value_key` of each, if the label is text."""
    weight: str = "weight"

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Sums:
        sums = None
        for table in joined(batches, _is_worth_profiling):
            sums = add(sums, self._profile(table.combine_chunks()))
            if not all(counted.is_complete for counted in sums["grouping"].values()):
                break
        return sums

    def of_usable_rows(self, batches: Iterable[pa.RecordBatch]) -> Sums:
        """Those that a fit will learn from. Its first pass reports or counts the others."""

        def usable(batch: pa.RecordBatch) -> pa.RecordBatch:
            # As plain text, or a sample would keep every batch's whole dictionary.
            plain = [
                each.dictionary_decode() if pa.types.is_dictionary(each.type) else each
                for each in batch.columns
            ]
            batch = pa.RecordBatch.from_arrays(plain, batch.schema.names)
            is_usable = np.isfinite(numbers_of(batch[self.label]))
            for name in {self.weight, CHAMPION}.intersection(batch.schema.names):
                values = numbers_of(batch[name])
                is_usable &= np.isfinite(values) & ((values > 0) | (name == CHAMPION))
            batch = batch if is_usable.all() else batch.filter(is_usable)
            # Seeded by the rows, so that batches differ and a second fit draws the same.
            random = np.random.default_rng(zlib.crc32(batch.slice(0, _SEEDING_ROWS).serialize()))
            return pa.RecordBatch.from_arrays(
                [*batch.columns, pa.array(random.random(len(batch)))], [*batch.schema.names, DRAW]
            )

        return self(map(usable, batches))

    def _profile(self, table: pa.Table) -> Sums:
        invalid = {name: table[name].to_numpy() for name in self.errors}
        invalid |= {name: np.isinf(table[name].to_numpy()) for name in self.finite}
        sums = {
            "rows": len(table),
            "errors": {name: int(rows.sum()) for name, rows in invalid.items()},
            "grouping": {name: TextSummary.of(table[name], self.most_groups) for name in self.grouping},
        }
        if HELD_OUT in table.column_names:
            is_valid = ~np.any([np.zeros(len(table), bool), *invalid.values()], axis=0)
            is_held_out = table[HELD_OUT].to_numpy()
            table, held_out = (table.filter(is_valid & side) for side in (~is_held_out, is_held_out))
            sums["held_out"] = self._side(held_out, {})
        return sums | {
            "train": self._side(table, self.sketched),
            "sample": RowSample.of(table, self.sample_rows),
        }

    def _side(self, table: pa.Table, sketched: Mapping[str, Sequence[float]]) -> Sums:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        summaries: Sums = {
            name: NumberSummary.of(columns[name].to_numpy())
            if pa.types.is_floating(columns[name].type)
            else TextSummary.of(columns[name], self.most_levels)
            for name in self.summarised
        }
        weights = columns[self.weight].to_numpy() if self.weight in columns else None
        counts = np.full(len(table), True) if weights is None else weights > 0
        positive = self._positive(columns[self.label]) if sketched else counts
        for name, specials in sketched.items():
            values, forms = (
                columns[name].to_numpy(),
                [form for code in specials for form in stored_forms(code)],
            )
            ordinary = np.where(counts & ~np.isin(values, forms), values, np.nan)
            summaries[name] = replace(summaries[name], sketch=LabelledSketch.of(ordinary, positive, weights))
        return {"rows": len(table), "weighted_rows": int(counts.sum()), "columns": summaries}

    def _positive(self, labels: pa.ChunkedArray) -> Array:
        if pa.types.is_floating(labels.type):
            return labels.to_numpy() > 0
        texts = groups_of(labels.combine_chunks())
        return np.array([value_key(text) in self.favorable for text in texts.names], bool)[texts.codes]


def _is_worth_profiling(waiting: Waiting) -> bool:
    """Each column of a table costs a dozen calls, so a wide one must hold enough rows to be worth them."""
    return waiting.rows * waiting.last.num_columns >= _CELLS_TOGETHER
