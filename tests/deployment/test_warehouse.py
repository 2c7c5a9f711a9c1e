import sys

import pytest

from tests.additive.engines import required
from tests.deployment.processes import SMALL_JVM, run, run_tests
from tests.deployment.tools import PASSWORD, postgres_driver
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment


def test_the_jobs_read_and_write_postgresql_and_hive(tmp_path):
    required("psycopg")
    run_tests("tests/deployment/on_warehouse.py", tmp_path, POSTGRES_DRIVER=postgres_driver())


def test_a_secret_that_a_driver_logs_is_scrubbed_from_sparks_own_log(tmp_path):
    malformed = f"jdbc:postgresql://127.0.0.1/too/deep?sslpassword={PASSWORD}"
    source = ["--input", malformed, "--input-option=dbtable=t", "--input-option=driver=org.postgresql.Driver"]
    flags = ["--sensitive=sex", "--decision=d", "--favorable-decision=1", "--output=report"]
    done = run(
        [sys.executable, "-m", "spark_fair.batch", "audit", *source, *flags, "--spark-log-level=INFO"],
        tmp_path,
        status=2,
        PYTHONPATH=ROOT,
        PYSPARK_SUBMIT_ARGS=f"--jars {postgres_driver()} --driver-java-options '{SMALL_JVM}' pyspark-shell",
    )
    logged = [line for line in done.stderr.splitlines() if "too many / characters" in line]
    assert logged and logged[0].endswith("sslpassword=***") and PASSWORD not in done.stdout + done.stderr
