"""The jobs on YARN, with HDFS and S3 for storage, and with Iceberg and Delta tables."""

import json
import shlex
import shutil

import duckdb
import pytest

from spark_fair.batch.examples.loans import loan_applications
from tests.deployment.hadoop import jars, minicluster, s3_server
from tests.deployment.processes import SMALL_JVM, SPARK_HOME, python_with, run, run_tests
from tests.deployment.servers import DRIVER_CONF, SUBMIT
from tests.deployment.tools import tool_python
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hadoop")
    with minicluster(folder) as hdfs:
        yield hdfs, folder


def submit_arguments(conf):
    words = (f"--conf={key}={value}" for key, value in (DRIVER_CONF | conf).items())
    return shlex.join(["--master=local[2]", *words, "pyspark-shell"])


def test_hdfs_loses_nothing(hadoop, tmp_path):
    settings = {"STORAGE": f"{hadoop[0]}/kept", "PYSPARK_SUBMIT_ARGS": submit_arguments({})}
    run_tests("tests/deployment/on_storage.py", tmp_path, **settings)


def test_s3_loses_nothing(tmp_path):
    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3") as conf:
        settings = {"STORAGE": "s3a://fair/kept", "PYSPARK_SUBMIT_ARGS": submit_arguments(conf)}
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


@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_the_jobs_run_on_yarn_from_the_archive_alone(hadoop, packaged, dependencies, mode, tmp_path):
    hdfs, conf = hadoop
    python = python_with(tmp_path / "nodes", *dependencies - {"pyspark", "py4j"})
    shutil.copy(ROOT / "spark_fair" / "batch" / "examples" / "loans.toml", tmp_path)
    loan_applications(6000, seed=3).to_parquet(tmp_path / "loans.parquet")
    environment = {"HADOOP_CONF_DIR": conf, "SPARK_HOME": SPARK_HOME, "PYSPARK_PYTHON": python}

    def hadoop_fs(*words):
        shell = ["java", *SMALL_JVM.split(), "-cp", f"{SPARK_HOME}/jars/*", "org.apache.hadoop.fs.FsShell"]
        return run([*shell, "-fs", hdfs, *words], tmp_path).stdout

    def submit(job, *flags, status=0):
        yarn = {
            "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",
            "spark.yarn.maxAppAttempts": 1,
            "spark.yarn.am.extraJavaOptions": SMALL_JVM,
            "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
            "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
            "spark.executor.instances": 1,
        }
        command = [*SUBMIT, *(f"--conf={key}={value}" for key, value in yarn.items())]
        command += ["--master=yarn", f"--deploy-mode={mode}", "--py-files", packaged[1], "--files=loans.toml"]
        command += [ROOT / "jobs" / f"{job}.py", "--config", "loans.toml", "--input", f"/{mode}.parquet"]
        command += ["--store", f"/{mode}/store", "--result-file", f"/{mode}/result.json", *flags]
        run(command, tmp_path, status, **environment)
        return json.loads(hadoop_fs("-cat", f"/{mode}/result.json"))

    hadoop_fs("-put", "loans.parquet", f"/{mode}.parquet")
    trained = submit("train")
    assert (trained["exit_status"], trained["promoted"]) == (0, True) and trained["report"].startswith(
        "hdfs:"
    )
    scored = submit("score", "--output", f"/{mode}/decisions")
    assert (scored["version"], scored["rows"]) == (trained["version"], 6000)
    assert submit("monitor", "--output", f"/{mode}/monitor", "--period", "quarter")["alerts"] == []
    if mode == "cluster":  # where spark-submit exits 1 for every failure
        refused = submit("train", "--gate-ratio", 1, "--gate-max-change", 0, "--reg-param", 1, status=1)
        assert (refused["exit_status"], refused["verdict"]) == (3, "fail")


def test_the_lowest_versions_allowed_train_score_and_export(tmp_path):
    def job(*words):
        command = [tool_python("floors"), "-m", "spark_fair.batch", *words, "--store", "store"]
        return run(command, tmp_path, PYTHONPATH=ROOT).stdout

    loans = loan_applications(6000, seed=3)
    loans.to_csv(tmp_path / "loans.csv", index=False)
    config = ("--config", ROOT / "spark_fair" / "batch" / "examples" / "loans.toml", "--input", "loans.csv")
    derived = ("--derive", "burden=try_divide(amount, income)")
    assert json.loads(job("train", *config, *derived, "--classifier", "scorecard"))["promoted"]
    scored = json.loads(job("score", *config, "--output", "out", "--reasons", 2))
    sql = job("models", "export", "--format", "sql", "--dialect", "duckdb", "--table", "loans")
    assert duckdb.sql(sql).df().prediction.sum() == scored["favorable"] > 0
