"""A standalone master and two workers, whose Python has NumPy, SciPy and PyArrow and nothing else."""

import json
import shutil

import pandas as pd
import pytest

from spark_fair.batch.examples.loans import loan_applications
from tests.deployment.processes import SPARK_HOME, python_with, run, run_tests
from tests.deployment.servers import SUBMIT, standalone_cluster
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    with standalone_cluster(tmp_path_factory.mktemp("cluster")) as address:
        yield address


@pytest.fixture(scope="module")
def executor_python(tmp_path_factory):
    return python_with(tmp_path_factory.mktemp("executors"), "numpy", "scipy", "pyarrow")


def test_a_notebook_needs_the_package_on_the_driver_alone(master, executor_python, tmp_path):
    run_tests(
        "tests/deployment/on_cluster.py",
        tmp_path,
        MASTER=master,
        PYSPARK_PYTHON=executor_python,
        PYTHON_WITHOUT_SCIPY=python_with(tmp_path / "no-scipy", "numpy", "pyarrow"),
        PYTHON_WITHOUT_PYARROW=python_with(tmp_path / "no-pyarrow", "numpy", "scipy"),
    )


def test_executors_may_come_and_go(master, executor_python, tmp_path):
    run_tests(
        "tests/deployment/on_dynamic_cluster.py", tmp_path, MASTER=master, PYSPARK_PYTHON=executor_python
    )


def test_the_jobs_run_from_the_archive_alone(master, executor_python, packaged, dependencies, tmp_path):
    # The driver's PySpark comes from spark-submit, as on a platform.
    driver_python = python_with(tmp_path / "driver", *dependencies - {"pyspark", "py4j"})
    run([driver_python, "-c", "import spark_fair"], tmp_path, status=1)
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    shutil.copy(ROOT / "spark_fair" / "batch" / "examples" / "loans.toml", tmp_path)
    loans = loan_applications(6000, seed=3)
    loans.to_csv(tmp_path / "loans.csv", index=False)

    def submit(job, *flags):
        command = [*SUBMIT, "--master", master, "--py-files", packaged[1], f"jobs/{job}.py", *flags]
        pythons = {"PYSPARK_DRIVER_PYTHON": driver_python, "PYSPARK_PYTHON": executor_python}
        return run([*command, "--config", "loans.toml"], tmp_path, SPARK_HOME=SPARK_HOME, **pythons).stdout

    def result(output):
        return json.loads([line for line in output.splitlines() if line.startswith("{")][-1])

    trained = result(submit("train", "--input", "loans.csv", "--store", "store"))
    submit("score", "--input", "loans.csv", "--store", "store", "--output", "decisions")
    judged = ["--decision", "decision", "--favorable-decision", "repaid"]
    submit("audit", "--input", "decisions", *judged, "--output", "audit")

    decisions = pd.read_parquet(tmp_path / "decisions")
    assert len(decisions) == len(loans) and set(decisions.model_version) == {trained["version"]}
    report = json.loads((tmp_path / "audit" / "report.json").read_text())
    for names, entry in zip(
        (["sex"], ["ethnicity"], ["sex", "ethnicity"]), report["attributes"], strict=True
    ):
        rates = (decisions.decision == "repaid").groupby([decisions[name] for name in names]).mean()
        assert entry["impact_ratio"] == pytest.approx(rates.min() / rates.max())
        assert entry["impact_ratio"] >= 0.8
