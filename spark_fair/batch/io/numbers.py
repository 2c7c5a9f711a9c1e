"""How people write numbers. Every pattern here means the same to Python and to the JVM."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass

from babel.numbers import get_currency_symbol, parse_decimal

from spark_fair.engine import sql

PERCENT = "%"
MINUS = "-−–—"
_SPACES = " \u00a0\u2009\u202f"
GROUPING = _SPACES + "'’"
OTHER_MARK = {".": ",", ",": "."}
_LOCALES_OF_MARK = {".": ("en", "en_IN"), ",": ("de",)}

# Those of ISO 4217 in wide use, less the ones that are words: TOP 10 and ALL 5 are no amounts.
_CURRENCIES = (
    "AED|ARS|AUD|BDT|BGN|BHD|BRL|CAD|CHF|CLP|CNY|COP|CRC|CZK|DKK|DOP|DZD|EGP|ETB|EUR|GBP|GHS|GTQ|HKD|HRK|HUF|"
    "IDR|ILS|INR|ISK|JMD|JOD|JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NPR|NZD|OMR|PEN|PHP|PKR|PLN|QAR|RON|"
    "RSD|RUB|SAR|SEK|SGD|THB|TND|TRY|TWD|TZS|UAH|UGX|USD|UYU|VND|XAF|XOF|ZAR|ZMW"
)
UNIT = rf"%|[A-Z]{{0,2}}\$|[£¥￥円฿\u20a0-\u20bf]|zł|Kč|Ft|lei|Fr\.|Rp|kr\.?|Rs\.?|{_CURRENCIES}"
INFINITY = "[-+]?[iI][nN][fF](?:inity|INITY)?"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
PLAIN = rf"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|{INFINITY}"
DIGITS = rf"(?:[0-9]|(?<![A-Za-z])[.,][0-9])(?:[0-9.,{GROUPING}]*[0-9])?(?:\.(?![^eE]))?{_EXPONENT}"
"""Finds a cell's digits, whether or not their marks make sense."""
# Possessive, or a long run of spaces would be shared out among the parts in every possible way.
_SIGNS = rf"(?:[{_SPACES}]*+[{MINUS}+()]){{0,2}}+[{_SPACES}]*+"
DRESSED = rf"{_SIGNS}(?:{UNIT})?{_SIGNS}(?:{DIGITS})?{_SIGNS}(?:{UNIT})?{_SIGNS}"
"""What may be a number, with its signs and units."""


@dataclass(frozen=True)
class Spelling:
    """How a cell writes a number. A dash has no `digits`. `marks` are the decimal marks that it can have."""

    digits: str
    marks: frozenset[str]
    unit: str | None = None
    is_bracketed: bool = False

    def is_whole(self, mark: str) -> bool:
        return not re.search(f"[{mark}a-zA-Z]", self.digits)

    @property
    def has_fraction(self) -> bool:
        """True of 1.234 and 1,234 too, which may have one."""
        return any(mark in self.digits for mark in self.marks)

    @property
    def is_code(self) -> bool:
        """007, or more digits than a number keeps."""
        return not self.unit and bool(re.fullmatch("0[0-9]+|[0-9]{19,}", self.digits))


@functools.lru_cache(maxsize=1 << 12)
def spelling_of(cell: str) -> Spelling | None:
    """None if the cell holds neither a number nor a dash."""
    if re.fullmatch(INFINITY, cell):
        return Spelling(cell, frozenset(OTHER_MARK))
    if not re.fullmatch(DRESSED, cell):
        return None
    digits, units = "".join(re.findall(DIGITS, cell)), re.findall(UNIT, cell)
    signs = re.sub(f"{UNIT}|[{_SPACES}]", "", re.sub(DIGITS, "0", cell))
    marks = frozenset(mark for mark in OTHER_MARK if _is_number(digits or "0", mark))
    if marks and same_unit(*units) and re.fullmatch(rf"[{MINUS}+]?0|0[{MINUS}]|\(0\)|[{MINUS}]+", signs):
        return Spelling(digits, marks, max(units, key=len, default=None), signs == "(0)")
    return None


def _is_number(digits: str, mark: str) -> bool:
    grouped = re.sub(f"[{GROUPING}]", OTHER_MARK[mark], digits)
    if grouped != digits and OTHER_MARK[mark] in digits:
        return False  # 1 234.567 groups its digits in one way
    for locale in _LOCALES_OF_MARK[mark]:
        with suppress(ValueError, ArithmeticError):
            return parse_decimal(grouped, locale, strict=True).is_finite()
    return False


def same_unit(*units: str) -> bool:
    """Whether all could be one currency, as $ and USD could; or all are percent."""
    return len(set(units)) < 2 or any(
        all(
            unit in (code, f"{code[:2]}$") or get_currency_symbol(code, "en").endswith(unit) for unit in units
        )
        for code in _CURRENCIES.split("|")
    )


def matches(cell: str, pattern: str) -> str:
    """SQL for whether the whole cell matches."""
    return f"{cell} RLIKE {sql.text(f'^(?:{pattern})$')}"


def parse_number_sql(text: str) -> str:
    """Plain numbers as doubles, and other text as NaN. Spark's own cast would take "1d" for 1."""
    return (
        f"CASE WHEN {matches(text, PLAIN)} THEN double({text}) WHEN {text} IS NOT NULL THEN double('NaN') END"
    )
