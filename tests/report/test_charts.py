"""The charts as Chromium lays them out: each mark is read back off the chart's own ticks."""

import math

import numpy as np
import pandas as pd
import pytest

from spark_fair.report.charts import Axis, ChartRow, LineChart, RowChart, Series
from spark_fair.report.page import PageTop, ReportSection, render_page
from spark_fair.report.tables import TextTable
from tests.browser import NARROW, open_page

SCRIPT = "<script>alert(1)</script>"
MONTHS = [f"2026-{month:02}" for month in range(1, 13)]
RATIOS = [0.9, 0.92, math.nan, 0.85, 0.7]

CHARTS = [
    LineChart(
        "Periods",
        [Series(SCRIPT, MONTHS[:5], RATIOS, [r - 0.05 for r in RATIOS], [r + 0.05 for r in RATIOS])],
        x_labels=MONTHS,
        y_threshold=(0.8, "required"),
        marked=[("2026-05", 0.7)],
        marked_name="alert",
    ),
    RowChart(
        "Odds",
        [ChartRow(SCRIPT, 3.0, SCRIPT, low=2.0, high=6.0, other=0.6), ChartRow("undefined", None)],
        baseline=1,
        log=True,
    ),
    RowChart("Bars", [ChartRow("up", 0.3, other=0.1), ChartRow("down", -0.2)], bars=True, percent=True),
    LineChart("Nothing known", [Series("", [1, 2], [None, math.nan])]),
]


@pytest.fixture(scope="module")
def page():
    html = render_page(
        title="Charts",
        provenance={},
        top=PageTop(SCRIPT, "adverse", {"Period": SCRIPT}, CHARTS[:1]),
        sections=[ReportSection("More", parts=CHARTS[1:])],
    )
    with open_page(html, NARROW) as (opened, problems):
        yield opened
    assert not problems


def middle(locator, along="x"):
    box = locator.bounding_box()
    return box[along] + box["width" if along == "x" else "height"] / 2


def reader(figure, ticks, along="x"):
    """From pixels to values, by two ticks' labels."""
    pixels = [middle(figure.get_by_text(text, exact=True), along) for text in ticks]
    return np.poly1d(np.polyfit(pixels, list(ticks.values()), 1))


def test_a_line_over_periods_breaks_at_a_gap_and_marks_its_point(page):
    figure = page.locator("figure", has_text="Periods")
    ratio = reader(figure, {"0.7": 0.7, "0.9": 0.9}, "y")
    month = reader(figure, {"2026-01": 1, "2026-04": 4})
    points = [*figure.locator(".point path").all(), figure.locator(".marked")]
    assert [ratio(middle(point, "y")) for point in points] == pytest.approx(
        [0.9, 0.92, 0.85, 0.7, 0.7], abs=0.005
    )
    assert [month(middle(point)) for point in points] == pytest.approx([1, 2, 4, 5, 5], abs=0.05)
    assert figure.locator(".series line:not(.spread)").count() == 2
    assert figure.locator(".spread").count() == 4
    assert ratio(middle(figure.locator(".threshold"), "y")) == pytest.approx(0.8, abs=0.005)


def test_odds_ratios_lie_on_a_log_scale(page):
    figure = page.locator("figure", has_text="Odds")
    log2 = reader(figure, {"1": 0, "4": 2})
    interval = figure.locator(".interval").bounding_box()
    pixels = [*map(middle, figure.locator(".dot").all()), interval["x"], interval["x"] + interval["width"]]
    assert 2 ** log2(pixels) == pytest.approx([0.6, 3, 2, 6], rel=0.01)


def test_signed_bars_start_at_zero(page):
    figure = page.locator("figure", has_text="Bars")
    value = reader(figure, {"0%": 0, "20%": 0.2})
    boxes = [bar.bounding_box() for bar in figure.locator(".bar").all()]
    ends = [value([box["x"], box["x"] + box["width"]]) for box in boxes]
    np.testing.assert_allclose(ends, [[0, 0.1], [0, 0.3], [-0.2, 0]], atol=0.003)


def test_the_page_opens_with_its_verdict_and_fits_a_phone(page):
    assert page.inner_text("main").split()[:3] == [SCRIPT, "Period", SCRIPT]
    assert page.evaluate("document.documentElement.scrollWidth") <= NARROW


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "data", [[0.3, 0.81], [0.8412, 0.8413], [5.0], [1e-9, 1e9], [math.nan, None], [1, math.inf]]
)
def test_an_axis_covers_its_data_with_a_few_distinct_labels(data, log):
    axis = Axis.covering(data, log=log)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 8
    assert all(axis.holds(value) for value in data if value and math.isfinite(value))


def test_a_section_shows_its_formatted_table_and_keeps_the_numbers_for_json():
    table = pd.DataFrame({"group": ["a"], "rate": [0.12345]})
    shown = TextTable.of(table.itertuples(), {"Group": lambda r: r.group, "Rate": lambda r: f"{r.rate:.1%}"})
    section = ReportSection("Rates", ["A note."], table, [shown, CHARTS[0]])
    assert str(section).split()[-2:] == ["a", "12.3%"]
    assert section.to_dict()["table"] == [{"group": "a", "rate": 0.12345}]
