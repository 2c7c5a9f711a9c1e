"""The jobs with a model of prices."""

import json
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel
from sklearn.metrics import d2_tweedie_score

from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.store import tracking
from tests.additive.engines import jpmml_backend, required
from tests.browser import check_page
from tests.problems import policies

pytestmark = pytest.mark.slow

DATA = ("--label", "cost", "--exposure", "years", "--family", "tweedie", "--sensitive", "sex", "--id", "id")
DATA += ("--exclude", "claims", "--date-col", "day", "--validation-where", "id % 3 = 0")


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    path = tmp_path_factory.mktemp("book") / "policies.csv"
    policies(15_000).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module", params=["rating-table", "glm"])
def trained(request, job, book, tmp_path_factory):
    store = tmp_path_factory.mktemp("prices") / "store"
    flags = ("--regressor", request.param, "--store", store, "--promote", "--model-name", "Motor")
    done = job("train", "--input", book, *DATA, *flags)
    assert done.status == 0, done.err
    return store, done.json, request.param


def prices(job, store, source, output):
    done = job("score", "--store", store, "--input", source, "--output", output)
    assert done.status == 0, done.err
    return pd.read_parquet(output).sort_values("id", ignore_index=True)


def verdicts(done):
    manifest = json.loads(Path(done.json["report"]).with_name("manifest.json").read_text())
    return {check["name"]: check["verdict"] for check in manifest["gate"]["checks"]}


def test_the_held_out_figures_are_those_of_the_prices_that_score_writes(job, trained, book, tmp_path):
    store, result, _ = trained
    rows = prices(job, store, book, tmp_path / "out").query("id % 3 == 0")
    charged = rows.prediction * rows.years
    means = charged.groupby(rows.sex).sum() / rows.years.groupby(rows.sex).sum()
    expected = {
        "impactRatio": means.min() / means.max(),
        "actualToExpected": rows.cost.sum() / charged.sum(),
        "devianceExplained": d2_tweedie_score(
            rows.cost / rows.years, rows.prediction, sample_weight=rows.years, power=1.5
        ),
    }
    assert {name: result["metrics"][name] for name in expected} == pytest.approx(expected)
    assert set(rows.model_version) == {result["version"]} and "decision" not in rows
    page = Path(result["report"]).read_text()
    check_page(page)
    assert all(
        words in page
        for words in (
            "Motor, version",
            "passes the gate",
            "Relativities",
            "Lift",
            "Price changes from the goal",
        )
    )
    assert "deviance explained" in job("models", "list", "--store", store).out


def test_score_transform_sql_and_pmml_give_the_same_prices(spark, job, trained, tmp_path):
    store, result, _ = trained
    quotes = (
        policies(300, seed=9).drop(columns=["sex", "cost", "claims", "years", "day"]).astype({"age": float})
    )
    quotes.loc[:4, "region"] = [" NORTH", "atlantis", None, "", "it's"]
    quotes.loc[5:7, "age"] = [np.nan, 17.5, 101]
    quotes.to_parquet(tmp_path / "quotes.parquet")
    expected = pytest.approx(
        prices(job, store, tmp_path / "quotes.parquet", tmp_path / "out").prediction.tolist(), rel=1e-9
    )

    def exported(*flags):
        return job("models", "export", "--store", store, "--format", *flags).out

    pipeline = PipelineModel.load(str(store / "versions" / result["version"] / "pipeline"))
    transformed = pipeline.transform(spark.read.parquet(str(tmp_path / "quotes.parquet"))).sort("id")
    assert [row.fair_prediction for row in transformed.collect()] == expected
    assert (
        duckdb.sql(exported("sql", "--dialect", "duckdb", "--table", "quotes")).df().prediction.tolist()
        == expected
    )
    with jpmml_backend() as backend:
        evaluator = required("jpmml_evaluator").make_evaluator(exported("pmml").encode(), backend=backend)
        assert evaluator.evaluateAll(quotes[["age", "power", "region"]]).prediction.tolist() == expected
    assert '"relativity"' in exported("csv")


def test_the_gate_passes_a_like_night_and_stops_costs_in_cents(job, trained, tmp_path):
    store = shutil.copytree(trained[0], tmp_path / "store")
    flags = (
        "--input",
        tmp_path / "night.csv",
        *DATA,
        "--regressor",
        trained[2],
        "--store",
        store,
        "--promote",
    )
    night = pd.concat([policies(15_000)[1000:], policies(1000, seed=3)])
    night.to_csv(tmp_path / "night.csv", index=False)
    done = job("train", *flags)
    assert done.json["promoted"] and "from the model in service" in Path(done.json["report"]).read_text()
    night.assign(cost=night.cost * np.where(night.id % 3, 100, 1)).to_csv(tmp_path / "night.csv", index=False)
    done = job("train", *flags)
    failed = {name for name, verdict in verdicts(done).items() if verdict == "fail"}
    assert done.status == 3 and {"balance", "changed prices", "devianceExplained"} <= failed


def test_the_gate_stops_an_unfair_model_and_one_that_reads_the_claims(job, book, tmp_path):
    flags = [flag for flag in DATA if flag not in ("--exclude", "claims")]
    goal = ("--covariance-bound", "inf", "--gate-ratio", 0.95)
    done = job("train", "--input", book, *flags, *goal, "--regressor", "glm", "--store", tmp_path)
    assert done.status == 3 and verdicts(done)["leakage"] == verdicts(done)["ratio by sex"] == "fail"


def test_a_gap_after_controls_is_gated_in_place_of_the_ratio(job, book, tmp_path):
    goal = ("--control", "power", "--max-adjusted-gap", 0.02)
    done = job("train", "--input", book, *DATA, *goal, "--regressor", "rating-table", "--store", tmp_path)
    assert done.status == 0 and "ratio by sex" not in verdicts(done), done.err
    assert verdicts(done)["adjusted gap by sex"] == "pass"


def test_monitor_sees_the_month_in_which_prices_part(job, trained, tmp_path):
    rows = policies(9000, seed=4)
    is_late = rows.day >= "2026-03-01"
    rows.loc[is_late, "sex"] = np.where(rows.region[is_late] == "city", "M", "F")
    rows.to_csv(tmp_path / "new.csv", index=False)
    flags = ("--input", tmp_path / "new.csv", "--date-col", "day", "--output", tmp_path / "report")
    done = job("monitor", "--store", trained[0], *flags)
    assert done.status == 3, done.err
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert [(alert["kind"], alert["period"]) for alert in report["alerts"]] == [("ratio", "2026-03")]
    assert report["periods"][-1]["actual_to_expected"] == pytest.approx(1, abs=0.15)
    assert {row["selection_rate"] for row in [*report["periods"], report["training"]]} == {None}
    check_page((tmp_path / "report" / "report.html").read_text())


def test_tradeoff_names_the_best_table_that_reaches_the_ratio(job, book, tmp_path):
    flags = ("--regressor", "rating-table", "--ratios", "0.85,0.99", "--output", tmp_path)
    done = job("tradeoff", "--input", book, *DATA, *flags)
    assert done.status == 0, done.err
    explained = [point["validation_deviance_explained"] for point in done.json["points"]]
    assert done.json["best"]["min_impact_ratio"] == 0.99 and explained[0] > explained[2] > 0
    check_page((tmp_path / "tradeoff.html").read_text())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--selection-rate", 0.5), "--regressor glm has no --selection-rate"),
        (("--favorable-label", 1), "--regressor glm has no --favorable-label"),
        (("--classifier", "svm"), "cannot be used together"),
        (("--derive", "span=years - 0.5", "--exposure", "span"), "exposure 'span' that is not positive"),
        (("--family", "gamma"), "label 'cost' that is not positive"),
    ],
)
def test_what_a_regressor_cannot_take_is_named(job, book, tmp_path, flags, message):
    flags += ("--family", "tweedie") * ("--family" not in flags)
    common = (
        "--input",
        book,
        "--label",
        "cost",
        "--sensitive",
        "sex",
        "--store",
        tmp_path,
        "--exclude",
        "day",
    )
    assert message in job("train", *common, "--regressor", "glm", *flags).refusal()


def test_prices_and_decisions_are_kept_apart(job, trained, book, tmp_path):
    common = (
        "--input",
        book,
        "--sensitive",
        "sex",
        "--label",
        "claims",
        "--favorable-label",
        0,
        "--id",
        "id",
    )
    assert "another --store" in job("train", *common, "--store", trained[0]).refusal()
    assert "--regressor" in job("train", *common, "--store", tmp_path, "--feature", "age").refusal()
    assert "--regressor" in job("train", *common, "--store", tmp_path, "--family", "poisson").refusal()
    flags = ("--input", book, "--output", tmp_path / "out", "--reasons", 2)
    assert "gives prices" in job("score", "--store", trained[0], *flags).refusal()


def test_mlflow_gets_each_groups_mean_price(trained, monkeypatch):
    store, result, _ = trained
    folder, sent = LocalLocation(store / "versions" / result["version"]), []
    manifest = json.loads((folder / "manifest.json").read_text())
    monkeypatch.setattr(tracking, "_log_run", lambda *run: sent.extend(run[4]))
    tracking.log_version("prices", None, folder, manifest, promoted=True)
    means = {f"mean sex {row['group']}": row["mean"] for row in manifest["groups"]}
    assert len(means) == 2 and means.items() <= {name: value for name, value, _ in sent}.items()
