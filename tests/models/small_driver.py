"""Run as a program: a new process, whose Spark has 30 MB of storage and takes 2 MB of results."""

import sys

from pyspark.ml import PipelineModel
from pyspark.ml.functions import array_to_vector
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from spark_fair.classification import FairLogisticRegression


def objective_on_150_megabytes(spark):
    x = [F.hash("id", F.lit(k)) / 2**31 for k in range(21)]
    df = spark.range(800_000, numPartitions=8).select(
        array_to_vector(F.array(*x[:20])).alias("features"),
        (x[0] + x[1] + x[20] > 0).alias("label"),
        (x[1] + x[2] > 0).alias("group"),
    )
    return FairLogisticRegression(sensitiveCols=["group"], covarianceFactor=0.5).fit(df).summary.objective


if __name__ == "__main__":
    builder = SparkSession.builder.master("local[2]").config("spark.driver.host", "127.0.0.1")
    builder = builder.config("spark.ui.enabled", "false").config("spark.driver.maxResultSize", "2m")
    # Rows that may not lie in plain files are cached by Spark, as on a cluster.
    builder = builder.config("spark.io.encryption.enabled", "true")
    spark = builder.config("spark.driver.memory", "600m").config("spark.memory.fraction", "0.1").getOrCreate()
    scored = PipelineModel.load(f"{sys.argv[1]}/model").transform(spark.read.parquet(f"{sys.argv[1]}/rows"))
    print(scored.where("prediction = 1").count(), objective_on_150_megabytes(spark))
