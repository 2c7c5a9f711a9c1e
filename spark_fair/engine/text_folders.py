"""One line of text as a Spark text folder, on any file system.

With a JVM it goes through Hadoop's FileSystem, since a Spark job takes far longer than the line does.
"""

import os
import re
from contextlib import closing

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from spark_fair.engine import jvm

# Spark is left to unpack a part that a cluster's settings had it compress.
_PLAIN_PART = re.compile(r"part-[^.]*(\.txt)?")


def volume_path(path: str) -> str | None:
    """Where a path in one of Unity Catalog's volumes is mounted. Hadoop's FileSystem is refused there."""
    mounted = path.removeprefix("dbfs:")
    return mounted if mounted.startswith("/Volumes/") and os.path.isdir("/Volumes") else None


def write_line(spark: SparkSession, text: str, folder: str, *, overwrite: bool = False) -> None:
    """Raises FileExistsError, unless `overwrite` is set."""
    if volume_path(folder) or not jvm.has_jvm(spark):
        _write_by_job(spark, text, folder, "overwrite" if overwrite else "error")
        return
    files, path = jvm.hadoop_path(spark, folder)
    if files.exists(path):
        if not overwrite:
            raise FileExistsError(folder)
        files.delete(path, True)
    for name, content in (("part-00000.txt", f"{text}\n"), ("_SUCCESS", "")):
        with closing(files.create(path.suffix(f"/{name}"), False)) as stream:
            stream.write(bytearray(content.encode()))


def _write_by_job(spark: SparkSession, text: str, folder: str, mode: str) -> None:
    try:
        spark.range(1, numPartitions=1).select(F.lit(text)).write.mode(mode).text(folder)
    except AnalysisException as error:
        if "PATH_ALREADY_EXISTS" in str(error):
            raise FileExistsError(folder) from None
        raise


def read_line(spark: SparkSession, folder: str) -> str:
    """Raises AnalysisException if there is no such folder, and IndexError if it is empty."""
    if jvm.has_jvm(spark) and not volume_path(folder):
        files, path = jvm.hadoop_path(spark, folder)
        for status in files.listStatus(path) if files.exists(path) else []:
            if _PLAIN_PART.fullmatch(status.getPath().getName()):
                return jvm.read_bytes(spark, files, status.getPath()).decode()
    return spark.read.text(folder).collect()[0][0]
