"""The jobs as a scheduler runs them: separate processes, through spark-submit."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pandas as pd
import pyspark
import pytest

from spark_fair.batch.examples.loans import loan_applications
from tests.batch.conftest import LOAN_FLAGS, Run
from tests.deployment.processes import SMALL_JVM
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment

SPARK_HOME = Path(pyspark.__file__).parent
PATIENCE = 900
SUBMIT = [
    *(SPARK_HOME / "bin" / "spark-submit", "--master", "local[1]", "--conf", "spark.ui.enabled=false"),
    *("--conf", "spark.driver.host=127.0.0.1", "--conf", "spark.sql.shuffle.partitions=1"),
    f"--driver-java-options={SMALL_JVM}",
]
SPARK_FAIR = [sys.executable, "-m", "spark_fair.batch"]


def start(command, folder, **environment):
    # The tests' own JVM must not be handed down, as spark-submit's would be.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_GATEWAY")}
    return subprocess.Popen(
        [str(word) for word in command],
        cwd=folder,
        env={**inherited, "SPARK_HOME": str(SPARK_HOME), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=PATIENCE)
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    return Run(process.returncode, out, err)


def submit(job, folder, *arguments):
    return start([*SUBMIT, ROOT / "jobs" / f"{job}.py", *arguments], folder)


def result(process, status=0):
    done = finish(process)
    assert done.status == status, done.out + done.err
    return json.loads([line for line in done.out.splitlines() if line.startswith("{")][-1])


def listed(folder):
    return result(start([*SPARK_FAIR, "models", "list", "--store", "store", "--format", "json"], folder))


@pytest.fixture(scope="module")
def two_at_once(tmp_path_factory):
    """Two trainings on one new store: one from the checkout, one from a script that has only --py-files."""
    folder = tmp_path_factory.mktemp("nightly")
    loan_applications(4_000, seed=7).to_parquet(folder / "loans.parquet")
    with zipfile.ZipFile(folder / "spark_fair.zip", "w") as archive:
        for path in (ROOT / "spark_fair").rglob("*"):
            if "__pycache__" not in path.parts:
                archive.write(path, path.relative_to(ROOT))
    shutil.copy(ROOT / "jobs" / "train.py", folder)
    flags = [
        "--input",
        "loans.parquet",
        *LOAN_FLAGS,
        "--store",
        "store",
        "--promote",
        "--selection-rate",
        0.6,
    ]
    runs = [
        submit("train", folder, *flags, "--run-id", "a"),
        start([*SUBMIT, "--py-files", "spark_fair.zip", "train.py", *flags, "--run-id", "b"], folder),
    ]
    return folder, [result(run) for run in runs]


def test_two_trainings_at_once_leave_the_store_consistent(two_at_once):
    folder, results = two_at_once
    store = listed(folder)
    versions = sorted(result["version"] for result in results)
    assert versions == sorted(entry["version"] for entry in store["versions"]) and versions[0] != versions[1]
    assert versions == sorted(event["version"] for event in store["history"])
    assert store["in_service"] == store["history"][-1]["version"]


def test_a_kill_a_refusal_an_override_and_a_rollback_each_leave_the_right_model_scoring(
    two_at_once, tmp_path
):
    folder = shutil.copytree(two_at_once[0], tmp_path / "nightly")
    before = listed(folder)
    saved = set(folder.glob("store/versions/*/pipeline"))
    unfair = [
        *("--input", "loans.parquet", *LOAN_FLAGS, "--store", "store", "--promote", "--run-id", "tonight"),
        *("--covariance-bound", "inf", "--selection-rate", 0.25),
    ]

    def scoring_version():
        result(submit("score", folder, "--store", "store", "--input", "loans.parquet", "--output", "out"))
        decisions = pd.read_parquet(folder / "out")
        assert decisions.decision.notna().sum() == 4_000
        return set(decisions.model_version)

    doomed = submit("train", folder, *unfair)
    while set(folder.glob("store/versions/*/pipeline")) == saved:
        assert doomed.poll() is None, finish(doomed)
        time.sleep(0.01)
    os.killpg(doomed.pid, signal.SIGKILL)
    assert finish(doomed).status == -signal.SIGKILL
    assert listed(folder) == before and scoring_version() == {before["in_service"]}

    refused = result(submit("train", folder, *unfair), status=3)
    assert (refused["verdict"], refused["repeated"], refused["in_service"]) == (
        "fail",
        False,
        before["in_service"],
    )
    assert Path(refused["report"]).exists()

    override = [
        "promote",
        "--store",
        "store",
        "--version",
        refused["version"],
        "--override",
        "--reason",
        "agreed",
    ]
    result(submit("models", folder, *override))
    assert scoring_version() == {refused["version"]}
    assert (
        result(submit("models", folder, "rollback", "--store", "store"))["in_service"] == before["in_service"]
    )


def test_a_users_error_under_spark_submit_exits_2_with_no_stack_trace(two_at_once):
    flags = [
        "--input",
        "loans.parquet",
        "--decision",
        "outcome",
        "--favorable-decision",
        "repaid",
        "--output",
        "r",
    ]
    done = finish(submit("audit", two_at_once[0], *flags, "--sensitive", "g", "--derive", "g=int(sex)"))
    assert "try_cast" in Run(done.status, "", done.err + done.out).refusal()


def test_missing_java_is_explained_in_one_line(tmp_path):
    done = finish(start([*SPARK_FAIR, "demo"], tmp_path, PATH=str(tmp_path), JAVA_HOME=""))
    assert done.status == 2 and len(done.err.splitlines()) == 1 and "Install Java 17" in done.err
