"""Files and folders on this machine's disk or any Hadoop file system, and those that a user's paths name."""

import itertools
import os
import random
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from spark_fair.batch.runtime import scratch, secrets
from spark_fair.batch.runtime.failures import cause, is_out_of_room
from spark_fair.engine import jvm
from spark_fair.engine.persistence import volume_path
from spark_fair.errors import InvalidInputError

STORAGE_ERRORS = (OSError, Py4JJavaError)

_RENAME_FOLDERS = ("file", "hdfs", "webhdfs", "swebhdfs", "viewfs", "maprfs")
# These show a file while it is written. Any other is taken for an object store, which shows it once closed.
_SHOW_AT_ONCE = (*_RENAME_FOLDERS, "abfs", "abfss", "wasb", "wasbs", "adl")
_CONDITIONAL_CREATE = "fs.option.create.conditional.overwrite"  # S3A's If-None-Match, from Hadoop 3.4.2
_SECONDS_OF_A_CLAIM = 60


class LocalLocation:
    """`str()` gives a location to people, with no secret in it, and `uri` to Spark."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.name = self.path.name
        text = self.path.as_posix()  # Hadoop takes paths without percent-encoding
        self.renames_folders_atomically = not volume_path(text)
        self.uri = f"{'dbfs' if volume_path(text) else 'file'}:{text}"

    def __str__(self) -> str:
        return secrets.shown_path(str(self.path))

    def __truediv__(self, name: str) -> "Location":
        return LocalLocation(self.path / name)

    @property
    def parent(self) -> "Location":
        return LocalLocation(self.path.parent)

    def exists(self) -> bool:
        return self.path.exists()

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def names(self) -> list[str]:
        return sorted(os.listdir(self.path)) if self.is_folder() else []

    def files_below(self) -> list[str]:
        return sorted(map(str, self.path.rglob("*")))

    def make_folder(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def read_text(self) -> str:
        return self.path.read_text(encoding="utf-8")

    def write_text(self, text: str) -> None:
        """Replace the file. Readers never see a part of it."""
        with self._whole_copy(text) as copy:
            # A checksum left by Hadoop would no longer match, and Spark would refuse the file.
            self.path.with_name(f".{self.name}.crc").unlink(missing_ok=True)
            copy.replace(self.path)

    def create(self, text: str) -> bool:
        """Write a whole file unless it exists. Of several writers at once, exactly one gets True."""
        with self._whole_copy(text) as copy, suppress(FileExistsError):
            try:
                os.link(copy, self.path)
            except OSError as error:
                if isinstance(error, FileExistsError) or is_out_of_room(error):
                    raise
                # A mounted object store has no links, but shows a file only once it is closed.
                file = self.path.open("x", encoding="utf-8")
                try:
                    with file:
                        file.write(text)
                except OSError:
                    self.path.unlink(missing_ok=True)
                    raise
            return True
        return False

    def move_to(self, target: Any) -> None:
        self.path.rename(target.path)

    def take_permissions_of(self, other: Any) -> None:
        for owner in ({"group": other.path.stat().st_gid}, {"user": other.path.stat().st_uid}):
            with suppress(OSError):  # as far as this user may
                shutil.chown(self.path, **owner)
        with suppress(OSError):  # a mounted bucket has no modes
            shutil.copystat(other.path, self.path)  # unlike copymode, it copies access control lists
            os.utime(self.path)

    def delete(self) -> None:
        if self.is_folder() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)

    @contextmanager
    def _whole_copy(self, text: str) -> Iterator[Path]:
        self.parent.make_folder()
        copy = self.path.with_name(scratch.name_for(self.name))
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
    """What a `LocalLocation` does, through py4j."""

    def __init__(self, spark: SparkSession, uri: str, files: Any = None) -> None:
        """Finding the file system, `files`, copies all of Hadoop's settings."""
        self._spark: Any = spark
        java: Any = spark._jvm
        self._files, self._path = (
            (files, java.org.apache.hadoop.fs.Path(uri)) if files else hadoop_path(spark, uri)
        )
        self.name, self.uri = self._path.getName(), self._path.toString()
        self._scheme = self.uri.partition(":")[0]
        self.renames_folders_atomically = self._scheme in _RENAME_FOLDERS

    def __str__(self) -> str:
        return secrets.shown_path(self.uri)

    def __truediv__(self, name: str) -> "Location":
        # Only a root ends in a slash. A second one, as in dbfs://name, would make the name a host's.
        return HadoopLocation(self._spark, f"{self.uri.removesuffix('/')}/{name}", self._files)

    @property
    def parent(self) -> "Location":
        return HadoopLocation(self._spark, (self._path.getParent() or self._path).toString(), self._files)

    def exists(self) -> bool:
        return self._files.exists(self._path)

    def is_folder(self) -> bool:
        return self._files.isDirectory(self._path)

    def names(self) -> list[str]:
        statuses = self._files.listStatus(self._path) if self.is_folder() else []
        return sorted(status.getPath().getName() for status in statuses)

    def files_below(self) -> list[str]:
        found = self._files.listFiles(self._path, True)
        return sorted(found.next().getPath().toString() for _ in iter(found.hasNext, False))

    def make_folder(self) -> None:
        self._files.mkdirs(self._path)

    def read_text(self) -> str:
        if not self.exists():
            raise FileNotFoundError(self.uri)
        return jvm.read_bytes(self._spark, self._files, self._path).decode()

    def write_text(self, text: str) -> None:
        self._write(text, overwrite=True)

    def create(self, text: str) -> bool:
        try:
            self._create_alone(text)
        except STORAGE_ERRORS:
            if not self.exists():
                raise
        return self.read_text() == text  # the answer to a write that succeeded may have been lost

    def _create_alone(self, text: str) -> None:
        """Many object stores let two writers both create a file, and keep the later one's.

        So each shows a claim first, and writes only if it sees no other. One that stays is a dead run's.
        """
        first_seen: dict[str, float] = {}
        pauses = itertools.count(1)  # ever longer, so that one of several slow writers gets a turn alone

        def is_live(name: str) -> bool:
            return time.monotonic() - first_seen.setdefault(name, time.monotonic()) < _SECONDS_OF_A_CLAIM

        while not self.exists():
            claim = self.parent / scratch.name_for(self.name)
            try:
                claim.write_text("")
                claims = (name for name in self.parent.names() if scratch.made_for(name) == self.name)
                rivals = [name for name in claims if name != claim.name and is_live(name)]
                if not rivals and not self.exists():
                    self._write(text, overwrite=False)
                    return
            finally:
                claim.delete()
            time.sleep(random.uniform(0, next(pauses) / 2))

    def move_to(self, target: Any) -> None:
        # HDFS refuses to rename onto a file, atomically. The check is for file systems that do not.
        if target.exists() or not self._files.rename(self._path, target._path):
            raise OSError(f"Could not rename {self} to {target}")

    def take_permissions_of(self, other: Any) -> None:
        if self._scheme in _SHOW_AT_ONCE:  # an object store has no modes
            status = self._files.getFileStatus(other._path)
            if status.hasAcl():
                self._files.modifyAclEntries(self._path, self._files.getAclStatus(other._path).getEntries())
            self._files.setPermission(self._path, status.getPermission())
            with suppress(Py4JJavaError):  # as far as this user may
                self._files.setOwner(self._path, None, status.getGroup())

    def delete(self) -> None:
        self._files.delete(self._path, True)

    def _write(self, text: str, *, overwrite: bool) -> None:
        if self._scheme not in _SHOW_AT_ONCE:
            builder = self._files.createFile(self._path).recursive().overwrite(overwrite)
            if not overwrite and self._files.hasPathCapability(self._path, _CONDITIONAL_CREATE):
                builder.opt(_CONDITIONAL_CREATE, "true")
            with closing(builder.build()) as stream:
                stream.write(bytearray(text.encode()))
            return
        copy: Any = self.parent / scratch.name_for(self.name)
        try:
            with closing(self._files.create(copy._path, False)) as stream:
                stream.write(bytearray(text.encode()))
            if overwrite:
                self._files.delete(self._path, False)
            copy.move_to(self)
        finally:
            copy.delete()


Location = LocalLocation | HadoopLocation


def hadoop_path(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """Hadoop's FileSystem and Path objects for a user's path."""
    try:
        return jvm.hadoop_path(spark, path)
    except (Py4JJavaError, PySparkException) as error:
        raise InvalidInputError(
            f"{path} is not a location that Spark can reach: {cause(error)} "
            "Check the path, and that its file system's connector is on the class path."
        ) from None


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
    if mounted := volume_path(file):
        return os.path.getsize(mounted)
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
    if mounted := volume_path(file):
        with pa.input_stream(mounted) as stream:
            return stream.read(count)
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
