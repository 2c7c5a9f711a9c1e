"""The candidates beside a champion."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F
from sklearn.metrics import roc_auc_score

from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import InvalidInputError, SparkFairWarning
from spark_fair.scorecard import FairScorecard
from spark_fair.tradeoff import tradeoff
from tests.browser import check_page
from tests.models.binned.applicants import applicants
from tests.problems import Problem

HOSTILE = "<img src=x onerror=alert(1)> 'proxy'"
COLUMNS = {"skill": [0, 1], HOSTILE: [2]}


@pytest.fixture(scope="module")
def held_out():
    """The third feature is a proxy that the champion leans on, and that says little of the label."""
    rng = np.random.default_rng(0)
    group, x = rng.random(3000) < 0.5, rng.normal(size=(3000, 3))
    x[:, 2] += 2 * group
    y = x @ [2, 1, 0.4] + rng.logistic(size=3000) > 0.4
    return Problem(x, y * 1.0, {"group": np.where(group, "a", "b").astype(object)})


@pytest.fixture(scope="module")
def frame(spark, held_out):
    df = held_out.frame(spark, 2).withColumns({f"x{i}": vector_to_array("features")[i] for i in range(3)})
    return df.withColumn("old", F.expr("600 + 20 * x0 + 10 * x1 + 8 * x2")).localCheckpoint()


@pytest.fixture(scope="module")
def search(frame):
    estimator = FairLogisticRegression(sensitiveCols=["group"], selectionRate=0.5)
    return tradeoff(
        estimator, frame.where("id % 2 = 0"), frame, ratios=[0.9], champion="old", without_each_column=COLUMNS
    )


def test_the_champion_leads_the_candidates_at_the_same_share_and_the_path_keeps_its_rows(search, held_out):
    rows = search.candidates
    assert list(rows.candidate) == [
        "champion",
        "unconstrained",
        "required ratio 0.9",
        "without skill",
        f"without {HOSTILE}",
    ]
    assert (len(search.models), len(search.table), set(search.groups.point)) == (1, 1, {0})
    scores = 600 + held_out.x @ [20, 10, 8]
    favored, champion = scores > rows.threshold[0], rows.iloc[0]
    assert favored.mean() == pytest.approx(0.5, abs=5e-4)
    assert champion.impact_ratio == pytest.approx(held_out.ratio(favored))
    assert champion.auc == pytest.approx(roc_auc_score(held_out.y, scores), abs=1e-4)
    for row in rows[1:].itertuples():
        at_its_share = scores > np.quantile(scores, 1 - row.selection_rate)
        expected = row.impact_ratio - held_out.ratio(at_its_share)
        assert row.impact_ratio_difference == pytest.approx(expected, abs=0.002)


def test_only_candidates_shown_to_be_both_fairer_and_as_good_are_alternatives(search):
    found = search.alternatives("areaUnderROC", tolerance=0.02)
    assert set(found.candidate) == {"unconstrained", "required ratio 0.9", f"without {HOSTILE}"}
    assert found.impact_ratio.is_monotonic_decreasing

    row = search.candidates.iloc[-1]

    def result(metric, tolerance):
        return search.record(metric=metric, tolerance=tolerance).rows.result.iloc[-1]

    assert row.auc_low < row.auc_difference < 0
    assert result("areaUnderROC", -row.auc_low) == "fairer and as good"
    assert result("areaUnderROC", -row.auc_difference) == "possibly both"
    assert result("areaUnderROC", -row.auc_difference / 2) == "not as good"
    assert result("logLoss", 1.0) == "undefined"


def test_a_recorded_command_trains_that_candidate(search, frame):
    record = json.loads(search.to_json({"input": "loans"}))
    *_, last = record["candidates"]
    names = {"FairLogisticRegression": FairLogisticRegression, "train": frame.where("id % 2 = 0")}
    trained, recorded = eval(last["command"], names), search.candidate_models[last["candidate"]]
    assert trained.coefficients[2] == 0 and trained.getCovarianceBound() == math.inf
    assert trained.coefficients.toArray() == pytest.approx(recorded.coefficients.toArray(), abs=1e-6)
    assert (record["champion"], record["tolerance"], record["candidates"][0]["command"]) == (
        "old",
        0.01,
        None,
    )
    assert {row["candidate"] for row in record["groups"]} == set(search.candidates.candidate)


def test_the_page_opens_with_the_verdict_period_and_cut_off_and_keeps_names_as_text(search):
    text = check_page(
        search.to_html({"dates": "2025-01-01 to 2025-12-31"}, metric="areaUnderROC", tolerance=0.02)
    )
    top = text[: text.index("AUC against fairness")]
    assert "3 of 4 candidates are fairer than the champion and as good, within 0.02 of its AUC." in top
    assert "2025-01-01 to 2025-12-31" in top and f"{search.candidates.threshold[0]:.1f}" in top
    assert f"without {HOSTILE}" in text and "minImpactRatio=0.9" in text


@pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")
def test_a_scorecards_candidates_are_measured_by_their_own_points(frame):
    card = FairScorecard(
        inputCols=["x1", "x2"], sensitiveCols=["group"], championCol="old", maxBins=4, monotone={"x2": 0}
    )
    search = tradeoff(card, frame.where("id % 2 = 0"), frame, ratios=[0.9], without_each_column=True)
    rows = search.record().rows.set_index("candidate")
    assert list(rows.index) == [
        "champion",
        "unconstrained",
        "required ratio 0.9",
        "without old",
        "without x1",
        "without x2",
    ]
    scored = search.models[0].transform(frame).select("prediction", "label").collect()
    scored = pd.DataFrame(scored, columns=["prediction", "label"])
    assert rows.accuracy["required ratio 0.9"] == pytest.approx(
        (scored.prediction == scored.label).mean(), abs=1e-12
    )
    points = search.candidate_models["without x2"].points
    assert not points.points[points.column == "x2"].any() and points.points[points.column == "x1"].any()
    assert "inputCols=['x1']" in rows.command["without x2"] and "monotone" not in rows.command["without x2"]


def test_a_champion_that_runs_the_wrong_way_is_warned_of_and_an_absent_one_refused_at_once(frame):
    estimator = FairLogisticRegression(sensitiveCols=["group"])
    with pytest.warns(SparkFairWarning) as caught:
        tradeoff(estimator, frame.withColumn("risk", -F.col("old")), factors=[1], champion="risk")
    messages = " ".join(str(warning.message) for warning in caught)
    assert "'risk', runs the wrong way" in messages and "their own training rows" in messages
    with pytest.raises(InvalidInputError, match="In the validation rows: champion names the column 'old'"):
        tradeoff(estimator, frame, frame.drop("old"), champion="old")
    with pytest.raises(InvalidInputError, match=r"gives 'b' the features \[3\]"):
        tradeoff(estimator, frame, without_each_column={"a": [0], "b": [3]})


def test_a_search_of_repairs_tries_the_plain_scorecard_and_drops_the_champion_with_a_column(spark):
    table = applicants().assign(champion=lambda rows: rows.log_odds).drop(columns="purpose")
    estimator = FairScorecard(inputCols=["income", "age"], sensitiveCols=["group"], championCol="champion")
    path = tradeoff(estimator, spark.createDataFrame(table), ratios=[0.8], without_each_column=True)
    models = path.candidate_models
    assert {"without champion", "without income"} <= models.keys()
    assert models["without champion"].card.champion.slope == models["without income"].card.champion.slope == 0
    assert models["without income"].summary.impactRatio > 0.9 > models["without champion"].summary.impactRatio
