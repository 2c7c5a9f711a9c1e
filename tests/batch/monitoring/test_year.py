"""A year of monthly applications through `train`, `score`, `monitor` and `models`, with planted changes."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from spark_fair.batch.examples.loans import loan_applications
from tests.batch.conftest import LOAN_FLAGS

pytestmark = [pytest.mark.slow, pytest.mark.deployment]

MONTHS = range(1, 13)
SUDDEN = {"income": "2026-03", "credit_history_years": "2026-05", "purpose": "2026-07"}


def applications(month):
    rows = loan_applications(2_000, seed=100 + month).assign(applied_on=f"2026-{month:02d}-15")
    if month == 3:
        rows["income"] *= 1_000
    if month in (5, 6):
        rows["credit_history_years"] = np.nan
    if month >= 7:
        rows["purpose"] = rows.purpose.mask(rows.index % 8 == 0, "solar panels")
    rows["debt_to_income"] += 0.02 * max(month - 7, 0) * (rows.sex == "female")
    return rows


@pytest.fixture(scope="module")
def year(job, loans_csv, tmp_path_factory):
    """September's new version is rolled back in October, and the store is held until December."""
    folder = tmp_path_factory.mktemp("year")
    (folder / "months").mkdir()
    store, year = ("--store", folder / "store"), SimpleNamespace(trainings={}, scores={}, folder=folder)

    def train(month, source):
        goal = ("--selection-rate", 0.6, "--min-impact-ratio", 0.95)
        goal += ("--gate-max-drop", 0.2, "--gate-ratio", 0.8, "--gate-max-change", 1)
        year.trainings[month] = job("train", *store, "--input", source, *LOAN_FLAGS, *goal, "--promote")

    def monitor(source):
        output = folder / f"report-{source.stem}"
        done = job("monitor", *store, "--input", source, "--date-col", "applied_on", "--output", output)
        return done.status, json.loads((output / "report.json").read_text())

    train(0, loans_csv)
    for month in MONTHS:
        source = folder / "months" / f"{month:02d}.parquet"
        applications(month).to_parquet(source)
        if month == 10:
            assert job("models", "rollback", *store, "--reason", "complaints").status == 0
        if month == 12:
            year.whole = monitor(folder / "months")
            assert job("models", "release", *store, "--reason", "reviewed").status == 0
        if month in (9, 11, 12):
            train(month, folder / "months" / ("09.parquet" if month == 9 else "1*.parquet"))
        scores = ("--output", folder / f"scores{month}", "--max-misfit", 1)
        year.scores[month] = job("score", *store, "--input", source, *scores)
    year.mended = monitor(source)
    return year


def alerts_of(report, kind):
    return [alert for alert in report["alerts"] if alert["kind"] == kind]


def test_sudden_changes_are_named_in_their_first_month_and_quiet_months_have_no_alert(year):
    status, report = year.whole
    first = {alert["subject"]: alert for alert in reversed(alerts_of(report, "feature"))}
    assert status == 3
    assert {name: first[name]["period"] for name in SUDDEN} == SUDDEN
    for name, words in zip(SUDDEN, ["other units", "no value", "unseen in training"], strict=True):
        assert words in first[name]["detail"]
    assert set(first) <= {*SUDDEN, "debt_to_income"}
    assert not {"2026-01", "2026-02", "2026-04"} & {alert["period"] for alert in report["alerts"]}


def test_the_slow_fall_is_found_and_the_retrained_version_mends_it(year):
    falls = alerts_of(year.whole[1], "ratio")
    assert "2026-08" < falls[0]["period"] <= falls[-1]["period"] == "2026-12"
    assert all(alert["subject"] == "sex" and "'female' is selected" in alert["detail"] for alert in falls)
    assert (year.mended[0], year.mended[1]["version"]) == (0, year.trainings[12].json["version"])


def test_score_warns_in_each_first_month_and_in_no_quiet_one(year):
    shifted = {f"2026-{month:02d}": done.json["shifted"] for month, done in year.scores.items()}
    assert all(name in shifted[month] for name, month in SUDDEN.items())
    assert shifted["2026-01"] == shifted["2026-02"] == shifted["2026-04"] == []


def test_the_history_says_which_version_decided_each_month(job, year):
    made = {month: done.json["version"] for month, done in year.trainings.items()}
    assert [done.status for done in year.trainings.values()] == [0, 0, 3, 0]
    assert year.trainings[11].json["verdict"] == "pass"  # so the hold alone kept it out
    assert year.whole[1]["version"] == made[0]
    for month, done in year.scores.items():
        expected = made.get(month if month in (9, 12) else 0)
        shown = job("models", "show", "--store", year.folder / "store", "--at", done.json["scored_at"])
        assert shown.json["version"] == expected
        assert set(pd.read_parquet(year.folder / f"scores{month}").model_version) == {expected}
    listed = job("models", "list", "--store", year.folder / "store", "--format", "json").json
    reasons = {event["action"]: event["reason"] for event in listed["history"]}
    assert {
        "rollback": "complaints",
        "release": "reviewed",
    }.items() <= reasons.items()
