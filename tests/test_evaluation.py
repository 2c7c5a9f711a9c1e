import json
import subprocess
import sys

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import SQLTransformer, VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F

from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import InvalidInputError, SparkFairWarning
from spark_fair.evaluation import FairnessEvaluator, is_larger_better, quality
from tests.audit.tables import frame, from_counts, from_pandas, random_people
from tests.shared_data import ROOT

PEOPLE = random_people(4).assign(p=lambda table: 1 / (1 + np.exp(-table.score)))


@pytest.fixture(scope="module")
def scored(spark):
    def vector(second):
        return array_to_vector(F.array(1 - F.col(second), second))

    return from_pandas(spark, PEOPLE).withColumns(
        {"probability": vector("p"), "rawPrediction": vector("score")}
    )


@pytest.mark.parametrize(
    ("params", "function", "larger_is_better"),
    [
        ({}, "demographic_parity_ratio", True),
        ({"parity": "opportunity"}, "equal_opportunity_ratio", True),
        ({"parity": "odds"}, "equalized_odds_ratio", True),
        ({"metricName": "parityGap"}, "demographic_parity_difference", False),
        ({"metricName": "opportunityGap"}, "equal_opportunity_difference", False),
        ({"metricName": "oddsGap"}, "equalized_odds_difference", False),
    ],
)
def test_fairness_metrics_agree_with_fairlearn(scored, params, function, larger_is_better):
    expected = getattr(pytest.importorskip("fairlearn.metrics"), function)(
        1 - PEOPLE.label,
        1 - PEOPLE.prediction.astype(int),
        sensitive_features=PEOPLE[["sex", "race"]],
        sample_weight=PEOPLE.weight,
    )
    evaluator = FairnessEvaluator(
        sensitiveCols=["sex", "race"],
        intersectional=True,
        favorableLabel=0,
        weightCol="weight",
        minGroupSize=0,
    ).setParams(**params)
    assert evaluator.evaluate(scored) == pytest.approx(expected)
    assert evaluator.isLargerBetter() == larger_is_better


@pytest.mark.parametrize(
    ("metric", "function", "output", "options"),
    [
        ("accuracy", "accuracy_score", "prediction", {}),
        ("precision", "precision_score", "prediction", {"pos_label": 0}),
        ("areaUnderROC", "roc_auc_score", "score", {}),
        ("logLoss", "log_loss", "p", {}),
    ],
)
def test_quality_metrics_agree_with_scikit_learn(scored, metric, function, output, options):
    expected = getattr(pytest.importorskip("sklearn.metrics"), function)(
        PEOPLE.label, PEOPLE[output], sample_weight=PEOPLE.weight, **options
    )
    evaluator = FairnessEvaluator(metricName=metric, favorableLabel=0, weightCol="weight")
    assert evaluator.evaluate(scored) == pytest.approx(expected)
    assert is_larger_better(metric) == (metric != "logLoss")


@pytest.mark.parametrize("metric", ["accuracy", "logLoss"])
def test_a_candidate_that_misses_the_ratio_ranks_below_any_that_meets_it_and_by_its_shortfall(spark, metric):
    evaluator = FairnessEvaluator(
        metricName=metric, sensitiveCols=["group"], minImpactRatio=0.8, probabilityCol="p"
    )

    def goodness(selected, label):
        df = from_counts(spark, {"a": (75, 100), "b": (selected, 100)})
        value = evaluator.evaluate(df.selectExpr("*", "prediction p", f"{label} label"))
        return value if evaluator.isLargerBetter() else -value

    met_but_always_wrong = goodness(60, "1 - prediction")
    assert met_but_always_wrong > goodness(59, "prediction") > goodness(30, "prediction")


@pytest.mark.parametrize(
    ("counts", "params", "cause"),
    [
        ({"a": (0, 40), "b": (0, 40)}, {}, "no one received"),
        ({"a": (20, 40)}, {"metricName": "accuracy", "minImpactRatio": 0.8}, "no other group"),
        ({"a": (20, 40), "b": (0, 40)}, {"metricName": "opportunityGap"}, "undefined for b"),
        ({"a": (0, 40)}, {"metricName": "precision"}, "no one is selected"),
    ],
)
def test_an_undefined_metric_warns_and_ranks_last_rather_than_being_nan(spark, counts, params, cause):
    evaluator = FairnessEvaluator(sensitiveCols=["group"], labelCol="prediction", **params)
    with pytest.warns(SparkFairWarning, match=cause):
        value = evaluator.evaluate(from_counts(spark, counts))
    assert value == (-1e9 if evaluator.isLargerBetter() else 1e9)


def test_a_candidate_that_rejects_everyone_does_not_win_a_search(scored):
    decide = SQLTransformer()
    rules = [f"select *, double(score > {cutoff}) prediction from __THIS__" for cutoff in (99, 1)]
    search = CrossValidator(
        estimator=Pipeline(stages=[decide]),
        estimatorParamMaps=ParamGridBuilder().addGrid(decide.statement, rules).build(),
        evaluator=FairnessEvaluator(sensitiveCols=["sex"]),
        numFolds=2,
        seed=1,
    )
    with pytest.warns(SparkFairWarning, match="ranks last"):
        tuned = search.fit(scored.select("sex", "score"))
    assert tuned.bestModel.stages[0].getStatement() == rules[1]


def test_quality_leaves_out_incomplete_rows_with_a_warning_and_is_none_when_undefined(spark):
    df = frame(spark, [(1, 1), (1, 0), (None, 1), (1, float("nan"))], "label int, prediction double")
    with pytest.warns(SparkFairWarning, match="leaves out 2 of the rows"):
        assert quality(df, "accuracy") == 0.5
    assert quality(df.limit(2), "areaUnderROC", score="prediction") is None


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"metricName": "f1"}, "metricName is 'f1'. Set it to 'impactRatio'"),
        ({}, "Set sensitiveCols"),
        ({"sensitiveCols": ["sex"], "parity": "equal"}, "parity is 'equal'"),
        ({"metricName": "logLoss", "probabilityCol": "score"}, "'score' must be a probability"),
        ({"metricName": "accuracy", "labelCol": "weight"}, "'weight' must be 0 or 1, but in 600 of the rows"),
        ({"metricName": "accuracy", "weightCol": "score"}, "weight 'score' must be finite and 0 or more"),
    ],
)
def test_bad_settings_and_data_are_refused(scored, params, message):
    with pytest.raises(InvalidInputError, match=message):
        FairnessEvaluator(**params).evaluate(scored)


def test_every_param_can_be_set_saved_and_read_back(spark, tmp_path):
    values = {param.name: param.name for param in FairnessEvaluator().params} | {
        "metricName": "accuracy",
        "parity": "odds",
        "sensitiveCols": ["sex"],
        "groupProbabilityCols": {"race": ["p_a", "p_b"]},
        "referenceGroups": {"sex": "M"},
        "intersectional": True,
        "minImpactRatio": 0.9,
        "favorableLabel": 0,
        "minGroupSize": 5,
    }

    def method(stage, verb, name):
        return getattr(stage, verb + name[0].upper() + name[1:])

    evaluator = FairnessEvaluator()
    for name, value in values.items():
        assert method(evaluator, "set", name)(value) is evaluator
    evaluator.save(str(tmp_path / "evaluator"))
    loaded = FairnessEvaluator.load(str(tmp_path / "evaluator"))
    assert {name: method(loaded, "get", name)() for name in values} == values


LOAD_AND_EVALUATE = """
import json, sys
from pyspark.ml.tuning import CrossValidatorModel
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
tuned = CrossValidatorModel.load(sys.argv[1] + "/tuned")
value = tuned.getEvaluator().evaluate(tuned.transform(spark.read.parquet(sys.argv[1] + "/rows")))
grid = [list(params.values()) for params in tuned.getEstimatorParamMaps()]
print(json.dumps([value, tuned.avgMetrics, grid, tuned.getEstimator().getSensitiveCols()]))
"""


@pytest.mark.deployment
def test_a_tuned_fair_model_is_saved_and_loaded_in_a_new_process(scored, tmp_path):
    assembler = VectorAssembler(inputCols=["score", "male"], outputCol="features")
    rows = assembler.transform(scored.selectExpr("sex", "label", "score", "sex = 'M' male"))
    estimator = FairLogisticRegression(sensitiveCols=["sex"], minImpactRatio=0.9)
    evaluator = FairnessEvaluator(metricName="accuracy", sensitiveCols=["sex"], minImpactRatio=0.6)
    grid = ParamGridBuilder().addGrid(estimator.regParam, [0.001, 0.1]).build()
    search = CrossValidator(
        estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, seed=1
    )
    tuned = search.setParallelism(2).fit(rows)
    tuned.save(str(tmp_path / "tuned"))
    rows.write.parquet(str(tmp_path / "rows"))

    output = subprocess.check_output([sys.executable, "-c", LOAD_AND_EVALUATE, tmp_path], cwd=ROOT, text=True)
    accuracy = MulticlassClassificationEvaluator(metricName="accuracy").evaluate(tuned.transform(rows))
    expected = [pytest.approx(accuracy), tuned.avgMetrics, [[0.001], [0.1]], ["sex"]]
    assert json.loads(output.splitlines()[-1]) == expected


def decisions_by_group(spark, **selected_of):
    rows = [(group, float(i < hits)) for group, (hits, count) in selected_of.items() for i in range(count)]
    return spark.createDataFrame(rows, ["group", "prediction"])


def test_a_small_favored_group_beside_one_large_group_is_no_perfect_score(spark):
    df = decisions_by_group(spark, a=(24, 25), b=(30, 100))
    assert FairnessEvaluator(sensitiveCols=["group"]).evaluate(df) == pytest.approx(0.3 / 0.96)


def test_a_fold_that_lacks_a_group_of_another_fold_is_warned_of(spark):
    df, evaluator = (
        decisions_by_group(spark, a=(20, 40), b=(20, 40), c=(5, 40)),
        FairnessEvaluator(sensitiveCols=["group"]),
    )
    assert evaluator.evaluate(df) == 0.25
    with pytest.warns(SparkFairWarning, match="lack the group 'c'"):
        assert evaluator.evaluate(df.where("group != 'c'")) == 1
