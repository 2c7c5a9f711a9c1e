"""Run by test_connect.py in a process of its own, because a Connect session changes PySpark for good."""

import logging
import os

import numpy as np
import pandas as pd
import pytest
from pyspark.errors import AnalysisException, PySparkException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LinearSVCModel, LogisticRegressionModel
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from scipy.spatial.distance import cdist

from spark_fair.audit import audit
from spark_fair.classification import (
    FairHingeClassifier,
    FairLinearSVC,
    FairLogisticRegression,
    FairLogisticRegressionModel,
)
from spark_fair.engine.spark_data import ConnectRoute
from spark_fair.errors import InvalidInputError, SparkFairError
from spark_fair.evaluation import FairnessEvaluator
from spark_fair.explain import explain
from spark_fair.feature import KernelFeatures
from spark_fair.reasons import add_reasons
from spark_fair.regression import FairGeneralizedLinearRegression, FairRatingTable
from spark_fair.scorecard import FairScorecard, FairScorecardModel
from spark_fair.tradeoff import tradeoff
from tests.additive.cards import CARDS, ROWS, by_hand, words_only
from tests.additive.engines import frame, transformed
from tests.deployment.passes import after_pass
from tests.models.binned.applicants import PARAMS, applicants
from tests.models.binned.local import fit_locally, points_by_hand
from tests.problems import biased, policies

pytestmark = pytest.mark.filterwarnings("ignore:The covariance bound holds")

PROBLEM = biased(rows=1500)
ZERO_COVARIANCE = {"sensitiveCols": ["group"], "covarianceBound": 0.0}


@pytest.fixture(scope="module")
def spark():
    session = SparkSession.builder.getOrCreate()
    assert "connect" in type(session).__module__
    yield session
    session.stop()


@pytest.fixture(scope="module")
def rows(spark):
    return PROBLEM.frame(spark, partitions=2, storage="mixed")


@pytest.fixture(scope="module")
def model(rows):
    return FairLogisticRegression(**ZERO_COVARIANCE).fit(rows)


@pytest.fixture
def persisted(rows, monkeypatch):
    """The DataFrames that are persisted during a test."""
    frames, persist = [], type(rows).persist
    monkeypatch.setattr(type(rows), "persist", lambda df: frames.append(df) or persist(df))
    return frames


@pytest.fixture
def no_caching(rows, monkeypatch):
    def refuse(*_):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported.")

    monkeypatch.setattr(type(rows), "persist", refuse)
    monkeypatch.setattr(type(rows), "unpersist", refuse)


def margins(model):
    return PROBLEM.x @ model.coefficients.toArray() + model.intercept


def decisions(model, df):
    return [row.prediction for row in model.transform(df).orderBy("id").select("prediction").collect()]


def vectors(spark, *values):
    return spark.createDataFrame(
        [(0, Vectors.dense(PROBLEM.x[0])), *enumerate(values, 1)], ["id", "features"]
    )


def test_distributed_passes_reach_the_optimum_that_the_client_finds_alone(rows, model, persisted):
    cold = FairLogisticRegression(**ZERO_COVARIANCE, warmStartRows=0).fit(rows)
    assert cold.summary.converged
    np.testing.assert_allclose(margins(cold), margins(model), atol=1e-4)
    assert np.abs(PROBLEM.covariance_rows()[0] @ cold.coefficients.toArray()).max() < 1e-8
    expected = PROBLEM.objective(cold.coefficients.toArray(), cold.intercept, "logistic", 1e-4)
    assert cold.summary.objective == pytest.approx(expected, rel=1e-9)
    assert [df.storageLevel.useMemory for df in persisted] == [False]


def test_an_impact_ratio_is_met_by_distributed_passes(rows, model):
    fair = FairLogisticRegression(sensitiveCols=["group"], minImpactRatio=0.9, warmStartRows=0).fit(rows)
    assert PROBLEM.ratio(np.array(decisions(fair, rows))) >= 0.9


def test_every_other_kind_of_goal_is_met(rows):
    estimator = FairLogisticRegression(sensitiveCols=["group"])
    goals = [
        {estimator.covarianceBound: float("inf")},
        {estimator.covarianceFactor: 0.5},
        {estimator.maxLossIncrease: 0.01},
        {estimator.minImpactRatio: 0.9, estimator.selectionRate: 0.3},
        {estimator.minImpactRatio: 0.9, estimator.parity: "opportunity"},
    ]
    free, halved, cheap, budget, opportunity = estimator.fit(rows, goals)
    covariance = PROBLEM.covariance_rows()[0][0]
    assert covariance @ halved.coefficients == pytest.approx(covariance @ free.coefficients / 2)
    assert 1.005 < cheap.summary.objective / free.summary.objective <= 1.01 + 1e-9
    chosen = np.array(decisions(budget, rows))
    assert chosen.mean() == pytest.approx(0.3, abs=0.005) and PROBLEM.ratio(chosen) >= 0.9
    assert PROBLEM.ratio(margins(opportunity) > 0, label=1) >= 0.9


@pytest.mark.parametrize(
    ("estimator", "mllib"),
    [
        (FairLogisticRegression, LogisticRegressionModel),
        (FairLinearSVC, LinearSVCModel),
        (FairHingeClassifier, LinearSVCModel),
    ],
)
def test_each_classifier_and_its_mllib_export_decide_as_numpy_does(estimator, mllib, rows, tmp_path):
    fitted = estimator(**ZERO_COVARIANCE).fit(rows)
    fitted.saveAsMLlib(tmp_path / "export")
    expected = (margins(fitted) > 0).tolist()
    assert decisions(fitted, rows) == expected == decisions(mllib.load(str(tmp_path / "export")), rows)


def test_dense_and_sparse_rows_get_their_margins_and_probabilities(rows, model):
    scored = model.transform(rows.select("id", "features")).orderBy("id").collect()
    assert scored[0].__fields__ == ["id", "features", "rawPrediction", "probability", "prediction"]
    np.testing.assert_allclose([row.rawPrediction[1] for row in scored], margins(model), atol=1e-12)
    np.testing.assert_allclose([row.probability[0] for row in scored], 1 / (1 + np.exp(margins(model))))


def test_sparse_rows_with_few_values_or_none_are_scored(spark, model):
    values = [Vectors.sparse(5, [], []), Vectors.sparse(5, [1, 4], [2.0, -3.0])]
    scored = model.transform(vectors(spark, *values)).orderBy("id").collect()[1:]
    assert [row.rawPrediction[1] for row in scored] == pytest.approx([model.predictRaw(v)[1] for v in values])


UNREADABLE = [None, Vectors.dense([np.nan, 0, 0, 0, 0]), Vectors.sparse(5, [2], [np.inf])]


@pytest.mark.parametrize(
    ("value", "found"), [*zip(UNREADABLE, ["a null vector", "a NaN", "a NaN"], strict=True)]
)
def test_an_unreadable_row_stops_scoring(spark, model, value, found):
    with pytest.raises(PySparkException, match=f"cannot score column 'features': a row has {found}"):
        decisions(model, vectors(spark, value))


def test_skipped_rows_get_no_decision(spark, model):
    lenient = model.copy({model.handleInvalid: "skip"})
    first, *others = lenient.transform(vectors(spark, *UNREADABLE)).orderBy("id").collect()
    assert first.prediction == (margins(model)[0] > 0)
    assert [row[2:] for row in others] == [(None, None, None)] * 3


@pytest.mark.parametrize("value", [Vectors.dense([1.0] * 4), Vectors.sparse(6, [0], [1.0])])
def test_a_vector_of_another_size_is_never_skipped(spark, model, value):
    with pytest.raises(PySparkException, match="size is not the model's 5"):
        decisions(model.copy({model.handleInvalid: "skip"}), vectors(spark, value))


def test_a_stream_is_scored(spark, rows, model, tmp_path):
    rows.write.parquet(str(tmp_path / "in"))
    stream = model.transform(spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in")))
    writer = stream.writeStream.trigger(availableNow=True).option("checkpointLocation", str(tmp_path / "log"))
    writer.start(str(tmp_path / "out")).awaitTermination()
    scored = spark.read.parquet(str(tmp_path / "out")).orderBy("id").collect()
    assert [row.prediction for row in scored] == (margins(model) > 0).tolist()


def test_bad_training_rows_are_named_and_the_cache_is_released(rows, persisted):
    estimator = FairLogisticRegression(**ZERO_COVARIANCE)
    with pytest.raises(InvalidInputError, match="'label' has 3 invalid rows, with values such as 2"):
        estimator.fit(rows.withColumn("label", F.when(F.col("id") < 3, 2).otherwise(F.col("label"))))
    with pytest.raises(InvalidInputError, match=r"(?i)no rows"):
        estimator.fit(rows.limit(0))
    assert [df.storageLevel.useMemory for df in persisted] == [False, False]


def test_audits_the_evaluator_and_reasons_agree_with_numpy(rows, model):
    scored, favorable = model.transform(rows), margins(model) > 0
    explanation = explain(scored, controls="label", sensitive="group")
    assert (explanation.adjusted.low < explanation.adjusted.high).all()
    for result in (audit(scored, sensitive=["group"], label="label"), model.evaluate(rows), explanation):
        np.testing.assert_allclose(result.groups.sort_values("group").rate, PROBLEM.rates(favorable, "group"))
    ranked = audit(scored, sensitive="group", label="label", score="rawPrediction", favorable_score="high")
    assert ranked.overall["median_score"] == pytest.approx(np.median(margins(model)))
    assert 0.5 < ranked.overall["auc"] < 1
    assert FairnessEvaluator(sensitiveCols=["group"]).evaluate(scored) == pytest.approx(
        PROBLEM.ratio(favorable)
    )
    # At this cut-off the average row passes, so shortfalls are from it. A large one is always principal.
    lenient = model.copy().setThreshold(0.25)
    effects = (PROBLEM.x - model.featureMeans) * model.coefficients.toArray()
    denied = add_reasons(lenient, lenient.transform(rows), top=1).where("prediction = 0").collect()
    plain = [row for row in denied if min(effects[row.id]) < min(np.sort(effects[row.id])[1] - 0.01, -0.4)]
    assert plain and all(row.reasons == [f"features[{effects[row.id].argmin()}]"] for row in plain)


def test_a_cards_points_and_reasons_are_those_of_its_table(spark, tmp_path):
    card = CARDS["probability"]
    outcomes = transformed(card, frame(spark, ROWS, tmp_path))
    assert words_only(outcomes) == [by_hand(card, row) for row in ROWS.to_pylist()]


def test_a_scorecard_is_fitted_saved_and_compared_with_its_champion(spark, tmp_path):
    table, params = applicants(1000), {**PARAMS, "championCol": "hidden", "covarianceFactor": 0.5}
    df = spark.createDataFrame(table).repartition(2)
    FairScorecard(**params).fit(df).save(str(tmp_path / "card"))
    model = FairScorecardModel.load(str(tmp_path / "card"))
    scored = model.transform(df).orderBy("id").select("points", "prediction").toPandas()
    np.testing.assert_allclose(
        scored.points, points_by_hand(fit_locally(table, **params).card, table), atol=0.1
    )
    assert model.compareWithChampion(df).model["selection_rate"] == pytest.approx(scored.prediction.mean())


def test_kernel_features_reproduce_the_kernel_on_their_landmarks(spark, rows):
    kernel = KernelFeatures(numLandmarks=6, gamma=0.2, standardization=False).fit(rows)
    mapped = kernel.transform(vectors(spark, *kernel.landmarks)).orderBy("id").collect()[1:]
    points = np.array([landmark.toArray() for landmark in kernel.landmarks])
    features = np.array([row.kernelFeatures.toArray() for row in mapped])
    expected = np.exp(-0.2 * cdist(points, points, "sqeuclidean"))
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-6)


def test_a_trade_off_meets_each_of_its_ratios(rows):
    path = tradeoff(FairLogisticRegression(sensitiveCols=["group"]), rows, rows, ratios=[0.7, 0.9])
    loose, tight = (PROBLEM.ratio(margins(fitted) > 0) for fitted in path.models)
    assert 0.7 <= loose < 0.9 <= tight


def test_a_model_is_saved_replaced_only_on_request_and_loaded(rows, model, tmp_path):
    path = str(tmp_path / "model")
    model.copy({model.predictionCol: "old"}).save(path)
    with pytest.raises(InvalidInputError, match="already exists"):
        model.save(path)
    assert FairLogisticRegressionModel.load(path).getPredictionCol() == "old"
    model.write().overwrite().save(path)
    loaded = FairLogisticRegressionModel.load(path)
    assert decisions(loaded, rows) == decisions(model, rows) and str(loaded.summary) == str(model.summary)
    with pytest.raises(InvalidInputError, match="holds no whole saved stage"):
        FairLogisticRegressionModel.load(str(tmp_path / "nothing"))


def test_a_pipeline_is_fitted_saved_replaced_and_loaded(spark, model, tmp_path):
    names, path = list("abcde"), str(tmp_path / "pipeline")
    table = pd.DataFrame(PROBLEM.x, columns=names).assign(label=PROBLEM.y, **PROBLEM.sensitive)
    df = spark.createDataFrame(table.rename_axis("id").reset_index())
    stages = [
        VectorAssembler(inputCols=names, outputCol="features"),
        FairLogisticRegression(**ZERO_COVARIANCE),
    ]
    fitted = Pipeline(stages=stages).fit(df)
    fitted.save(path)
    fitted.write().overwrite().save(path)
    loaded = PipelineModel.load(path)
    assert loaded.stages[1].featureNames == names
    assert decisions(loaded, df.drop("group")) == (margins(model) > 0).tolist()


def test_a_fit_needs_no_cache(rows, model, no_caching, caplog):
    with caplog.at_level(logging.INFO, "spark_fair"):
        uncached = FairLogisticRegression(**ZERO_COVARIANCE, warmStartRows=0).fit(rows)
    assert caplog.text.count("refuses to cache") == 1
    np.testing.assert_allclose(margins(uncached), margins(model), atol=1e-4)


CHANGES = {
    "fewer rows": lambda table: table[:-1],
    "a feature": lambda table: table.assign(x=table.x + 0.01 * (table.index == 0)),
    "the labels": lambda table: table.assign(label=1 - table.label),
    "a new group": lambda table: table.assign(group=table.group.mask(table.index < 50, "g9")),
    "the groups": lambda table: table.assign(group=table.group.to_numpy()[::-1]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_rows_that_change_between_uncached_passes_are_refused(spark, no_caching, change, tmp_path):
    table = pd.DataFrame({"x": PROBLEM.x[:, 0], "label": PROBLEM.y, **PROBLEM.sensitive})
    file = tmp_path / "rows.csv"
    table.to_csv(file, index=False)
    df = spark.read.csv(str(file), "x double, label double, group string", header=True)
    df = VectorAssembler(inputCols=["x"], outputCol="features").transform(df)
    with (
        after_pass(1, lambda: CHANGES[change](table).to_csv(file, index=False)),
        pytest.raises(InvalidInputError, match="changed between two passes"),
    ):
        FairLogisticRegression(**ZERO_COVARIANCE, warmStartRows=0).fit(df)


def test_large_sums_arrive_whole_and_are_merged_on_the_executors(spark, monkeypatch):
    floats = 1_500_000
    route = ConnectRoute(spark.range(100, numPartitions=3), depth=2)
    monkeypatch.setattr(route, "result_bytes", 8 * floats)

    def task(batches):
        return np.arange(floats) * float(sum(batch.num_rows for batch in batches))

    # The first pass learns that there are three tasks, so the second merges them.
    for _ in range(2):
        assert np.array_equal(route.total(task, floats, ""), 100.0 * np.arange(floats))
    route.release()


def test_executors_without_scipy_are_named(spark, rows):
    python = os.environ["PYTHON_WITHOUT_SCIPY"]
    spark.conf.set("spark.sql.execution.pyspark.python", python)
    try:
        with pytest.raises(SparkFairError, match=f"on the executors: scipy. Their Python is {python}"):
            FairLogisticRegression(**ZERO_COVARIANCE).fit(rows)
    finally:
        spark.conf.unset("spark.sql.execution.pyspark.python")


def test_the_regressors_and_the_new_audits_fit_score_and_load(spark, tmp_path):
    table = policies(3000)
    df = VectorAssembler(inputCols=["age", "power"], outputCol="features").transform(
        spark.createDataFrame(table)
    )
    shared = {"labelCol": "claims", "exposureCol": "years", "family": "poisson", "sensitiveCols": ["sex"]}
    for estimator in (
        FairGeneralizedLinearRegression(),
        FairRatingTable(inputCols=["age", "power", "region"]),
    ):
        model, path = estimator.setParams(**shared).fit(df), str(tmp_path / estimator.uid)
        model.save(path)
        means = type(model).load(path).evaluate(df).groups["mean"]
        assert means.min() / means.max() == pytest.approx(0.95, abs=1e-6)
    within = audit(
        df.selectExpr("*", "int(claims = 0) AS safe"), sensitive="sex", decision="safe", within="region"
    )
    assert within.strata.count() == 6
