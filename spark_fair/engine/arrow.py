"""On the executors: Arrow batches to blocks, and a request's sums over one partition.

Nothing here imports PySpark. The batches have the columns that `training_rows.flatten` selects.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from spark_fair.core.data.blocks import Array, Block, Groups, Matrix, concatenate, csr
from spark_fair.core.data.passes import Sums, add
from spark_fair.core.settings import MAX_GROUPS, MAX_PROBABILITY_SUM, Attribute
from spark_fair.engine.arrow_bins import CHAMPION, Coding
from spark_fair.engine.arrow_controls import control_columns

DENSE, NULL_VECTOR = -1, -2
"""Stand-ins for a sparse vector's size."""

PartitionTask = Callable[[Iterable[pa.RecordBatch]], Sums]

SMALLEST_BLOCK_ROWS = 4000
# A dense block of this size stays in the processor's cache from one product to the next.
DENSE_BLOCK_BYTES = 5 << 19
_SMALLEST_PIECE_ROWS = 2500


@dataclass(frozen=True)
class Fault:
    """A rule that rows of one column break."""

    column: str
    rule: str
    is_skippable: bool = False


@dataclass(frozen=True)
class Amounts:
    """A regression's label is an amount. The names are the user's, for messages."""

    power: float
    exposure: str | None = None
    offset: str | None = None


@dataclass(frozen=True)
class RowLayout:
    features: str | Coding | None
    """The name of a vector column, or the coding of raw columns once it is known."""
    label: str
    weight: str | None
    attributes: tuple[Attribute, ...]
    block_bytes: float = 0
    """0 takes the batches as they come, and joins only small ones."""
    is_cached: bool = False
    is_checked: bool = False
    """An earlier pass over these same rows found no fault."""
    amounts: Amounts | None = None


class _RefusedError(Exception):
    """The input is past a limit, and reading on would only delay saying so."""


def partition_sums(
    layout: RowLayout, task: Callable[[Block], Sums], batches: Iterable[pa.RecordBatch]
) -> Sums:
    reader = _Reader(layout)
    sums, rows, fingerprint = None, 0, np.zeros(3)
    try:
        for block in _sized(filter(None, map(reader.block, batches)), layout.block_bytes):
            sums, rows = add(sums, task(block)), rows + len(block)
            fingerprint += _fingerprint(block, layout)
    except _RefusedError as refusal:
        return {"refusals": [refusal.args]}
    return {"sums": sums, "rows": rows, "fingerprint": fingerprint, **reader.report()}


def _fingerprint(block: Block, layout: RowLayout) -> Array:
    """Sums that do not depend on the rows' order, and change if the rows do."""
    features, labels = block.features, block.weights @ (1.0 + block.positive)
    if layout.is_cached:
        return np.array([labels, 0.0, 0.0])
    marks = sum((1.0 + block.positive) @ _marks(values) for values in block.attributes)
    stored = features.data.sum() + features.indices.sum() if sparse.issparse(features) else features.sum()
    return np.array([labels, stored, marks])


def _marks(values: Groups | Array) -> Array:
    """A small number for each row, which stands for its value of an attribute."""
    if isinstance(values, Groups):
        return np.array([*(zlib.crc32(name.encode()) / 2**32 for name in values.names), -1.0])[values.codes]
    known = np.arcsinh(np.nan_to_num(values, nan=-1.0))
    return known if known.ndim == 1 else known @ np.arange(1.0, known.shape[1] + 1)


def _sized(blocks: Iterable[Block], block_bytes: float) -> Iterator[Block]:
    waiting: list[Block] = []
    rows = nbytes = 0
    for block in blocks:
        width = block.features.shape[1]
        if waiting and width != waiting[0].features.shape[1]:
            raise _RefusedError("widths", [width, waiting[0].features.shape[1]])
        waiting.append(block)
        rows, nbytes = rows + len(block), nbytes + block.nbytes
        # Every block costs a few vectors of d sums, so a wide one has to hold enough to be worth them.
        if nbytes >= block_bytes if block_bytes else rows >= SMALLEST_BLOCK_ROWS and nbytes >= 64 * width:
            yield from _split(concatenate(waiting), block_bytes)
            waiting, rows, nbytes = [], 0, 0
    if waiting:
        yield from _split(concatenate(waiting), block_bytes)


def _split(block: Block, block_bytes: float) -> Iterator[Block]:
    if block_bytes:
        pieces = min(-(-block.nbytes // block_bytes), len(block))
    elif sparse.issparse(block.features):
        pieces = 1
    else:
        pieces = min(block.nbytes // DENSE_BLOCK_BYTES, len(block) // _SMALLEST_PIECE_ROWS)
    if pieces <= 1:
        yield block
        return
    rows = -(-len(block) // int(pieces))
    for start in range(0, len(block), rows):
        yield block[start : start + rows]


class _Reader:
    def __init__(self, layout: RowLayout) -> None:
        self._layout = layout
        self._faults: dict[Fault, int] = {}
        self._examples: dict[Fault, list[str]] = {}
        self._skipped = self._weightless = 0

    def report(self) -> Sums:
        counts = {"skipped": self._skipped, "weightless": self._weightless}
        return {"faults": self._faults, "examples": self._examples, **counts}

    def block(self, batch: pa.RecordBatch) -> Block | None:
        """The batch's valid rows that have a weight."""
        if not batch.num_rows:
            return None
        layout, labels = self._layout, _numbers(batch["label"])
        weights = _numbers(batch["weight"]) if layout.weight else np.ones(len(labels))
        features = layout.features.features(batch) if isinstance(layout.features, Coding) else _vectors(batch)
        attributes = tuple(_attribute(batch, index, a) for index, a in enumerate(layout.attributes))
        block = Block(features, labels == 1, weights, attributes)
        if layout.amounts:
            block = _with_amounts(block, batch, labels)
        if layout.is_checked:
            return block
        invalid = self._invalid_rows(block, batch, labels)
        weightless = ~invalid & (weights == 0)
        self._skipped += int(invalid.sum())
        self._weightless += int(weightless.sum())
        return block[np.flatnonzero(~(invalid | weightless))] if (invalid | weightless).any() else block

    def _invalid_rows(self, block: Block, batch: pa.RecordBatch, labels: Array) -> Array:
        layout = self._layout
        weights = _numbers(batch["weight"]) if layout.weight else np.ones(len(block))
        checks = [
            *_feature_checks(layout.features, block, batch),
            *_label_checks(layout, batch, labels),
            (Fault(layout.weight or "", "weights must be finite", True), ~np.isfinite(weights), weights),
            (
                Fault(layout.weight or "", "weights must be 0 or more"),
                np.isfinite(weights) & (weights < 0),
                weights,
            ),
        ]
        for attribute, values in zip(layout.attributes, block.attributes, strict=True):
            if not isinstance(values, Groups):
                checks += _attribute_checks(attribute, values)
        invalid = np.zeros(len(block), dtype=bool)
        for fault, rows, shown in checks:
            if rows.any():
                self._faults[fault] = self._faults.get(fault, 0) + int(rows.sum())
                value = np.nan if shown is None else shown[rows][0]
                self._examples[fault] = ["null or NaN" if np.isnan(value) else f"{value:g}"]
                invalid |= rows
        return invalid


def _with_amounts(block: Block, batch: pa.RecordBatch, totals: Array) -> Block:
    """The amount is for one unit of exposure, which weighs the row. `side` is as `core.explain` reads it."""
    names = batch.schema.names
    exposures = _numbers(batch["exposure"]) if "exposure" in names else 1.0
    with np.errstate(divide="ignore", invalid="ignore"):  # such rows are refused
        amounts, weights = totals / exposures, block.weights * exposures
    offsets = _numbers(batch["offset"]) if "offset" in names else np.zeros(len(block))
    numbers, categories = control_columns(batch)
    attributes = (*categories, *block.attributes, amounts) if numbers or categories else ()
    side = Block(np.array([*numbers, amounts, offsets]).T, totals > 0, weights, attributes)
    return Block(block.features, totals > 0, weights, block.attributes, side)


def _label_checks(
    layout: RowLayout, batch: pa.RecordBatch, labels: Array
) -> list[tuple[Fault, Array, Array]]:
    is_known, amounts = np.isfinite(labels), layout.amounts
    if amounts is None:
        rule = "labels must be 0 or 1. For a count or an amount, see spark_fair.regression"
        is_wrong = (labels != 0) & (labels != 1)
    else:
        sign = "above 0" if amounts.power >= 2 else "0 or more" if amounts.power else "numbers"
        rule = f"this family's labels must be {sign}" + ". For zeros, use the tweedie family" * (
            amounts.power >= 2
        )
        is_wrong = labels <= 0 if amounts.power >= 2 else (labels < 0) & bool(amounts.power)
    checks = [
        (Fault(layout.label, rule.partition(".")[0], True), ~is_known, labels),
        (Fault(layout.label, rule), is_known & is_wrong, labels),
    ]
    if amounts and amounts.exposure:
        values = _numbers(batch["exposure"])
        checks += [
            (
                Fault(amounts.exposure, "exposures must be above 0", True),
                ~(np.isfinite(values) & (values > 0)),
                values,
            )
        ]
    if amounts and amounts.offset:
        values = _numbers(batch["offset"])
        checks += [(Fault(amounts.offset, "offsets must be finite", True), ~np.isfinite(values), values)]
    return checks


def _feature_checks(
    features: str | Coding | None, block: Block, batch: pa.RecordBatch
) -> list[tuple[Fault, Array, Array | None]]:
    if isinstance(features, str):
        is_null = _numbers(batch["size"]) == NULL_VECTOR
        return [
            (Fault(features, "feature vectors must not be null", True), is_null, None),
            (Fault(features, "features must be finite", True), *_non_finite(block.features)),
        ]
    if features is None or not features.champion:
        return []
    scores = _numbers(batch[CHAMPION])
    wanted = "a finite number" if features.surest_probability is None else "a probability"
    fault = Fault(features.champion, f"the champion's score must be {wanted}", True)
    return [(fault, ~np.isfinite(features.champion_feature(scores)), scores)]


def _attribute_checks(attribute: Attribute, values: Array) -> list[tuple[Fault, Array, Array]]:
    if attribute.kind == "continuous":
        return [
            (Fault(attribute.name, "values must be finite, or null for unknown"), np.isinf(values), values)
        ]
    checks = [
        (Fault(name, "probabilities must be from 0 to 1"), (shares < -1e-9) | (shares > 1 + 1e-9), shares)
        for name, shares in zip(attribute.groups, values.T, strict=True)
    ]
    total = values.sum(axis=1)
    rule = "a row's probabilities must add up to at most 1"
    return [*checks, (Fault("' + '".join(attribute.groups), rule), total > MAX_PROBABILITY_SUM, total)]


def _non_finite(features: Matrix) -> tuple[Array, Array]:
    """Which rows hold a NaN or an infinity, and a value to show for each."""
    with np.errstate(invalid="ignore"):
        # Scaled down so that no sum of finite values overflows.
        sums = features @ np.full(features.shape[1], 2.0**-40)
    return ~np.isfinite(sums), sums


def _numbers(column: pa.Array) -> Array:
    """Null becomes NaN."""
    if column.null_count or not len(column):
        return column.to_numpy(zero_copy_only=False)
    # The same view as `to_numpy` gives, without the import of pandas that it costs each new worker.
    kind = np.dtype(column.type.to_pandas_dtype())
    return np.frombuffer(column.buffers()[1], kind, len(column), column.offset * kind.itemsize)


def _attribute(batch: pa.RecordBatch, index: int, attribute: Attribute) -> Groups | Array:
    if attribute.kind == "continuous":
        return _numbers(batch[f"z{index}"])
    if attribute.kind == "probabilities":
        return np.column_stack([_numbers(batch[f"z{index}_{j}"]) for j in range(len(attribute.groups))])
    coded = batch[f"z{index}"].dictionary_encode()
    if len(coded.dictionary) > MAX_GROUPS:
        raise _RefusedError("groups", attribute.name, len(coded.dictionary))
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return Groups(_numbers(codes), tuple(coded.dictionary.to_pylist()))


def is_dense(batch: pa.RecordBatch) -> bool:
    return "indices" in batch.schema.names and not len(batch["indices"].values)


def _vectors(batch: pa.RecordBatch) -> Matrix:
    """Dense if every row is, else CSR. A null vector becomes a row of zeros."""
    sizes, index_lists, value_lists = _numbers(batch["size"]), batch["indices"], batch["values"]
    values, starts = _numbers(value_lists.flatten()), _numbers(value_lists.offsets)
    starts = starts - starts[0]
    lengths, dense_rows = np.diff(starts), sizes == DENSE
    widths = np.where(dense_rows, lengths, sizes)[sizes != NULL_VECTOR]
    width = int(widths.max(initial=0))
    if widths.min(initial=width) != width:
        raise _RefusedError("widths", np.unique(widths).tolist())
    if dense_rows.all():
        return values.reshape(len(sizes), width)
    indices = _numbers(index_lists.flatten())
    if dense_rows.any():
        in_sparse_row = np.repeat(~dense_rows, lengths)
        positions = (np.arange(len(values)) - np.repeat(starts[:-1], lengths)).astype(np.int32)
        positions[in_sparse_row] = indices
        indices = positions
    return csr(values, indices, starts, width)
