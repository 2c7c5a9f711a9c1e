"""The jobs on S3, and with Iceberg and Delta tables."""

import sys

import pytest

from tests.deployment.hadoop import jars, s3_server
from tests.deployment.processes import run, run_tests
from tests.deployment.servers import submit_arguments
from tests.deployment.tools import tool_python
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The environment of a process that uses the server. It has the wrong key for the bucket `locked`."""
    with s3_server(tmp_path_factory.mktemp("s3")) as conf:
        conf["spark.hadoop.fs.s3a.bucket.locked.secret.key"] = "made-up-and-wrong"
        yield {"PYSPARK_SUBMIT_ARGS": submit_arguments(conf), "AWS_EC2_METADATA_DISABLED": "true"}


def test_s3_loses_nothing(s3, tmp_path):
    run_tests("tests/deployment/on_storage.py", tmp_path, STORAGES="s3a://plain/kept s3a://fair/kept", **s3)


@pytest.mark.parametrize(("bucket", "cause"), [("absent", "bucket does not exist"), ("locked", "403")])
def test_a_wrong_bucket_or_key_is_named_in_a_line(s3, tmp_path, bucket, cause):
    command = [sys.executable, "-m", "spark_fair.batch", "models", "list", "--store", f"s3a://{bucket}/store"]
    (message,) = run(command, tmp_path, status=2, PYTHONPATH=ROOT, **s3).stderr.splitlines()
    assert f"s3a://{bucket}/store" in message and cause in message and "made-up" not in message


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
