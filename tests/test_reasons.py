from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import (
    Bucketizer,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
    StringIndexer,
    VectorAssembler,
)
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import InvalidInputError
from spark_fair.reasons import add_reasons
from tests.audit.tables import frame, from_pandas, random_people


def linear_model(coefficients, means, names=None, favorable=1, intercept=None):
    """What `add_reasons` reads from a model, with chosen numbers."""
    return SimpleNamespace(
        coefficients=Vectors.dense(coefficients),
        featureMeans=np.array(means, dtype=float),
        featureNames=names,
        intercept=-np.dot(coefficients, means) if intercept is None else intercept,
        summary=SimpleNamespace(
            numRows=10_000, coefficientTable=pd.DataFrame({"deviation": [1.0] * len(means)})
        ),
        hasParam=lambda name: False,
        getThreshold=lambda: 0.0,
        getFeaturesCol=lambda: "features",
        getPredictionCol=lambda: "prediction",
        getFavorableLabel=lambda: favorable,
    )


def decided(spark, rows):
    df = frame(spark, rows, "values array<double>, prediction double")
    return df.withColumn("features", F.when(F.col("values").isNotNull(), array_to_vector(F.col("values"))))


def reasons(*arguments, **options):
    return [row.reasons for row in add_reasons(*arguments, **options).select("reasons").collect()]


NAMES = ["income", "debt", "job=clerk", "job=nurse"]
MODEL = linear_model([1, -2, -3, 3], [10, 1, 0.5, 0.5], NAMES)
# Against the average: income −2, debt −2.5, and job −1.5 − 1.5, the worst only when its columns are summed.
CLERK = [8, 2.25, 1, 0]
NURSE = [9, 0, 0, 1]


def test_reasons_are_the_worst_shortfalls_with_one_hot_columns_summed(spark):
    df = decided(spark, [(CLERK, 0), (NURSE, 0), ([9.9, 2, 0, 1], 0), (CLERK, 1), (None, None)])
    assert reasons(MODEL, df) == [["job", "debt", "income"], ["income"], ["debt"], None, None]
    assert reasons(MODEL, df, top=1, inputs=["a", "b", "c", "d"])[0] == ["b"]


def test_a_denial_that_is_above_average_on_everything_has_a_reason(spark):
    strict = linear_model([1, 1], [0, 0], ["a", "b"], intercept=-4)
    assert reasons(strict, decided(spark, [([3, 0.5], 0), ([1.99, 1.999], 0)])) == [["b"], ["a"]]


def test_reasons_follow_the_favorable_label(spark):
    model = linear_model([-1, 2, 3, -3], MODEL.featureMeans, favorable=0)
    assert reasons(model, decided(spark, [(NURSE, 1), (NURSE, 0)])) == [["features[0]"], None]


def test_a_wide_model_agrees_with_numpy_and_starts_no_python_worker(spark, capsys):
    random = np.random.default_rng(0)
    weights, means, rows = random.normal(size=2000), random.normal(size=2000), random.normal(size=(5, 2000))
    inputs = [f"it's `{slot // 4}`" for slot in range(2000)]
    df = decided(spark, [(list(row), 0) for row in rows])
    effects = (weights * (rows - means)).reshape(5, 500, 4).sum(axis=2)
    expected = [[inputs[4 * i] for i in np.argsort(row)[:4]] for row in effects]
    assert reasons(linear_model(weights, means), df, inputs=inputs) == expected
    add_reasons(linear_model(weights, means), df, inputs=inputs).explain()
    assert "Python" not in capsys.readouterr().out


def test_a_vector_assembled_before_the_pipeline_keeps_its_names(spark):
    df = frame(spark, [(1, 5, 0), (5, 1, 0)], "a int, b int, prediction int")
    df = VectorAssembler(inputCols=["a", "b"], outputCol="v").transform(df)
    scaler = StandardScaler(inputCol="v", outputCol="features").fit(df)
    model = PipelineModel([scaler, linear_model([1, 1], [1, 1])])
    assert reasons(model, scaler.transform(df)) == [["a"], ["b"]]


def test_a_stage_that_mixes_columns_is_refused(spark):
    stages = [
        VectorAssembler(inputCols=["a", "b"], outputCol="v"),
        Normalizer(inputCol="v", outputCol="features"),
    ]
    df = PipelineModel(stages).transform(frame(spark, [(1, 2, 0)], "a int, b int, prediction int"))
    with pytest.raises(InvalidInputError, match="through Normalizer"):
        add_reasons(PipelineModel([*stages, linear_model([1, 1], [0, 0])]), df)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "top is 0"),
        ({"output_col": "prediction"}, "already has a column"),
        ({"inputs": ["a"]}, "4 features, but inputs names 1"),
        ({"model": Pipeline()}, "not a Pipeline"),
    ],
)
def test_bad_arguments_are_refused(spark, options, message):
    with pytest.raises(InvalidInputError, match=message):
        add_reasons(**{"model": MODEL, "df": decided(spark, [(CLERK, 0)]), **options})


def test_a_vector_of_the_wrong_size_fails_rather_than_giving_wrong_reasons(spark):
    with pytest.raises(Exception, match="vectors of size 4"):
        reasons(MODEL, decided(spark, [([1, 2], 0)]))


def test_input_columns_are_traced_through_a_fitted_pipeline(spark):
    people = random_people(5).drop(columns="prediction").rename(columns={"race": "job", "weight": "debt"})
    stages = [
        StringIndexer(inputCol="job", outputCol="index"),
        Bucketizer(inputCol="debt", outputCol="bucket", splits=[0, 1, 2, 3, float("inf")]),
        OneHotEncoder(inputCols=["bucket", "index"], outputCols=["first", "second"]),
        VectorAssembler(inputCols=["second", "score", "first"], outputCol="raw"),
        StandardScaler(inputCol="raw", outputCol="features"),
        FairLogisticRegression(sensitiveCols=["sex"]),
    ]
    df = from_pandas(spark, people)
    model = Pipeline(stages=stages).fit(df)
    rows = add_reasons(model, model.transform(df), top=2).collect()

    features = np.array([row.features.toArray() for row in rows])
    terms = model.stages[-1].coefficients.toArray() * (features - features.mean(axis=0))
    effects = np.add.reduceat(terms, [0, 2, 3], axis=1)
    assert all(row.reasons is None for row in rows if row.prediction)
    # The label owes nothing to the job or the debt, so either needs half a doubling of the odds to count.
    least = np.log(2) * np.array([0.5, 0.05, 0.5])
    for row, lost in zip(rows, -effects, strict=True):
        order = np.argsort(-lost)
        principal = [i for i in order if lost[i] >= max(least[i], lost.max() / 10)][:2] or order[:1]
        assert row.prediction or row.reasons == [["job", "score", "debt"][i] for i in principal]
    assert "score" in {name for row in rows for name in row.reasons or []}
