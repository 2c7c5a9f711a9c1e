import contextlib
import io
import json
import shutil
from dataclasses import dataclass

import pytest

from spark_fair.batch.cli import main
from spark_fair.batch.examples.loans import loan_applications

LOAN_FLAGS = (
    *("--label", "outcome", "--favorable-label", "repaid", "--sensitive", "sex", "--id", "application_id"),
    *("--date-col", "applied_on", "--exclude", "past_decision", "--exclude", "ethnicity"),
)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refusal(self):
        """The message of a user's error, which must be a few lines with no stack trace."""
        assert self.status == 2, self.err
        message = self.err[self.err.index("spark-fair: error: ") :]
        assert len(message.splitlines()) <= 4
        assert "Traceback" not in self.err and "\tat " not in self.err
        return message


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Run(status, out.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def job(spark):
    """Runs a command in this process, on the tests' Spark session."""
    return run


@pytest.fixture(scope="session")
def loans():
    return loan_applications(4_000, seed=7)


@pytest.fixture(scope="session")
def loans_csv(loans, tmp_path_factory):
    path = tmp_path_factory.mktemp("loans") / "loans.csv"
    loans.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def trained(job, loans_csv, tmp_path_factory):
    """A store with one version in service, and the run that made it. Tests that change it use `store`."""
    root = tmp_path_factory.mktemp("trained") / "store"
    done = job(
        *("train", "--input", loans_csv, *LOAN_FLAGS, "--store", root, "--promote", "--run-id", "first"),
        *("--selection-rate", 0.6, "--derive", "burden=amount / income", "--by", "nightly"),
    )
    assert done.status == 0, done.err
    return root, done


@pytest.fixture
def store(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "store")
