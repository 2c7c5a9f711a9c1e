import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from spark_fair.batch.examples.loans import loan_applications
from spark_fair.batch.monitoring import counting
from tests.batch.faults import killed_at_each_write
from tests.browser import check_page
from tests.shared_data import ROOT, missing

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def watch(job, trained, tmp_path_factory):
    """Monitors a pandas table, saved as CSV, or any source. Gives the run, report.json and report.html."""

    def run(source, *flags, store=trained[0], folder=None):
        folder = folder or tmp_path_factory.mktemp("monitor")
        if isinstance(source, pd.DataFrame):
            source.to_csv(folder / "recent.csv", index=False)
            source = folder / "recent.csv"
        done = job("monitor", "--store", store, "--input", source, "--output", folder, *flags)
        assert (folder / "report.json").exists(), done.err
        return done, json.loads((folder / "report.json").read_text()), (folder / "report.html").read_text()

    return run


def month(label, rows, seed):
    return loan_applications(rows, seed).assign(applied_on=f"{label}-15")


@pytest.fixture(scope="module")
def recent():
    """A sound month, an empty one, one with four faults, a tiny one, and rows with no readable date."""
    sound, faulty, tiny = month("2026-01", 900, 1), month("2026-03", 900, 2), month("2026-04", 8, 3)
    sound["outcome"] = sound.outcome.mask(sound.index % 3 == 0, "pending")
    faulty = faulty.assign(
        credit_history_years=np.nan,
        purpose=faulty.purpose.mask(faulty.index % 4 == 0, "boat"),
        late_payments=faulty.late_payments + 3 * (faulty.sex == "female"),
        sex=faulty.sex.str.upper().mask(faulty.index < 3, HOSTILE),
        outcome=None,
    )
    undated = month("", 5, 4).assign(applied_on=["soon", "soon", "31/01/2026", None, None])
    return pd.concat([sound, faulty, tiny.assign(income=tiny.income * 1_000), undated], ignore_index=True)


@pytest.fixture(scope="module")
def watched(watch, recent):
    return watch(recent, "--date-col", "applied_on", "--period", "month")


@pytest.fixture(scope="module")
def scored(job, trained, recent, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    recent.to_parquet(folder / "recent.parquet")
    places = ("--store", trained[0], "--input", folder / "recent.parquet", "--output", folder / "out")
    done = job("score", *places, "--max-misfit", 1)
    assert done.status == 0, done.err
    return done, pd.read_parquet(folder / "out")


def rows_of(report, table, **wanted):
    return [row for row in report[table] if wanted.items() <= row.items()]


def test_each_fault_is_an_alert_of_its_own_in_its_month(watched):
    done, report, _ = watched
    assert (done.status, report["verdict"]) == (3, "alert")
    assert {tuple(alert) for alert in report["alerts"]} == {("kind", "period", "subject", "detail")}
    assert {(alert["period"], alert["kind"], alert["subject"]) for alert in report["alerts"]} == {
        ("2026-03", "ratio", "sex"),
        ("2026-03", "selection_rate", "decision"),
        ("2026-03", "score", "score"),
        *(("2026-03", "feature", name) for name in ("credit_history_years", "purpose", "late_payments")),
    }
    assert "25.0% of the rows have a level unseen in training" in done.out


def test_empty_and_tiny_periods_and_unreadable_dates_get_statements_and_no_figures(watched):
    _, report, _ = watched
    assert [(row["period"], row["rows"], row["judged"]) for row in report["periods"]] == [
        ("2026-01", 900, True),
        ("2026-02", 0, False),
        ("2026-03", 900, True),
        ("2026-04", 8, False),
        ("all", 1_808, True),
    ]
    said = " ".join(report["not_checked"])
    for words in ("2026-02 has no rows", "2026-04 (8): too few", "2 row(s) have no", "3 row(s) have a"):
        assert words in said
    assert {row["period"] for row in report["ratios"] + report["inputs"]} == {"2026-01", "2026-03", "all"}


def test_the_figures_are_those_of_pandas_on_the_scored_rows(watched, scored):
    report, rows = watched[1], scored[1]
    rows = rows[rows.applied_on == "2026-01-15"].assign(selected=lambda rows: rows.decision == "repaid")
    rates = rows.groupby("sex").selected.mean()
    [ratio] = rows_of(report, "ratios", period="2026-01")
    assert ratio["ratio_low"] < ratio["impact_ratio"] == pytest.approx(rates.min() / rates.max())
    assert report["periods"][0]["selection_rate"] == pytest.approx(rows.selected.mean())
    [history] = rows_of(report, "inputs", period="2026-01", column="credit_history_years")
    assert history["missing"] == pytest.approx(rows.credit_history_years.isna().mean())
    known = rows[rows.outcome != "pending"]
    for group, own in [(None, known), *known.groupby("sex")]:
        [figures] = rows_of(report, "outcomes", period="2026-01", group=group)
        repaid = own.outcome == "repaid"
        assert (figures["count"], figures["auc"]) == (
            len(own),
            pytest.approx(roc_auc_score(repaid, own.score)),
        )
        assert figures["calibration_gap"] == pytest.approx(own.score.mean() - repaid.mean())
    assert not rows_of(report, "outcomes", period="2026-03")
    assert "'pending'" in report["notes"][0]


def test_the_page_leads_with_the_verdict_and_keeps_users_text_as_text(watched):
    _, report, page = watched
    text = check_page(page)
    assert (
        text.index(report["summary"]) < text.index("2026-01 to 2026-04") < text.index("Lowest impact ratio")
    )
    assert f"too small to be held to the ratio: '{HOSTILE}'" in text


def test_score_warns_of_what_monitor_alerts_on(scored):
    done, _ = scored
    assert {"credit_history_years", "purpose"} <= set(done.json["shifted"])
    assert "far from the training profile" in done.err


def test_a_sound_input_is_read_once_found_clear_and_logged_to_mlflow(
    spark, watch, recent, watched, tmp_path, monkeypatch
):
    try:
        import mlflow
    except ImportError:
        missing("MLflow is not installed")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setattr(counting, "_MOST_RANKED_EXACTLY", 0)
    table = recent[recent.applied_on == "2026-01-15"].assign(applied_on=["2025-02-01", "2025-06-30"] * 450)
    reads = spark.sparkContext.accumulator(0)
    rows = spark.createDataFrame(table)
    counted = rows.rdd.map(lambda row: (reads.add(1), row)[1])
    spark.createDataFrame(counted, rows.schema).createOrReplaceTempView("recent")
    dates = ("--date-col", "applied_on", "--period", "quarter", "--run-date", "2025-06-30", "--window", "6m")
    uri = (tmp_path / "mlruns").as_uri()
    done, report, _ = watch(
        "table:recent",
        *(*dates, "--date-format", "yyyy-MM-dd"),
        "--alert-ratio",
        0.6,
        "--mlflow-experiment",
        "loans",
        "--mlflow-tracking-uri",
        uri,
    )
    assert reads.value == len(table)
    assert (done.status, report["verdict"], report["not_checked"]) == (0, "clear", [])
    exact = [row["auc"] for row in rows_of(watched[1], "outcomes", period="2026-01")]
    rounded = [row["auc"] for row in rows_of(report, "outcomes", period="all")]
    assert rounded == pytest.approx(exact, abs=5e-4) and rounded != exact

    client, run = mlflow.MlflowClient(uri), done.out.split()[-1]
    assert client.get_run(run).data.tags["spark_fair.verdict"] == "clear"
    logged = sorted((each.step, each.value) for each in client.get_metric_history(run, "impactRatio sex"))
    assert logged == list(enumerate(row["impact_ratio"] for row in report["ratios"]))
    assert {artifact.path for artifact in client.list_artifacts(run)} == {"report.json", "report.html"}


def test_without_attributes_or_outcomes_it_checks_the_rest_and_says_so(watch, recent):
    rows = recent[recent.applied_on == "2026-01-15"].drop(columns=["sex", "outcome"])
    done, report, page = watch(rows)
    assert (done.status, report["verdict"], report["ratios"]) == (0, "partial", [])
    assert "The ratio by sex is not checked" in done.out
    assert len(report["inputs"]) == 9
    assert "No outcomes have arrived" in check_page(page)


def test_an_attribute_that_a_flag_names_must_be_there(job, trained, recent, tmp_path):
    recent.head(5).to_parquet(tmp_path / "few.parquet")
    flags = ("--store", trained[0], "--input", tmp_path / "few.parquet", "--output", tmp_path)
    assert "Did you mean 'ethnicity'" in job("monitor", *flags, "--sensitive", "etnicity").refusal()
    assert "--period needs --date-col" in job("monitor", *flags, "--period", "week").refusal()


def test_a_run_that_could_check_nothing_is_neither_clean_nor_an_alert(watch, watched, tmp_path):
    earlier = {"report.json": json.dumps(watched[1]), "report.html": watched[2]}
    (folder := tmp_path / "report").mkdir()
    for name, text in earlier.items():
        (folder / name).write_text(text)
    with killed_at_each_write(folder, tmp_path / "kills") as states:
        rows = month("", 200, 7).assign(applied_on="the 31st")
        done, report, _ = watch(rows, "--date-col", "applied_on", folder=folder)
    assert (report["verdict"], report["alerts"], report["unreadable_dates"]) == ("unchecked", [], 200)
    assert "--date-format" in done.refusal()
    are_earlier = {
        frozenset(
            (state / name).read_text() == text for name, text in earlier.items() if (state / name).exists()
        )
        for state in states
    }
    assert are_earlier - {frozenset()} == {frozenset([True]), frozenset([False])}


@pytest.mark.slow
def test_a_version_of_release_1_has_its_ratios_watched_and_the_rest_named_as_skipped(watch, recent, tmp_path):
    store = shutil.copytree(ROOT / "tests/fixtures/1.0.0/store", tmp_path / "store")
    recent[["application_id", "sex"]].rename(columns={"sex": "Sex"}).to_csv(
        tmp_path / "people.csv", index=False
    )
    restricted = ("--sensitive-input", tmp_path / "people.csv", "--id", "application_id")
    done, report, _ = watch(recent.drop(columns="sex"), "--date-col", "applied_on", *restricted, store=store)
    assert done.status == 3
    [alert] = report["alerts"]
    assert (alert["kind"], alert["period"], alert["subject"]) == ("ratio", "2026-03", "sex")
    assert "'female'" in alert["detail"] and "In training it was 0.97" in alert["detail"]
    assert "no training profile" in report["not_checked"][0] and not report["inputs"]


@pytest.mark.slow
def test_on_the_held_out_rows_it_gives_the_gates_own_ratios(job, watch, loans, tmp_path):
    p_minority = np.where(loans.ethnicity == "minority", 0.8, 0.1)
    rows = loans.assign(p_minority=p_minority, p_majority=1 - p_minority, w=1 + loans.index % 3)
    rows = rows.assign(age=20 + rows.index % 50, outcome=(rows.outcome == "repaid").astype(int))
    rows[::2].to_parquet(tmp_path / "train.parquet")
    rows[1::2].to_parquet(tmp_path / "test.parquet")
    done = job(
        *("train", "--input", tmp_path / "train.parquet", "--validation", tmp_path / "test.parquet"),
        *("--store", tmp_path / "store", "--label", "outcome", "--favorable-label", 1, "--weight", "w"),
        *("--feature", "income", "--feature", "debt_to_income", "--classifier", "svm", "--parity", "odds"),
        *("--derive", "gender=upper(sex)", "--sensitive", "gender", "--band", "age=40", "--intersectional"),
        *("--group-probability", "race=p_minority,p_majority", "--reference-groups", "race=p_majority"),
        *("--covariance-bound", "inf", "--gate-ratio", 0.7),
    )
    version = done.json["version"]
    manifest = json.loads((tmp_path / "store" / "versions" / version / "manifest.json").read_text())
    estimates = pd.DataFrame(manifest["gate"]["estimates"]).query("judged and not reference")
    gated = estimates.groupby(["label", "attribute"], sort=False).held_out_ratio.min().tolist()
    _, report, _ = watch(tmp_path / "test.parquet", "--version", version, store=tmp_path / "store")
    assert len(gated) == 4 and report["limits"]["alert_ratio"] == 0.7
    assert gated == pytest.approx(
        [
            rows_of(report, "ratios", attribute=attribute, label=label)[0]["impact_ratio"]
            for label in (1, 0)
            for attribute in ("gender & age", "race")
        ]
    )
    everyone = report["outcomes"][0]
    assert everyone["auc"] == pytest.approx(manifest["metrics"]["areaUnderROC"])
    assert everyone["calibration_gap"] is None


def test_the_column_that_keeps_a_row_from_being_scored_is_named(watch):
    rows = month("2026-01", 200, 7)
    done, report, _ = watch(
        rows.assign(late_payments=rows.late_payments.astype(str).mask(rows.index == 3, "?!"))
    )
    assert report["periods"][0]["undecided"] == 1
    assert "could not be scored, for text or infinity in 'late_payments'" in done.out


def test_outcomes_that_no_longer_follow_the_scores_raise_an_alert(watch):
    sound, shuffled = month("2026-01", 900, 1), month("2026-02", 900, 2)
    shuffled["outcome"] = np.random.default_rng(0).permutation(shuffled.outcome)
    done, report, _ = watch(pd.concat([sound, shuffled]), "--date-col", "applied_on")
    assert done.status == 3
    assert [(alert["kind"], alert["period"]) for alert in report["alerts"]] == [("quality", "2026-02")]


@pytest.mark.slow
@pytest.mark.parametrize(("run_date", "alerts"), [("2026-03-05", []), ("2026-04-19", ["rows"])])
def test_rows_that_stop_coming_raise_an_alert(watch, run_date, alerts):
    rows = loan_applications(1200, 1).assign(
        applied_on=np.repeat(pd.date_range("2026-01-01", periods=60), 20)
    )
    _, report, _ = watch(rows, "--date-col", "applied_on", "--run-date", run_date, "--period", "quarter")
    assert [alert["kind"] for alert in report["alerts"]] == alerts
