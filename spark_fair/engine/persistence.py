"""Saving and loading stages: one line of JSON in MLlib's standard `metadata/` folder, and no pickle.

With a JVM it goes through Hadoop's FileSystem, since a Spark job takes far longer than the line does.
"""

import importlib
import json
import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, ClassVar, Self

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.ml.pipeline import PipelineModel, PipelineSharedReadWrite
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from spark_fair import __version__
from spark_fair.engine import jvm
from spark_fair.errors import InvalidInputError, SparkFairError

_VOLUMES = "/Volumes/"
_OVERWRITE = "Choose another path, or use write().overwrite().save()."
# Spark is left to unpack a part that a cluster's settings had it compress.
_PLAIN_PART = re.compile(r"part-[^.]*(\.txt)?")


def volume_path(path: str) -> str | None:
    """Where a path in one of Unity Catalog's volumes is mounted. Hadoop's FileSystem is refused there."""
    mounted = path.removeprefix("dbfs:")
    is_databricks = "DATABRICKS_RUNTIME_VERSION" in os.environ  # a Mac has a /Volumes too
    return mounted if is_databricks and mounted.startswith(_VOLUMES) else None


def _has_file_system(spark: SparkSession, path: str) -> bool:
    return jvm.has_jvm(spark) and not volume_path(path)


def write_line(spark: SparkSession, text: str, folder: str, *, overwrite: bool = False) -> None:
    """Raises FileExistsError, unless `overwrite` is set."""
    if not _has_file_system(spark, folder):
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
    if _has_file_system(spark, folder):
        files, path = jvm.hadoop_path(spark, folder)
        for status in files.listStatus(path) if files.exists(path) else []:
            if _PLAIN_PART.fullmatch(status.getPath().getName()):
                return jvm.read_bytes(spark, files, status.getPath()).decode()
    return spark.read.text(folder).collect()[0][0]


class Savable(MLWritable, MLReadable):
    """Mixin that saves a stage's Params, and whatever `_saved_state` returns.

    The stage's module, class name, Param names and state keys are all file format.
    """

    _format_version: ClassVar[int] = 1
    """Raise it when an earlier release would misread what the class saves. That release then refuses it."""

    def _saved_state(self) -> dict[str, Any]:
        """What the stage has learnt, as JSON values."""
        return {}

    @classmethod
    def _from_saved_state(cls, state: dict[str, Any], format_version: int) -> Self:
        """A stage built from `_saved_state`, as it was at `format_version`. Its Params are set afterwards."""
        return cls()

    def write(self) -> MLWriter:
        return _StageWriter(self)

    @classmethod
    def read(cls) -> MLReader:
        return _StageReader(cls)


class SavedState(Savable):
    """A fitted stage that is built from its state, and from nothing else."""

    _state: dict[str, Any]

    def _saved_state(self) -> dict[str, Any]:
        return self._state

    @classmethod
    def _from_saved_state(cls, state: dict[str, Any], format_version: int) -> Self:
        return cls(state)  # type: ignore[call-arg]


def save_pipeline(spark: SparkSession, stages: Sequence[Any], path: str) -> None:
    """The files of `PipelineModel(stages).save(path)`, without the Spark job that its own metadata costs."""
    uids = [stage.uid for stage in stages]
    metadata = _header(spark, PipelineModel(list(stages))) | {
        "paramMap": {"stageUids": uids, "language": "Python"},
        "defaultParamMap": {},
    }
    _write_metadata(spark, _as_json(metadata), path)
    for stage, folder in zip(stages, _stage_paths(uids, path), strict=True):
        stage.write().session(spark).save(folder)


def load_pipeline(spark: SparkSession, path: str) -> list[Any]:
    """The stages of a saved PipelineModel, which must all be `Savable`."""
    stages = []
    for folder in _stage_paths(_read_metadata(spark, path)["paramMap"]["stageUids"], path):
        with _damage_explained(folder):
            metadata = _read_metadata(spark, folder)
            module, _, name = metadata["class"].rpartition(".")
            stages.append(_stage_from(metadata, getattr(importlib.import_module(module), name), folder))
    return stages


def _stage_paths(uids: list[str], path: str) -> list[str]:
    stages = os.path.join(path, "stages")
    return [PipelineSharedReadWrite.getStagePath(uid, i, len(uids), stages) for i, uid in enumerate(uids)]


def already_exists(path: str, fix: str) -> InvalidInputError:
    return InvalidInputError(f"{path} already exists. {fix}")


def _class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _header(spark: SparkSession, stage: Any) -> dict[str, Any]:
    return {
        "class": _class_name(type(stage)),
        "timestamp": int(time.time() * 1000),
        "sparkVersion": spark.version,
        "uid": stage.uid,
    }


def _as_json(metadata: dict[str, Any]) -> str:
    # The only values that are not JSON already are matrices: bounds on the coefficients.
    return json.dumps(metadata, separators=(",", ":"), default=lambda matrix: matrix.toArray().tolist())


def _write_metadata(spark: SparkSession, text: str, path: str, overwrite: bool = False) -> None:
    try:
        write_line(spark, text, os.path.join(path, "metadata"), overwrite=overwrite)
    except FileExistsError:
        raise already_exists(path, _OVERWRITE) from None


def _read_metadata(spark: SparkSession, path: str) -> dict[str, Any]:
    return json.loads(read_line(spark, os.path.join(path, "metadata")))


class _StageWriter(MLWriter):
    def __init__(self, stage: Any) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str) -> None:
        # MLWriter.save would delete the old model before the new one is known to be writable.
        spark, path, text = self.sparkSession, str(path), self._metadata()
        if not _has_file_system(spark, path):
            _write_metadata(spark, text, path, self.shouldOverwrite)
            return
        files, target = jvm.hadoop_path(spark, path)
        if not files.exists(target):
            _write_metadata(spark, text, path)
        elif not self.shouldOverwrite:
            raise already_exists(path, _OVERWRITE)
        else:
            spare = f"{path.rstrip('/')}.{uuid.uuid4().hex[:8]}.new"
            _write_metadata(spark, text, spare)
            try:  # written again, since an object store may refuse a rename onto a folder just deleted
                files.delete(target, True)
                _write_metadata(spark, text, path, overwrite=True)
            except Py4JJavaError as error:
                raise SparkFairError(
                    f"Could not replace {path}. The new copy is whole, at {spare}."
                ) from error
            files.delete(jvm.hadoop_path(spark, spare)[1], True)

    def saveImpl(self, path: str) -> None:
        self.save(path)

    def _metadata(self) -> str:
        stage = self._stage
        return _as_json(
            {
                **_header(self.sparkSession, stage),
                "paramMap": {param.name: value for param, value in stage._paramMap.items()},
                "defaultParamMap": {param.name: value for param, value in stage._defaultParamMap.items()},
                "sparkFair": {
                    "formatVersion": stage._format_version,
                    "libraryVersion": __version__,
                    "state": stage._saved_state(),
                },
            }
        )


class _StageReader(MLReader):
    def __init__(self, stage_class: Any) -> None:
        super().__init__()
        self._stage_class = stage_class

    def load(self, path: str) -> Any:
        with _damage_explained(str(path)):
            return _stage_from(_read_metadata(self.sparkSession, str(path)), self._stage_class, str(path))


@contextmanager
def _damage_explained(path: str) -> Iterator[None]:
    try:
        yield
    except SparkFairError:
        raise
    except (AnalysisException, AttributeError, LookupError, TypeError, ValueError):
        raise InvalidInputError(
            f"{path} holds no whole saved stage: its metadata folder is missing or damaged. "
            "Check the path, or save the stage again."
        ) from None


def _stage_from(metadata: dict[str, Any], stage_class: Any, path: str) -> Any:
    if metadata["class"] != _class_name(stage_class):
        raise InvalidInputError(
            f"{path} holds a {metadata['class']}, not a {stage_class.__name__}. Load it with that class."
        )
    ours = metadata["sparkFair"]
    writer = f"written by spark_fair {ours['libraryVersion']}. This is spark_fair {__version__}"
    if ours["formatVersion"] > stage_class._format_version:
        raise InvalidInputError(
            f"{path} has format version {ours['formatVersion']}, {writer}, which reads up to version "
            f"{stage_class._format_version}. Upgrade spark_fair."
        )
    stage = stage_class._from_saved_state(ours["state"], ours["formatVersion"])
    for name in metadata["defaultParamMap"] | metadata["paramMap"]:
        if not stage.hasParam(name):
            raise InvalidInputError(
                f"{path} has the Param '{name}', {writer}, which does not know it. Upgrade spark_fair."
            )
    stage._resetUid(metadata["uid"])
    # Saved defaults win, so that a later change of default leaves old stages as they were.
    stage._setDefault(**metadata["defaultParamMap"])
    stage._set(**_migrated(metadata["paramMap"]))
    return stage


def _migrated(params: dict[str, Any]) -> dict[str, Any]:
    """Release 1.1.0 had a scope, "auto", that asked for the population scope first."""
    return params | {"ratioScope": "population"} if params.get("ratioScope") == "auto" else params
