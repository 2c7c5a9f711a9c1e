"""Writing a model in MLlib's own format, which Scala, Java and PySpark load without this package."""

import json
import os
import time

from pyspark.errors import AnalysisException
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.sql import SparkSession

from spark_fair.engine.persistence import already_exists, write_line
from spark_fair.engine.scoring import Scoring

# The layout written here. Later versions of Spark read it too.
_SPARK_FORMAT = "3.5.0"


def export_to_mllib(spark: SparkSession, scoring: Scoring, uid: str, path: str) -> None:
    params = {
        "featuresCol": scoring.features,
        "rawPredictionCol": scoring.raw_prediction,
        "predictionCol": scoring.prediction,
        "threshold": scoring.threshold,
    }
    width = len(scoring.coefficients)
    if scoring.on_probability:
        name, params = "LogisticRegressionModel", params | {"probabilityCol": scoring.probability}
        matrix = DenseMatrix(1, width, scoring.coefficients.toArray(), isTransposed=True)
        data = spark.createDataFrame(
            [(2, width, DenseVector([scoring.intercept]), matrix, False)],
            ["numClasses", "numFeatures", "interceptVector", "coefficientMatrix", "isMultinomial"],
        )
        data = data.withColumns({count: data[count].cast("int") for count in ("numClasses", "numFeatures")})
    else:
        name = "LinearSVCModel"
        data = spark.createDataFrame(
            [(scoring.coefficients, scoring.intercept)], ["coefficients", "intercept"]
        )
    metadata = {
        "class": f"org.apache.spark.ml.classification.{name}",
        "timestamp": int(time.time() * 1000),
        "sparkVersion": _SPARK_FORMAT,
        "uid": uid,
        "paramMap": params,
        "defaultParamMap": {},
    }
    try:
        write_line(spark, json.dumps(metadata), os.path.join(path, "metadata"))
        data.coalesce(1).write.parquet(os.path.join(path, "data"))
    except (FileExistsError, AnalysisException) as error:
        if isinstance(error, FileExistsError) or "PATH_ALREADY_EXISTS" in str(error):
            raise already_exists(path, "Choose another path.") from None
        raise
