"""Choosing rows by `--where` and by date, and adding the columns of `--derive`."""

import datetime
import logging
from collections.abc import Iterable

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.io.dates import day_sql
from spark_fair.batch.io.spelling import find_column, matching_names
from spark_fair.batch.runtime.causes import refused_as_input
from spark_fair.batch.settings.groups import WINDOW, InputSettings
from spark_fair.engine import jvm
from spark_fair.engine.columns import HIDDEN, column
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

DAY = f"{HIDDEN}day"
"""Each row's day, in selected rows whose job has dates or periods."""
_UNITS = {"": "days", "d": "days", "w": "weeks", "m": "months", "y": "years"}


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
