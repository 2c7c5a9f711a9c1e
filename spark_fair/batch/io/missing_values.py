"""What stands for no value: words, whatever their case, and numeric codes, however they are written."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np

from spark_fair.batch.io.numbers import matches
from spark_fair.batch.settings.groups import MISSING_VALUES, CsvSettings
from spark_fair.engine import sql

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
        return f"(lower({text}) IN ({sql.texts(self.words)}) OR {is_code})" if self.words else is_code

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
