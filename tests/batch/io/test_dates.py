import datetime

import pytest

from spark_fair.batch.io.notation import day_sql
from spark_fair.errors import InvalidInputError

DAYS = [datetime.date(2016, 9, 11), datetime.date(2016, 9, 13), datetime.date(1998, 1, 2)]


def days(spark, texts, pattern=None):
    df = spark.sql(f"VALUES {', '.join(f'({text!r})' for text in texts)} AS t(day)")
    return [row[0] for row in df.selectExpr(day_sql(df, "day", pattern)).collect()]


@pytest.mark.parametrize(
    ("texts", "pattern"),
    [
        (["2016-09-11T10:00:00Z", "2016/9/13", "19980102"], None),
        (["11/09/2016", "13.09.2016 08:15", "2-1-1998"], None),
        (["09/11/16", "9/13/2016", "1/2/98 3:04 PM"], None),
        (["11-SEP-16", "September 13, 2016", "2 January 1998"], None),
        (["11/09/2016", "13/09/2016", "02/01/1998"], "dd/mm/yyyy"),
        (["11.09.2016 10:30", "13.09.2016 23:59", "02.01.1998 00:01"], "DD.MM.YYYY HH:mm"),
        (["09/11/16", "9/13/2016", "1/2/98"], "M/d/y"),
        (["110916", "130916", "020198"], "ddmmyy"),
    ],
)
def test_dates_are_read_as_they_are_meant(spark, texts, pattern):
    assert days(spark, texts, pattern) == DAYS


@pytest.mark.parametrize(
    "texts", [["01/02/2026", "03/04/2026"], ["13/01/26", "14/01/26"], ["13/1/2026", "1/13/2026"]]
)
def test_an_order_that_the_column_does_not_show_is_asked_for(spark, texts):
    with pytest.raises(InvalidInputError, match=r"does not show the order.*--date-format"):
        days(spark, texts)


def test_a_pattern_needs_a_year(spark):
    with pytest.raises(InvalidInputError, match="needs a year"):
        days(spark, ["13/01"], "dd/mm")
