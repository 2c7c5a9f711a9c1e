import pytest

from spark_fair.batch.dataset.selection import date_range
from spark_fair.batch.settings.groups import InputSettings


def days(**given):
    return tuple(map(str, date_range(InputSettings(input="a.csv", date_col="day", **given))))


@pytest.mark.parametrize(
    ("window", "last", "first"),
    [
        ("1m", "2027-06-30", "2027-06-01"),
        ("1m", "2027-02-28", "2027-02-01"),
        ("3m", "2027-11-30", "2027-09-01"),
        ("1y", "2029-02-28", "2028-03-01"),
        ("1m", "2027-03-31", "2027-03-01"),
        ("1m", "2027-03-29", "2027-03-01"),
        ("1m", "2027-06-15", "2027-05-16"),
        ("7d", "2027-06-30", "2027-06-24"),
    ],
)
def test_a_window_that_ends_with_a_month_holds_whole_months(window, last, first):
    assert days(window=window, run_date=last) == (first, last)


def test_the_first_day_may_be_given_in_place_of_a_window():
    assert days(start_date="2027-01-04", run_date="2027-02-01") == ("2027-01-04", "2027-02-01")
    with pytest.raises(ValueError, match="cannot be used together"):
        days(start_date="2027-01-04", window="1m")
    with pytest.raises(ValueError, match="is after --run-date"):
        days(start_date="2027-01-04", run_date="2027-01-03")
