"""The lowest versions that pyproject.toml allows."""

import json

import duckdb
import pytest

from spark_fair.batch.examples.loans import loan_applications
from tests.deployment.processes import run
from tests.deployment.tools import tool_python
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment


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
