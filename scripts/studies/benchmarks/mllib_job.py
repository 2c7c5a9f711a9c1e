"""The script that an MLlib user would write, with no fairness. It imports nothing of this package.

mllib_job.py train INPUT MODEL | score INPUT MODEL OUTPUT | count INPUT
"""

import os
import sys

from pyspark.sql import DataFrame, SparkSession

_NO_FEATURES = {"id", "race", "ethnicity", "sex", "outcome"}


def train(df: DataFrame, model_path: str) -> None:
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.evaluation import BinaryClassificationEvaluator
    from pyspark.ml.feature import Imputer, OneHotEncoder, StringIndexer, VectorAssembler

    texts = [name for name, kind in df.dtypes if kind == "string" and name not in _NO_FEATURES]
    numbers = [name for name, kind in df.dtypes if kind != "string" and name not in _NO_FEATURES]
    filled = [f"{name}_filled" for name in numbers]
    indexed, encoded = ([f"{name}_{step}" for name in texts] for step in ("indexed", "encoded"))
    stages = [
        Imputer(inputCols=numbers, outputCols=filled),
        StringIndexer(inputCols=texts, outputCols=indexed, handleInvalid="keep"),
        OneHotEncoder(inputCols=indexed, outputCols=encoded),
        VectorAssembler(inputCols=filled + encoded, outputCol="features"),
        LogisticRegression(regParam=1e-4),
    ]
    labelled = df.withColumn("label", (df.outcome == "approved").cast("double"))
    training, held_out = labelled.randomSplit([0.8, 0.2], seed=0)
    model = Pipeline(stages=stages).fit(training)
    print(BinaryClassificationEvaluator().evaluate(model.transform(held_out)))
    model.write().overwrite().save(model_path)


def score(df: DataFrame, model_path: str, output: str) -> None:
    from pyspark.ml import PipelineModel
    from pyspark.ml.functions import vector_to_array

    scored = PipelineModel.load(model_path).transform(df)
    added = ["prediction", vector_to_array("probability")[1].alias("score")]
    scored.select(*df.columns, *added).write.mode("overwrite").parquet(output)


def main(job: str, source: str, *places: str) -> None:
    spark = (
        SparkSession.builder.config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", os.cpu_count())
        .getOrCreate()
    )
    is_csv = ".csv" in os.path.basename(source)
    df = spark.read.csv(source, header=True, inferSchema=True) if is_csv else spark.read.parquet(source)
    if job == "count":
        print(df.count())
    else:
        {"train": train, "score": score}[job](df, *places)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
