"""Choosing rows by `--where` and by date, their calendar periods, and the columns of `--derive`."""

import datetime
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.io.notation import day_sql
from spark_fair.batch.names import find_column, matching_names
from spark_fair.batch.runtime.failures import refused_as_input
from spark_fair.batch.settings.groups import WINDOW, InputSettings
from spark_fair.engine import jvm
from spark_fair.engine.columns import HIDDEN, column
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

DAY = f"{HIDDEN}day"
"""Each row's day, in selected rows whose job has dates or periods."""
_UNITS = {"": "days", "d": "days", "w": "weeks", "m": "months", "y": "years"}
NO_DATE = "(no date)"
UNREADABLE_DATE = "(unreadable date)"
MAX_PERIODS = 400

_LONGEST_GAP_LISTED = 12  # or one row dated 1900 would put a century of empty periods on every chart
_LENGTHS = {"day": (1, "D"), "week": (7, "D"), "month": (1, "M"), "quarter": (3, "M")}
_A_FIRST_DAY = {"D": np.datetime64("2024-01-01", "D"), "M": np.datetime64("2024-01", "M")}  # a Monday
_YEARS = range(2, 9999)  # 0001-01-01 and 9999-12-31 are a warehouse's words for "never"

Day = datetime.date


def condition(df: DataFrame, sql: str, setting: str) -> Column:
    """True where the SQL is, and false where it is false or null."""
    with refused_as_input(f"{setting} {sql!r} cannot be used"):
        kind = df.select(F.expr(sql)).schema[0].dataType
    if not isinstance(kind, T.BooleanType):
        raise InvalidInputError(
            f"{setting} {sql!r} gives {kind.simpleString()}. Write a true-or-false condition."
        )
    return F.expr(sql).eqNullSafe(True)


def add_derived(df: DataFrame, derivations: dict[str, str], *, replace: bool = False) -> DataFrame:
    """Add the columns in order, so that each may use those before it."""
    for name, sql in derivations.items():
        if not replace and matching_names(name, df.columns):
            raise InvalidInputError(
                f"--derive {name} would replace a column of the data. Give it a new name."
            )
        with refused_as_input(f"--derive {name}={sql!r} cannot be used"):
            df = df.withColumn(name, F.expr(sql))
    return df


def sources_of(names: Iterable[str], derivations: dict[str, str], df: DataFrame) -> set[str]:
    """The columns `names` of `df`, and all those that they are derived from, however indirectly."""
    found, earlier = set(names), df
    for name, sql in reversed(derivations.items()):
        earlier = earlier.drop(name)  # `*` stands for the columns that there were at the time
        if name in found:
            found |= {
                match for read in jvm.columns_read(earlier, sql) for match in matching_names(read, df.columns)
            }
    return found


def select_rows(df: DataFrame, settings: InputSettings, *, keep_undated: bool = False) -> DataFrame:
    """`keep_undated` leaves in the rows without a readable date, for a caller that counts them itself."""
    first, last = date_range(settings)
    name = settings.date_col and find_column(df, settings.date_col, "--date-col")
    if name and (last or keep_undated or getattr(settings, "period", None)):
        df = df.withColumn(DAY, F.expr(day_sql(df, name, settings.date_format)))
    if settings.where:
        df = df.where(condition(df, settings.where, "--where"))
    if not (name and last):
        return df
    is_inside = F.col(DAY).between(first, last) if first else F.col(DAY) <= last
    if keep_undated:
        return df.where(is_inside | F.col(DAY).isNull())
    _check_dates(df, name)
    log.info("Using rows with '%s' %s %s.", name, f"from {first} to" if first else "up to", last)
    return df.where(is_inside)


def date_range(settings: InputSettings) -> tuple[datetime.date | None, datetime.date | None]:
    """The first and the last day to use, both included."""
    length = WINDOW.fullmatch(settings.window or "")
    if length is None and settings.start_date is None:
        return None, settings.run_date
    last = settings.run_date or datetime.datetime.now(datetime.UTC).date()
    if length is None:
        return settings.start_date, last
    day = datetime.timedelta(days=1)
    try:
        span = pd.DateOffset(**{_UNITS[length[2][:1]]: int(length[1])})
        # Months differ in length, so a window that ends with a month is counted from the next one's start.
        first = last + day - span if (last + day).day == 1 else last - span + day
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f"--window {settings.window} goes back too far. Shorten it, or drop it."
        ) from None
    return first.date(), last


def filters_of(settings: InputSettings) -> list[str]:
    given = {"--where": settings.where, "the dates": date_range(settings)[1]}
    return [name for name, value in given.items() if value]


def no_rows(settings: InputSettings) -> InvalidInputError:
    if filters := filters_of(settings):
        return InvalidInputError(f"No rows of --input are selected. Check it, and {' and '.join(filters)}.")
    return InvalidInputError("--input has no rows. Check the export.")


def _check_dates(df: DataFrame, name: str) -> None:
    """Only the rows with no day are scanned, so a source that is partitioned by date is pruned."""
    written = F.nullif(F.trim(column(name).cast("string")), F.lit(""))
    undated = df.where(F.col(DAY).isNull()).agg(F.count("*"), F.count(written), F.min(written))
    rows, unreadable, example = undated.collect()[0]
    if unreadable:
        raise InvalidInputError(
            f"--date-col '{name}' has {unreadable:,} value(s) that are not dates of the others' form, such "
            f"as '{example}'. Mend them, or give their pattern with --date-format, such as dd/MM/yyyy."
        )
    if rows:
        log.warning("%s row(s) have no '%s', so they are in no window.", f"{rows:,}", name)


def period_key(df: DataFrame, date_col: str, period: str) -> Column:
    """Text to group `select_rows`'s rows by: the first day of the period, or NO_DATE, or UNREADABLE_DATE."""
    first = F.col(DAY) if period == "day" else F.trunc(DAY, period)
    written = F.trim(column(find_column(df, date_col, "--date-col")).cast("string"))
    return F.coalesce(first.cast("string"), F.when(written != "", UNREADABLE_DATE).otherwise(NO_DATE))


@dataclass(frozen=True)
class CalendarPeriod:
    """`key` is what `period_key` gives its rows. `label` is 2026-03-01, 2026-W09, 2026-03 or 2026-Q1."""

    key: str
    label: str
    first: Day
    last: Day
    rows: int


@dataclass(frozen=True)
class Calendar:
    """`periods` are in order, the empty ones included. `statements` tell a reader what has no figures."""

    periods: list[CalendarPeriod]
    undated: int
    unreadable: int
    statements: list[str]


def calendar_of(
    rows: Mapping[str, int], period: str, date_col: str, window: tuple[Day | None, Day | None] = (None, None)
) -> Calendar:
    """From the rows of each `period_key`. Periods of the `window` before or after the data are empty too."""
    dated = {_number(day, period): int(count) for key, count in rows.items() if (day := _parsed(key))}
    if len(dated) > MAX_PERIODS:
        raise InvalidInputError(
            f"--date-col '{date_col}' has rows in {len(dated):,} {period}s, and the limit is {MAX_PERIODS}. "
            "Give a longer --period, or a --window."
        )
    ends = [_number(day, period) for day in window if day]
    listed, statements = set(dated), []
    for gap in _gaps(sorted(dated), ends):
        first, last = (_period(number, period, 0).label for number in (gap[0], gap[-1]))
        statements.append(f"{first} has no rows." if len(gap) == 1 else f"{first} to {last} have no rows.")
        if len(gap) <= _LONGEST_GAP_LISTED:
            listed.update(gap)
    undated = int(rows.get(NO_DATE, 0))
    unreadable = int(sum(rows.values())) - sum(dated.values()) - undated
    if undated:
        statements.append(f"{undated:,} row(s) have no '{date_col}', and are in no period.")
    if unreadable:
        statements.append(
            f"{unreadable:,} row(s) have a '{date_col}' that cannot be read as a date, and are in no period. "
            "If the dates have another form, give it with --date-format, such as dd/MM/yyyy."
        )
    periods = [_period(number, period, dated.get(number, 0)) for number in sorted(listed)]
    return Calendar(periods, undated, unreadable, statements)


def _parsed(key: str) -> Day | None:
    try:
        day = Day.fromisoformat(key)
    except ValueError:
        return None
    return day if day.year in _YEARS else None


def _gaps(filled: list[int], ends: list[int]) -> list[range]:
    if not filled and not ends:
        return []
    bounds = [min(filled + ends) - 1, *filled, max(filled + ends) + 1]
    return [gap for gap in map(range, (bound + 1 for bound in bounds), bounds[1:]) if gap]


def _number(day: Day, period: str) -> int:
    """Consecutive periods have consecutive numbers."""
    length, unit = _LENGTHS[period]
    return int((np.datetime64(day).astype(f"M8[{unit}]") - _A_FIRST_DAY[unit]).astype(int)) // length


def _first_day(number: int, period: str) -> Day:
    length, unit = _LENGTHS[period]
    return Day.fromisoformat(str((_A_FIRST_DAY[unit] + number * length).astype("M8[D]")))


def _period(number: int, period: str, rows: int) -> CalendarPeriod:
    first = _first_day(number, period)
    week = first.isocalendar()
    labels = {
        "day": first.isoformat(),
        "week": f"{week.year}-W{week.week:02d}",
        "month": first.isoformat()[:7],
        "quarter": f"{first.year}-Q{(first.month + 2) // 3}",
    }
    last = _first_day(number + 1, period) - datetime.timedelta(days=1)
    return CalendarPeriod(first.isoformat(), labels[period], first, last, rows)
