"""The scorecard as a Spark stage. Its maths is tested without a JVM, in stages/scorecard."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F
from scipy import special
from sklearn.metrics import roc_auc_score

from spark_fair.errors import InvalidInputError, SparkFairWarning
from spark_fair.scorecard import FairScorecard
from tests.models.binned.applicants import PARAMS, applicants
from tests.models.binned.local import fit_locally, points_by_hand

TABLE = applicants().assign(score=lambda table: special.expit(table.log_odds))
GOAL = {"minImpactRatio": 0.9, "selectionRate": 0.6}


@pytest.fixture(scope="module")
def rows(spark):
    return spark.createDataFrame(TABLE).repartition(3).localCheckpoint()


@pytest.fixture(scope="module")
def model(rows):
    return FairScorecard(**PARAMS, **GOAL, monotone={"income": "up"}).fit(rows)


@pytest.fixture(scope="module")
def repaired(rows):
    return FairScorecard(**PARAMS, **GOAL, championCol="score").fit(rows)


def scored(model, df):
    table = pd.DataFrame(row.asDict() for row in model.transform(df).orderBy("id").collect())
    return table.assign(probability=[vector[1] for vector in table.probability])


@pytest.mark.parametrize("name", ["model", "repaired"])
def test_transform_makes_the_very_decisions_that_the_summary_counted(request, rows, name):
    model = request.getfixturevalue(name)
    table = scored(model, rows.drop("group", "label"))
    np.testing.assert_array_equal(table.points, points_by_hand(model.card, TABLE))
    np.testing.assert_array_equal(table.prediction, table.points >= model.cutoffPoints)
    np.testing.assert_array_equal(table.prediction, table.probability > model.getThreshold())
    np.testing.assert_allclose(
        table.points, 600 + 20 * np.log2(table.probability / (1 - table.probability) / 50)
    )
    assert model.summary.groups.selected.tolist() == table.prediction.groupby(TABLE.group).sum().tolist()
    assert model.summary.goalMet and model.summary.impactRatio >= 0.9
    assert model.summary.selectionRate == pytest.approx(0.6, abs=0.005)
    assert model.basePoints == pytest.approx(table.points.mean(), abs=0.01)


def test_a_model_shows_its_card_and_audits_itself(model, rows):
    assert list(model.points) == [
        "column",
        "bin",
        "count",
        "favorable_rate",
        "points",
        "unconstrained_points",
    ]
    assert model.directions == {"income": 1, "age": 0, "months_since": 1}
    assert model.summary.ratioScope == "population"
    report = model.evaluate(rows.withColumn("points", F.lit(1)))
    assert report.groups.impact_ratio.min() == pytest.approx(model.summary.impactRatio)
    assert f"{model.basePoints:.2f}".rstrip("0") in model.toCSV()
    assert "<Scorecard" in model.toPMML() and "applications" in model.toSQL(
        table="applications", dialect="duckdb"
    )
    with pytest.raises(InvalidInputError, match="no champion"):
        model.compareWithChampion(rows)


@pytest.mark.filterwarnings("ignore:The covariance bound holds")
def test_distributed_passes_over_any_partitions_reach_the_card_that_one_machine_finds(rows):
    params = {**PARAMS, "covarianceFactor": 0.5, "monotone": {"income": 1, "age": 0, "months_since": 0}}
    remote = FairScorecard(**params, warmStartRows=1500).fit(rows.repartitionByRange(5, "income")).card
    local = fit_locally(TABLE, **params).card
    assert [part.binning for part in remote.characteristics] == [
        part.binning for part in local.characteristics
    ]
    np.testing.assert_allclose(points_by_hand(remote, TABLE), points_by_hand(local, TABLE), atol=0.1)


def test_every_kind_of_column_is_read_alike_by_fit_and_transform(rows):
    awkward = {
        "a.b `c`": (F.col("income") / 7).cast("float"),
        "amount": F.nanvl("age", F.lit(None)).cast("decimal(8,2)"),
        "code": F.when(F.col("months_since") < 0, -9.9).otherwise(F.col("months_since")).cast("float"),
        "flag": F.when(F.col("id") % 9 > 0, F.col("hidden") > 0),
        "region": (F.col("id") % 3).cast("double"),
        "text": F.when(F.col("id") % 7 == 0, " ").otherwise(F.col("purpose")),
        "huge": F.when(F.col("id") % 50 == 0, float("inf")).otherwise(F.col("hidden")),
        "nothing": F.lit(None),
    }
    df = rows.withColumns(awkward).withColumn("label", F.when(F.col("id") > 4, F.col("label")))
    model = FairScorecard(
        inputCols=list(awkward),
        categoricalCols=["region"],
        specialValues={"code": [-9.9]},
        sensitiveCols=["group"],
        handleInvalid="skip",
    ).fit(df)
    table, counts = scored(model, df)[5:], model.points.set_index(["column", "bin"])["count"]
    assert model.summary.numSkippedRows == 5
    assert model.summary.groups.selected.tolist() == table.groupby("group").prediction.sum().tolist()
    assert counts["region"].index.tolist() == ["0", "1", "2", "(other)", "(missing)"]
    assert counts["code", "code -9.9"] == (table.months_since < 0).sum()
    assert counts["flag", "(missing)"] == table.flag.isna().sum()
    assert counts["nothing", "(missing)"] == len(table)


def test_a_moved_threshold_moves_the_cutoff_and_warns(model, rows):
    with pytest.warns(SparkFairWarning, match="The threshold is 0.8"):
        strict = model.copy().setThreshold(0.8)
        table = scored(strict, rows)
    assert strict.cutoffPoints == pytest.approx(600 + 20 * np.log2(4 / 50), abs=0.01)
    np.testing.assert_array_equal(table.prediction, table.probability > 0.8)


def test_a_saved_pipeline_loads_back_whole(repaired, tmp_path):
    estimator = FairScorecard(**PARAMS, reasonText={"age": "Âge"}, monotone={"income": 1})
    Pipeline(stages=[estimator]).save(str(tmp_path / "estimator"))
    PipelineModel([repaired]).save(str(tmp_path / "model"))
    (loaded,) = PipelineModel.load(str(tmp_path / "model")).stages
    assert (loaded.card, loaded.summary.to_dict()) == (repaired.card, repaired.summary.to_dict())
    assert (
        Pipeline.load(str(tmp_path / "estimator")).getStages()[0].extractParamMap()
        == estimator.extractParamMap()
    )


def test_a_cross_validator_finds_each_folds_bins_once_for_all_settings(rows, caplog):
    estimator = FairScorecard(**PARAMS, covarianceBound=float("inf"))
    grid = ParamGridBuilder().addGrid(estimator.monotone, [{"income": -1}, {"income": 1}]).build()
    tuner = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        seed=0,
    )
    with caplog.at_level(logging.INFO, "spark_fair"), pytest.warns(SparkFairWarning, match="'income'"):
        best = tuner.fit(rows).bestModel
    assert best.directions["income"] == 1
    assert caplog.text.count("finding the bins") == 3


def test_the_champion_alone_is_measured_at_the_same_share(spark, repaired):
    table = applicants(2000, seed=1).assign(score=lambda table: special.expit(table.log_odds))
    found = repaired.compareWithChampion(spark.createDataFrame(table))
    points = points_by_hand(repaired.card, table)
    now = pd.Series(points >= repaired.cutoffPoints)
    before = table.score.rank(ascending=False) <= now.sum()
    expected = {"rate": now, "champion_rate": before, "gained": now & ~before, "lost": before & ~now}
    expected = pd.DataFrame(expected).groupby(table.group).mean()
    np.testing.assert_allclose(found.groups[list(expected)], expected, atol=1e-12)
    assert found.champion["impact_ratio"] == pytest.approx(
        expected.champion_rate.min() / expected.champion_rate.max()
    )
    assert found.champion["auc"] == pytest.approx(roc_auc_score(table.label, table.score), abs=1e-4)
    assert found.model["auc"] == pytest.approx(roc_auc_score(table.label, points), abs=1e-4)
    assert json.loads(json.dumps(found.to_dict()))["changed"] == pytest.approx((now != before).mean())
    assert "champion alone" in str(found)


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({"championCol": "score"}, {"score": "nullif(score * sign(id), 0)"}, "'score' has 1 invalid row"),
        ({"championCol": "scor"}, {}, "championCol names the column 'scor'"),
        ({}, {"age": "current_date()"}, "'age' is date"),
        ({}, {"label": "label + 1"}, "labels must be 0 or 1"),
        ({}, {"label": "label + 2"}, "labels must be 0 or 1"),
    ],
)
def test_bad_rows_are_refused_by_the_columns_name(rows, params, change, message):
    with pytest.raises(InvalidInputError, match=message):
        FairScorecard(**PARAMS, **params).fit(rows.withColumns({k: F.expr(v) for k, v in change.items()}))
