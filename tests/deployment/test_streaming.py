import pytest

from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import InvalidInputError
from tests.problems import biased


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
