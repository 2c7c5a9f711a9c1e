import contextlib

import numpy as np
import pyarrow as pa
import pytest

from spark_fair.batch.columns.checks import are_dates, check_numbers, check_text, holds_dates
from spark_fair.engine.arrow_profile import NumberSummary, TextSummary
from spark_fair.errors import InvalidInputError

RANDOM = np.random.default_rng(0)


def text(*values):
    return TextSummary.of(pa.chunked_array([values]), most=1_000)


@pytest.mark.parametrize(
    "date",
    [
        *("Jan-2011", "jan-11", "11-Jan", "January 2011", "Sept. 2011", "2011-01", "01/2011", "2011M01"),
        *(
            "15-Jan-2011",
            "15JAN2011",
            "Jan 15, 2011",
            "Mon, 3rd January 2011",
            "2011 Jan 15",
            "2011Q1",
            "Q1 2011",
        ),
        *("2011-01-15", "15.01.2011", "1/15/11 9:30 AM", "2011-01-15T09:30:00Z"),
    ],
)
def test_dates_are_known_in_their_usual_spellings(date):
    assert holds_dates(text(date))


@pytest.mark.parametrize(
    "level",
    ["May", "1-4 family", "10-20", "2000-2999", "36 months", "Market 11", "A11", "Q1", "MD033", "1.5"],
)
def test_levels_that_resemble_dates_are_not_taken_for_them(level):
    assert not holds_dates(text(level))


def test_percents_beside_a_word_are_refused_and_not_one_hot_coded():
    with pytest.raises(InvalidInputError, match=r"holds numbers, but also 20 value.*'waived'"):
        check_text("rate", text(*["13.50%", "7%"] * 50, *["waived"] * 20), None)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("employee", np.arange(1_500) * 3 + 10_001, "serial number"),
        ("policy_no", RANDOM.integers(10**8, 10**9, 1_500), "serial number"),
        (
            "opened",
            2011_00_00 + RANDOM.integers(1, 13, 1_500) * 100 + RANDOM.integers(1, 29, 1_500),
            "a date",
        ),
        ("income", RANDOM.lognormal(11, 0.4, 1_500).round(), None),
        ("price", RANDOM.integers(190_100, 209_900, 1_500), None),
        ("account_number", RANDOM.integers(0, 9, 1_500), None),
    ],
)
def test_numbers_that_are_no_amounts_are_told_from_those_that_are(name, values, kind):
    values = values.astype(float)
    assert are_dates(NumberSummary.of(values), values) == (kind == "a date")
    with (
        pytest.raises(InvalidInputError, match=kind) if kind == "serial number" else contextlib.nullcontext()
    ):
        check_numbers(name, NumberSummary.of(values), values)
