"""Every use of py4j handles. Each caller has a public-API route for Spark Connect, which has none."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

TRAINING_ROWS = "spark_fair training rows"
# Enough that one slow task leaves few cores idle. Each more costs as much as a dozen batches.
_MOST_TASKS_PER_CORE = 4
_ROW_BY_ROW = {"Project", "Filter", "Union"}
# A cache is filled a partition at a time, and an RDD hides how it is made.
_BY_PARTITION = {"InMemoryRelation", "LogicalRDD"}


def has_jvm(spark: SparkSession) -> bool:
    """False on Spark Connect, whose session a platform may subclass."""
    return not any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(spark).__mro__)


def hadoop_path(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """Hadoop's FileSystem and Path objects for a location."""
    session: Any = spark
    location = session._jvm.org.apache.hadoop.fs.Path(path)
    return location.getFileSystem(session._jsparkSession.sessionState().newHadoopConf()), location


def read_bytes(spark: SparkSession, files: Any, path: Any) -> bytes:
    """A whole file, from what `hadoop_path` gives. Java 8 has no `readAllBytes`."""
    session: Any = spark
    with contextlib.closing(files.open(path)) as stream:
        return bytes(session._jvm.org.apache.hadoop.io.IOUtils.readFullyToByteArray(stream))


def max_result_bytes(spark: SparkSession) -> int:
    """`spark.driver.maxResultSize`, which is 0 for no limit."""
    context: Any = spark.sparkContext
    return context._jsc.sc().conf().getSizeAsBytes("spark.driver.maxResultSize", "1g")


def scanned_bytes(df: DataFrame) -> int | None:
    """The size of the sources of `df`, as Spark estimates it. None unless it reads them row by row."""
    frame: Any = df
    return _scanned_bytes(frame._jdf.queryExecution().optimizedPlan())


def _scanned_bytes(plan: Any) -> int | None:
    children = plan.children()
    if children.isEmpty():
        return None if plan.nodeName() in _BY_PARTITION else int(str(plan.stats().sizeInBytes()))
    if plan.nodeName() not in _ROW_BY_ROW:
        return None
    sizes = [_scanned_bytes(children.apply(index)) for index in range(children.size())]
    return None if None in sizes else sum(filter(None, sizes))


def is_fixed_columnar_files(df: DataFrame) -> bool:
    """Whether `df` only selects from Parquet or ORC files already listed, and never reads the clock."""
    frame: Any = df
    plan = frame._jdf.queryExecution().analyzed()
    patterns = getattr(frame.sparkSession._jvm, "org.apache.spark.sql.catalyst.trees.TreePattern")
    costly = (
        patterns.CURRENT_LIKE,
        patterns.JOIN,
        patterns.AGGREGATE,
        patterns.WINDOW,
        patterns.PLAN_EXPRESSION,
    )
    if not plan.deterministic() or any(plan.containsPattern(pattern()) for pattern in costly):
        return False
    leaves = plan.collectLeaves()
    for leaf in map(leaves.apply, range(leaves.size())):
        if _class_of(leaf) != "LogicalRelation" or _class_of(files := leaf.relation()) != "HadoopFsRelation":
            return False
        is_columnar = _class_of(files.fileFormat()) in ("ParquetFileFormat", "OrcFileFormat")
        if not is_columnar or _class_of(files.location()) != "InMemoryFileIndex":
            return False
    return True


def _class_of(handle: Any) -> str:
    return handle.getClass().getSimpleName()


def shared_scratch_folder(spark: SparkSession) -> str | None:
    """Spark's own temporary folder, if every task runs beside it."""
    context: Any = spark.sparkContext
    return context._temp_dir if context._jsc.isLocal() else None


def encrypts_its_disks(spark: SparkSession) -> bool:
    context: Any = spark.sparkContext
    return context._encryption_enabled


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


class SessionScope:
    """Gives RDD jobs what Spark gives a query of the session: its SQL settings, as they are now.

    Without them a plan is compiled and run under the defaults, and so can give other rows.
    """

    def __init__(self, spark: SparkSession) -> None:
        session: Any = spark
        self._session, self._context = session._jsparkSession, session._jsc.sc()
        self._sessions = getattr(session._jvm, "org.apache.spark.sql.SparkSession")
        self._settings = getattr(session._jvm, "java.util.Properties")()
        settings = self._session.conf().getAll()
        for key in settings.keys().mkString("\n").split("\n"):
            if key.startswith("spark"):
                self._settings.setProperty(key, settings.apply(key))

    @contextlib.contextmanager
    def running(self, description: str) -> Iterator[None]:
        """All that is changed belongs to this thread, and is put back."""
        callers, active = self._context.getLocalProperties(), self._sessions.getActiveSession()
        ours = callers.clone()
        ours.putAll(self._settings)
        ours.setProperty("spark.job.description", description)
        try:
            self._context.setLocalProperties(ours)
            self._sessions.setActiveSession(self._session)
            yield
        finally:
            self._context.setLocalProperties(callers)
            if active.isDefined():
                self._sessions.setActiveSession(active.get())
            else:
                self._sessions.clearActiveSession()


def writes_large_text(spark: SparkSession) -> bool:
    """Whether the Arrow batches of `arrow_frames` have 64-bit offsets for text. Spark 3's never do."""
    session: Any = spark
    is_asked = session._jsparkSession.sessionState().conf().arrowUseLargeVarTypes()
    return is_asked and not spark.version.startswith("3.")


def arrow_frames(df: DataFrame, *, spread: bool = False, keep: contextlib.ExitStack | None = None) -> Any:
    """The rows as a Python RDD of serialised Arrow batches. Make and run it within a `SessionScope`.

    With `spread`, every core has a partition. With `keep`, the JVMs cache them until that is closed. A cache
    is never coalesced, since Spark would then place its tasks by host, and not by executor.
    """
    from pyspark import RDD
    from pyspark.serializers import NoOpSerializer

    frame: Any = df
    context = frame.sparkSession.sparkContext
    frames, cores = frame._jdf.toArrowBatchRdd().toJavaRDD(), context.defaultParallelism
    if spread and frames.getNumPartitions() < cores:
        frames = frames.repartition(cores)
    elif context.getConf().get("spark.dynamicAllocation.enabled") != "true":  # there, tasks call up executors
        frames = frames.coalesce(_MOST_TASKS_PER_CORE * cores)
    if keep is not None:
        keep.callback(frames.unpersist, False)
        frames.setName(TRAINING_ROWS).persist(
            context._getJavaStorageLevel(StorageLevel.MEMORY_AND_DISK_DESER)
        )
    return RDD(frames, context, NoOpSerializer())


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
