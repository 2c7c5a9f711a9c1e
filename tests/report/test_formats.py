import math

import pytest

from spark_fair.report import formats


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (formats.signed(0.25), "+0.250"),
        (formats.signed(-0.25), "−0.250"),
        (formats.signed(-0.0001), "0.000"),
        (formats.signed(None), "–"),
        (formats.percent_points(0.559 - 0.588), "−2.9 pts"),
        (formats.percent_points(math.nan), "–"),
        (formats.significant(-0.000012345678), "−0.00001235"),
        (formats.significant(123456.7), "123,457"),
        (formats.significant(0.99996), "1.000"),
        (formats.interval(0.79, math.inf), "0.790 to ∞"),
        (formats.period("2026-04-01", "2026-04-30"), "2026-04-01 to 2026-04-30"),
        (formats.period(None, "2026-04-30"), "up to 2026-04-30"),
        (formats.period(None, None), "not stated"),
        (formats.listed("abcdefg"), "a, b, c, d and 3 others"),
    ],
)
def test_how_a_value_is_written(text, expected):
    assert text == expected
