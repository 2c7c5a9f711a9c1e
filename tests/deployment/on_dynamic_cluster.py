"""Run by test_cluster.py in a process of its own, on a cluster that takes back idle executors."""

import os

import numpy as np
from pyspark.sql import SparkSession

from spark_fair.classification import FairLogisticRegression
from tests.deployment.passes import after_pass
from tests.deployment.processes import wait_for
from tests.deployment.servers import DRIVER_CONF
from tests.problems import biased

DYNAMIC = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.executorIdleTimeout": "3s",
    "spark.dynamicAllocation.cachedExecutorIdleTimeout": "3s",
    "spark.dynamicAllocation.shuffleTracking.timeout": "3s",
    "spark.executor.cores": "1",
    "spark.log.level": "ERROR",
}


def test_executors_that_all_leave_in_mid_fit_leave_the_model_as_it_would_be(tmp_path):
    problem, left = biased(rows=6000, gap=0.4), []
    estimator = FairLogisticRegression(sensitiveCols=["group"], covarianceFactor=0.5, warmStartRows=0)
    builder = SparkSession.builder.master(os.environ["MASTER"]).config(map=DRIVER_CONF | DYNAMIC)
    with builder.getOrCreate() as spark:
        executors = spark.sparkContext._jsc.sc().getExecutorIds

        def idle():
            left.append(executors().size())
            wait_for(lambda: executors().isEmpty(), "the executors to leave")

        problem.frame(spark, partitions=4).write.parquet(str(tmp_path / "rows"))
        rows = spark.read.parquet(str(tmp_path / "rows"))
        steady = estimator.fit(rows)
        with after_pass(2, idle):
            disturbed = estimator.fit(rows)
    assert left[0] > 0 and disturbed.summary.numPasses > 3
    np.testing.assert_allclose(disturbed.coefficients, steady.coefficients, atol=1e-9)
