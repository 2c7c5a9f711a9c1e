"""How each column is read, and what stands for no value. A Reading's fields are file format."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import TypeAdapter
from pyspark.sql import DataFrame

from spark_fair.batch.io.notation import PERCENT, matches
from spark_fair.batch.names import name_key
from spark_fair.batch.settings.groups import MISSING_VALUES, CsvSettings
from spark_fair.engine import sql
from spark_fair.engine.columns import HIDDEN

PlainKind = Literal["text", "integer", "number"]
ColumnKind = Literal[PlainKind, "id", "group"]
"""An id is an integer if all its values are, and otherwise text. A group is an attribute or an outcome."""
# 00 is a word, not zero; and so is 9,999, which is either of two numbers.
_CODE = re.compile(r"[-+]?(?:0|[1-9][0-9]*)(?:\.[0-9]+|,(?![0-9]{3}$)[0-9]+)?")


def code_of(word: str) -> float | None:
    word = word.strip().replace("−", "-")
    return float(word.replace(",", ".")) if _CODE.fullmatch(word) else None


def missing_words(settings: CsvSettings, kept: Iterable[str] = ()) -> list[str]:
    """The usual words for no value, less those that are `kept` as values, and the user's own."""
    values = {word.lower() for word in (*settings.not_missing, *kept)}
    return [word for word in MISSING_VALUES if word.lower() not in values] + settings.missing_value


def saved_missing(manifest: Mapping[str, Any], added: CsvSettings) -> dict[str, list[str]]:
    """A version's `missing_value` and `not_missing`, with any that tonight's flags have `added`."""
    named, kept = manifest["settings"]["missing_value"], manifest["settings"]["not_missing"]
    more, fewer = added.missing_value, added.not_missing
    return {
        "missing_value": [word for word in named if word.lower() not in map(str.lower, fewer)] + more,
        "not_missing": [word for word in kept if word.lower() not in map(str.lower, more)] + fewer,
    }


@dataclass(frozen=True)
class MissingValues:
    """The methods take and give Spark SQL."""

    words: tuple[str, ...] = ()
    codes: tuple[float, ...] = ()

    @classmethod
    def of(cls, named: Iterable[str], also_codes: Iterable[float] = ()) -> Self:
        words = tuple(word.strip().lower() for word in named)
        codes = {code for code in map(code_of, words) if code is not None}
        return cls(words, tuple(sorted({*codes, *also_codes})))

    def is_missing_text(self, text: str) -> str:
        is_code = matches(text, "|".join(map(_spellings, self.codes))) if self.codes else "false"
        if not self.words:
            return is_code
        # Lowering every cell would be a third of the cost of scoring a row.
        longest = max(len(form.encode()) for word in self.words for form in (word, word.upper()))
        is_short = f"octet_length({text}) <= {longest}"
        is_word = f"lower({text}) IN ({sql.texts(self.words)})"
        if all(map(str.isascii, self.words)):  # `sql.lowered` would make a row's code too long to compile
            is_word = matches(text, rf"(?i:{'|'.join(map(re.escape, self.words))})\z")
        return f"({is_short} AND {is_word} OR {is_code})"

    def code_in_text(self, text: str) -> str:
        """The code that a text holds, as a double, or else null."""
        return self._first((matches(text, _spellings(code)), code) for code in self.codes)

    def code_in_number(self, number: str) -> str:
        """Likewise. A code may have been stored in 32 bits, where 99.9 is not the double 99.9."""
        return self._first(
            (f"double({number}) IN ({sql.doubles([code, float(np.float32(code))])})", code)
            for code in self.codes
        )

    def _first(self, tests: Iterable[tuple[str, float]]) -> str:
        cases = " ".join(f"WHEN {test} THEN {sql.double(code)}" for test, code in tests)
        return f"CASE {cases} END" if cases else "double(NULL)"


def _spellings(code: float) -> str:
    whole, _, fraction = f"{Decimal(repr(abs(code))):f}".partition(".")
    if fraction := fraction.rstrip("0"):
        ending = f"[.,]{fraction}0*"
    else:
        # 7,000 may be seven thousand, so it is left to be compared once it is a number.
        ending = "(?:[.,]0+)?" if len(whole) > 3 else "(?:[.,](?!000$)0+)?"
    return ("[-−]" if code < 0 else "[+]?") + whole + ending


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
