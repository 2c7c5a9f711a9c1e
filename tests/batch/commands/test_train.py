import json

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel
from scipy.stats import mannwhitneyu

from spark_fair.batch.commands import train as train_command
from spark_fair.batch.dataset.holdout import hashed_hold_out
from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.store.versions import ModelStore
from tests.batch.conftest import LOAN_FLAGS
from tests.shared_data import ROOT, missing, shared_file


def record(store, version, name="manifest.json"):
    return json.loads((store / "versions" / version / name).read_text())


def test_a_first_run_aims_above_the_gate_passes_and_goes_into_service(trained):
    store, done = trained
    version = done.json["version"]
    manifest = record(store, version)
    assert (done.json["verdict"], done.json["in_service"]) == ("pass", version)
    assert done.json["report"] == str(store / "versions" / version / "report.html")
    assert "aims at an impact ratio of 0.85" in done.err
    assert manifest["training"]["unconstrainedImpactRatio"] < 0.85 <= manifest["training"]["impactRatio"]
    assert manifest["training"]["expectedImpactRatio"] >= 0.85
    assert manifest["training"]["ratioScope"] == "population"
    assert manifest["features"] == [
        *("income", "employment", "housing", "credit_history_years", "debt_to_income", "late_payments"),
        *("amount", "purpose", "burden"),
    ]
    assert manifest["rows"]["train"] + manifest["rows"]["held_out"] == 4_000
    assert {"spark", "spark_fair", "numpy"} <= set(manifest["libraries"])


def test_the_gates_figures_are_those_of_the_saved_pipeline_on_the_held_out_rows(spark, trained, loans):
    store, done = trained
    df = spark.createDataFrame(loans.drop(columns="applied_on").assign(burden=loans.amount / loans.income))
    pipeline = PipelineModel.load(str(store / "versions" / done.json["version"] / "pipeline"))
    rows = pipeline.transform(df.where(hashed_hold_out(df, 0.2, "application_id", []))).collect()
    table = pd.DataFrame(
        [(r.sex, r.outcome == "repaid", r.fair_prediction, r.fair_probability[1]) for r in rows]
    )
    rates = table.groupby(0)[2].mean()
    assert len(table) == done.json["rows"]["held_out"] == pytest.approx(800, abs=80)
    assert done.json["metrics"]["impactRatio"] == pytest.approx(rates.min() / rates.max())
    repaid, defaulted = table[3][table[1]], table[3][~table[1]]
    auc = mannwhitneyu(repaid, defaulted).statistic / (len(repaid) * len(defaulted))
    assert done.json["metrics"]["areaUnderROC"] == pytest.approx(auc)


def test_a_row_stays_on_its_side_whatever_the_order_types_and_other_rows(spark):
    def held_out(df):
        return {int(row.a) for row in df.where(hashed_hold_out(df, 0.3, None, df.columns)).collect()}

    tonight = held_out(spark.range(500).selectExpr("id AS a", "'Yes' AS b"))
    tomorrow = held_out(spark.range(999, -1, -1, 3).selectExpr("'yes' AS B", "double(id) AS a"))
    assert tonight == {a for a in tomorrow if a < 500} and len(tomorrow) == pytest.approx(300, abs=45)


def test_an_id_keeps_its_side_when_it_is_saved_with_a_point(spark):
    def held_out(written):
        df = spark.range(300).selectExpr("id AS row", f"{written} AS id")
        return {each.row for each in df.where(hashed_hold_out(df, 0.3, "id", ["row"])).collect()}

    assert held_out("id") == held_out("concat(id, '.0')") != held_out("concat(id, '.10')")


def test_a_repeated_run_id_makes_no_version_and_undoes_no_later_promotion(job, store, trained):
    models = ModelStore(LocalLocation(store))
    first = trained[1].json["version"]
    later = models.commit(models.new_version(), record(store, first))
    models.promote(later, "ann", "by hand")
    again = job(
        "train", "--input", "gone.csv", *LOAN_FLAGS, "--store", store, "--promote", "--run-id", "first"
    )
    assert (again.status, again.json["version"], again.json["repeated"]) == (0, first, True)
    assert len(models.versions()) == 2 and models.in_service() == later


def test_an_unfair_model_is_kept_with_its_report_and_served_only_by_a_recorded_override(
    job, store, trained, loans, tmp_path
):
    first = trained[1].json["version"]
    loans.assign(title=np.where(loans.sex == "male", "Mr", "Ms")).to_parquet(tmp_path / "loans.parquet")
    done = job(
        *("train", "--input", tmp_path / "loans.parquet", *LOAN_FLAGS, "--store", store, "--promote"),
        *("--covariance-bound", "inf", "--selection-rate", 0.25),
    )
    version = done.json["version"]
    assert (done.status, done.json["verdict"], done.json["in_service"]) == (3, "fail", first)
    assert "'title' all but reveals 'sex'" in done.err and "'income' all but" not in done.err
    sections = {section["title"]: section for section in record(store, version, "report.json")["sections"]}
    assert [check["check"] for check in sections["Gate: fail"]["table"] if check["verdict"] == "fail"] == [
        "ratio by sex",
        "leakage",
        "changed decisions",
    ]
    assert all(
        group["rate_change"] < -0.2 and group["share_change"] == 0 for group in sections["Drift"]["table"]
    )

    promote = ("models", "promote", "--store", store, "--version", version, "--reason", "counsel agreed")
    assert job(*promote).status == 3
    assert job(*promote, "--override", "--by", "ann").json["in_service"] == version
    assert job("models", "rollback", "--store", store, "--reason", "complaints").json["in_service"] == first
    listed = job("models", "list", "--store", store, "--format", "json").json
    assert [entry["status"] for entry in listed["versions"]] == ["in service", "retired"]
    assert [(event["action"], event["override"], event["reason"]) for event in listed["history"][1:]] == [
        ("promote", True, "counsel agreed"),
        ("rollback", False, "complaints"),
    ]
    assert job("models", "show", "--store", store).json["history"][0]["by"] == "nightly"


def test_a_weaker_model_does_not_replace_one_that_went_into_service_during_its_run(
    job, store, trained, loans_csv, monkeypatch
):
    first = trained[1].json["version"]
    (store / "service" / "00000001.json").unlink()
    commit = ModelStore.commit

    def commit_after_another_run_promotes(models, *arguments):
        models.promote(first, "other run", "passed")
        return commit(models, *arguments)

    monkeypatch.setattr(ModelStore, "commit", commit_after_another_run_promotes)
    done = job(
        *("train", "--input", loans_csv, *LOAN_FLAGS, "--store", store, "--promote", "--selection-rate", 0.6),
        *(
            "--feature",
            "debt_to_income",
            "--feature",
            "amount",
            "--gate-max-drop",
            0.005,
        ),
    )
    assert (done.status, done.json["promoted"], done.json["in_service"]) == (3, False, first)
    assert f"against {trained[1].json['metrics']['areaUnderROC']:.3f} for {first}" in done.err


@pytest.mark.slow
def test_an_unmet_goal_exits_3_with_no_version_or_with_one_that_fails_the_gate(
    job, store, loans_csv, trained
):
    first = trained[1].json["version"]
    # On so weak a feature, the hinge's optimum approves everyone.
    flags = [
        "--input",
        loans_csv,
        *LOAN_FLAGS,
        "--store",
        store,
        "--promote",
        "--classifier",
        "svm",
        "--feature",
        "amount",
    ]
    done = job("train", *flags)
    assert (done.status, done.json["version"], done.json["in_service"]) == (3, None, first)
    assert "degenerate" in done.err and len(list(store.glob("versions/*"))) == 1
    kept = job("train", *flags, "--on-unmet-goal", "warn", "--gate-max-drop", 1)
    assert (kept.status, kept.json["verdict"], kept.json["in_service"]) == (3, "fail", first)
    assert "Gate, decisions: fail. Degenerate" in kept.err


def test_a_failure_after_saving_leaves_no_version(job, store, loans_csv, monkeypatch):
    def disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(train_command, "DecisionExamination", disk_full)
    before = sorted(store.glob("versions/*"))
    done = job(
        "train", "--input", loans_csv, *LOAN_FLAGS, "--store", store, "--promote", "--feature", "amount"
    )
    assert done.status == 1 and "No space left" in done.err and sorted(store.glob("versions/*")) == before


@pytest.mark.slow
def test_adults_two_files_work_as_published(job, tmp_path):
    done = job(
        *("train", "--config", ROOT / "conf/adult.toml", "--store", tmp_path),
        *("--input", shared_file("data/adult.data"), "--validation", shared_file("data/adult.test")),
    )
    assert done.status == 0, done.err
    manifest = record(tmp_path, done.json["version"])
    assert (manifest["rows"]["train"], manifest["rows"]["held_out"]) == (32_561, 16_281)
    assert (manifest["label"]["favorable"], manifest["label"]["unfavorable"]) == ([">50K"], ["<=50K"])
    assert done.json["metrics"]["impactRatio"] >= 0.8 and done.json["metrics"]["accuracy"] > 0.82
    assert done.json["in_service"] is None


@pytest.mark.slow
def test_probabilities_weights_and_equal_opportunity_reach_the_fit_the_gate_and_mlflow(
    job, loans, tmp_path, monkeypatch
):
    try:
        import mlflow
    except ImportError:
        missing("MLflow is not installed")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    p_minority = np.where(loans.ethnicity == "minority", 0.8, 0.1)
    table = loans.assign(p_minority=p_minority, p_majority=1 - p_minority, w=1 + loans.index % 3)
    table.assign(outcome=table.outcome.mask(table.index < 5)).to_parquet(tmp_path / "loans.parquet")
    tracking_uri = (tmp_path / "mlruns").as_uri()
    done = job(
        *("train", "--input", tmp_path / "loans.parquet", *LOAN_FLAGS, "--store", tmp_path / "store"),
        *("--group-probability", "race=p_minority,p_majority", "--weight", "w", "--parity", "opportunity"),
        *("--validation-where", "applied_on >= '2025-10-01'", "--handle-invalid", "skip"),
        *("--mlflow-experiment", "loans", "--mlflow-tracking-uri", tracking_uri),
    )
    assert done.status == 0, done.err
    manifest = record(tmp_path / "store", done.json["version"])
    assert (manifest["rows"]["skipped"], manifest["rows"]["held_out"]) == (
        5,
        (loans.applied_on >= "2025-10-01").sum(),
    )
    assert not {"p_minority", "w"} & set(manifest["features"])
    assert "ratio by race, among favorable labels" in [check["name"] for check in manifest["gate"]["checks"]]
    client = mlflow.MlflowClient(tracking_uri)
    logged = client.get_run(done.json["mlflow_run"])
    assert logged.data.metrics["impactRatio"] == done.json["metrics"]["impactRatio"]
    assert (logged.data.params["parity"], logged.data.tags["spark_fair.verdict"]) == ("opportunity", "pass")
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(logged.info.run_id)]


@pytest.fixture(scope="module")
def few_loans(loans, tmp_path_factory):
    path = tmp_path_factory.mktemp("few") / "loans.parquet"
    loans.head(300).to_parquet(path)
    return path


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--where", "outcome = 'repaid'"], "A model needs both outcomes"),
        (["--where", "amount < 0"], "No rows of --input are selected"),
        (["--validation-where", "amount < 0"], "0 held out"),
        (["--feature", "sex"], "it is a sensitive attribute"),
        (["--derive", "x=length(sex)", "--feature", "x"], "it is derived from 'sex'"),
        (
            ["--derive", "rich=income > 5e4", "--sensitive", "rich", "--feature", "income"],
            "attribute is derived from",
        ),
        (["--derive", "w=amount - 9000", "--weight", "w"], "negative or infinite weight 'w'"),
        (["--derive", "x=double('inf')"], "300 of 300 rows have an infinite 'x'"),
    ],
)
def test_a_bad_night_exits_2_and_leaves_the_store_as_it_was(job, store, few_loans, flags, expected):
    before = sorted(store.rglob("*"))
    assert (
        expected
        in job("train", "--input", few_loans, *LOAN_FLAGS, "--store", store, "--promote", *flags).refusal()
    )
    assert sorted(store.rglob("*")) == before
