"""How people write numbers and dates. Every pattern of a number means the same to Python and to the JVM."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass

from babel.numbers import get_currency_symbol, parse_decimal
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.batch.runtime.failures import refused_as_input
from spark_fair.engine import sql
from spark_fair.engine.columns import quoted
from spark_fair.errors import InvalidInputError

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
DATE_TYPES = (T.DateType, T.TimestampType, T.TimestampNTZType)

# Patterns of a date whose time is dropped and whose separators have become hyphens.
_PLAIN = ("yyyy-M-d", "yyyyMMdd", "d-MMM-y", "d-MMMM-y", "MMM-d-y", "MMMM-d-y")
_ORDERS = {"dd/MM/yyyy": "d-M-y", "MM/dd/yyyy": "M-d-y", "yy/MM/dd": "yy-M-d"}
_DIGITS = {"yyyy": r"\d{4}", "yy": r"\d\d", "y": r"\d\d(?:\d\d)?", "MM": r"\d\d", "dd": r"\d\d"}
_FIELDS = _DIGITS | {"M": r"\d\d?", "d": r"\d\d?", "MMM": r"\p{L}{3}", "MMMM": r"\p{L}{4,}"}
_FIRST_YEAR = 1969  # of those written with two digits, as POSIX has it
_SAMPLE_ROWS = 1_000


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


def day_sql(df: DataFrame, name: str, pattern: str | None) -> str:
    """Null where a row has no date that can be read."""
    if isinstance(df.schema[name].dataType, DATE_TYPES):
        return f"date({quoted(name)})"
    text = f"trim(string({quoted(name)}))"
    if pattern is None:
        untimed = f"regexp_replace({text}, {sql.text('[T ,]+[0-9][0-9]?:[0-9][0-9].*')}, '')"
        bare = f"regexp_replace({untimed}, '[-/., ]+', '-')"
        return _first_fitting(bare, [*_PLAIN, *_order_shown(df, name, bare)])
    pattern = _as_meant(pattern)
    with refused_as_input(f"--date-format {pattern} cannot be used"):
        df.sparkSession.range(1).selectExpr(_parsed("'?'", pattern)).collect()
    return _parsed(text, pattern)


def _as_meant(pattern: str) -> str:
    """To Spark, mm is minutes, DD the day of the year and YYYY the year of the week."""
    found = r"'[^']*'|[Hh]+[:.]?m+|DDD|(m+|D+|Y+)"
    meant = re.sub(found, lambda part: part[0].swapcase() if part[1] else part[0], pattern)
    if not re.search("y.*[MD]|[MD].*y", re.sub("'[^']*'", "", meant)):
        raise InvalidInputError(f"--date-format {pattern} needs a year and a month, as in dd/MM/yyyy.")
    return meant


def _parsed(text: str, pattern: str) -> str:
    day = f"date(try_to_timestamp({text}, {sql.text(pattern)}))"
    if "yyyy" in pattern:
        return day
    year = f"{_FIRST_YEAR} + pmod(year({day}) - {_FIRST_YEAR}, 100)"
    is_short = "true" if "yy" in pattern else f"year({day}) < 100"
    return f"IF({is_short}, add_months({day}, 12 * ({year} - year({day}))), {day})"


def _fits(text: str, pattern: str) -> str:
    return matches(text, re.sub("y+|M+|d+", lambda field: _FIELDS[field[0]], pattern))


def _first_fitting(text: str, patterns: list[str]) -> str:
    cases = " ".join(f"WHEN {_fits(text, pattern)} THEN {_parsed(text, pattern)}" for pattern in patterns)
    return f"CASE {cases} END"


def _order_shown(df: DataFrame, name: str, bare: str) -> list[str]:
    """The order that reads the most of the dates such as 03/04/26. None is needed if there are none."""
    texts, is_unordered = df.selectExpr(f"{bare} AS text"), _fits("text", "d-M-y")
    if texts.where("text != ''").limit(_SAMPLE_ROWS).where(is_unordered).isEmpty():
        return []
    days = [_first_fitting("text", [order]) for order in _ORDERS.values()]
    found = texts.where(is_unordered).distinct().selectExpr("text", *days).collect()
    read = {pattern: [row[place] for row in found] for place, pattern in enumerate(_ORDERS, 1)}
    fewest = min(days.count(None) for days in read.values())
    best = [pattern for pattern, days in read.items() if days.count(None) == fewest]
    if any(read[pattern] != read[best[0]] for pattern in best):
        raise InvalidInputError(
            f"--date-col '{name}' does not show the order of day, month and year, as in '{found[0][0]}'. "
            f"Give --date-format, such as {' or '.join(best)}."
        )
    return [_ORDERS[best[0]]]
