"""Counting rows, features, groups and each bin's labels, and whether a fit can use them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from spark_fair.core.data.blocks import Array, Block, Groups, presence, transposed_times, with_values
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.subgroups import divide
from spark_fair.core.settings import MAX_GROUPS, MAX_GROUPS_TIMES_FEATURES, Attribute
from spark_fair.errors import InvalidInputError


@dataclass(frozen=True)
class Counts:
    label_rows: Array
    label_weights: Array
    squared_weight: float
    nbytes: int
    pivot: Array
    """The mean of each feature that every row stores, else 0: subtracting it keeps blocks sparse."""
    present: Array
    """(d, 2): the rows of each label that have each feature."""
    attributes: tuple[Attribute, ...]
    group_rows: tuple[Array | None, ...]
    """For each attribute of kind "groups", rows by group and label."""
    one_sided_features: list[int]
    """Features of one sign that only rows of one label have. Empty unless asked for."""

    @property
    def rows(self) -> int:
        return int(self.label_rows.sum())

    @property
    def weight(self) -> float:
        return float(self.label_weights.sum())

    @property
    def width(self) -> int:
        return len(self.pivot)


def count_rows(attributes: Sequence[Attribute], find_one_sided: bool = False) -> Steps[Counts]:
    by_width = yield Request(partial(_count, find_one_sided), "reading rows, counting labels and groups")
    if not by_width:
        raise no_training_rows()
    if len(by_width) > 1:
        raise mixed_widths(list(by_width))
    ((width, sums),) = by_width.items()
    if width == 0:
        raise InvalidInputError("The feature vectors are empty. Assemble at least one feature.")
    label_rows = sums["label_rows"]
    if label_rows.min() == 0 and not sums["has_amounts"]:
        raise InvalidInputError(
            f"All {label_rows.sum():,} rows have the label {label_rows.argmax()}. A fit needs both labels: "
            "check the label column and the rows selected."
        )
    found = [_described(attribute, sums["attributes"][i]) for i, attribute in enumerate(attributes)]
    groups = sum(max(len(attribute.groups), 1) for attribute, _ in found)
    if groups * width > MAX_GROUPS_TIMES_FEATURES:
        raise InvalidInputError(
            f"{groups} groups × {width:,} features is over the limit of {MAX_GROUPS_TIMES_FEATURES:,}. "
            "Merge groups, or hash into fewer features."
        )
    is_always_stored = sums["stored"] == label_rows.sum()
    return Counts(
        label_rows,
        sums["label_weights"],
        sums["squared_weight"],
        sums["nbytes"],
        np.where(is_always_stored, sums["features"] / sums["label_weights"].sum(), 0.0),
        sums["present"],
        tuple(attribute for attribute, _ in found),
        tuple(rows for _, rows in found),
        _one_sided(sums["signs"]) if find_one_sided else [],
    )


def no_training_rows() -> InvalidInputError:
    return InvalidInputError("There are no rows to fit on. Check the input, its filters and its weights.")


def mixed_widths(widths: Sequence[int]) -> InvalidInputError:
    sizes = " and ".join(str(width) for width in sorted(widths)[:4])
    return InvalidInputError(f"The feature vectors differ in size: {sizes}. Assemble them all the same way.")


def too_many_groups(name: str, count: int) -> InvalidInputError:
    return InvalidInputError(
        f"'{name}' has at least {count:,} groups, and the limit is {MAX_GROUPS}. Put a numeric attribute in "
        "continuousSensitiveCols, or merge its values into fewer groups."
    )


def _count(find_one_sided: bool, block: Block) -> Sums:
    features, weights = block.features, block.weights
    width = features.shape[1]
    by_label = np.column_stack([~block.positive, block.positive]).astype(float)
    if not sparse.issparse(features) and features.all():
        present = np.tile(by_label.sum(axis=0), (width, 1))
    else:
        present = transposed_times(presence(features), by_label)
    sums = {
        "label_rows": np.bincount(block.positive, minlength=2),
        "label_weights": np.bincount(block.positive, weights, minlength=2),
        "squared_weight": weights @ weights,
        "nbytes": block.nbytes,
        "has_amounts": int(block.side is not None),
        "features": transposed_times(features, weights),
        "stored": present.sum(axis=1) if sparse.issparse(features) else np.full(width, len(block)),
        "present": present,
        "attributes": {i: _count_attribute(values, block) for i, values in enumerate(block.attributes)},
    }
    if find_one_sided:
        signs = with_values(features, np.sign)
        sums["signs"] = np.array([signs.T @ by_label, abs(signs).T @ by_label])
    return {width: sums}


def _count_attribute(values: Groups | Array, block: Block) -> Sums:
    if isinstance(values, Groups):
        subgroups = 2 * (values.codes + 1) + block.positive
        rows = np.bincount(subgroups, minlength=2 * len(values.names) + 2).reshape(-1, 2)[1:]
        return {name: counts for name, counts in zip(values.names, rows, strict=True) if counts.any()}
    values = values.reshape(len(block), -1)
    known = ~np.isnan(values).any(axis=1)
    return {"weight": block.weights[known].sum(), "total": block.weights[known] @ values[known]}


def _described(attribute: Attribute, sums: Sums) -> tuple[Attribute, Array | None]:
    if attribute.kind == "groups":
        names = tuple(sorted(sums))
        if len(names) > MAX_GROUPS:
            raise too_many_groups(attribute.name, len(names))
        return replace(attribute, groups=names), np.array([sums[name] for name in names]).reshape(-1, 2)
    if attribute.kind == "continuous" and sums["weight"] > 0:
        return replace(attribute, mean=float(sums["total"][0] / sums["weight"])), None
    return attribute, None


def _one_sided(signs: Array) -> list[int]:
    signed, present = signs
    one_label = (present.min(axis=1) == 0) & (present.max(axis=1) > 0)
    return np.flatnonzero(one_label & (np.abs(signed.sum(axis=1)) == present.sum(axis=1))).tolist()


def label_shares(counts: Counts) -> Steps[Array]:
    """(d, 2), and 0 for a bin without rows. It takes a pass only if the rows have weights."""
    totals = counts.present
    if not counts.rows == counts.weight == counts.squared_weight:
        totals = yield Request(_weights_by_label, "weighing each bin", totals.size, reads_attributes=False)
    return divide(totals, totals.sum(axis=1, keepdims=True))


def _weights_by_label(block: Block) -> Array:
    by_label = np.column_stack([~block.positive, block.positive])
    return transposed_times(block.features, by_label * block.weights[:, None])
