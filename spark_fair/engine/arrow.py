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
from spark_fair.engine.arrow_columns import CHAMPION, Coding, attribute_columns, groups_of, numbers_of

DENSE, NULL_VECTOR = -1, -2
"""Stand-ins for a sparse vector's size."""

PartitionTask = Callable[[Iterable[pa.RecordBatch]], Sums]

SMALLEST_BLOCK_ROWS = 4000
# A dense block of this size stays in the processor's cache from one product to the next.
DENSE_BLOCK_BYTES = 5 << 19
_SMALLEST_PIECE_ROWS = 2500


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
        numbers_of(batch["label"]) == 1,
        numbers_of(batch["weight"]) if "weight" in names else np.ones(batch.num_rows),
        (*categories, numbers_of(batch["outcome"])),
    )


def control_columns(batch: pa.RecordBatch) -> tuple[list[Array], list[Groups]]:
    numbers = [numbers_of(batch[name]) for name in batch.schema.names if name.startswith("number")]
    return numbers, [groups_of(batch[name]) for name in batch.schema.names if name.startswith("category")]


@dataclass(frozen=True)
class RowError:
    """A rule that rows of one column break."""

    column: str
    rule: str
    is_skippable: bool = False


_Check = tuple[RowError, Array, Array]
"""With the rows that break it, and a value to show for each."""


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
    """An earlier pass over these same rows found no error."""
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
        self._errors: dict[RowError, int] = {}
        self._examples: dict[RowError, list[str]] = {}
        self._skipped = self._weightless = 0

    def report(self) -> Sums:
        counts = {"skipped": self._skipped, "weightless": self._weightless}
        return {"errors": self._errors, "examples": self._examples, **counts}

    def block(self, batch: pa.RecordBatch) -> Block | None:
        """The batch's valid rows that have a weight."""
        if not batch.num_rows:
            return None
        layout, labels = self._layout, numbers_of(batch["label"])
        weights = numbers_of(batch["weight"]) if layout.weight else np.ones(len(labels))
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
        checks = [*_feature_checks(layout.features, block, batch), *_label_checks(layout, batch, labels)]
        for attribute, values in zip(layout.attributes, block.attributes, strict=True):
            if not isinstance(values, Groups):
                checks += _attribute_checks(attribute, values)
        invalid = np.zeros(len(block), dtype=bool)
        for error, rows, shown in checks:
            if rows.any():
                self._errors[error] = self._errors.get(error, 0) + int(rows.sum())
                value = shown[rows][0]
                self._examples[error] = ["null or NaN" if np.isnan(value) else f"{value:g}"]
                invalid |= rows
        return invalid


def _with_amounts(block: Block, batch: pa.RecordBatch, totals: Array) -> Block:
    """The amount is for one unit of exposure, which weighs the row. `side` is as `core.explain` reads it."""
    names = batch.schema.names
    exposures = numbers_of(batch["exposure"]) if "exposure" in names else 1.0
    with np.errstate(divide="ignore", invalid="ignore"):  # such rows are refused
        amounts, weights = totals / exposures, block.weights * exposures
    offsets = numbers_of(batch["offset"]) if "offset" in names else np.zeros(len(block))
    numbers, categories = control_columns(batch)
    attributes = (*categories, *block.attributes, amounts) if numbers or categories else ()
    side = Block(np.array([*numbers, amounts, offsets]).T, totals > 0, weights, attributes)
    return Block(block.features, totals > 0, weights, block.attributes, side)


def _label_checks(layout: RowLayout, batch: pa.RecordBatch, labels: Array) -> Iterator[_Check]:
    is_known, amounts = np.isfinite(labels), layout.amounts
    if amounts is None:
        rule, fix = "labels must be 0 or 1", ". For a count or an amount, see spark_fair.regression"
        is_wrong = (labels != 0) & (labels != 1)
    elif amounts.power >= 2:
        rule, fix = "this family's labels must be above 0", ". For zeros, use the tweedie family"
        is_wrong = labels <= 0
    else:
        rule, fix = f"this family's labels must be {'0 or more' if amounts.power else 'numbers'}", ""
        is_wrong = (labels < 0) & bool(amounts.power)
    yield RowError(layout.label, rule, True), ~is_known, labels
    yield RowError(layout.label, rule + fix), is_known & is_wrong, labels
    if amounts and amounts.exposure:
        values = numbers_of(batch["exposure"])
        is_positive = np.isfinite(values) & (values > 0)
        yield RowError(amounts.exposure, "exposures must be above 0", True), ~is_positive, values
    if amounts and amounts.offset:
        values = numbers_of(batch["offset"])
        yield RowError(amounts.offset, "offsets must be finite", True), ~np.isfinite(values), values
    if layout.weight:
        values = numbers_of(batch["weight"])
        yield RowError(layout.weight, "weights must be finite", True), ~np.isfinite(values), values
        yield RowError(layout.weight, "weights must be 0 or more"), np.isfinite(values) & (values < 0), values


def _feature_checks(features: str | Coding | None, block: Block, batch: pa.RecordBatch) -> Iterator[_Check]:
    if isinstance(features, str):
        is_null = numbers_of(batch["size"]) == NULL_VECTOR
        yield (
            RowError(features, "feature vectors must not be null", True),
            is_null,
            np.full(len(block), np.nan),
        )
        with np.errstate(invalid="ignore"):
            # Scaled down so that no sum of finite values overflows.
            sums = block.features @ np.full(block.features.shape[1], 2.0**-40)
        yield RowError(features, "features must be finite", True), ~np.isfinite(sums), sums
    elif features and features.champion:
        scores = numbers_of(batch[CHAMPION])
        wanted = "a finite number" if features.surest_probability is None else "a probability"
        error = RowError(features.champion, f"the champion's score must be {wanted}", True)
        yield error, ~np.isfinite(features.champion_feature(scores)), scores


def _attribute_checks(attribute: Attribute, values: Array) -> Iterator[_Check]:
    if attribute.kind == "continuous":
        yield RowError(attribute.name, "values must be finite, or null for unknown"), np.isinf(values), values
        return
    for name, shares in zip(attribute.groups, values.T, strict=True):
        yield (
            RowError(name, "probabilities must be from 0 to 1"),
            (shares < -1e-9) | (shares > 1 + 1e-9),
            shares,
        )
    total, rule = values.sum(axis=1), "a row's probabilities must add up to at most 1"
    yield RowError("' + '".join(attribute.groups), rule), total > MAX_PROBABILITY_SUM, total


def _attribute(batch: pa.RecordBatch, index: int, attribute: Attribute) -> Groups | Array:
    columns = [batch[key] for key in attribute_columns(index, attribute).values()]
    if attribute.kind == "continuous":
        return numbers_of(columns[0])
    if attribute.kind == "probabilities":
        return np.column_stack([numbers_of(shares) for shares in columns])
    groups = groups_of(columns[0])
    if len(groups.names) > MAX_GROUPS:
        raise _RefusedError("groups", attribute.name, len(groups.names))
    return groups


def is_dense(batch: pa.RecordBatch) -> bool:
    return "indices" in batch.schema.names and not len(batch["indices"].values)


def _vectors(batch: pa.RecordBatch) -> Matrix:
    """Dense if every row is, else CSR. A null vector becomes a row of zeros."""
    sizes, index_lists, value_lists = numbers_of(batch["size"]), batch["indices"], batch["values"]
    values, starts = numbers_of(value_lists.flatten()), numbers_of(value_lists.offsets)
    starts = starts - starts[0]
    lengths, dense_rows = np.diff(starts), sizes == DENSE
    widths = np.where(dense_rows, lengths, sizes)[sizes != NULL_VECTOR]
    width = int(widths.max(initial=0))
    if widths.min(initial=width) != width:
        raise _RefusedError("widths", np.unique(widths).tolist())
    if dense_rows.all():
        return values.reshape(len(sizes), width)
    indices = numbers_of(index_lists.flatten())
    if dense_rows.any():
        in_sparse_row = np.repeat(~dense_rows, lengths)
        positions = (np.arange(len(values)) - np.repeat(starts[:-1], lengths)).astype(np.int32)
        positions[in_sparse_row] = indices
        indices = positions
    return csr(values, indices, starts, width)
