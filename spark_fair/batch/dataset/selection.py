"""Choosing rows by `--where` and by date."""

import datetime
import logging

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.dataset.dates import day_sql
from spark_fair.batch.dataset.expressions import condition
from spark_fair.batch.io.spelling import find_column
from spark_fair.batch.settings.groups import WINDOW, InputSettings
from spark_fair.engine.columns import HIDDEN, column
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

DAY = f"{HIDDEN}day"
"""Each row's day, in selected rows whose job has dates or periods."""
_UNITS = {"": "days", "d": "days", "w": "weeks", "m": "months", "y": "years"}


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
