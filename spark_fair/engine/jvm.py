"""Every use of py4j handles. Each caller has a public-API route for Spark Connect, which has none."""

from typing import Any

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

_BATCHES_PER_TASK = 64


def has_jvm(spark: SparkSession) -> bool:
    """False on Spark Connect."""
    return not type(spark).__module__.startswith("pyspark.sql.connect")


def hadoop_path(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """Hadoop's FileSystem and Path objects for a location."""
    session: Any = spark
    location = session._jvm.org.apache.hadoop.fs.Path(path)
    return location.getFileSystem(session._jsparkSession.sessionState().newHadoopConf()), location


def max_result_bytes(spark: SparkSession) -> int:
    """`spark.driver.maxResultSize`, which is 0 for no limit."""
    context: Any = spark.sparkContext
    return context._jsc.sc().conf().getSizeAsBytes("spark.driver.maxResultSize", "1g")


def columns_read(df: DataFrame, sql: str) -> set[str]:
    """The columns of `df` that an expression reads, as Spark's analyser resolves it."""
    source: Any = df._jdf.queryExecution().analyzed()
    step: Any = df.selectExpr(sql)._jdf.queryExecution().analyzed()
    names: set[str] = set()
    while True:  # a window or a generator adds steps between the two
        read = step.references().intersect(source.outputSet()).toSeq()
        names.update(read.apply(index).name() for index in range(read.size()))
        if step.children().isEmpty() or step.children().head().equals(source):
            return names
        step = step.children().head()


class ArrowCache:
    """A DataFrame as serialised Arrow batches, kept in the executors' memory or on their disks.

    The JVM writes these itself, so rows cross to Python once a pass and never come back.
    """

    def __init__(self, df: DataFrame) -> None:
        self._context: Any = df.sparkSession.sparkContext
        self._kept: list[Any] = []
        self._df: Any = df

    def fill(self) -> Any:
        """The batches as a Python RDD of bytes, with about one partition for each core."""
        from pyspark import RDD
        from pyspark.serializers import NoOpSerializer

        batches = self._keep(self._df._jdf.toArrowBatchRdd().toJavaRDD())
        count, cores = batches.count(), self._context.defaultParallelism
        if batches.getNumPartitions() <= cores / 2 and count >= _BATCHES_PER_TASK * cores / 4:
            batches = self._keep(batches.repartition(cores))
            batches.count()
            self._kept.pop(0).unpersist(False)
        # A Python task costs as much as a dozen batches, however few it is given.
        waves = min(max(count // (_BATCHES_PER_TASK * cores * 4), 1), 4)
        return RDD(batches.coalesce(cores * waves), self._context, NoOpSerializer())

    def release(self) -> None:
        while self._kept:
            self._kept.pop().unpersist(False)

    def _keep(self, batches: Any) -> Any:
        self._kept.append(batches)
        level = self._context._getJavaStorageLevel(StorageLevel.MEMORY_AND_DISK_DESER)
        return batches.setName("spark_fair training rows").persist(level)


def with_scores(
    df: DataFrame, features: str, raw: str, probability: str, coefficients: Any, intercept: float
) -> DataFrame:
    """Adds the vectors (−m, m) and (1 − p, p), by MLlib's own compiled model."""
    from pyspark.ml.common import _py2java

    context: Any = df.sparkSession.sparkContext
    frame: Any = df
    model = getattr(context._jvm, "org.apache.spark.ml.classification.LogisticRegressionModel")(
        "spark_fair", _py2java(context, coefficients), float(intercept)
    )
    model.setFeaturesCol(features).setRawPredictionCol(raw).setProbabilityCol(probability).setPredictionCol(
        ""
    )
    return DataFrame(model.transform(frame._jdf), df.sparkSession)
