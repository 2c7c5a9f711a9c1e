"""Local Spark, and Markdown tables, for the measuring scripts."""

import os
import sys
import warnings
from typing import Any

import pyspark
from pyspark.sql import SparkSession

from spark_fair.errors import SparkFairWarning


def local_spark(cores: int, memory: str, master: str | None = None) -> SparkSession:
    """`master` may be such as local-cluster[2,1,6144], which starts executors as processes of their own."""
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_HOME", os.path.dirname(pyspark.__file__))
    os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")
    warnings.simplefilter("ignore", SparkFairWarning)
    builder = SparkSession.builder.master(master or f"local[{cores}]").config("spark.driver.memory", memory)
    if master and master.startswith("local-cluster"):
        builder = builder.config("spark.executor.memory", f"{master[:-1].split(',')[-1]}m")
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.ui.enabled", "false")
    spark = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def markdown(rows: list[dict[str, Any]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [
        columns,
        ["---"] * len(columns),
        *([str(row.get(column, "")) for column in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
