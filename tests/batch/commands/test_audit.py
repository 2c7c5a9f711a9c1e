import json

import pandas as pd
import pytest

from tests.audit.test_amounts import staff
from tests.audit.test_strata import HIRES as HIRES_BY_JOB
from tests.audit.test_strata import counts
from tests.shared_data import shared_file

HIRES = """ID ,Sex,Outcome
1,Female,hired
2, female ,Rejected
3,FEMALE,rejected
4,Female,rejected
5,Male,Hired
6,male,hired.
7,Male,withdrawn
8,?,hired
"""


def audited(job, tmp_path, *flags, status=0):
    done = job("audit", *flags, "--output", tmp_path / "report")
    assert done.status == status, done.err
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert "<html" in (tmp_path / "report" / "report.html").read_text()
    return done, report, {g["group"]: (g["selected"], g["count"]) for g in report["groups"]}


@pytest.fixture
def hires(tmp_path):
    (tmp_path / "hires.csv").write_text(HIRES)
    return ["--input", tmp_path / "hires.csv", "--decision", "outcome", "--favorable-decision", "HIRED"]


def test_german_credit_is_audited_by_age_band_and_derived_sex_with_no_code(job, tmp_path):
    path = shared_file("data/german.csv")
    done, _, groups = audited(
        job,
        tmp_path,
        *("--input", path, "--decision", "credit", "--favorable-decision", 1, "--band", "age=25,60"),
        *("--derive", "sex=IF(personal_status IN ('A92', 'A95'), 'female', 'male')", "--sensitive", "sex"),
    )
    table = pd.read_csv(path)
    young, women = table[table.age < 25], table[table.personal_status == "A92"]
    assert groups["under 25"] == ((young.credit == 1).sum(), len(young))
    assert groups["female"] == ((women.credit == 1).sum(), len(women))
    assert "Impact ratio" in done.out and "report.html" in done.out


def test_a_risk_score_is_audited_at_its_cut_off_and_can_fail_the_run(job, tmp_path):
    _, report, groups = audited(
        job,
        tmp_path,
        *("--input", shared_file("data/compas.csv"), "--sensitive", "race", "--score", "decile_score"),
        *("--favorable-score", "low", "--cutoff", 4, "--label", "two_year_recid", "--favorable-label", 0),
        *("--reference-groups", "race=caucasian", "--fail-on-adverse"),
        status=3,
    )
    assert (groups["African-American"], groups["Caucasian"]) == ((1346, 3175), (1407, 2103))
    assert report["attributes"][0]["reference_group"] == "Caucasian"


def test_spellings_are_merged_and_a_third_decision_must_be_accounted_for(job, hires, tmp_path):
    refusal = job("audit", *hires, "--sensitive", "sex", "--output", tmp_path / "report").refusal()
    assert "3 values" in refusal and "'withdrawn' (1 rows)" in refusal
    others = ("--unfavorable-decision", "rejected", "--unfavorable-decision", "withdrawn")
    _, report, groups = audited(job, tmp_path, *hires, "--sensitive", "sex", *others)
    assert groups == {"Female": (1, 4), "Male": (2, 3)} and report["attributes"][0]["unknown"] == 1


def test_a_restricted_table_is_joined_with_unmatched_ids_reported_and_duplicates_refused(
    job, hires, tmp_path
):
    people = tmp_path / "people.jsonl"
    flags = [*hires, "--where", "id <> 7", "--id", "id", "--sensitive-input", people, "--sensitive", "race"]
    people.write_text(
        "".join(f'{{"id": "{number}", "race": "{"ab"[number % 2]}"}}\n' for number in range(1, 6))
    )
    done, report, groups = audited(job, tmp_path, *flags)
    assert groups == {"a": (0, 2), "b": (2, 3)}
    assert report["provenance"]["unmatched_ids"] == 2 and "2 of 7 rows have an unmatched id" in done.err
    people.write_text(people.read_text() + '{"id": "3", "race": "a"}\n')
    assert (
        "duplicated id(s) in 'id', such as '3'" in job("audit", *flags, "--output", tmp_path / "r").refusal()
    )


def test_a_window_of_dates_selects_the_rows(job, tmp_path):
    days = ["28/02/2024", "29/02/2024", "01/03/2024", "02/03/2024", ""]
    (tmp_path / "a.csv").write_text(
        "day,sex,ok\n" + "".join(f"{day},{sex},1\n" for day in days for sex in "fm")
    )
    flags = [
        *("--input", tmp_path / "a.csv", "--sensitive", "sex", "--decision", "ok", "--favorable-decision", 1),
        *("--date-col", "day", "--run-date", "2024-03-01", "--window", "2d"),
    ]
    done, _, groups = audited(job, tmp_path, *flags)
    assert groups == {"f": (2, 2), "m": (2, 2)} and "2 row(s) have no 'day'" in done.err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--sensitive", "Sx"], "Did you mean 'Sex'"),
        (["--sensitive", "sex", "--where", "age >"], "--where 'age >' cannot be used"),
        (["--sensitive", "sex", "--where", "id > 99"], "No rows of --input are selected"),
        (["--sensitive", "g", "--derive", "g=int(sex)"], "try_cast"),
        (["--band", "sex=1", "--where", "id < 7"], "--band needs numbers, but column 'Sex' holds"),
    ],
)
def test_a_users_error_exits_2_with_its_cause(job, hires, tmp_path, flags, expected):
    assert expected in job("audit", *hires, *flags, "--output", tmp_path / "report").refusal()


@pytest.mark.slow
def test_a_verdict_follows_the_strata_and_a_weight_that_may_be_a_count_does_not_pass(job, tmp_path):
    counts(HIRES_BY_JOB).to_csv(tmp_path / "a.csv", index=False)
    flags = (
        "--input",
        tmp_path / "a.csv",
        "--sensitive",
        "sex",
        "--decision",
        "hired",
        "--favorable-decision",
        1,
    )
    flags += ("--fail-on-adverse", "--output", tmp_path / "report")
    assert job("audit", *flags, "--count", "n").status == 0
    assert job("audit", *flags, "--count", "n", "--within", "Job").status == 3
    weighted = job("audit", *flags, "--weight", "n", "--where", "job = 'B'")
    assert weighted.status == 3 and "--count" in weighted.out


def test_new_york_citys_preset_gives_that_laws_ratios_and_a_summary(job, tmp_path):
    sizes = {"White": (300, 600), "Black": (171, 400), "Pacific": (16, 26), "Native": (9, 10)}
    rows = [(race, "FM"[n % 2], n < hired) for race, (hired, size) in sizes.items() for n in range(size)]
    pd.DataFrame(rows, columns=["race", "sex", "hired"]).to_excel(tmp_path / "private.xlsx", index=False)
    flags = (
        "--input",
        tmp_path / "private.xlsx",
        "--sensitive",
        "sex",
        "--sensitive",
        "race",
        "--decision",
        "hired",
    )
    flags += (
        "--favorable-decision",
        "true",
        "--preset",
        "nyc-ll144",
        "--auditor",
        "Audit & Co",
        "--data-source",
        "ATS",
    )
    done = job("audit", *flags, "--output", tmp_path / "report")
    groups = pd.DataFrame(json.loads((tmp_path / "report/report.json").read_text())["groups"]).set_index(
        "group"
    )
    assert groups.impact_ratio["White"] == pytest.approx(0.5 / (16 / 26)) and groups.excluded["Native"], (
        done.err
    )
    summary = (tmp_path / "report/summary.html").read_text()
    assert all(words in summary for words in ("Audit &amp; Co", "ATS", "By sex &amp; race", "0.812"))
    assert "private" not in summary
    assert "--min-group-size" in job("audit", *flags, "--min-group-size", 5, "--output", tmp_path).refusal()


def test_amounts_are_audited_by_period_as_people_write_them(job, tmp_path):
    table = staff(0, 4000).assign(
        day=lambda rows: rows.month + "-15", pay=lambda rows: rows.pay.map("${:,.0f}".format)
    )
    table.to_csv(tmp_path / "a.csv", index=False)
    flags = ("--amount", "pay", "--favorable-amount", "high", "--control", "years", "--within", "grade")
    flags += ("--date-col", "day", "--period", "month", "--fail-on-adverse", "--sensitive", "sex")
    done = job("audit", "--input", tmp_path / "a.csv", *flags, "--output", tmp_path / "report")
    assert done.status == 3 and "'pay' is lower by 5% or more after the controls for F" in done.out, done.err
    periods = json.loads((tmp_path / "report/report.json").read_text())["periods"]
    assert {each["period"] for each in periods} == {"2026-01", "2026-02"}
