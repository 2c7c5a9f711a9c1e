import csv
import datetime
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from spark_fair.audit import audit
from spark_fair.audit.page import calibration, ratio_charts
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios
from spark_fair.report import formats
from tests.audit.tables import from_counts
from tests.browser import check_page, open_page
from tests.shared_data import ROOT

SCRIPT = "<script>alert(1)</script>"
LONG_NAME = "x" * 120


@pytest.fixture(scope="module")
def report(spark):
    counts = {
        SCRIPT: (20, 100),
        "=1+1": (80, 100),
        LONG_NAME: (7, 12),
        "red\x1b[31m\n": (70, 100),
        None: (1, 3),
    }
    df = from_counts(spark, counts).selectExpr("*", "rand(1) > 0.5 label", "rand(2) score")
    verdict = pd.DataFrame({SCRIPT: [SCRIPT], "value": [np.nan], "passed": [np.True_]})
    return (
        audit(df, sensitive="group", label="label", score="score", favorable_score="high")
        .with_title(f"Audit of {SCRIPT}")
        .with_provenance({"input": f"<img src=x> {LONG_NAME}"}, day=datetime.date(2026, 1, 2))
        .with_section(f"Gate {SCRIPT}", f"Not passed: {SCRIPT}", verdict)
    )


def test_the_page_is_quiet_self_contained_and_shows_markup_as_text(report):
    text = check_page(report.to_html())
    assert f"{SCRIPT}: 20.0% selected (20 of 100), a ratio of 0.250. The difference is significant." in text
    assert f"Not passed: {SCRIPT}" in text
    assert "<img src=x>" in text
    order = [
        "Evidence of adverse impact",
        "Period",
        "Cut-off",
        "Impact ratio by group",
        "Findings",
        "Gate",
        "Method",
    ]
    assert sorted(order, key=text.index) == order
    assert "complian" not in text.lower()


def test_the_chart_draws_each_ratio_and_the_threshold_on_one_scale(report):
    def middle(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2

    with open_page(report.to_html()) as (page, _):
        zero, one = (middle(page.locator(".ticks").get_by_text(text, exact=True)) for text in ("0.0", "1.0"))
        marks = [*page.locator(".dot").all(), page.locator(".ticks b")]
        drawn = [(middle(mark) - zero) / (one - zero) for mark in marks]
    assert drawn == pytest.approx([*report.groups.impact_ratio, 0.8], abs=0.005)


def test_the_browser_check_notices_a_bad_page():
    page = '<img src="other.png"><script>alert(1); missing()</script><p style="width: 900px">text</p>'
    with pytest.raises(AssertionError) as failure:
        check_page(page)
    assert all(f"{kind}: " in str(failure.value) for kind in ("request", "dialog", "error", "layout"))


def test_a_notebook_shows_the_same_page_in_a_frame(report):
    with open_page(f'<meta charset="utf-8">{report._repr_html_()}') as (page, problems):
        assert page.frame_locator("iframe").locator("h1").inner_text() == f"Audit of {SCRIPT}"
    assert not problems


def test_json_is_strict_versioned_and_holds_the_additions(report):
    saved = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert saved == report.to_dict()
    assert saved["schema_version"] == 1
    assert saved["provenance"]["day"] == "2026-01-02"
    assert saved["sections"][0]["table"] == [{SCRIPT: SCRIPT, "value": None, "passed": True}]
    assert [group["count"] for group in saved["groups"]] == [100, 100, 100, 12]


def test_the_terminal_table_shows_findings_and_unknowns_but_no_control_characters(report):
    lines = [line.split() for line in str(report).splitlines()]
    low, high = report.groups.set_index("group").loc[SCRIPT, ["ratio_low", "ratio_high"]]
    assert f"{SCRIPT} 100 20 20.0% 0.250 {low:.3f} to {high:.3f} <0.001 16.000 adverse".split() in lines
    assert ["(unknown)", "3", "1", "33.3%"] in lines
    assert "\x1b" not in str(report)


def test_a_group_named_like_a_formula_stays_text_in_csv(report):
    groups = {row["group"]: row for row in csv.DictReader(io.StringIO(report.to_csv()))}
    assert groups["'=1+1"]["selected"] == "80"


def test_every_formula_start_is_defused_in_cells_and_headings_but_numbers_are_not():
    texts = ["=A1", "+1", "-1+2", "@SUM(A1)", "\t=1", " =1"]
    table = pd.DataFrame({"=head": texts, "category": pd.Categorical(texts), "number": -0.5})
    heading, *rows = csv.reader(io.StringIO(formats.spreadsheet_csv(table)))
    assert heading[0] == "'=head"
    assert rows == [[f"'{text}", f"'{text}", "-0.5"] for text in texts]


def test_a_ratio_just_under_the_threshold_is_never_printed_as_the_threshold():
    assert [formats.ratio(value, 0.8) for value in (0.79996, 0.8, 0.7886)] == ["0.799", "0.800", "0.789"]


@pytest.mark.deployment
def test_templates_load_from_a_zipped_package(tmp_path):
    archive = shutil.make_archive(str(tmp_path / "package"), "zip", ROOT, "spark_fair")
    program = (
        f"import sys; sys.path.insert(0, {archive!r}); from spark_fair.report import page;"
        "print(page.__file__, page.render_page('base.html.j2', title='Zipped', provenance={}))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output.startswith(archive)
    assert "<h1>Zipped</h1>" in output


@pytest.fixture(scope="module")
def crossed(spark):
    """Women are selected half as often in both regions, and the regions are alike."""
    counts = {("F", "north"): (30, 100), ("F", "south"): (30, 100)}
    counts |= {("M", "north"): (60, 100), ("M", "south"): (60, 100)}
    df = from_counts(spark, counts, ("sex", "region")).selectExpr("*", "prediction * 100 + 550 points")
    scored = {"decision": None, "score": "points", "favorable_score": "high", "cutoff": 620}
    return audit(df, sensitive=["sex", "region"], min_impact_ratio=0.9, **scored)


def test_an_intersection_is_not_counted_as_more_groups(crossed):
    assert crossed.headline == (
        "Evidence of adverse impact: 'F' (sex) is selected at under 0.9 of the reference rate, by a "
        "statistically significant difference. So are 2 combinations of sex & region."
    )


def test_the_first_screen_has_the_period_the_real_cut_off_and_the_chart(crossed):
    html = crossed.with_provenance(dates="2026-04-01 to 2026-04-30").with_facts({"Desk": SCRIPT}).to_html()
    with open_page(html) as (page, _):
        facts = dict(text.split("\n") for text in page.locator(".figures > div").all_inner_texts())
        charts = page.locator(".top figcaption").all_inner_texts()
        assert page.locator(".top figure").first.bounding_box()["y"] < 500
        assert "Threshold" not in page.inner_text("body")
    assert facts == {
        "Period": "2026-04-01 to 2026-04-30",
        "Cut-off": "points above 620",
        "Rows": "400",
        "Selected": "45.0%",
        "Lowest impact ratio": "0.500 by sex",
        "Required ratio": "at least 0.9",
        "Desk": SCRIPT,
    }
    assert charts == ["Impact ratio by sex", "Impact ratio by region"]


def test_a_chart_of_many_groups_keeps_the_reference_and_the_adverse_ones():
    rows, selected = [3] * 30 + [500, 500], [0] * 30 + [200, 400]
    names = [*(f"tiny {number}" for number in range(30)), "harmed", "reference"]
    (chart,) = ratio_charts({("group", None): GroupRatios(GroupCounts.unweighted(names, rows, selected))})
    assert [row.name for row in chart.rows[-2:]] == ["harmed", "reference"]
    assert len(chart.rows) == 15 and "15 gravest of 32" in chart.note


def test_calibration_has_the_exact_interval_and_marks_only_a_gap_beyond_chance():
    groups = pd.DataFrame({"attribute": "race", "group": ["off", "near", "few"], "count": [1000, 1000, 10]})
    table = calibration(
        groups.assign(effective_count=groups["count"], mean_score=0.8, base_rate=[0.68, 0.79, 0.6])
    )
    assert list(table.is_off) == [True, False, False]
    assert (table.low[0], table.high[0]) == pytest.approx(stats.binomtest(680, 1000).proportion_ci())
