"""The examples in conf/ whose schedulers cannot be started here give the jobs commands that they take."""

import os
import subprocess

import pytest

from spark_fair.batch.settings.parsing import parse
from tests.additive.engines import required
from tests.shared_data import ROOT


@pytest.fixture(autouse=True)
def _in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


def test_each_line_of_the_crontab_submits_a_job_and_keeps_the_clusters_defaults(tmp_path):
    (tmp_path / "spark-submit").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "spark-submit").chmod(0o755)
    jobs = []
    for line in (ROOT / "conf" / "crontab").read_text().splitlines():
        if command := line.partition(" && ")[2]:
            assert "%" not in command.replace("\\%", "")
            environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
            words = subprocess.check_output(
                command.replace("\\%", "%"), shell=True, env=environment, text=True
            )
            spark, _, job = words.partition("\njobs/")
            assert "--properties-file" not in spark and "--conf\nspark.driver.memory=4g\n" in spark
            assert spark.endswith("--master\nyarn")
            jobs.append(parse(job.replace(".py", "", 1).splitlines())[0])
    assert jobs == ["monitor", "train", "score"]


def test_each_cronjob_runs_a_job_within_limits():
    cronjobs = list(required("yaml").safe_load_all((ROOT / "conf" / "kubernetes-cronjob.yaml").read_text()))
    assert len(cronjobs) == 2
    for cronjob in cronjobs:
        job = cronjob["spec"]["jobTemplate"]["spec"]
        (container,) = job["template"]["spec"]["containers"]
        words = [word.replace("/etc/spark-fair", "conf") for word in container["command"][1:]]
        (final,) = (rule["onExitCodes"] for rule in job["podFailurePolicy"]["rules"])
        assert parse(words)[0] == container["name"] == final["containerName"] and final["values"] == [2, 3]
        assert container["resources"]["limits"] == container["resources"]["requests"]
        assert job["activeDeadlineSeconds"] < 24 * 3600
