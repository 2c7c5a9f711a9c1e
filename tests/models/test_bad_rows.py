"""Bad input is refused on the driver, by column, value and fix; at scoring it never gets a decision."""

import numpy as np
import pytest
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.sql import functions as F

from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import InvalidInputError
from tests.problems import Problem

pytestmark = pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")


def spoiled(df, column, value, rows=2):
    return df.withColumn(column, F.when(F.col("id") < rows, value).otherwise(F.col(column)))


def with_first_feature(value):
    return array_to_vector(F.concat(F.array(F.lit(value)), F.slice(vector_to_array("features"), 2, 5)))


def short_vector():
    return array_to_vector(F.array(F.lit(1.0)))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (
            "features",
            lambda: with_first_feature(np.nan),
            "'features' has 2 invalid rows.*NaN.*handleInvalid='skip'",
        ),
        ("features", lambda: with_first_feature(-np.inf), "'features' has 2 invalid rows.*-inf"),
        ("features", lambda: None, "'features' has 2 invalid rows.*must not be null"),
        ("features", short_vector, "differ in size: 1 and 6"),
        ("label", lambda: 2, "'label' has 2 invalid rows, with values such as 2: labels must be 0 or 1"),
        ("label", lambda: -1, "such as -1"),
        ("label", lambda: None, "'label' has 2 invalid rows.*null"),
        ("weight", lambda: -0.5, "'weight' has 2 invalid rows, with values such as -0.5"),
    ],
)
def test_a_bad_row_is_refused_with_its_column_and_count(rows, column, value, message):
    with pytest.raises(InvalidInputError, match=message):
        FairLogisticRegression(sensitiveCols=["group"], weightCol="weight").fit(
            spoiled(rows, column, value())
        )


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        (lambda df: df.limit(0), {}, "no rows"),
        (lambda df: df.where("label = 0"), {}, "have the label 0"),
        (lambda df: df.where("group = 'g1'"), {}, "only one group, 'g1'"),
        (lambda df: df, {"sensitiveCols": ["grop"]}, "Did you mean 'group'"),
        (lambda df: df, {"sensitiveCols": ["id"]}, "limit is 100.*continuousSensitiveCols"),
        (lambda df: df.withColumn("group", F.col("id") % 3 / 2), {}, "holds 0.5.*continuousSensitiveCols"),
        (lambda df: df, {"referenceGroups": {"group": "g7"}}, "Choose one of: g0, g1, g2"),
        (lambda df: df, {"labelCol": "group", "sensitiveCols": ["id"]}, "labelCol needs numbers"),
        (lambda df: df, {"featuresCol": "weight"}, "VectorAssembler"),
        (lambda df: df, {"groupProbabilityCols": {"race": ["weight", "label"]}}, "'weight'.*from 0 to 1"),
        (lambda df: df.toPandas(), {}, "needs a Spark DataFrame, not a pandas.DataFrame"),
        (lambda df: spoiled(df, "label", 2), {"handleInvalid": "skip"}, "labels must be 0 or 1"),
    ],
)
def test_input_that_cannot_be_fitted_is_refused(rows, change, params, message):
    with pytest.raises(InvalidInputError, match=message):
        FairLogisticRegression(**{"sensitiveCols": ["group"]} | params).fit(change(rows))


def test_skipped_rows_are_counted_and_leave_no_trace(rows, problem):
    df = spoiled(spoiled(rows, "features", with_first_feature(np.nan), 5), "features", None, 2)
    df = df.withColumn(
        "weight", F.when(F.col("id") == 5, None).when(F.col("id") == 6, 0).otherwise(F.col("weight"))
    )
    estimator = FairLogisticRegression(
        sensitiveCols=["group"],
        weightCol="weight",
        covarianceBound=0.1,
        handleInvalid="skip",
        warmStartRows=600,
    )
    summary = estimator.fit(df).summary
    rest = Problem(problem.x[7:], problem.y[7:], {"group": problem.sensitive["group"][7:]}, problem.w[7:])
    assert (summary.numRows, summary.numSkippedRows) == (1493, 6)
    assert summary.objective == pytest.approx(rest.fit(covariance_bound=0.1).objective, rel=1e-6)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda: with_first_feature(np.nan), "NaN or infinite"),
        (lambda: with_first_feature(np.inf), "NaN or infinite"),
        (lambda: None, "null vector"),
    ],
)
def test_a_bad_row_is_never_given_a_decision(rows, model, value, message):
    df = spoiled(rows, "features", value())
    with pytest.raises(Exception, match=f"cannot score column 'features'.*{message}"):
        model.transform(df).select("prediction").collect()
    scored = model.copy().setHandleInvalid("skip").transform(df)
    unscored = scored.where("prediction is null and probability is null and rawPrediction is null")
    assert sorted(row.id for row in unscored.select("id").collect()) == [0, 1]


def test_a_vector_of_the_wrong_size_is_refused_even_when_bad_rows_are_skipped(rows, model):
    with pytest.raises(Exception, match="size is not the model's 6"):
        model.copy().setHandleInvalid("skip").transform(spoiled(rows, "features", short_vector())).collect()
    with pytest.raises(InvalidInputError, match="has 9 features"):
        model.transform(rows.withMetadata("features", {"ml_attr": {"num_attrs": 9}}))
    with pytest.raises(InvalidInputError, match="6 finite numbers"):
        model.predict([1.0, 2.0])
