"""Each row's day, from a column of dates or of text. Spark's parser reads the text."""

import re

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.batch.io.numbers import matches
from spark_fair.batch.runtime.causes import refused_as_input
from spark_fair.engine import sql
from spark_fair.engine.columns import quoted
from spark_fair.errors import InvalidInputError

DATE_TYPES = (T.DateType, T.TimestampType, T.TimestampNTZType)

# Patterns of a date whose time is dropped and whose separators have become hyphens.
_PLAIN = ("yyyy-M-d", "yyyyMMdd", "d-MMM-y", "d-MMMM-y", "MMM-d-y", "MMMM-d-y")
_ORDERS = {"dd/MM/yyyy": "d-M-y", "MM/dd/yyyy": "M-d-y", "yy/MM/dd": "yy-M-d"}
_DIGITS = {"yyyy": r"\d{4}", "yy": r"\d\d", "y": r"\d\d(?:\d\d)?", "MM": r"\d\d", "dd": r"\d\d"}
_FIELDS = _DIGITS | {"M": r"\d\d?", "d": r"\d\d?", "MMM": r"\p{L}{3}", "MMMM": r"\p{L}{4,}"}
_FIRST_YEAR = 1969  # of those written with two digits, as POSIX has it
_SAMPLE_ROWS = 1_000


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
