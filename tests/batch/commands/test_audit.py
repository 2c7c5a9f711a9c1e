import json

import pandas as pd
import pytest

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
        *("--reference-group", "race=caucasian", "--fail-on-adverse"),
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
