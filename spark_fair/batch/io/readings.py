"""How each column is read, and what a job asks of the reader. A Reading's fields are file format."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import TypeAdapter
from pyspark.sql import DataFrame

from spark_fair.batch.io.missing_values import MissingValues
from spark_fair.batch.io.numbers import PERCENT
from spark_fair.batch.io.spelling import name_key
from spark_fair.engine.columns import HIDDEN

PlainKind = Literal["text", "integer", "number"]
ColumnKind = Literal[PlainKind, "id", "group"]
"""An id is an integer if all its values are, and otherwise text. A group is an attribute or an outcome."""


@dataclass(frozen=True)
class Reading:
    """What the reader made of one column. Training's is kept with the model, and applied to new rows."""

    kind: PlainKind
    unit: str | None = None
    """The % sign, or a currency as it was written."""
    decimal: str | None = None
    """None if nothing said which mark the column uses."""
    dash_is_zero: bool = False
    codes: tuple[float, ...] = ()
    """The numbers that stand for no value."""
    missing: dict[str, int] = field(default_factory=dict)
    """The words and codes for no value that a column of text held, as written, with their rows."""
    kept_words: list[str] = field(default_factory=list)
    """Levels, such as NA, that are no value in other columns of a CSV file. In lower case."""
    why_text: str | None = None
    """Why a column that holds numbers is text all the same: "it mixes $ and €"."""

    @property
    def is_numeric(self) -> bool:
        return self.kind != "text"

    def describe(self) -> str:
        """Such as "number, in percent, with a decimal comma"."""
        parts = {
            "whole number" if self.kind == "integer" else self.kind: True,
            f"in {'percent' if self.unit == PERCENT else self.unit}": self.unit,
            "with a decimal comma": self.kind == "number" and self.decimal == ",",
            "with a dash for zero": self.dash_is_zero,
            f"with {' or '.join(map(repr, self.missing))} for no value": self.missing,
        }
        return ", ".join(part for part, holds in parts.items() if holds)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}


def saved_readings(manifest: Mapping[str, Any]) -> dict[str, Reading]:
    return TypeAdapter(dict[str, Reading]).validate_python(manifest["input"]["readings"])


def code_column(name: str) -> str:
    """The hidden column that holds, as a double, the missing code for which column `name` is null."""
    return f"{HIDDEN}code_{name}"


def is_hidden(name: str) -> bool:
    return name.startswith(HIDDEN)


@dataclass(frozen=True)
class ReadRequest:
    """Names match as `name_key` has it. A column's entry in `trained` wins over any kind but "id"."""

    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)
    trained: Mapping[str, Reading] = field(default_factory=dict)
    needed: Callable[[str], bool] = lambda name: True
    """A column that is not needed stays as it is, and may share its name."""
    codes: bool = False
    """Add each `code_column`, if there are several codes to tell apart."""
    copy: Literal["text", "typed"] | None = None
    """The columns will be written out again, to CSV or to a format that has types."""

    def kind_of(self, name: str) -> ColumnKind | None:
        return trained.kind if (trained := self.training_of(name)) else self._kinds.get(name_key(name))

    def training_of(self, name: str) -> Reading | None:
        return None if self._kinds.get(name_key(name)) == "id" else self._trained.get(name_key(name))

    def missing_values(self, named: Iterable[str]) -> MissingValues:
        """A code of training must not become a number because tonight's flags omit it."""
        return MissingValues.of(named, self._codes)

    @cached_property
    def _codes(self) -> set[float]:
        return {code for each in self.trained.values() for code in each.codes}

    @cached_property
    def _kinds(self) -> dict[str, ColumnKind]:
        return {name_key(name): kind for name, kind in self.kinds.items()}

    @cached_property
    def _trained(self) -> dict[str, Reading]:
        return {name_key(name): reading for name, reading in self.trained.items()}


@dataclass(frozen=True)
class Table:
    """`readings` covers the columns that are needed. `rows` may have hidden columns."""

    rows: DataFrame
    readings: dict[str, Reading]
    copied: list[str]
    """SQL that selects the input's own columns from `rows`, as a request's `copy` asks for them."""
    count: int | None = None
    """Of `rows`, if reading has counted them."""
    left_out: Counter[str] = field(default_factory=Counter)
    """The rows of text files that are no person's, by what they are."""
