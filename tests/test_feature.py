import cvxpy as cp
import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import types as T
from sklearn.metrics.pairwise import pairwise_kernels

from spark_fair.classification import FairLinearSVC
from spark_fair.errors import InvalidInputError
from spark_fair.feature import KernelFeatures
from tests.problems import Problem


def rings(rows, seed=0):
    """The label is 1 near the centre, where one group is more often found."""
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 2, rows)
    x = rng.normal(size=(rows, 2)) * (1 + 0.35 * group[:, None])
    y = np.linalg.norm(x, axis=1) + 0.1 * rng.normal(size=rows) < 1.35
    proxy = (group * (rng.random(rows) < 0.8))[:, None]
    return Problem(np.hstack([x, proxy]), y.astype(float), {"group": np.array(["a", "b"], object)[group]})


def values(df, name):
    return np.array([row[name].toArray() for row in sorted(df.select("id", name).collect())])


def vectors(spark, *rows):
    schema = T.StructType().add("id", "long").add("features", VectorUDT())
    return spark.createDataFrame(list(enumerate(rows)), schema).coalesce(1)


def kernel_svm(features, **params):
    classifier = FairLinearSVC(featuresCol="kernelFeatures", sensitiveCols=["group"], **params)
    return Pipeline(stages=[features, classifier])


def dual_svm(gram, y, z, reg_param, bound):
    """The optimum and the margins of the SVM with |cov(z, margin)| ≤ bound, from its Lagrangian dual."""
    count, signs = len(y), 2 * y - 1
    alpha, price = cp.Variable(count), cp.Variable()
    combination = cp.multiply(signs, alpha) - price * (z - z.mean()) / count
    gain = (
        cp.sum(alpha) - bound * cp.abs(price) - cp.quad_form(combination, cp.psd_wrap(gram)) / (2 * reg_param)
    )
    balance = signs @ alpha == 0
    problem = cp.Problem(cp.Maximize(gain), [alpha >= 0, alpha <= 1 / count, balance])
    problem.solve(cp.CLARABEL)
    assert abs(price.value) > 0.01, "the bound has to bind"
    return problem.value, gram @ combination.value / reg_param + balance.dual_value


@pytest.fixture(scope="module")
def small():
    return rings(120)


@pytest.fixture(scope="module")
def frame(spark, small):
    return small.frame(spark, 2, "mixed")


@pytest.fixture(scope="module")
def model(frame):
    return KernelFeatures(numLandmarks=10).fit(frame)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")
@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_with_every_row_a_landmark_the_pipeline_is_the_constrained_dual_svm(frame, small, kernel):
    features = KernelFeatures(kernel=kernel, gamma=0.5, degree=3, standardization=False)
    pipeline = kernel_svm(features, covarianceBound=0.02, regParam=0.01, standardization=False, tol=1e-8)
    fitted = pipeline.fit(frame)
    gram, z = pairwise_kernels(small.x, metric=kernel, gamma=0.5), small.indicators("group")[:, 0]
    optimum, margins = dual_svm(gram, small.y, z, 0.01, 0.02)
    assert fitted.stages[1].summary.objective == pytest.approx(optimum, rel=1e-5)
    np.testing.assert_allclose(values(fitted.transform(frame), "rawPrediction")[:, 1], margins, atol=5e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")
def test_where_no_line_separates_it_meets_the_ratio_more_accurately_and_survives_saving(spark, tmp_path):
    problem = rings(2000)
    rows = problem.frame(spark, 2)
    linear = FairLinearSVC(sensitiveCols=["group"], onUnmetGoal="warn").fit(rows)
    fitted = kernel_svm(KernelFeatures(numLandmarks=50)).fit(rows)
    assert fitted.stages[1].summary.unconstrainedImpactRatio < 0.75

    fitted.save(str(tmp_path / "pipeline"))
    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    decisions = values(loaded.transform(rows), "rawPrediction")[:, 1] > 0
    assert problem.ratio(decisions) >= 0.8
    assert np.mean(decisions == problem.y) == pytest.approx(fitted.stages[1].summary.accuracy)
    assert np.mean(decisions == problem.y) > linear.summary.accuracy + 0.2
    assert loaded.stages[0].landmarks == fitted.stages[0].landmarks


def test_the_estimator_saves_its_params(spark, tmp_path):
    KernelFeatures(kernel="polynomial").setDegree(2).save(str(tmp_path / "stage"))
    loaded = KernelFeatures.load(str(tmp_path / "stage"))
    assert (loaded.getKernel(), loaded.getDegree(), loaded.getGamma()) == ("polynomial", 2, None)


def test_landmarks_follow_the_seed_and_not_the_partitions_or_the_storage(spark, small, frame, model):
    assert KernelFeatures(numLandmarks=10).fit(small.frame(spark, 5)).landmarks == model.landmarks
    assert KernelFeatures(numLandmarks=10, seed=1).fit(frame).landmarks != model.landmarks
    assert {tuple(row.toArray()) for row in model.landmarks} < set(map(tuple, small.x))
    assert model.getGamma() == 1 / 3


def test_transform_keeps_the_other_columns_and_calls_python_once(frame, model):
    transformed = model.transform(frame)
    assert transformed.columns == [*frame.columns, "kernelFeatures"]
    assert transformed.schema["kernelFeatures"].metadata["ml_attr"]["num_attrs"] == 10
    assert transformed._jdf.queryExecution().executedPlan().toString().count("<lambda>(") == 1


BAD_ROWS = [None, Vectors.dense(1, np.nan, 0), Vectors.sparse(3, {1: np.inf})]


def test_bad_rows_are_refused_at_fit_or_skipped_with_null_outputs(spark):
    rows = vectors(spark, Vectors.dense(1, 2, 0), Vectors.sparse(3, {}), *BAD_ROWS)
    with pytest.raises(InvalidInputError, match="Column 'features' has 2 invalid rows"):
        KernelFeatures().fit(rows)
    skipping = KernelFeatures(handleInvalid="skip").fit(rows)
    assert len(skipping.landmarks) == 2
    assert [row.kernelFeatures is None for row in skipping.transform(rows).collect()] == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("row", "policy", "message"),
    [
        (None, "error", "a null vector"),
        (Vectors.dense(1, np.nan, 0), "error", "a NaN"),
        (Vectors.dense(1, 2), "skip", "size is not the model's 3"),
        (Vectors.sparse(9, {8: 1.0}), "skip", "size is not the model's 3"),
    ],
)
def test_a_bad_row_stops_a_transform(spark, model, row, policy, message):
    with pytest.raises(Exception, match=message):
        model.copy().setHandleInvalid(policy).transform(vectors(spark, row)).collect()


def test_unusable_input_is_refused_by_name(spark, frame):
    huge = vectors(spark, Vectors.dense(1e100), Vectors.dense(2e100))
    for params, rows, message in [
        ({"inputCol": "feature"}, frame, "inputCol names the column 'feature'"),
        ({"inputCol": "label"}, frame, "needs pyspark.ml vectors"),
        ({"outputCol": "label"}, frame, "already exists"),
        ({}, frame.where("id < 0"), "no rows"),
        ({}, vectors(spark, Vectors.dense(1), Vectors.dense(1, 2)), "differ in size"),
        ({"kernel": "polynomial", "gamma": 1, "standardization": False}, huge, "overflows"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            KernelFeatures(**params).fit(rows)


@pytest.mark.parametrize(
    "params", [{"kernel": "linear"}, {"gamma": 0}, {"numLandmarks": 10**6}, {"sigma": 1}]
)
def test_bad_params_are_refused_when_set(params):
    with pytest.raises(InvalidInputError, match=next(iter(params))):
        KernelFeatures(**params)
