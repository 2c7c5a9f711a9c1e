"""From the paths that users give to the files and folders that they name."""

import re
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from spark_fair.batch.io.locations import HadoopLocation, LocalLocation, Location, hadoop_path
from spark_fair.batch.runtime import scratch, secrets
from spark_fair.batch.runtime.causes import cause
from spark_fair.engine.text_folders import volume_path
from spark_fair.errors import InvalidInputError


def locate(spark: SparkSession, path: str) -> Location:
    """Resolve a path as Spark does: with no scheme, it is on the cluster's default file system."""
    if mounted := volume_path(path):
        return LocalLocation(Path(mounted))
    files, location = hadoop_path(spark, path)
    location = files.makeQualified(location)
    if location.toUri().getScheme() == "file":
        # Hadoop's local rename replaces its target, so it cannot tell two writers apart.
        return LocalLocation(Path(location.toUri().getPath()))
    return HadoopLocation(spark, location.toString())


def locate_setting(spark: SparkSession, path: str) -> Location:
    """A path as a user gave it, which may hold ${NAME}."""
    return locate(spark, secrets.expand(path))


def writable_folder(spark: SparkSession, path: str, setting: str) -> Location:
    """Make the folder now, so that a bad path costs seconds and not a whole run."""
    folder = locate_setting(spark, path)
    try:
        folder.make_folder()
        probe = folder / scratch.name_for("probe")
        probe.write_text("")
        probe.delete()
    except (OSError, Py4JJavaError) as error:
        raise InvalidInputError(
            f"{setting} {path} is not a folder that can be written: {cause(error)} "
            "Check the path, this user's access to it, and that its disk has room."
        ) from None
    return folder


def shown(file: str) -> str:
    return secrets.shown_path(file.removeprefix("file:"))


def size_of(spark: SparkSession, file: str) -> int:
    files, path = hadoop_path(spark, file)
    return files.getFileStatus(path).getLen()


def literal_path(file: str) -> str:
    """Spark takes every path as a glob."""
    return re.sub(r"([\[\]{}*?\\])", r"\\\1", file)


def as_glob(spark: SparkSession, pattern: str) -> str:
    return literal_path(pattern) if locate(spark, pattern).exists() else pattern


def data_files(spark: SparkSession, pattern: str) -> list[str]:
    """The files that Spark would read for a file, folder or glob."""
    reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
    try:
        listed = reader.load(as_glob(spark, pattern)).inputFiles()
    except (AnalysisException, Py4JJavaError) as error:
        if "PATH_NOT_FOUND" in str(error):
            return []
        raise InvalidInputError(f"{pattern} cannot be listed: {cause(error)}") from None
    return sorted(unquote(uri).replace(":///", ":/", 1) for uri in listed)


def first_bytes(spark: SparkSession, file: str, count: int) -> bytes:
    """The start of a file, unpacked if its name says that it is compressed."""
    files, path = hadoop_path(spark, file)
    java: Any = spark._jvm
    codec = java.org.apache.hadoop.io.compress.CompressionCodecFactory(files.getConf()).getCodec(path)
    try:
        with closing(files.open(path)) as stream:
            # Java 8 has no readNBytes. Guava's and Commons IO's helpers are on every Spark's class path.
            start = java.com.google.common.io.ByteStreams.limit(
                codec.createInputStream(stream) if codec else stream, count
            )
            return bytes(java.org.apache.commons.io.IOUtils.toByteArray(start))
    except Py4JJavaError as error:
        raise InvalidInputError(f"{file} cannot be read: {cause(error)}") from None
