"""What stands for no value: words, whatever their case, and numeric codes, however they are written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from pyspark.sql import types as T

from spark_fair.batch.io.cell_sql import is_in, matches

# 00 is a word, not zero; and so is 9,999, which is either of two numbers.
_CODE = re.compile(r"[-+]?(?:0|[1-9][0-9]*)(?:\.[0-9]+|,(?![0-9]{3}$)[0-9]+)?")


def code_of(word: str) -> float | None:
    word = word.strip().replace("−", "-")
    return float(word.replace(",", ".")) if _CODE.fullmatch(word) else None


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

    def is_written_code(self, text: str) -> str:
        return matches(text, "|".join(map(_spellings, self.codes))) if self.codes else "false"

    def is_missing_text(self, trimmed: str) -> str:
        return f"({is_in(f'lower({trimmed})', self.words)} OR {self.is_written_code(trimmed)})"

    def is_code(self, number: str, stored_as: T.DataType | None = None) -> str:
        """A code is compared in the column's own precision: in 32 bits, 99.9 is not the double 99.9."""
        type = "FLOAT" if isinstance(stored_as, T.FloatType) else "DOUBLE"
        listed = ", ".join(f"CAST({code!r}D AS {type})" for code in self.codes)
        return f"CAST({number} AS {type}) IN ({listed})" if listed else "false"

    def written_code(self, trimmed: str) -> str:
        """The code that a text holds, as a double, or else null."""
        number = f"try_cast(translate({trimmed}, ',−', '.-') AS DOUBLE)"
        return f"IF({self.is_written_code(trimmed)}, {number}, NULL)"


def _spellings(code: float) -> str:
    whole, _, fraction = f"{Decimal(repr(abs(code))):f}".partition(".")
    if fraction := fraction.rstrip("0"):
        ending = f"[.,]{fraction}0*"
    else:
        # 7,000 may be seven thousand, so it is left to be compared once it is a number.
        ending = "(?:[.,]0+)?" if len(whole) > 3 else "(?:[.,](?!000$)0+)?"
    return ("[-−]" if code < 0 else "[+]?") + whole + ending
