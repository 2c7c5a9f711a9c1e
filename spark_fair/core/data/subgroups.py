"""Subgroups: the sets of rows that goals compare, such as "women whose label is 1"."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from spark_fair.core.data.blocks import Array, Block, Groups, Matrix
from spark_fair.core.settings import Attribute

_MOST_DENSE_SUBGROUPS = 12


@dataclass(frozen=True)
class Section:
    """The subgroups of one attribute within one label (None: any label)."""

    attribute: Attribute
    label: int | None
    members: range
    """One subgroup for each group, or the one subgroup that holds a continuous attribute's centred value."""
    unknown: int
    total: int


@dataclass(frozen=True)
class Subgroups:
    """For each label: every attribute's members and unknown rows, then all rows. Last comes everyone."""

    attributes: tuple[Attribute, ...]
    labels: tuple[int | None, ...]

    @cached_property
    def _starts(self) -> list[int]:
        widths = [(len(a.groups) if a.is_categorical else 1) + 1 for a in self.attributes]
        return np.cumsum([0, *widths]).tolist()

    @property
    def _per_label(self) -> int:
        return self._starts[-1] + 1

    def __len__(self) -> int:
        return self._per_label * len(self.labels) + (self.labels != (None,))

    @property
    def everyone(self) -> int:
        return len(self) - 1

    def total_of(self, label: int | None) -> int:
        return self._per_label * (self.labels.index(label) + 1) - 1

    def sections(self) -> Iterator[Section]:
        for attribute, start, end in zip(self.attributes, self._starts, self._starts[1:], strict=False):
            for index, label in enumerate(self.labels):
                base = index * self._per_label
                members = range(base + start, base + end - 1)
                yield Section(attribute, label, members, members.stop, self.total_of(label))

    def members(self, block: Block) -> Matrix:
        """(k, n): how far each row belongs to each subgroup."""
        return block.derived(self, lambda: self._build(block))

    def _build(self, block: Block) -> Matrix:
        rows = np.arange(len(block))
        if len(self) <= _MOST_DENSE_SUBGROUPS:
            members = np.zeros((len(self), len(block)))
            for subgroup, share in self._entries(block):
                members[subgroup, rows if np.ndim(subgroup) else slice(None)] = share
            return members
        entries = [np.broadcast_arrays(subgroup, share, rows)[:2] for subgroup, share in self._entries(block)]
        subgroups, shares = (np.column_stack(part).ravel() for part in zip(*entries, strict=True))
        starts = np.arange(len(block) + 1) * len(entries)
        return sparse.csc_matrix((shares.astype(float), subgroups, starts), (len(self), len(block))).tocsr()

    def _entries(self, block: Block) -> Iterator[tuple[Array | int, Array | float]]:
        """Pairs of a subgroup and a share, each either one value or one for every row."""
        base: Array | int = 0
        counted: Array | float = 1.0
        if len(self.labels) == 2:
            base = block.positive * self._per_label
        elif self.labels[0] is not None:
            counted = (block.positive == bool(self.labels[0])).astype(float)
        for attribute, start, values in zip(self.attributes, self._starts, block.attributes, strict=False):
            if isinstance(values, Groups):
                yield base + start + values.recoded(attribute.groups), counted
                continue
            shares = values.reshape(len(block), -1) - attribute.mean
            unknown = np.isnan(shares).any(axis=1)
            for offset, share in enumerate(shares.T):
                yield base + start + offset, np.where(unknown, 0.0, share) * counted
            yield base + start + shares.shape[1], unknown * counted
        yield base + self._per_label - 1, counted
        if self.labels != (None,):
            yield self.everyone, 1.0


@dataclass(frozen=True)
class SubgroupSizes:
    rows: Array
    weights: Array
    squared_weights: Array

    @staticmethod
    def of_block(members: Matrix, weights: Array) -> Array:
        """(3, k), to be added over blocks and passed to the constructor."""
        return np.array([members @ np.ones(len(weights)), members @ weights, members @ weights**2])

    @property
    def effective_rows(self) -> Array:
        """Kish's effective sample size."""
        return divide(self.weights**2, self.squared_weights)


def divide(totals: Array, sizes: Array) -> Array:
    """totals / sizes, with zero for empty subgroups."""
    return totals / np.where(sizes > 0, sizes, np.inf)
