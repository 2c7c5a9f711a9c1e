import json

import numpy as np
import pandas as pd
import pytest

from tests.browser import check_page

# By date, each group's (selected, count). March is empty, April tiny, and May lacks the reference.
DECISIONS = {
    "15/01/2026": {"a": (60, 100), "b": (54, 100), "c": (30, 50)},
    "28/02/2026": {"a": (80, 100), "b": (40, 100), "c": (0, 5)},
    "01/04/2026": {"a": (3, 3), "b": (3, 3)},
    "31/05/2026": {"b": (30, 60), "c": (30, 60)},
    "soon": {"a": (1, 4)},
    "": {"b": (1, 2)},
}
FLAGS = ("--sensitive", "race", "--decision", "outcome", "--favorable-decision", "yes", "--date-col", "day")


@pytest.fixture(scope="module")
def decisions(tmp_path_factory):
    rows = [
        (day, group, "yes" if index < selected else "no")
        for day, groups in DECISIONS.items()
        for group, (selected, count) in groups.items()
        for index in range(count)
    ]
    table = pd.DataFrame(rows, columns=["day", "race", "outcome"])
    random = np.random.default_rng(0)
    table["Net Income"] = random.normal(size=len(table)) + (table.outcome == "yes")
    table["purpose"] = random.choice(["Car", "car ", "Home"], len(table))
    table["term"] = random.choice(["12", "24", "36", "ask"], len(table))
    path = tmp_path_factory.mktemp("decisions") / "decisions.csv"
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def folder(job, decisions):
    done = job(
        *("audit", "--input", decisions, *FLAGS, "--date-format", "dd/MM/yyyy", "--period", "month"),
        *("--reference-groups", "race=a", "--output", decisions.parent / "report"),
        *("--control", "net_income", "--control", "purpose", "--control", "term"),
    )
    assert done.status == 0, done.err
    return decisions.parent / "report"


def test_each_period_is_judged_on_its_own_rows_or_says_why_not(folder):
    report = json.loads((folder / "report.json").read_text())
    assert [
        (p["period"], p["count"], p["impact_ratio"], p["finding"], p["reason"]) for p in report["periods"]
    ] == [
        ("2026-01", 250, 0.9, "none", None),
        ("2026-02", 205, 0.5, "adverse", None),
        ("2026-03", 0, None, "undefined", "no rows"),
        ("2026-04", 6, None, "undefined", "fewer than two groups have 30 rows"),
        ("2026-05", 120, None, "undefined", "the reference group has no rows"),
    ]
    assert report["periods"][1]["left_out"] == ["c"]
    assert sum(group["count"] for group in report["period_groups"]) == report["overall"]["count"] - 6


def test_the_page_charts_the_periods_and_states_what_has_no_figure(folder):
    text = check_page((folder / "report.html").read_text(encoding="utf-8"))
    for words in (
        "adverse in 1 of the 2 months that could be judged: 2026-02",
        "Lowest impact ratio by race",
        "2026-03 has no rows",
        "No ratio by race for 2026-04",
        "In 2026-02, the ratio by race leaves out c",
        "4 row(s) have a 'day' that cannot be read",
        "2 row(s) have no 'day'",
    ):
        assert words in text


def test_controls_are_found_by_loose_names_and_text_that_looks_like_numbers_is_warned_of(folder):
    report = json.loads((folder / "report.json").read_text())
    columns = [row["column"] for row in report["drivers"] if row["group"] == "b"]
    assert columns == ["Net Income", "purpose", "term", "(unexplained)"]
    assert [row["group"] for row in report["adjusted"] if row["low"] < row["odds_ratio"]] == ["b", "c"]
    assert "'term' is text, such as 'ask'" in json.dumps(report["sections"])


def test_dates_that_cannot_be_read_give_no_verdict_by_period(job, decisions, tmp_path):
    done = job(
        "audit",
        "--input",
        decisions,
        *FLAGS,
        "--period",
        "week",
        "--date-format",
        "yyyyMMdd",
        "--output",
        tmp_path / "report",
    )
    assert done.status == 0, done.err
    assert "No week has enough dated rows" in done.out and "--date-format" in done.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (FLAGS[:-2], "--date-col"),
        ((*FLAGS, "--date-format", "MM/y{"), "--date-format MM/y{ cannot be used"),
    ],
)
def test_a_period_needs_dates_and_a_pattern_that_spark_knows(job, decisions, tmp_path, flags, message):
    assert (
        message
        in job("audit", "--input", decisions, *flags, "--period", "week", "--output", tmp_path).refusal()
    )
