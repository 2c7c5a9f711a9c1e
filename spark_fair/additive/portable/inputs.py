"""From a table's columns to the values that a card looks up: missing codes, derived columns and spellings."""

import functools
import math
import re
from dataclasses import dataclass, field

import numpy as np
from sqlglot import exp

from spark_fair.additive.definition import Additive, Champion, Term
from spark_fair.additive.portable import nodes
from spark_fair.additive.portable.derived import NUMBERS, Kind, NotPortable, Typed, translate
from spark_fair.additive.portable.nodes import Node, Special
from spark_fair.core.binning.bins import Intervals, Levels, lower_text, stored_forms
from spark_fair.engine.columns import UNKNOWN_TEXT
from spark_fair.errors import InvalidInputError

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_EXACT_BELOW = 2**53
_FINEST = 10**7
_END_OF_CASED_LETTERS = 0x20000
_LONGEST_PURPOSE = 48  # PostgreSQL cuts a name at 63 bytes


@dataclass(frozen=True)
class Preparation:
    """What the jobs do to a table before a card sees it."""

    kinds: dict[str, Kind] = field(default_factory=dict)
    """Of the table's columns that formulas may use."""
    derivations: dict[str, str] = field(default_factory=dict)
    """Spark SQL by name, in order."""
    missing_codes: dict[str, list[str]] = field(default_factory=dict)
    """By column of the table."""
    codes_kept_apart: dict[str, list[float]] = field(default_factory=dict)
    """By column: those that are missing to a formula, but have bins of their own."""
    fractions: list[str] = field(default_factory=list)
    """The columns that hold 0.36 for the model's 36."""
    refuses_infinity: bool = False


@dataclass(frozen=True)
class WorkingColumn:
    """A working column."""

    name: str
    tree: Node
    kind: Kind


class PreparedInputs:
    """Collects the steps that lead to each term's value. A step reads only the table and earlier steps."""

    def __init__(self, card: Additive, preparation: Preparation) -> None:
        self._preparation = preparation
        self._kinds = {term.column: _kind_of(term) for term in card.terms} | preparation.kinds
        self._prepared: dict[str, Typed] = {}
        self.table_columns: dict[str, Kind] = {}
        self.steps: list[WorkingColumn] = []
        self.values = {term.column: self._value(term) for term in card.terms}
        """By column: a double or text, and null where missing."""

    def add(self, purpose: str, tree: Node, kind: Kind) -> Node:
        """Add a step, and give a reference to it."""
        plain = re.sub("[^a-z0-9]+", "_", purpose.lower())[-_LONGEST_PURPOSE:]
        self.steps.append(WorkingColumn(f"fair_{len(self.steps) + 1}_{plain}", tree, kind))
        return nodes.field(self.steps[-1].name)

    def level_keys(self, binning: Levels) -> tuple[Node, list[list[Node]]]:
        """What is looked up, and for each level the literals that match it."""
        value, is_text = self.values[binning.column], self.is_text(binning.column)
        literals: list[list[Node]] = [[] for _ in binning.levels]
        for spelling, index in binning.bin_of_text.items():
            if index != binning.other:
                literals[index] += [nodes.text(spelling)] if is_text else _numbers(binning.column, spelling)
        if is_text and binning.spellings:
            key = Special.TRIMMED.of(value)
            if not binning.is_exact:
                key = Special.WITHOUT_IDLE_ENDING.of(_lower(key, "".join(binning.bin_of_text)))
            value = self.add(f"{binning.column} spelling", key, "text")
        return value, literals

    def is_text(self, column: str) -> bool:
        return self._column(column).kind in ("text", "boolean")

    def _value(self, term: Term) -> Node:
        value = self._column(term.column)
        if value.kind == "text":
            is_blank = nodes.is_among(Special.TRIMMED.of(value.tree), map(nodes.text, UNKNOWN_TEXT))
            return self.add(term.column, nodes.unless(is_blank, value.tree), "text")
        if value.kind == "boolean":
            return self.add(
                term.column, nodes.either(value.tree, nodes.text("true"), nodes.text("false")), "text"
            )
        number = Special.UNLESS_NAN.of(value.tree)
        if codes := self._preparation.codes_kept_apart.get(term.column):
            written = nodes.as_double(nodes.field(term.column))
            number = nodes.either(nodes.is_among(written, _stored(codes, value.kind)), written, number)
        return self.add(term.column, number, "double")

    def _column(self, written: str) -> Typed:
        known = {name.lower(): name for name in (*self._kinds, *self._preparation.derivations)}
        if (name := known.get(written.lower())) is None:
            raise NotPortable(f"'{written}' is not a column of numbers, text or booleans")
        if name not in self._prepared:
            is_derived = name in self._preparation.derivations
            self._prepared[name] = self._derived(name) if is_derived else self._read(name)
        return self._prepared[name]

    def _derived(self, name: str) -> Typed:
        formula = self._preparation.derivations[name]
        try:
            value = translate(formula, self._column)
        except NotPortable as error:
            raise InvalidInputError(
                f"The derived column '{name}' = {formula} cannot be exported: {error}. Train again with "
                "another formula, or with the column already in the table."
            ) from None
        return Typed(self.add(f"{name} derived", value.tree, value.kind), value.kind)

    def _read(self, name: str) -> Typed:
        kind = self.table_columns[name] = self._kinds[name]
        codes = self._preparation.missing_codes.get(name, [])
        value = compared = nodes.field(name)
        if kind in NUMBERS:
            value = compared = nodes.as_double(value)
            listed = _stored([float(code) for code in codes if _NUMBER.fullmatch(code)], kind)
        elif kind == "text":
            value = exp.Cast(this=value, to=exp.DataType.build("text"))
            compared = _lower(Special.TRIMMED.of(value), lower_text("".join(codes)))
            listed = [nodes.text(lower_text(code)) for code in codes]
        else:
            listed = []
        if listed:
            value = self.add(f"{name} known", nodes.unless(nodes.is_among(compared, listed), value), kind)
        if name in self._preparation.fractions:
            # Rounded, since 0.29 × 100 is just under 29.
            points = nodes.operation(exp.Div, nodes.rounded(value, 100 * _FINEST), _FINEST)
            return Typed(self.add(f"{name} percent", points, "double"), "double")
        return Typed(value, kind)


def _kind_of(term: Term) -> Kind:
    if (
        isinstance(term, Champion)
        or isinstance(term.binning, Intervals)
        or term.binning.stored_as == "number"
    ):
        return "double"
    return term.binning.stored_as


def _numbers(column: str, level: str) -> list[Node]:
    try:
        value = float(level)
    except ValueError:
        value = math.nan
    if not abs(value) < _EXACT_BELOW:
        raise InvalidInputError(
            f"The level {level} of '{column}' cannot be exported as a number. Train on the column as text."
        )
    return [nodes.number(form) for form in stored_forms(value)]


def _stored(codes: list[float], kind: Kind) -> list[Node]:
    """A column that was trained on in 32 bits rounds even a whole code, such as 99999999."""
    forms = {form for code in codes for form in stored_forms(code)}
    forms |= {float(np.float32(code)) for code in codes if kind == "float"}
    return [nodes.number(form) for form in sorted(forms)]


def _lower(value: Node, compared_with: str) -> Node:
    """As `lower_text`. Engines agree only on A to Z, so the other letters that matter are lowered by name."""
    for letter, lower in _letters_past_ascii():
        if lower[0] in compared_with:
            value = exp.Replace(this=value, expression=nodes.text(letter), replacement=nodes.text(lower))
    return exp.Lower(this=value)


@functools.cache
def _letters_past_ascii() -> list[tuple[str, str]]:
    pairs = ((letter, lower_text(letter)) for letter in map(chr, range(0x80, _END_OF_CASED_LETTERS)))
    return [(letter, lower) for letter, lower in pairs if lower != letter]
