"""Small files and folders, local or on any Hadoop file system. The jobs' py4j calls are all here."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from spark_fair.batch.runtime import secrets
from spark_fair.batch.runtime.storage_errors import is_out_of_room
from spark_fair.engine import jvm
from spark_fair.errors import InvalidInputError

Location: TypeAlias = "LocalLocation | HadoopLocation"
"""A file or folder. `str()` gives it to people, and `uri` to Spark."""


def locate(spark: SparkSession, path: str) -> Location:
    """Resolve a path as Spark does: with no scheme, it is on the cluster's default file system."""
    files, location = _hadoop_path(spark, path)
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
        probe = scratch_beside(folder / "probe")
        probe.write_text("")
        probe.delete()
    except (OSError, Py4JJavaError) as error:
        raise InvalidInputError(
            f"{setting} {path} is not a folder that can be written: {cause(error)} "
            "Check the path, this user's access to it, and that its disk has room."
        ) from None
    return folder


def cause(error: BaseException) -> str:
    """The first line of an error from Spark, Java or the operating system."""
    if isinstance(error, Py4JJavaError):
        root = error.java_exception
        while root.getCause() is not None and not root.getClass().getName().startswith("java.sql."):
            root = root.getCause()
        text = root.getMessage() or root.toString()
    else:
        text = getattr(error, "strerror", None) or str(error)
    first = next(iter(text.strip().splitlines()), type(error).__name__)
    return first.split(" SQLSTATE")[0][:400].rstrip(".; ") + "."


def scratch_beside(target: Location) -> Location:
    """A hidden name that is free, on the same file system."""
    return target.parent / f".{target.name}.{uuid.uuid4().hex[:8]}.tmp"


class LocalLocation:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self.name = self._path.name
        self.uri = f"file:{self._path.as_posix()}"  # Hadoop takes paths without percent-encoding

    def __str__(self) -> str:
        return str(self._path)

    def __truediv__(self, name: str) -> Location:
        return LocalLocation(self._path / name)

    @property
    def parent(self) -> Location:
        return LocalLocation(self._path.parent)

    def exists(self) -> bool:
        return self._path.exists()

    def is_folder(self) -> bool:
        return self._path.is_dir()

    def names(self) -> list[str]:
        """What a folder holds, sorted; nothing if there is no such folder."""
        return sorted(os.listdir(self._path)) if self.is_folder() else []

    def make_folder(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)

    def read_text(self) -> str:
        return self._path.read_text(encoding="utf-8")

    def write_text(self, text: str) -> None:
        """Replace the file. Readers never see a part of it."""
        with self._whole_copy(text) as copy:
            # A checksum left by Hadoop would no longer match, and Spark would refuse the file.
            self._path.with_name(f".{self.name}.crc").unlink(missing_ok=True)
            copy.replace(self._path)

    def create(self, text: str) -> bool:
        """Write a whole file unless it exists. Of several writers at once, exactly one gets True."""
        with self._whole_copy(text) as copy, suppress(FileExistsError):
            try:
                os.link(copy, self._path)
            except OSError as error:
                if isinstance(error, FileExistsError) or is_out_of_room(error):
                    raise
                self._create_in_place(text)
            return True
        return False

    def move_to(self, target: Location) -> None:
        """Rename to a name that is free."""
        self._path.rename(str(target))

    def delete(self) -> None:
        if self.is_folder() and not self._path.is_symlink():
            shutil.rmtree(self._path)
        else:
            self._path.unlink(missing_ok=True)

    def _create_in_place(self, text: str) -> None:
        """A mounted object store has no links, but shows a file only once it is closed."""
        file = self._path.open("x", encoding="utf-8")
        try:
            with file:
                file.write(text)
        except OSError:
            self._path.unlink(missing_ok=True)
            raise

    @contextmanager
    def _whole_copy(self, text: str) -> Iterator[Path]:
        self.parent.make_folder()
        copy = Path(str(scratch_beside(self)))
        try:
            with copy.open("w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            yield copy
        except OSError as error:
            error.filename = error.filename2 = str(self)  # and not the copy, which means nothing to the user
            raise
        finally:
            with suppress(OSError):
                copy.unlink()


class HadoopLocation:
    """Makes the promises of LocalLocation's methods."""

    def __init__(self, spark: SparkSession, uri: str) -> None:
        self._spark = spark
        self._files, self._path = _hadoop_path(spark, uri)
        self.name: str = self._path.getName()
        self.uri: str = self._path.toString()

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Location:
        return HadoopLocation(self._spark, f"{self.uri}/{name}")

    @property
    def parent(self) -> Location:
        return HadoopLocation(self._spark, (self._path.getParent() or self._path).toString())

    def exists(self) -> bool:
        return self._files.exists(self._path)

    def is_folder(self) -> bool:
        return self._files.isDirectory(self._path)

    def names(self) -> list[str]:
        statuses = self._files.listStatus(self._path) if self.is_folder() else []
        return sorted(status.getPath().getName() for status in statuses)

    def make_folder(self) -> None:
        self._files.mkdirs(self._path)

    def read_text(self) -> str:
        if not self.exists():
            raise FileNotFoundError(self.uri)
        with closing(self._files.open(self._path)) as stream:
            return bytes(stream.readAllBytes()).decode()

    def write_text(self, text: str) -> None:
        copy = self._whole_copy(text)
        self._files.delete(self._path, False)
        copy.move_to(self)

    def create(self, text: str) -> bool:
        copy = self._whole_copy(text)
        try:
            copy.move_to(self)
        except (OSError, Py4JJavaError):
            copy.delete()
            if self.exists():
                return False
            raise
        return True

    def move_to(self, target: Location) -> None:
        # HDFS refuses to rename onto a file, atomically. The check is for file systems that do not.
        if target.exists() or not self._files.rename(self._path, _hadoop_path(self._spark, target.uri)[1]):
            raise OSError(f"Could not rename {self} to {target}")

    def delete(self) -> None:
        self._files.delete(self._path, True)

    def _whole_copy(self, text: str) -> Location:
        copy = HadoopLocation(self._spark, scratch_beside(self).uri)
        with closing(self._files.create(copy._path, False)) as stream:
            stream.write(bytearray(text.encode()))
        return copy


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
    except AnalysisException:  # there is no such path
        return []
    except Py4JJavaError as error:
        raise InvalidInputError(f"{pattern} cannot be listed: {cause(error)}") from None
    return sorted(unquote(uri).replace(":///", ":/", 1) for uri in listed)


def first_bytes(spark: SparkSession, file: str, count: int) -> bytes:
    """The start of a file, unpacked if its name says that it is compressed."""
    files, path = _hadoop_path(spark, file)
    java: Any = spark._jvm
    codec = java.org.apache.hadoop.io.compress.CompressionCodecFactory(files.getConf()).getCodec(path)
    try:
        with closing(files.open(path)) as stream:
            return bytes((codec.createInputStream(stream) if codec else stream).readNBytes(count))
    except Py4JJavaError as error:
        raise InvalidInputError(f"{file} cannot be read: {cause(error)}") from None


def _hadoop_path(spark: SparkSession, path: str) -> tuple[Any, Any]:
    try:
        return jvm.hadoop_path(spark, path)
    except (Py4JJavaError, PySparkException) as error:
        raise InvalidInputError(
            f"{path} is not a location that Spark can reach: {cause(error)} "
            "Check the path, and that its file system's connector is on the class path."
        ) from None
