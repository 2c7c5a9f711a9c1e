"""The models as `pyspark.ml` stages: scoring, saving and tuning."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import StandardScaler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from scipy.special import expit

from spark_fair.classification import (
    FairHingeClassifier,
    FairLinearSVC,
    FairLinearSVCModel,
    FairLogisticRegression,
    FairLogisticRegressionModel,
)
from spark_fair.engine.spark_data import SparkData
from spark_fair.errors import InvalidInputError, SparkFairWarning
from tests.models.small_driver import objective_on_150_megabytes
from tests.problems import FREE
from tests.shared_data import ROOT


def test_transform_and_the_single_row_methods_follow_the_formula(rows, model, problem):
    scored = model.transform(rows.drop("group", "label")).orderBy("id").collect()
    margins = problem.x @ model.coefficients.toArray() + model.intercept
    assert np.array([row.rawPrediction for row in scored]) == pytest.approx(
        np.column_stack([-margins, margins])
    )
    assert [row.probability[1] for row in scored] == pytest.approx(expit(margins))
    assert [row.prediction for row in scored] == list(margins > 0)
    for row in scored[:20]:
        assert model.predict(row.features) == row.prediction
        assert model.predictRaw(row.features).toArray() == pytest.approx(row.rawPrediction.toArray())
        assert model.predictProbability(row.features).toArray() == pytest.approx(row.probability.toArray())


def test_transform_starts_no_python_worker_and_replaces_no_column(rows, model):
    scored = model.transform(rows)
    assert "Python" not in scored._jdf.queryExecution().executedPlan().toString()
    assert scored.columns == [*rows.columns, "rawPrediction", "probability", "prediction"]
    with pytest.raises(InvalidInputError, match="'rawPrediction' already exists"):
        model.transform(scored)


def test_a_score_at_the_threshold_is_not_above_it_and_a_moved_threshold_warns(rows, model):
    first = model.transform(rows).first()
    with pytest.warns(SparkFairWarning, match="fairness counted, at 0.5"):
        moved = model.copy().setThreshold(first.probability[1])
    with pytest.warns(SparkFairWarning, match="fairness counted, at 0.5"):
        assert moved.transform(rows).where(f"id = {first.id}").first().prediction == 0


def test_decisions_follow_the_probabilities_shown_and_a_tiny_one_keeps_its_digits(spark, model):
    direction = model.coefficients.toArray() / model.coefficients.norm(2) ** 2
    margins = np.linspace(-90, 5, 96)
    vectors = [(Vectors.dense((margin - model.intercept) * direction),) for margin in margins]
    people = spark.createDataFrame(vectors, ["features"])
    shown = np.array([row.probability[1] for row in model.transform(people).collect()])
    assert shown == pytest.approx(expit(margins), rel=1e-9, abs=0)
    for threshold in shown[[10, 82, 84, 86, 88]]:
        with pytest.warns(SparkFairWarning, match="fairness counted"):
            scored = model.copy().setThreshold(threshold).transform(people)
        assert [row.prediction for row in scored.collect()] == list(shown > threshold)


def test_evaluate_audits_with_the_models_own_settings(rows, model):
    groups = model.evaluate(model.transform(rows)).groups
    columns = ["group", "count", "selected", "rate", "impact_ratio"]
    pd.testing.assert_frame_equal(groups[columns], model.summary.groups[columns])
    absent = model.evaluate(rows.where("group != 'g2'").drop("label")).groups
    assert list(absent.finding[absent.group == "g2"]) == ["undefined"]


@pytest.mark.parametrize("estimator_class", [FairLogisticRegression, FairHingeClassifier, FairLinearSVC])
def test_stages_and_summaries_survive_saving(rows, tmp_path, estimator_class):
    estimator = estimator_class(
        sensitiveCols=["group"],
        covarianceBound={"group": np.inf},
        minImpactRatio=0.7,
        selectionRate=0.3,
        parity="odds",
        **FREE,
    )
    estimator.save(str(tmp_path / "estimator"))
    model = estimator_class.load(str(tmp_path / "estimator")).fit(rows)
    model.save(str(tmp_path / "model"))
    loaded = type(model).load(str(tmp_path / "model"))

    assert (loaded.uid, loaded.getCovarianceBound()) == (estimator.uid, {"group": np.inf})
    assert loaded.extractParamMap() == model.extractParamMap()
    assert str(loaded.summary) == str(model.summary)
    pd.testing.assert_frame_equal(loaded.summary.parityGroups, model.summary.parityGroups)
    json.dumps(loaded.summary.to_dict(), allow_nan=False)
    assert_df_equality(loaded.transform(rows), model.transform(rows))


def test_saving_never_replaces_unasked_and_loading_checks_what_it_finds(model, tmp_path):
    path = str(tmp_path / "model")
    model.save(path)
    with pytest.raises(InvalidInputError, match="already exists"):
        model.save(path)
    model.copy().setPredictionCol("verdict").write().overwrite().save(path)
    assert FairLogisticRegressionModel.load(path).getPredictionCol() == "verdict"
    assert os.listdir(tmp_path) == ["model"]
    with pytest.raises(InvalidInputError, match="not a FairLinearSVCModel"):
        FairLinearSVCModel.load(path)
    with pytest.raises(InvalidInputError, match="no whole saved stage"):
        FairLinearSVCModel.load(str(tmp_path / "nothing"))


def test_fit_multiple_caches_once_and_matches_separate_fits(rows, problem, monkeypatch):
    opened, enter = [], SparkData.__enter__
    monkeypatch.setattr(SparkData, "__enter__", lambda self: opened.append(self) or enter(self))
    estimator = FairLogisticRegression(sensitiveCols=["group"], weightCol="weight")
    with pytest.warns(SparkFairWarning, match="Set minImpactRatio"):
        models = estimator.fit(rows, [{estimator.covarianceFactor: factor} for factor in (0.9, 0.4)])
    assert len(opened) == 1
    expected = [problem.fit(covariance_factor=factor).objective for factor in (0.9, 0.4)]
    assert [model.summary.objective for model in models] == pytest.approx(expected, rel=1e-6)


def pipeline():
    classifier = FairLogisticRegression(featuresCol="scaled", sensitiveCols=["group"], **FREE)
    return Pipeline(stages=[StandardScaler(inputCol="features", outputCol="scaled"), classifier]), classifier


@pytest.mark.slow
@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("tuner", [CrossValidator, TrainValidationSplit])
def test_tuners_find_that_a_looser_goal_ranks_better(spark, rows, tuner, in_pipeline):
    whole, classifier = pipeline()
    estimator = whole if in_pipeline else classifier.setFeaturesCol("features")
    grid = ParamGridBuilder().addGrid(classifier.minImpactRatio, [0.9, 0.3]).build()
    options = {"numFolds": 2} if tuner is CrossValidator else {}
    evaluator = BinaryClassificationEvaluator()
    tuned = tuner(
        estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator, parallelism=2, seed=1, **options
    )
    best = tuned.fit(rows).bestModel
    assert (best.stages[-1] if in_pipeline else best).getMinImpactRatio() == 0.3
    assert "spark_fair" not in spark.sparkContext._jsc.getPersistentRDDs().toString()
    assert "spark_fair" not in str(os.listdir(spark.sparkContext._temp_dir))


@pytest.mark.deployment
def test_a_new_process_loads_a_pipeline_and_fits_far_more_than_its_memory_holds(spark, rows, tmp_path):
    fitted = pipeline()[0].fit(rows)
    fitted.save(str(tmp_path / "model"))
    rows.write.parquet(str(tmp_path / "rows"))
    command = [sys.executable, "-m", "tests.models.small_driver", str(tmp_path)]
    small = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    selected, objective = small.stdout.split()

    assert int(selected) == fitted.stages[-1].summary.groups.selected.sum()
    assert "Persisting block" in small.stderr
    assert float(objective) == pytest.approx(objective_on_150_megabytes(spark), rel=1e-6)
