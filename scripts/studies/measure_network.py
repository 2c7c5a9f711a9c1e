#!/usr/bin/env python
"""The bytes that cross between hosts in each pass of a fit. Needs root and iproute2.

The driver and two workers each get a network namespace, joined by a bridge in the driver's. Nothing listens
outside them. Rows are made on the executors, so all that crosses is the fit's own.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import psutil
import pyspark
from benchmarks.session import markdown
from pyspark.ml.functions import array_to_vector
from pyspark.sql import SparkSession

from spark_fair.classification import FairLogisticRegression

HOSTS = {"driver": "10.203.0.1", "first": "10.203.0.2", "second": "10.203.0.3"}
FEATURES, ROWS = 100, (250_000, 1_000_000)


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


@contextmanager
def hosts(prefix: str) -> Iterator[None]:
    with ExitStack() as made:
        for host, address in HOSTS.items():
            own, driver = prefix + host, prefix + "driver"
            ip("netns", "add", own)
            made.callback(ip, "netns", "delete", own)
            if host == "driver":
                ip("-n", own, "link", "add", "lan", "type", "bridge")
            else:
                ip("-n", driver, "link", "add", host, "type", "veth", "peer", "name", "lan", "netns", own)
                ip("-n", driver, "link", "set", host, "master", "lan", "up")
            ip("-n", own, "address", "add", f"{address}/24", "dev", "lan")
            for device in ("lo", "lan"):
                ip("-n", own, "link", "set", device, "up")
        yield


def start(prefix: str, host: str, *command: object, **options: object) -> subprocess.Popen:
    settings = {
        "SPARK_LOCAL_IP": HOSTS[host],
        "SPARK_LOCAL_HOSTNAME": HOSTS[host],
        "SPARK_SCALA_VERSION": "2.13",
    }
    settings |= {"SPARK_HOME": str(Path(pyspark.__file__).parent), "PYSPARK_PYTHON": sys.executable}
    words = ["ip", "netns", "exec", prefix + host, *map(str, command)]
    return subprocess.Popen(words, env=os.environ | settings, **options)


def crossed() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return sum(counters[host].bytes_sent + counters[host].bytes_recv for host in list(HOSTS)[1:])


def measure() -> None:
    builder = SparkSession.builder.master(f"spark://{HOSTS['driver']}:7077").config(
        "spark.ui.enabled", "false"
    )
    spark, logger, marks, table = builder.getOrCreate(), logging.getLogger("spark_fair"), [], []
    while spark.sparkContext.defaultParallelism < 2 or spark._jsc.sc().getExecutorIds().size() < 2:
        time.sleep(1)
    logger.setLevel(logging.INFO)
    logger.addFilter(lambda record: marks.append(crossed()))
    values = ", ".join(f"randn({seed}) + id % 2 / 5" for seed in range(FEATURES))
    for rows in ROWS:
        df = spark.range(rows, numPartitions=2).selectExpr(f"array({values}) AS x", "id % 2 AS group")
        df = df.selectExpr("*", "double(x[0] + x[1] + randn(-1) > 0) AS label")
        marks[:] = [crossed()]
        estimator = FairLogisticRegression(sensitiveCols=["group"], covarianceBound=0)
        estimator.fit(df.withColumn("features", array_to_vector("x")))
        steps = [round((after - before) / 1000) for before, after in pairwise(marks)]
        table.append({"rows": f"{rows:,}", "kB in each pass": ", ".join(map(str, steps))})
    print(markdown(table))
    spark.stop()


def main() -> None:
    prefix, launcher = f"fair{os.getpid()}", Path(pyspark.__file__).parent / "bin" / "spark-class"
    with hosts(prefix), tempfile.TemporaryDirectory() as work, ExitStack() as daemons:
        for host, address in HOSTS.items():
            command = ["org.apache.spark.deploy.master.Master"]
            if host != "driver":
                command = ["org.apache.spark.deploy.worker.Worker", "--cores", "1", "--work-dir", work]
                command += [f"spark://{HOSTS['driver']}:7077"]
            daemon = start(
                prefix, host, launcher, command[0], "--host", address, *command[1:], stderr=subprocess.DEVNULL
            )
            daemons.enter_context(daemon)
            daemons.callback(daemon.terminate)
        if start(prefix, "driver", sys.executable, __file__, "inside").wait():
            sys.exit("The fit failed.")


if __name__ == "__main__":
    measure() if sys.argv[1:] == ["inside"] else main()
