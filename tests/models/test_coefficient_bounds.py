import math

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import Matrices, Vectors
from sklearn.metrics import roc_auc_score

from spark_fair.classification import (
    FairHingeClassifier,
    FairLinearSVC,
    FairLogisticRegression,
    FairLogisticRegressionModel,
)
from spark_fair.core.settings import Learner
from spark_fair.errors import InvalidInputError, UnmetGoalError
from spark_fair.models.shared import summary
from spark_fair.models.shared.summary import FairTrainingSummary
from tests.problems import reversible

pytestmark = pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")

NAMES = ["savings", "income", "debt", "tenure"]


@pytest.fixture(scope="module")
def problem():
    return reversible()


@pytest.fixture(scope="module")
def frame(spark, problem):
    df = problem.frame(spark, 2)
    df = df.withColumns({name: vector_to_array("features")[i] for i, name in enumerate(NAMES)}).drop(
        "features"
    )
    return VectorAssembler(inputCols=NAMES, outputCol="features").transform(df).localCheckpoint()


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [
        {"elasticNetParam": 0.7, "regParam": 0.15},
        {"elasticNetParam": 1.0, "regParam": 0.02, "standardization": False},
        {
            "regParam": 0.01,
            "lowerBoundsOnCoefficients": Matrices.dense(1, 4, [0, 0.4, 0, -math.inf]),
            "upperBoundsOnCoefficients": Matrices.dense(1, 4, [0.3, math.inf, math.inf, math.inf]),
        },
    ],
    ids=["elastic net", "lasso in raw units", "bounds"],
)
def test_without_a_goal_the_optimum_is_mllibs(frame, params):
    expected = LogisticRegression(tol=1e-10, **params).fit(frame)
    model = FairLogisticRegression(covarianceBound=math.inf, **params).fit(frame)
    assert model.summary.objective == pytest.approx(expected.summary.objectiveHistory[-1], rel=1e-6)
    assert model.coefficients.toArray() == pytest.approx(expected.coefficients.toArray(), abs=1e-4)
    assert list(model.coefficients.toArray() == 0) == list(expected.coefficients.toArray() == 0)


def test_the_summary_shows_a_reversed_sign_and_both_aucs(frame, problem):
    free = FairLogisticRegression(covarianceBound=math.inf).fit(frame).coefficients.toArray()
    model = FairLogisticRegression(sensitiveCols=["group"], covarianceBound=0.02).fit(frame)
    summary, table = model.summary, model.summary.coefficientTable
    assert list(table.feature) == NAMES and list(table.reversed) == [False, True, False, False]
    assert list(table.coefficient) == list(model.coefficients) and summary.numReversed == 1
    assert list(table.unconstrained) == pytest.approx(free, abs=1e-4)
    assert "reverses the sign of income" in str(summary)
    assert summary.areaUnderROC == pytest.approx(
        roc_auc_score(problem.y, problem.x @ table.coefficient), abs=2e-5
    )
    assert summary.unconstrainedAreaUnderROC == pytest.approx(
        roc_auc_score(problem.y, problem.x @ free), abs=2e-5
    )

    added = ("coefficientTable", "numReversed", "areaUnderROC", "unconstrainedAreaUnderROC")
    older = FairTrainingSummary({key: value for key, value in summary.to_dict().items() if key not in added})
    assert older.areaUnderROC is None and older.coefficientTable.empty and "reverses" not in str(older)


def test_a_wide_models_table_keeps_the_reversed_and_the_largest(problem, monkeypatch):
    monkeypatch.setattr(summary, "MOST_FEATURES_LISTED", 2)
    table, reversed_count = summary.coefficient_table(problem.fit(Learner(), covariance_bound=0.02), None)
    assert (list(table.feature), reversed_count) == (["feature 1", "feature 2"], 1)


@pytest.mark.parametrize("kind", [FairLogisticRegression, FairLinearSVC, FairHingeClassifier])
def test_kept_signs_and_bounds_by_name_or_position_give_one_model_with_an_exact_zero(frame, kind):
    fair = kind(sensitiveCols=["group"], covarianceBound=0.02)
    lower = fair.lowerBoundsOnCoefficients
    maps = [{fair.keepSigns: True}, {lower: {"income": 0}}, {lower: [-math.inf, 0, -math.inf, -math.inf]}]
    models = fair.fit(frame, maps)
    assert [(model.coefficients[1], model.summary.numReversed) for model in models] == [(0, 0)] * 3
    assert [m.summary.objective for m in models] == pytest.approx([models[0].summary.objective] * 3, rel=2e-6)


def test_bounds_that_contradict_the_goal_raise_or_give_a_model_that_saves_them(frame, tmp_path):
    lower, upper = Matrices.dense(1, 4, [0.5, 0.2, 0, 0]), {"debt": 0, "tenure": 0}
    fair = FairLogisticRegression(
        sensitiveCols=["group"],
        covarianceBound=0.01,
        lowerBoundsOnCoefficients=lower,
        upperBoundsOnCoefficients=upper,
    )
    with pytest.raises(UnmetGoalError, match=r"contradict the goal.*debt, tenure"):
        fair.fit(frame)
    fair.setOnUnmetGoal("warn").fit(frame).save(str(tmp_path / "model"))
    loaded = FairLogisticRegressionModel.load(str(tmp_path / "model"))
    assert (loaded.getLowerBoundsOnCoefficients(), loaded.getUpperBoundsOnCoefficients()) == (lower, upper)
    assert not loaded.summary.goalMet and list(loaded.summary.coefficientTable.feature) == NAMES


@pytest.mark.parametrize(
    "value", [0, "0,1", [], [0, math.nan], [math.inf], [[0], [1]], Matrices.dense(2, 1, [0, 0]), {"a": None}]
)
def test_a_value_that_is_no_row_of_bounds_is_refused_when_it_is_set(value):
    with pytest.raises(InvalidInputError, match="lowerBoundsOnCoefficients is"):
        FairLinearSVC(lowerBoundsOnCoefficients=value)


@pytest.mark.parametrize(
    "value",
    [
        np.array([0, 1]),
        (0, 1.0),
        [[0, 1]],
        Vectors.sparse(2, {1: 1}),
        Matrices.sparse(1, 2, [0, 0, 1], [0], [1]),
    ],
)
def test_any_row_of_numbers_becomes_mllibs_matrix(value):
    assert FairLinearSVC(upperBoundsOnCoefficients=value).getUpperBoundsOnCoefficients() == Matrices.dense(
        1, 2, [0, 1]
    )


def test_bounds_that_do_not_fit_the_features_are_refused_by_name(spark, frame, problem):
    for df, lower, message in [
        (frame, {"incme": 0}, "names 'incme', which is not a feature. Did you mean 'income'"),
        (frame, {"debt": 2}, "coefficient of 'debt' is 2, above its upper bound of 1"),
        (frame.withMetadata("features", {"ml_attr": {"num_attrs": 4}}), {"debt": 0}, "records no names"),
    ]:
        fair = FairLinearSVC(
            sensitiveCols=["group"], lowerBoundsOnCoefficients=lower, upperBoundsOnCoefficients=[1] * 4
        )
        with pytest.raises(InvalidInputError, match=message):
            fair.fit(df)
    with pytest.raises(InvalidInputError, match="has no Param elasticNetParam"):
        FairHingeClassifier(elasticNetParam=0.5)
