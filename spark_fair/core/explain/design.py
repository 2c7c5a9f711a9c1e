"""The first pass of an explanation, and the columns that both of its regressions use.

A block's `features` are the numeric controls, with NaN for missing, and `positive` marks a denial. Its
`attributes` are the groups and the categorical controls, then the outcome whose gap is explained.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import numpy as np

from spark_fair.core.data.blocks import Array, Block, Groups, Matrix, concatenate, csr
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.settings import Control
from spark_fair.errors import InvalidInputError

MAX_CONTROL_COLUMNS = 2_000
"""Numbers and levels together. Every pass returns a matrix of that many squared."""
NO_SAMPLE = 2**31
"""A stride that keeps one row of each block."""
_SINGULAR = 1e-11


@dataclass(frozen=True)
class Term:
    """One control's columns: its centred value if it is a number, then an indicator of each level.

    The level None is "missing". `rows` holds each level's rows and its denied rows.
    """

    control: Control
    start: int
    mean: float
    levels: tuple[str | None, ...]
    rows: Array

    @property
    def columns(self) -> slice:
        return slice(self.start, self.indicators.stop)

    @property
    def indicators(self) -> slice:
        first = self.start + (not self.control.is_category)
        return slice(first, first + len(self.levels))


@dataclass(frozen=True)
class Design:
    """An indicator of every group, then the controls' columns. None is dropped, so they are dependent."""

    groups: Term
    terms: tuple[Term, ...]
    mean_weight: float
    mean_outcome: float

    @property
    def width(self) -> int:
        return (self.groups, *self.terms)[-1].columns.stop

    @cached_property
    def is_one_sided(self) -> Array:
        """For each column, whether it marks rows that all have the same decision."""
        marks = np.zeros(self.width, dtype=bool)
        for term in (self.groups, *self.terms):
            rows, denied = term.rows.T
            marks[term.indicators] = (denied == 0) | (denied == rows)
        return marks

    def rows_of(self, block: Block) -> tuple[Matrix, Array]:
        """A block's sparse matrix, and weights that average 1 and are 0 where the group is unknown."""
        return block.derived((self.groups.control, "design"), lambda: self._build(block))

    def _build(self, block: Block) -> tuple[Matrix, Array]:
        terms = (self.groups, *self.terms)
        # One entry for each term and row: the value, or else a 1 under its level.
        values, indices = np.ones((len(terms), len(block))), np.empty((len(terms), len(block)), np.int32)
        for place, term in enumerate(terms):
            if term.control.is_category:
                codes = _category(block, term.control).recoded(
                    [name for name in term.levels if name is not None]
                )
            else:
                numbers = block.features[:, term.control.position]
                codes = ~np.isfinite(numbers)
                values[place] = np.where(codes, 1.0, numbers - term.mean)
            # Only rows of unknown group, which weigh nothing, can hold a level that has no column.
            indices[place] = np.minimum(term.start + codes, term.columns.stop - 1)
        weights = block.weights * (_category(block, self.groups.control).codes >= 0) / self.mean_weight
        starts = np.arange(len(block) + 1, dtype=np.int32) * len(terms)
        return csr(values.T.ravel(), indices.T.ravel(), starts, self.width), weights


def find_design(attribute: Control, controls: Sequence[Control], stride: int) -> Steps[tuple[Design, Block]]:
    """The design of the rows whose `attribute` is known, and every `stride`-th of them as a sample."""
    sums = yield Request(partial(_describe, attribute, tuple(controls), stride), "finding levels and means")
    terms: list[Term] = []
    for control in (attribute, *controls):
        found = sums["controls"][control]
        if rows := found.get("infinite"):
            raise InvalidInputError(
                f"The control '{control.name}' is infinite in {rows:,} of the rows. Mend them, or make "
                "them null."
            )
        if found.get("is_too_wide") or len(found["levels"]) > MAX_CONTROL_COLUMNS:
            raise _too_wide(control)
        levels = tuple(sorted(found["levels"], key=lambda name: (name is None, name)))
        counts = np.array([found["levels"][name] for name in levels]).reshape(-1, 2)
        terms.append(Term(control, terms[-1].columns.stop if terms else 0, _mean(found), levels, counts))
    if terms[-1].columns.stop - terms[0].columns.stop > MAX_CONTROL_COLUMNS:
        raise _too_wide(max(terms[1:], key=lambda term: len(term.levels)).control)
    design = Design(terms[0], tuple(terms[1:]), sums["weight"] / sums["rows"], _mean(sums["outcome"]))
    return design, concatenate(sums["sample"])


def _too_wide(widest: Control) -> InvalidInputError:
    return InvalidInputError(
        f"The controls have more than {MAX_CONTROL_COLUMNS:,} numbers and levels, which is the limit, and "
        f"'{widest.name}' has the most. Merge its levels or leave it out. If it holds numbers, cast it."
    )


def _mean(sums: Sums) -> float:
    return float(sums["total"] / sums["weight"]) if sums.get("weight") else 0.0


def _category(block: Block, control: Control) -> Groups:
    return cast(Groups, block.attributes[control.position])


def _describe(attribute: Control, controls: tuple[Control, ...], stride: int, block: Block) -> Sums:
    block = block.side or block  # a regression keeps its controls there
    is_known = _category(block, attribute).codes >= 0
    if not is_known.any():
        return None
    block = block if is_known.all() else block[np.flatnonzero(is_known)]
    found = {
        control: _levels(_category(block, control), block)
        if control.is_category
        else _numbers(block.features[:, control.position], block)
        for control in (attribute, *controls)
    }
    is_refused = any("is_too_wide" in sums for sums in found.values())
    return {
        "controls": found,
        "outcome": _numbers(cast(Array, block.attributes[-1]), block),
        "rows": len(block),
        "weight": block.weights.sum(),
        "sample": [] if is_refused else [block[np.arange(0, len(block), stride)]],
    }


def _levels(values: Groups, block: Block) -> Sums:
    names = (None, *values.names)
    counts = np.column_stack([np.bincount(values.codes + 1, w, len(names)) for w in (None, block.positive)])
    present = np.flatnonzero(counts[:, 0])
    if len(present) > MAX_CONTROL_COLUMNS:
        return {"is_too_wide": 1}
    return {"levels": {names[level]: counts[level] for level in present}}


def _numbers(values: Array, block: Block) -> Sums:
    is_missing, is_finite = np.isnan(values), np.isfinite(values)
    missing = np.array([is_missing.sum(), (is_missing & block.positive).sum()], dtype=float)
    return {
        "levels": {None: missing} if missing[0] else {},
        "infinite": int(len(block) - is_finite.sum() - missing[0]),
        "weight": block.weights @ is_finite,
        "total": block.weights @ np.where(is_finite, values, 0.0),
    }


def invert(products: Array) -> tuple[Array, Array]:
    """A generalised inverse of XᵀWX, and the directions of the coefficients that the rows cannot tell."""
    scales = 1 / np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    sizes, directions = np.linalg.eigh(products * np.outer(scales, scales))
    is_known, directions = sizes > _SINGULAR * sizes.max(), scales[:, None] * directions
    return directions[:, is_known] / sizes[is_known] @ directions[:, is_known].T, directions[:, ~is_known]
