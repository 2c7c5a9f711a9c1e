"""How often each job reads its input, and how many Spark jobs it starts. These are where its time goes."""

import json
from pathlib import Path

import pytest

from spark_fair.batch.examples.loans import loan_applications
from tests.batch.conftest import LOAN_FLAGS
from tests.spark_jobs import counted_jobs, records_read

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sources(loans, loans_csv, tmp_path_factory):
    parquet = tmp_path_factory.mktemp("scans") / "loans.parquet"
    loans.to_parquet(parquet)
    return {"csv": loans_csv, "parquet": parquet}


@pytest.fixture
def cost(spark, job, loans):
    """The scans of the input, and the Spark jobs."""

    def run(*arguments):
        with counted_jobs(spark) as jobs:
            done = job(*arguments)
        assert done.status == 0, done.err
        return round(records_read(spark, jobs) / len(loans)), len(jobs)

    return run


@pytest.mark.parametrize(
    ("kind", "classifier", "scans", "most_jobs"),
    [("parquet", "logistic", 3, 6), ("parquet", "scorecard", 3, 7), ("csv", "logistic", 2, 7)],
)
def test_train(cost, sources, tmp_path, kind, classifier, scans, most_jobs):
    flags = (*LOAN_FLAGS, "--classifier", classifier, "--selection-rate", 0.6, "--gate-ratio", 0.7)
    found = cost("train", "--input", sources[kind], "--store", tmp_path / "store", *flags)
    assert found[0] == scans and found[1] <= most_jobs, found


@pytest.mark.parametrize(("kind", "most_jobs"), [("parquet", 4), ("csv", 6)])
def test_score_reads_twice_even_with_reasons(cost, trained, sources, tmp_path, kind, most_jobs):
    output = ("--output", tmp_path / "decisions", "--reasons", 4)
    found = cost("score", "--store", trained[0], "--input", sources[kind], *output)
    assert found[0] == 2 and found[1] <= most_jobs, found


def test_train_takes_few_passes_over_rows_that_the_driver_cannot_hold(spark, job, tmp_path):
    rows = 600_000
    loan_applications(rows, seed=3).to_parquet(tmp_path / "loans.parquet")
    with counted_jobs(spark) as jobs:
        done = job("train", "--input", tmp_path / "loans.parquet", "--store", tmp_path / "store", *LOAN_FLAGS)
    assert done.status == 0, done.err
    manifest = json.loads(Path(done.json["report"]).with_name("manifest.json").read_text())
    passes = manifest["training"]["numPasses"]
    assert round(records_read(spark, jobs) / rows) == 3
    assert passes <= 20 and passes < len(jobs) <= passes + 6, (passes, len(jobs))


def test_the_other_jobs(cost, trained, sources, tmp_path):
    source = ("--input", sources["parquet"], "--output", tmp_path)
    decision = ("--decision", "outcome", "--favorable-decision", "repaid")
    scans = {
        "audit": cost("audit", *source, "--sensitive", "sex", *decision)[0],
        "monitor": cost("monitor", *source, "--store", trained[0], "--alert-ratio", 0.6)[0],
        "tradeoff": cost("tradeoff", *source, *LOAN_FLAGS, "--ratios", "0.8,0.9")[0],
    }
    assert scans == {"audit": 2, "monitor": 1, "tradeoff": 3}
