import pytest
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler

from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import InvalidInputError
from spark_fair.regression import FairGeneralizedLinearRegression, FairRatingTable
from spark_fair.scorecard import FairScorecard
from tests.models.binned.applicants import PARAMS, applicants
from tests.models.binned.local import points_by_hand
from tests.problems import biased, policies


def test_each_batch_of_a_stream_is_scored_and_a_stream_cannot_be_fitted_on(spark, tmp_path):
    problem = biased(rows=400)
    rows = problem.frame(spark, partitions=2, storage="mixed")
    estimator = FairLogisticRegression(sensitiveCols=["group"], handleInvalid="skip")
    model = estimator.fit(rows)
    rows.write.parquet(str(tmp_path / "in"))
    stream = (
        spark.readStream.schema(rows.schema).option("maxFilesPerTrigger", 1).parquet(str(tmp_path / "in"))
    )

    writer = model.transform(stream.select("id", "features")).writeStream.trigger(availableNow=True)
    query = writer.option("checkpointLocation", str(tmp_path / "log")).start(str(tmp_path / "out"))
    query.awaitTermination()

    scored = spark.read.parquet(str(tmp_path / "out")).orderBy("id").collect()
    margins = problem.x @ model.coefficients.toArray() + model.intercept
    assert len(query.recentProgress) == 2
    assert [row.prediction for row in scored] == (margins > 0).tolist()
    with pytest.raises(InvalidInputError, match="can be scored but not fitted on"):
        estimator.fit(stream)


def test_a_scorecard_scores_a_stream(spark, tmp_path):
    table = applicants(600)
    rows = spark.createDataFrame(table)
    model = FairScorecard(**PARAMS, championCol="hidden", covarianceBound=float("inf")).fit(rows)
    rows.write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in")).drop("group", "label")

    writer = model.transform(stream).writeStream.trigger(availableNow=True)
    writer.option("checkpointLocation", str(tmp_path / "log")).start(str(tmp_path / "out")).awaitTermination()

    scored = spark.read.parquet(str(tmp_path / "out")).orderBy("id").collect()
    assert [row.points for row in scored] == points_by_hand(model.card, table).tolist()


def test_the_regressors_price_a_stream(spark, tmp_path):
    rows = VectorAssembler(inputCols=["age"], outputCol="features").transform(
        spark.createDataFrame(policies(2000))
    )
    shared = {"labelCol": "claims", "family": "poisson", "sensitiveCols": ["sex"]}
    linear = FairGeneralizedLinearRegression(**shared, predictionCol="linear")
    model = Pipeline(stages=[linear, FairRatingTable(**shared, inputCols=["age", "region"])]).fit(rows)
    rows.write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in")).drop("sex", "claims")

    writer = model.transform(stream).writeStream.trigger(availableNow=True)
    writer.option("checkpointLocation", str(tmp_path / "log")).start(str(tmp_path / "out")).awaitTermination()

    streamed, at_once = spark.read.parquet(str(tmp_path / "out")), model.transform(rows)
    assert (
        sorted(streamed["id", "linear", "prediction"].collect())
        == at_once["id", "linear", "prediction"].collect()
    )
