"""The jobs on YARN, with HDFS for storage."""

import json
import shutil

import pytest

from spark_fair.batch.examples.loans import loan_applications
from tests.deployment.hadoop import minicluster
from tests.deployment.processes import SMALL_JVM, SPARK_HOME, python_with, run, run_tests
from tests.deployment.servers import SUBMIT, submit_arguments
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hadoop")
    with minicluster(folder) as hdfs:
        yield hdfs, folder


def test_hdfs_loses_nothing(hadoop, tmp_path):
    settings = {"STORAGES": f"{hadoop[0]}/kept", "PYSPARK_SUBMIT_ARGS": submit_arguments({})}
    run_tests("tests/deployment/on_storage.py", tmp_path, **settings)


@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_the_jobs_run_on_yarn_from_the_archive_alone(hadoop, packaged, dependencies, mode, tmp_path):
    conf = hadoop[1]
    python = python_with(tmp_path / "nodes", *dependencies - {"pyspark", "py4j"})
    shutil.copy(ROOT / "spark_fair" / "batch" / "examples" / "loans.toml", tmp_path)
    loan_applications(6000, seed=3).to_parquet(tmp_path / "loans.parquet")
    environment = {"HADOOP_CONF_DIR": conf, "SPARK_HOME": SPARK_HOME, "PYSPARK_PYTHON": python}

    def hadoop_fs(*words):
        shell = [
            "java",
            *SMALL_JVM.split(),
            "-cp",
            f"{conf}:{SPARK_HOME}/jars/*",
            "org.apache.hadoop.fs.FsShell",
        ]
        return run([*shell, *words], tmp_path).stdout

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
    assert submit("monitor", "--output", f"/{mode}/monitor")["alerts"] == []
    if mode == "cluster":  # where spark-submit exits 1 for every failure
        refused = submit("train", "--gate-ratio", 1, "--gate-max-change", 0, "--reg-param", 1, status=1)
        assert (refused["exit_status"], refused["verdict"]) == (3, "fail")
