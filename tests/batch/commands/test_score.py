import json

import pandas as pd
import pytest

from spark_fair.batch.commands import score as score_command
from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.store.versions import ModelStore
from tests.batch.conftest import LOAN_FLAGS
from tests.batch.store.made_up import add


@pytest.fixture
def applicants(loans):
    return loans.head(200).drop(columns=["sex", "ethnicity", "outcome", "past_decision", "applied_on"])


@pytest.fixture
def score(job, trained, tmp_path):
    def run(table, *flags, **csv):
        table.to_csv(tmp_path / "new.csv", index=False, **csv)
        return job(
            "score",
            "--store",
            trained[0],
            "--input",
            tmp_path / "new.csv",
            "--output",
            tmp_path / "out",
            *flags,
        )

    return run


def test_every_row_gets_a_decision_in_the_labels_words_and_denials_get_reasons(
    score, applicants, trained, tmp_path
):
    applicants.loc[0, ["purpose", "late_payments"]] = ["yacht", 30]
    done = score(applicants, "--reasons", 2)
    out = pd.read_parquet(tmp_path / "out")
    assert list(out.columns) == [
        *applicants.columns,
        "decision",
        "score",
        "model_version",
        "reasons",
        "scored_at",
    ]
    pd.testing.assert_frame_equal(out[applicants.columns], applicants)
    approved, denied = out[out.decision == "repaid"], out[out.decision == "defaulted"]
    assert len(approved) + len(denied) == done.json["rows"] == 200 and done.json["favorable"] == len(approved)
    assert approved.score.min() > denied.score.max() and approved.reasons.isna().all()
    assert out.reasons[0][0] == "late_payments: 30" and denied.reasons.map(len).between(1, 2).all()
    assert set(out.model_version) == {trained[1].json["version"]}
    assert set(out.scored_at) == {pd.Timestamp(done.json["scored_at"]).tz_localize(None)}
    assert abs(pd.Timestamp(done.json["scored_at"]) - pd.Timestamp.now("UTC")) < pd.Timedelta(hours=1)
    assert done.json["unseen"] == {"purpose": 1} and "unseen in training" in done.err

    untidy = applicants.iloc[:, ::-1].rename(columns=str.upper).assign(HOUSING=applicants.housing.str.title())
    assert score(untidy, sep=";", decimal=",", encoding="utf-16").status == 0
    assert list(pd.read_parquet(tmp_path / "out").score) == list(out.score)


def test_an_unreadable_number_stops_the_run_or_is_kept_with_no_decision(score, applicants, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "part-0.parquet").write_text("earlier")
    assert "score did not write" in score(applicants).refusal()
    (tmp_path / "out" / "_SPARK_FAIR").touch()
    applicants["late_payments"] = ["several", *applicants.late_payments[1:]]
    assert "'late_payments'" in (refusal := score(applicants).refusal()) and "'several'" in refusal
    assert (tmp_path / "out" / "part-0.parquet").read_text() == "earlier"
    assert score(applicants, "--handle-invalid", "skip").json["undecided"] == 1
    assert list(pd.read_parquet(tmp_path / "out").decision.isna()) == [True] + [False] * 199


def test_unused_columns_are_copied_as_written_and_an_emptied_feature_is_warned_of(
    score, applicants, tmp_path
):
    extras = {"phone": "+4915112345678", "country": "NA", "code": "12E3", "share": 0.25}
    done = score(applicants.assign(credit_history_years=None, **extras), "--max-misfit", 1)
    assert pd.read_parquet(tmp_path / "out")[list(extras)].drop_duplicates().to_dict("records") == [extras]
    assert done.json["missing"] == {"credit_history_years": 200} and "far more than in training" in done.err


@pytest.mark.slow
def test_a_placeholder_named_in_training_is_missing_at_scoring_in_any_format(job, loans, tmp_path):
    loans.fillna({"credit_history_years": -999}).to_parquet(tmp_path / "loans.parquet")
    loans.to_parquet(tmp_path / "clean.parquet")
    store, flags = ("--store", tmp_path / "store"), ("--missing-value=-999", "--covariance-bound", "inf")
    version = job("train", "--input", tmp_path / "loans.parquet", *store, *LOAN_FLAGS, *flags).json["version"]
    scores = []
    for name in ("loans", "clean"):
        job(
            "score",
            "--input",
            tmp_path / f"{name}.parquet",
            *store,
            "--version",
            version,
            "--output",
            tmp_path / name,
        )
        scores.append(list(pd.read_parquet(tmp_path / name).score))
    assert loans.credit_history_years.isna().any() and scores[0] == scores[1]


def test_no_column_is_replaced(score, applicants, tmp_path):
    table = applicants.assign(Score=1, prediction=2, features=3)
    assert "--prefix" in score(table).refusal()
    assert score(table, "--prefix", "new_").status == 0
    out = pd.read_parquet(tmp_path / "out")
    assert list(out.columns[-5:]) == [
        "features",
        "new_decision",
        "new_score",
        "new_model_version",
        "new_scored_at",
    ]


@pytest.mark.slow
def test_the_time_is_left_out_where_the_input_has_one_or_earlier_output_has_none(score, applicants, tmp_path):
    assert "which is kept" in score(applicants.assign(scored_at="monday")).err
    assert set(pd.read_parquet(tmp_path / "out").scored_at) == {"monday"}
    assert score(applicants, "--no-scored-at").status == 0
    (tmp_path / "out" / "_SPARK_FAIR").write_text("")  # as the first release left it
    assert "no column 'scored_at'" in score(applicants, "--output-mode", "append").err
    parts = [pd.read_parquet(part) for part in (tmp_path / "out").glob("part-*")]
    assert sum(len(part) for part in parts if "scored_at" not in part) == 400


def test_a_missing_feature_version_or_store_is_named(job, score, applicants, store, tmp_path):
    assert "'housing'" in score(applicants.drop(columns="housing")).refusal()
    applicants.drop(columns="housing").to_csv(tmp_path / "short.csv", index=False)
    to_csv = job("score", "--store", store, "--input", tmp_path / "short.csv", "--output", tmp_path / "o.csv")
    assert "The columns are" in to_csv.refusal() and "_fair_" not in to_csv.refusal()
    assert "no version 'v9'" in score(applicants, "--version", "v9").refusal()
    places = ("--input", tmp_path / "new.csv", "--output", tmp_path / "out")
    assert "not a model store" in job("score", "--store", tmp_path, *places).refusal()
    (store / "service" / "00000001.json").unlink()
    assert "is in service. Promote one" in job("score", "--store", store, *places).refusal()


@pytest.mark.slow
def test_a_catalog_table_trains_and_scores(job, spark, loans, tmp_path):
    history = loans.assign(outcome=(loans.outcome == "defaulted").astype("int32"))
    spark.createDataFrame(history).write.saveAsTable("loan_history")
    try:
        places = ("--input", "table:loan_history", "--store", tmp_path)
        flags = ["0" if flag == "repaid" else flag for flag in LOAN_FLAGS]
        assert (
            job("train", *places, *flags, "--promote", "--covariance-factor", 0, "--classifier", "svm").status
            == 0
        )
        assert job("score", *places, "--output", "table:loan_decisions").status == 0
        out = spark.table("loan_decisions").toPandas()
        assert len(out) == 4_000 and out.decision.dtype == "int32"
        assert ((out.score > 0) == (out.decision == 0)).all() and (out.decision == out.outcome).mean() > 0.65
    finally:
        for table in ("loan_history", "loan_decisions"):
            spark.sql(f"DROP TABLE IF EXISTS {table}")


@pytest.mark.slow
def test_a_database_trains_and_scores_and_its_password_is_written_nowhere(
    job, spark, loans, tmp_path, monkeypatch
):
    password = "correct-horse-battery"
    monkeypatch.setenv("DB_PASSWORD", password)
    database = f"jdbc:derby:{tmp_path / 'db'}"
    encrypted = f"{database};create=true;dataEncryption=true;bootPassword={password}"
    spark.createDataFrame(loans).coalesce(1).write.jdbc(encrypted, "loans")
    url = database + ";bootPassword=${DB_PASSWORD}"
    places = ("--input", url, "--input-option", "dbtable=loans", "--store", tmp_path / "store")
    runs = [
        job("train", *places, *LOAN_FLAGS, "--promote", "--covariance-bound", "sex=0"),
        job("score", *places, "--output", url, "--output-option", "dbtable=decisions", "--reasons", 2),
        job("score", *places, "--output", "jdbc:nodriver://x/${DB_PASSWORD}", "--output-option", "dbtable=t"),
    ]
    assert [run.status for run in runs] == [0, 0, 2], runs
    assert spark.read.jdbc(database, "decisions").where("decision IS NOT NULL").count() == 4_000
    stored = [path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file()]
    assert password not in str(runs) and not any(password.encode() in content for content in stored)
    manifest = json.loads(next(tmp_path.glob("store/versions/*/manifest.json")).read_text())
    assert manifest["settings"]["input"] == [url]


def test_the_time_of_scoring_finds_its_version_though_another_was_promoted_during_the_read(
    job, store, loans_csv, tmp_path, monkeypatch
):
    opened, read_input = ModelStore(LocalLocation(store)), score_command.read_input

    def read_after_a_promotion(*arguments):
        opened.promote(add(opened), "nightly", "passed")
        return read_input(*arguments)

    monkeypatch.setattr(score_command, "read_input", read_after_a_promotion)
    scored = job("score", "--store", store, "--input", loans_csv, "--output", tmp_path / "out").json
    shown = job("models", "show", "--store", store, "--at", scored["scored_at"]).json
    assert shown["version"] == scored["version"] != opened.in_service()
