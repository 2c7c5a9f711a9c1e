"""The jobs inside a platform's own process and session, as Databricks runs them."""

import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import EntryPoint

import pytest
from pyspark.sql import SparkSession

from spark_fair.batch.runtime.session import job_session
from spark_fair.errors import InvalidInputError
from tests.additive.engines import required
from tests.shared_data import ROOT

STORE = str(ROOT / "tests/fixtures/1.0.0/store")


def as_a_script(monkeypatch, *arguments):
    script = ROOT / "jobs" / "models.py"
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    monkeypatch.setattr(sys, "path", [*sys.path])
    exec(compile(script.read_text(), script, "exec"), {"__name__": "__main__"})


def as_a_wheel(monkeypatch, *arguments):
    target = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["spark-fair"]
    monkeypatch.setattr(sys, "argv", ["spark-fair", "models", *arguments])
    EntryPoint("spark-fair", target, "console_scripts").load()()


@pytest.mark.parametrize("task", [as_a_script, as_a_wheel])
def test_a_task_raises_if_and_only_if_it_did_not_succeed(task, monkeypatch, capsys):
    task(monkeypatch, "list", "--store", STORE)
    assert "in service" in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"^2$"):
        task(monkeypatch, "show", "--store", STORE, "--version", "none")


def test_a_session_that_another_thread_started_is_used_and_left_running(spark):
    def run():
        with job_session("test", None) as found:
            return found.sparkContext

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(run).result() is spark.sparkContext
    assert not spark._jsc.sc().isStopped()


def test_a_platforms_subclass_of_the_connect_session_is_refused_by_name(monkeypatch):
    required("grpc")
    from pyspark.sql.connect import session as connect

    class PlatformSession(connect.SparkSession):
        def __init__(self):
            pass

        __del__ = __init__

    monkeypatch.setattr(SparkSession, "active", PlatformSession)
    with pytest.raises(InvalidInputError, match="Spark Connect"), job_session("test", None):
        pass
