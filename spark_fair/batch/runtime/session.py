"""The Spark session of a job, and stopping its work cleanly on Ctrl-C or SIGTERM."""

import logging
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import DataFrame, SparkSession

from spark_fair.batch.runtime import logs, secrets
from spark_fair.batch.runtime.failures import data_errors_explained, storage_errors_explained
from spark_fair.batch.settings.groups import Settings
from spark_fair.batch.settings.jobs import DemoSettings
from spark_fair.engine import jvm
from spark_fair.errors import InvalidInputError, SparkFairError

# PySpark 4 prints each SQL error here as JSON, with its trace, before raising it.
_ECHOING_LOGGERS = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")
_JOB_CONF = {
    "spark.sql.legacy.javaCharsets": "true",  # or Spark 4 refuses windows-1252
    "spark.sql.ansi.enabled": "true",  # or Spark 3 turns a bad cast in --where or --derive into a silent null
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",  # or Spark 3 raises on some text that is no date
    "spark.sql.codegen.hugeMethodLimit": "8000",  # HotSpot only interprets a longer method
}
_LOCAL_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": str(os.cpu_count() or 2),
}


_JAVA_ERROR = re.compile("JAVA_HOME|bin/java|UnsupportedClassVersion")
_DRIVER_MEMORY = "2g"
_SMALL_BYTES = 8 << 20
# A job on a small input ends before Java's optimising compiler has paid for itself. Without that
# compiler Java would shrink its code cache to a size that Spark fills.
_QUICK_COMPILER_ONLY = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_CANCEL = 5


@contextmanager
def interruptible() -> Iterator[None]:
    """After either signal the block ends in KeyboardInterrupt, whatever libraries make of it meanwhile."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        logging.disable()  # py4j logs a trace for the call that is cut short
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)  # so that a second one ends a clean-up that hangs
        # On a thread of its own, since this one may be halfway through a call to the JVM.
        canceller = threading.Thread(target=_cancel, daemon=True)
        canceller.start()
        canceller.join(_SECONDS_TO_CANCEL)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, stop) for number in _SIGNALS}
    try:
        yield
    except Exception:
        if received:
            raise KeyboardInterrupt from None
        raise
    finally:
        if received:
            logging.disable(logging.NOTSET)
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def handler_kept() -> Iterator[None]:
    """A new SparkContext takes Ctrl-C for itself, with a handler that calls the JVM in mid-call."""
    handler = signal.getsignal(signal.SIGINT)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler or signal.SIG_DFL)


def _cancel() -> None:
    with suppress(Exception):  # there may be no Spark yet, or no more
        sys.modules["pyspark"].SparkContext._active_spark_context.cancelAllJobs()


def is_submitted() -> bool:
    """Whether spark-submit started this process, and so chose the master and the settings."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def job_session(name: str, settings: Settings) -> Iterator[SparkSession]:
    """The session that is running, left as it was found; or else a new one, stopped afterwards."""
    for logger in _ECHOING_LOGGERS:
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    running = _running_session()
    spark = running or _start(name, settings)
    try:
        added = {key: value for key, value in _JOB_CONF.items() if spark.conf.get(key, None) is None}
        with spark_settings(spark, added), storage_errors_explained(), data_errors_explained():
            yield spark
    finally:
        if running is None:
            spark.stop()


@contextmanager
def spark_settings(spark: SparkSession, values: dict[str, str]) -> Iterator[None]:
    """Set these in the session for a while."""
    before = {key: spark.conf.get(key, None) for key in values}
    try:
        for key, value in values.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, earlier in before.items():
            if earlier is None:
                spark.conf.unset(key)
            else:
                spark.conf.set(key, earlier)


def from_pandas(spark: SparkSession, table: Any, schema: Any = None) -> DataFrame:
    """Not as a local table, whose rows every plan would hold, and whose expressions Spark would interpret."""
    through_arrow = {
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.execution.arrow.localRelationThreshold": "0",
    }
    with spark_settings(spark, through_arrow):
        return spark.createDataFrame(table, schema)


def _running_session() -> SparkSession | None:
    """A platform may have started it in another thread, where `getActiveSession` would not find it."""
    try:
        spark = SparkSession.active()
    except PySparkRuntimeError:
        return None
    if not jvm.has_jvm(spark):
        raise InvalidInputError(
            "This session is a Spark Connect one, but the jobs need a driver of their own. Use spark-submit, "
            "or on Databricks compute in dedicated access mode."
        )
    return spark


def _start(name: str, settings: Settings) -> SparkSession:
    if "SPARK_REMOTE" in os.environ:
        raise InvalidInputError(
            "SPARK_REMOTE is set, but the jobs need a driver of their own. Unset it, or use spark-submit."
        )
    if is_submitted():
        SparkContext._ensure_initialized()
    else:
        shows_log = settings.spark_log_level not in (None, "OFF")
        launch_jvm(has_small_input=is_small(sources_of(settings)), shows_log=shows_log)
    conf = SparkConf()
    conf.set("spark.log.level", settings.spark_log_level or conf.get("spark.log.level") or "OFF")
    # Or PySpark 4 calls the JVM a dozen times for each Column, to note a line that no message of a job shows.
    conf.setIfMissing("spark.python.sql.dataFrameDebugging.enabled", "false")
    if _uses_catalog(settings):
        conf.setIfMissing("spark.sql.catalogImplementation", "hive")  # the default forgets tables on exit
    if not is_submitted():
        conf.setAppName(f"spark-fair {name}")
        if isinstance(settings, DemoSettings):
            conf.setMaster("local[*]")
        if (conf.get("spark.master") or "local").startswith("local"):
            for key, value in _LOCAL_CONF.items():
                conf.setIfMissing(key, value)
    with handler_kept():
        return SparkSession.builder.config(conf=conf).getOrCreate()


def sources_of(settings: Settings) -> list[str]:
    given = settings.model_dump()
    places = [*given.get("input", []), *given.get("validation", []), given.get("sensitive_input")]
    return [secrets.expand(place) for place in places if place]


def _uses_catalog(settings: Settings) -> bool:
    given = settings.model_dump()
    places = [*sources_of(settings), secrets.expand(given.get("output") or "")]
    formats = [value for name, value in given.items() if name.endswith("put_format")]
    return "table" in formats or any(place.startswith("table:") for place in places)


def is_small(sources: Sequence[str]) -> bool:
    """Whether they are all local files or folders, and small together."""
    if not all(map(os.path.exists, sources)):
        return False
    files = (file for path in map(Path, sources) for file in (path.rglob("*") if path.is_dir() else [path]))
    sizes = (file.stat().st_size for file in files if file.is_file())
    return all(total <= _SMALL_BYTES for total in accumulate(sizes))


def launch_jvm(*, has_small_input: bool, shows_log: bool) -> None:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_DRIVER_MEMORY", _DRIVER_MEMORY)
    if has_small_input:
        os.environ.setdefault("SPARK_SUBMIT_OPTS", _QUICK_COMPILER_ONLY)
    # The JVM talks before any log level applies, and standard output is kept for the job's result.
    with tempfile.TemporaryFile() as chatter, logs.scrubbing_pipe() as log:
        output = log if shows_log else chatter
        try:
            gateway = launch_gateway(SparkConf(), popen_kwargs={"stdout": output, "stderr": output})
        except RuntimeError:
            chatter.seek(0)
            said = chatter.read(2000).decode(errors="replace")
            if _JAVA_ERROR.search(said) or not shutil.which("java"):
                fix = "Install Java 17, and put it on PATH or set JAVA_HOME."
                raise InvalidInputError(f"Spark cannot use Java ({' '.join(said.split())}). {fix}") from None
            raise SparkFairError(f"Spark did not start.\n{said}") from None
    SparkContext._ensure_initialized(gateway=gateway)
