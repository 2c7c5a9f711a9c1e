import csv
import io
import json
import shutil
from unittest.mock import ANY

import pandas as pd
import pyarrow as pa
import pytest

from tests.additive.engines import (
    frame,
    in_duckdb,
    in_jpmml,
    in_postgres,
    in_spark,
    jpmml_backend,
    postgres_connection,
)
from tests.shared_data import ROOT, shared_file

pytestmark = pytest.mark.slow

LINEAR_STORE = ROOT / "tests" / "fixtures" / "1.0.0" / "store"


@pytest.fixture(scope="module", params=["scorecard", "logistic", "svm"])
def maryland(request, job, spark, tmp_path_factory):
    """A store trained on real applications, other applications as a table, and what `score` makes of them."""
    folder = tmp_path_factory.mktemp("maryland")
    columns = ["id", "race", "outcome", "loan_purpose", "county", "has_co_applicant", "income", "loan_amount"]
    rows = pd.read_csv(shared_file("data/hmda-md-2017.csv.gz"), usecols=[*columns, "tract_income_percent"])
    rows = rows[rows.race.isin(["White", "Black"])].sample(4000, random_state=0).sort_values("id")
    rows = rows.astype({"has_co_applicant": "Int64"})
    rows.loc[rows.id % 23 == 0, "income"] = -999
    rows.loc[rows.id % 29 == 0, "county"] = "n/a"
    rows["loan_purpose"] = rows.loan_purpose.replace("improvement", "Rénovation d'un toit")
    rows.loc[rows.id % 7 == 0, "loan_purpose"] = " " + rows.loan_purpose.str.upper() + "."
    training, new = rows[rows.id % 4 > 0], rows[rows.id % 4 == 0].copy()
    training.to_csv(folder / "training.csv", index=False)
    new.loc[new.id % 31 == 0, ["loan_purpose", "loan_amount"]] = "boat", 0
    table = pa.Table.from_pandas(new, preserve_index=False)
    df = frame(spark, table, folder)
    trained = job(
        *("train", "--input", folder / "training.csv", "--store", folder / "store", "--id", "id"),
        *("--label", "outcome", "--favorable-label", "approved", "--sensitive", "race"),
        *("--classifier", request.param, "--selection-rate", 0.7, "--categorical", "has_co_applicant"),
        *(
            "--missing-value=-999",
            "--missing-value",
            "N/A",
            "--derive",
            "cover=try_divide(income, loan_amount)",
        ),
        *("--derive", "old=ln(1 + tract_income_percent)", "--exclude", "tract_income_percent"),
        *("--champion", "old", "--monotone", "income=up") * (request.param == "scorecard"),
        *("--reason-text", "income=Income", "--reason-text", "cover=Income"),
    )
    assert trained.status in (0, 3), trained.err
    scored = job(
        *("score", "--input", folder / "rows.parquet", "--store", folder / "store", "--reasons", 4),
        *("--version", trained.json["version"], "--output", folder / "scored", "--output-format", "parquet"),
        *("--handle-invalid", "skip"),
    )
    assert scored.status == 0, scored.err
    decisions = sorted(spark.read.parquet(str(folder / "scored")).collect(), key=lambda row: row.id)
    labels = {"approved": 1, "denied": 0, None: None}
    expected = [
        (row.asDict().get("points", ANY), labels[row.decision], row.reasons or []) for row in decisions
    ]
    return folder / "store", table, df, expected


def export(job, store, *flags):
    done = job("models", "export", "--store", store, *flags)
    assert done.status == 0, done.err
    assert "is not in service" in done.err
    return done.out


def test_the_sql_decides_as_score_does(job, maryland):
    store, table, df, expected = maryland
    assert {"Income", "loan_purpose"} <= {text.split(":")[0] for _, _, texts in expected for text in texts}
    flags = ("--format", "sql", "--dialect", "duckdb", "--table", "new loans", "--prefix", "new_")
    assert in_duckdb(export(job, store, *flags), table, "new loans", "new_") == expected
    assert in_spark(export(job, store, "--format", "sql"), df) == expected


@pytest.mark.deployment
def test_postgresql_decides_as_score_does(job, maryland):
    store, table, _, expected = maryland
    with postgres_connection() as connection:
        sql = export(job, store, "--format", "sql", "--dialect", "postgres")
        assert in_postgres(sql, table, connection) == expected


def test_the_pmml_decides_as_score_does(job, maryland):
    store, table, _, expected = maryland
    with jpmml_backend() as backend:
        assert in_jpmml(export(job, store, "--format", "pmml"), table, backend) == expected


def test_a_formula_that_cannot_be_carried_is_named_and_the_csv_still_shows_it(job, maryland, tmp_path):
    store = shutil.copytree(maryland[0], tmp_path / "store")
    (file,) = store.glob("versions/*/manifest.json")
    manifest = json.loads(file.read_text())
    manifest["input"]["derivations"]["cover"] = "income div loan_amount"
    file.write_text(json.dumps(manifest))
    for checksum in file.parent.glob(".manifest.json.crc"):
        checksum.unlink()

    refused = job("models", "export", "--store", store, "--format", "sql")

    assert "'cover' = income div loan_amount cannot be exported" in refused.refusal() and refused.out == ""
    rows = csv.DictReader(io.StringIO(export(job, store, "--format", "csv")))
    assert "cover = income div loan_amount" in [row["bin"] for row in rows]


@pytest.mark.parametrize("words", [["export"], ["export", "--format", "json"], ["list", "--format", "sql"]])
def test_a_format_belongs_to_its_action(job, words):
    assert (
        "export takes --format sql, pmml or csv" in job("models", *words, "--store", LINEAR_STORE).refusal()
    )
