"""Nightly monitoring and training, and hourly scoring, for Airflow 3.

The workers need spark-submit and spark-fair.
"""

import datetime
import subprocess

from airflow.exceptions import AirflowFailException
from airflow.sdk import dag, task

HOME = "/opt/spark-fair"
REPORTS = "hdfs:///reports/loans"
COMMON = {
    "start_date": datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC),
    "catchup": False,
    "max_active_runs": 1,
    "default_args": {"retries": 2},
}


def submit(job: str, *arguments: str) -> None:
    command = ["spark-submit", "--properties-file", "conf/spark.properties", f"jobs/{job}.py"]
    done = subprocess.run([*command, "--config", "conf/loans.toml", *arguments], cwd=HOME, check=False)
    if done.returncode in (2, 3):  # bad input, a closed gate or an alert needs a person, not a retry
        raise AirflowFailException(f"{job} exited {done.returncode}. Its log says why.")
    done.check_returncode()


# A DAG of its own, so that an alert does not stop the training that may mend it.
@dag(schedule="0 1 * * *", **COMMON)
def spark_fair_monitor() -> None:
    @task
    def monitor(day: str) -> None:
        submit("monitor", "--run-date", day, "--output", f"{REPORTS}/{day}")

    monitor("{{ dag_run.run_after | ds }}")


@dag(schedule="0 2 * * *", **COMMON)
def spark_fair_train() -> None:
    @task
    def train(day: str, run: str) -> None:
        submit("train", "--run-date", day, "--run-id", run, "--by", "airflow")

    train("{{ dag_run.run_after | ds }}", "{{ run_id }}")


@dag(schedule="15 * * * *", **COMMON)
def spark_fair_score() -> None:
    @task
    def score() -> None:
        submit("score")

    score()


spark_fair_monitor()
spark_fair_train()
spark_fair_score()
