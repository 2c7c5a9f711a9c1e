"""Every use of py4j handles. Each caller has a public-API route for Spark Connect, which has none."""

from typing import Any

from pyspark.sql import SparkSession


def has_jvm(spark: SparkSession) -> bool:
    """False on Spark Connect."""
    return not type(spark).__module__.startswith("pyspark.sql.connect")


def hadoop_path(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """Hadoop's FileSystem and Path objects for a location."""
    session: Any = spark
    location = session._jvm.org.apache.hadoop.fs.Path(path)
    return location.getFileSystem(session._jsparkSession.sessionState().newHadoopConf()), location
