import datetime
from collections import Counter

import pandas as pd
import pytest

from spark_fair.batch.dataset.selection import (
    MAX_PERIODS,
    NO_DATE,
    UNREADABLE_DATE,
    calendar_of,
    period_key,
    select_rows,
)
from spark_fair.batch.settings.groups import InputSettings
from spark_fair.errors import InvalidInputError

PANDAS = {
    "day": ("D", "%Y-%m-%d"),
    "week": ("W", "%G-W%V"),
    "month": ("M", "%Y-%m"),
    "quarter": ("Q", "%Y-Q%q"),
}


def keys_of(df, periods):
    dated = select_rows(df, InputSettings(input=["rows"], date_col="on"), keep_undated=True)
    return dated.select(*(period_key(dated, "on", period).alias(period) for period in periods)).collect()


def listed(calendar):
    return [(period.label, period.rows) for period in calendar.periods]


def test_periods_are_those_of_pandas_across_new_year_and_a_leap_day(spark):
    days = pd.date_range("2019-12-20", "2021-01-10", freq="3D")
    df = spark.createDataFrame([(f"{day:%d/%m/%Y}",) for day in days], "on string")
    keys = keys_of(df, PANDAS)
    for period, (frequency, label) in PANDAS.items():
        calendar = calendar_of(Counter(row[period] for row in keys), period, "on")
        counts = Counter(days.to_period(frequency))
        assert [(p.label, p.first, p.last, p.rows) for p in calendar.periods] == [
            (p.strftime(label), p.start_time.date(), p.end_time.date(), counts[p])
            for p in pd.period_range(days[0], days[-1], freq=frequency)
        ]


def test_missing_and_unreadable_dates_are_counted_apart(spark):
    cells = ["2026-03-31T23:59:00", " 2026-03-01", None, "", "2026-02-30", "soon", "9999-12-31"]
    df = spark.createDataFrame([(cell,) for cell in cells], "on string")
    keys = Counter(row[0] for row in keys_of(df, ["month"]))
    assert (keys[NO_DATE], keys[UNREADABLE_DATE]) == (2, 2)
    calendar = calendar_of(keys, "month", "on")
    assert (listed(calendar), calendar.undated, calendar.unreadable) == ([("2026-03", 2)], 2, 3)
    assert "--date-format" in calendar.statements[-1]


def test_empty_periods_are_listed_to_the_ends_of_the_window():
    window = datetime.date(2026, 1, 15), datetime.date(2026, 6, 2)
    calendar = calendar_of({"2026-02-01": 5, "2026-04-01": 7}, "month", "on", window)
    assert [rows for _, rows in listed(calendar)] == [0, 5, 0, 7, 0, 0]
    assert calendar.statements == [
        "2026-01 has no rows.",
        "2026-03 has no rows.",
        "2026-05 to 2026-06 have no rows.",
    ]


def test_a_stray_year_is_one_statement_and_not_a_century_of_periods():
    calendar = calendar_of({"1900-01-01": 1, "2026-02-01": 5}, "month", "on")
    assert listed(calendar) == [("1900-01", 1), ("2026-02", 5)]
    assert calendar.statements == ["1900-02 to 2026-01 have no rows."]


def test_too_many_periods_are_refused():
    days = pd.date_range("2020-01-01", periods=MAX_PERIODS + 1).strftime("%Y-%m-%d")
    with pytest.raises(InvalidInputError, match="longer --period"):
        calendar_of(dict.fromkeys(days, 1), "day", "on")
