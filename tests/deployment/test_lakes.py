"""The jobs on S3, and with Iceberg and Delta tables."""

import pytest

from tests.deployment.hadoop import jars, s3_server
from tests.deployment.processes import run_tests
from tests.deployment.servers import submit_arguments
from tests.deployment.tools import tool_python

pytestmark = pytest.mark.deployment


def test_s3_loses_nothing(tmp_path):
    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3") as conf:
        settings = {
            "STORAGES": "s3a://plain/kept s3a://fair/kept",
            "PYSPARK_SUBMIT_ARGS": submit_arguments(conf),
        }
        run_tests("tests/deployment/on_storage.py", tmp_path, AWS_EC2_METADATA_DISABLED="true", **settings)


def test_iceberg_and_delta_are_sources_and_destinations(tmp_path):
    conf = {
        "spark.jars": ",".join(jars("iceberg-spark-runtime-3.5_2.12", "delta-spark_2.12", "delta-storage")),
        "spark.driver.memory": "2g",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": tmp_path / "ice",
    }
    python = tool_python("spark35")
    settings = {"PYSPARK_SUBMIT_ARGS": submit_arguments(conf), "PYSPARK_PYTHON": python}
    run_tests("tests/deployment/on_lakehouse.py", tmp_path, python, **settings)
