"""Run by test_cluster.py in a process of its own, as a notebook on the cluster's driver would be."""

import logging
import os
import signal

import numpy as np
import pytest
from pyspark.sql import SparkSession

from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import SparkFairError
from tests.deployment.passes import after_pass
from tests.deployment.processes import wait_for
from tests.deployment.servers import DRIVER_CONF
from tests.problems import biased

pytestmark = pytest.mark.filterwarnings("ignore:The covariance bound holds")

PROBLEM = biased(rows=6000, gap=0.4)


@pytest.fixture(scope="module")
def spark():
    conf = DRIVER_CONF | {"spark.log.level": "ERROR"}
    with SparkSession.builder.master(os.environ["MASTER"]).config(map=conf).getOrCreate() as session:
        wait_for(lambda: session.sparkContext._jsc.sc().getExecutorIds().size() == 2, "two executors")
        yield session


@pytest.fixture(scope="module")
def rows(spark, tmp_path_factory):
    # From files, so that a lost executor's rows can be read again.
    path = str(tmp_path_factory.mktemp("rows") / "rows")
    PROBLEM.frame(spark, partitions=4, storage="mixed").write.parquet(path)
    return spark.read.parquet(path)


@pytest.fixture(scope="module")
def estimator():
    return FairLogisticRegression(sensitiveCols=["group"], covarianceBound=0.0, warmStartRows=0)


@pytest.fixture(scope="module")
def model(estimator, rows):
    return estimator.fit(rows)


def on_each_executor(spark, function):
    return (
        spark.sparkContext.parallelize(range(2), 2).barrier().mapPartitions(lambda _: [function()]).collect()
    )


def executor_process_ids(spark):
    def parent_of_the_worker_daemon():
        import subprocess

        return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(os.getppid())]))

    return on_each_executor(spark, parent_of_the_worker_daemon)


def cached_training_rows(spark):
    stored = spark.sparkContext._jsc.sc().getRDDStorageInfo()
    return sum(rdd.numCachedPartitions() for rdd in stored if rdd.name() == "spark_fair training rows")


def test_two_executors_run_and_neither_can_import_the_package(spark):
    def find():
        from importlib.machinery import PathFinder

        return PathFinder.find_spec("spark_fair") is not None

    assert len(set(executor_process_ids(spark))) == 2
    assert on_each_executor(spark, find) == [False, False]


def test_the_cluster_finds_the_optimum_that_the_driver_finds_alone(estimator, rows, model):
    alone = estimator.fit(rows, {estimator.warmStartRows: len(PROBLEM.y)})
    np.testing.assert_allclose(model.coefficients, alone.coefficients, atol=1e-5)
    coefficients = model.coefficients.toArray()
    objective = PROBLEM.objective(coefficients, model.intercept, "logistic", 1e-4)
    assert model.summary.objective == pytest.approx(objective, rel=1e-9)
    assert np.abs(PROBLEM.covariance_rows()[0] @ coefficients).max() < 1e-8


def test_each_pass_uses_every_executor_on_rows_that_it_holds(spark, estimator, rows, model, caplog):
    """By Spark's own record of its tasks."""
    context, java = spark.sparkContext, spark._jvm
    context.setJobGroup("watched", "")
    with caplog.at_level(logging.INFO, "spark_fair"):
        passes = estimator.fit(rows).summary.numPasses
    context.setJobGroup("", "")
    context._jsc.sc().listenerBus().waitUntilEmpty()
    jobs, tracker = sorted(context.statusTracker().getJobIdsForGroup("watched")), context.statusTracker()
    assert len(jobs) == passes + 1 > 4 and "read again" not in caplog.text  # the last removes the files
    for job in jobs[1:]:
        listed = context._jsc.sc().statusStore().taskList(max(tracker.getJobInfo(job).stageIds), 0, 100)
        tasks = list(java.scala.collection.JavaConverters.seqAsJavaList(listed))
        assert len({task.executorId() for task in tasks}) == 2
        assert {task.taskLocality() for task in tasks} == {"PROCESS_LOCAL"}
        for metrics in (task.taskMetrics().get() for task in tasks):
            assert metrics.shuffleReadMetrics().remoteBytesRead() == 0
            assert metrics.inputMetrics().bytesRead() < 2000  # the names of its files, and no row
    assert row_files(spark) == [[], []]


def row_files(spark):
    def find():
        import glob

        return glob.glob(os.environ["SPARK_LOCAL_DIRS"].split(",")[0] + "/spark_fair-rows-*/*")

    return on_each_executor(spark, find)


def test_files_that_an_executor_loses_leave_the_model_as_it_would_be(spark, estimator, rows, model):
    with after_pass(2, lambda: os.remove(row_files(spark)[0][0])):
        disturbed = estimator.fit(rows)
    np.testing.assert_allclose(disturbed.coefficients, model.coefficients, atol=1e-9)
    assert row_files(spark) == [[], []] and cached_training_rows(spark) == 0


def test_the_cluster_meets_a_ratio_and_scores_and_audits_alike(rows):
    fair = FairLogisticRegression(sensitiveCols=["group"], minImpactRatio=0.9, warmStartRows=0).fit(rows)
    favorable = PROBLEM.x @ fair.coefficients.toArray() + fair.intercept > 0
    assert PROBLEM.ratio(favorable) >= 0.9
    rates = fair.evaluate(rows).groups.sort_values("group").rate
    np.testing.assert_allclose(rates, PROBLEM.rates(favorable, "group"))


@pytest.mark.parametrize("library", ["scipy", "pyarrow"])
def test_the_error_names_what_executors_lack(spark, estimator, rows, library, monkeypatch):
    python = os.environ[f"PYTHON_WITHOUT_{library.upper()}"]
    monkeypatch.setattr(spark.sparkContext, "pythonExec", python)
    with pytest.raises(SparkFairError) as raised:
        estimator.fit(rows)
    assert str(raised.value) == (
        f"spark_fair needs these libraries on the executors: {library}. Their Python is {python}. "
        "Install them there."
    )
    assert cached_training_rows(spark) == 0


def test_an_executor_killed_in_mid_fit_leaves_the_model_as_it_would_be(spark, estimator, rows, model):
    victim, survivor = executor_process_ids(spark)
    cached_at_the_kill = []

    def kill():
        cached_at_the_kill.append(cached_training_rows(spark))
        os.kill(victim, signal.SIGKILL)

    with after_pass(3, kill):
        disturbed = estimator.fit(rows)
    assert cached_at_the_kill[0] >= 2 and disturbed.summary.numPasses > 4
    np.testing.assert_allclose(disturbed.coefficients, model.coefficients, atol=1e-9)
    assert disturbed.summary.objective == pytest.approx(model.summary.objective, rel=1e-12)
    assert disturbed.summary.numRows == len(PROBLEM.y) and cached_training_rows(spark) == 0
    wait_for(lambda: spark.sparkContext._jsc.sc().getExecutorIds().size() == 2, "a new executor")
    executors = executor_process_ids(spark)
    assert survivor in executors and victim not in executors
