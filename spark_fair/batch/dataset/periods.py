"""Calendar periods of `--date-col`: their labels, the empty ones, and the rows that are in none."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.dataset.selection import DAY
from spark_fair.batch.io.spelling import find_column
from spark_fair.engine.columns import column
from spark_fair.errors import InvalidInputError

NO_DATE = "(no date)"
UNREADABLE_DATE = "(unreadable date)"
MAX_PERIODS = 400

_LONGEST_GAP_LISTED = 12  # or one row dated 1900 would put a century of empty periods on every chart
_LENGTHS = {"day": (1, "D"), "week": (7, "D"), "month": (1, "M"), "quarter": (3, "M")}
_A_FIRST_DAY = {"D": np.datetime64("2024-01-01", "D"), "M": np.datetime64("2024-01", "M")}  # a Monday
_YEARS = range(2, 9999)  # 0001-01-01 and 9999-12-31 are a warehouse's words for "never"

Day = datetime.date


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
