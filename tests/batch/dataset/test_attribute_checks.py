import json
import re

import numpy as np
import pandas as pd
import pytest

from spark_fair.batch.dataset.attributes import Attributes, check_missing_words
from spark_fair.batch.io.values import count_values
from spark_fair.batch.runtime import failures
from spark_fair.errors import InvalidInputError
from tests.audit.tables import frame
from tests.batch.conftest import LOAN_FLAGS

DECISION = ("--decision", "decision", "--favorable-decision", "yes")


@pytest.mark.parametrize(
    ("word", "groups"),
    [
        ("NA", "WH BL"),
        ("NA", "EU"),
        ("NA", "White Black AA"),
        ("NA", "WHT BLK ASN"),
        ("NA", "W B A H"),
        ("na", "wh bl"),
    ],
)
def test_na_among_codes_like_it_is_refused_with_the_flag(word, groups):
    with pytest.raises(InvalidInputError, match=f"'race' is '{word}' in 1,200 rows.*--missing-value {word}"):
        check_missing_words("race", groups.split(), {"?": 5, word: 1200})


@pytest.mark.parametrize(
    "groups",
    ["White Black", "WHITE BLACK", "M F", "M F X", "Y N", "YES NO", "MAN WOMAN", "Old Young", "1 2 3"],
)
def test_na_beside_words_or_the_sexes_is_unknown_with_a_warning(groups, caplog):
    check_missing_words("race", groups.split(), {"NA": 7, "N/A": 3, "?": 2, "null": 1})
    (message,) = caplog.messages
    assert "'race' is 'NA' in 7 rows, which count as unknown" in message


def decisions(path, **groups):
    rows = [(name, "yes" if i < yes else "no") for name, (yes, count) in groups.items() for i in range(count)]
    pd.DataFrame(rows, columns=["race", "decision"]).rename_axis("id").to_csv(path)
    return path


@pytest.mark.slow
def test_an_audit_asks_what_na_means_and_follows_either_answer(job, tmp_path):
    source = decisions(tmp_path / "in.csv", CA=(120, 200), AA=(110, 200), NA=(15, 80))

    def audited(*flags):
        return job("audit", "--input", source, *DECISION, "--output", tmp_path, *flags)

    assert "'race' is 'NA' in 80 rows" in audited("--sensitive", "race").refusal()
    assert audited("--derive", "origin=trim(race)", "--sensitive", "origin", "--fail-on-adverse").status == 3
    assert audited("--sensitive", "race", "--not-missing", "NA", "--fail-on-adverse").status == 3
    done = audited("--sensitive", "race", "--missing-value", "NA", "--fail-on-adverse")
    assert done.status == 0
    warnings = json.loads((tmp_path / "report.json").read_text())["warnings"]
    assert any("only 18.8% of them are selected, against the reference's 60.0%" in each for each in warnings)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "tradeoff", "monitor"])
def test_the_other_jobs_ask_too_wherever_the_attribute_is_kept(job, trained, loans, tmp_path, command):
    rows = loans.head(300)
    regions = pd.DataFrame({"application_id": rows.application_id, "region": ["EU", "AP", "NA"] * 100})
    if command == "tradeoff":
        regions.to_csv(tmp_path / "regions.csv", index=False)
        flags = [*LOAN_FLAGS, "--sensitive-input", tmp_path / "regions.csv", "--output", tmp_path / "out"]
    else:
        rows = rows.assign(region=regions.region)
        places = {"train": ["--store", tmp_path / "store", *LOAN_FLAGS]}
        flags = places.get(command, ["--store", trained[0], "--output", tmp_path / "out"])
    rows.to_csv(tmp_path / "in.csv", index=False)
    done = job(command, "--input", tmp_path / "in.csv", "--sensitive", "region", *flags)
    assert "'region' is 'NA' in 100 rows" in done.refusal()


def test_codes_in_a_banded_column_are_named_and_a_long_tail_is_not(spark):
    random = np.random.default_rng(0)
    ages = [8888] * 30 + [999, 998, 998, -1, -1, -99, None, 0, *random.integers(17, 105, 962).tolist()]
    incomes = [777, 999, -1, -350.5, -12.25, 1e300, *random.lognormal(4.5, 1, 994).round().tolist()]
    df = frame(spark, zip(ages, incomes, strict=True), "`the age` int, income double")
    bands = {"the age": [40.0, 62.0], "income": [50.0, 100.0]}
    with pytest.raises(InvalidInputError, match="5 errors") as refusal, failures.gathered():
        Attributes([*bands], bands, {}, []).count_and_check(df, {})
    found = re.findall(r"'the age' is (\S+) in (\d+) row", str(refusal.value))
    assert dict(found) == {"-1": "2", "-99": "1", "8888": "30", "998": "2", "999": "1"}


def test_an_audit_reports_a_code_among_ages_until_it_is_named_as_missing(job, tmp_path):
    table = pd.DataFrame({"age": [9999.0, 25, 45, 70] * 40, "decision": ["yes", "no"] * 80})
    table.to_csv(tmp_path / "in.csv", index=False)
    flags = ["audit", "--input", tmp_path / "in.csv", *DECISION, "--band", "age=40,62", "--output", tmp_path]
    assert "'age' is 9999 in 40 row(s)" in job(*flags).refusal()
    assert job(*flags, "--not-missing", 9999).status == 0
    assert "9999" not in job(*flags, "--missing-value", "9999").err
    assert json.loads((tmp_path / "report.json").read_text())["attributes"][0]["unknown"] == 40


def test_training_names_a_code_among_ages(job, loans, tmp_path):
    loans.head(400).assign(age=[-1, 25, 45, 70] * 100).to_parquet(tmp_path / "in.parquet")
    flags = [
        "--input",
        tmp_path / "in.parquet",
        *LOAN_FLAGS,
        "--band",
        "age=40",
        "--store",
        tmp_path / "store",
    ]
    assert "'age' is -1 in 100 row(s)" in job("train", *flags, "--dry-run").out


def test_an_identifier_is_refused_by_its_first_rows_however_many_follow(spark):
    df = spark.range(10**12, numPartitions=4).selectExpr("string(id) AS name", "id % 2 AS hired")
    with pytest.raises(InvalidInputError, match="--sensitive 'name' has thousands of distinct values"):
        count_values(df, {"hired": "--label", "name": "--sensitive"})


def test_training_refuses_an_identifier_before_it_reads_every_row(spark, job):
    endless = spark.range(10**12, numPartitions=4).selectExpr(
        "string(id) AS name", "id % 2 AS y", "id % 7 AS x"
    )
    endless.createOrReplaceTempView("endless")
    flags = ("--label", "y", "--favorable-label", 1, "--sensitive", "name", "--dry-run")
    done = job("train", "--input", "table:endless", *flags)
    spark.catalog.dropTempView("endless")
    assert done.status == 2 and "--sensitive 'name' has thousands of distinct values" in done.out
