import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from spark_fair.batch.settings.parsing import parse
from tests.batch.conftest import LOAN_FLAGS


def test_the_job_records_every_point_and_picks_the_best_that_meets_the_ratio(
    job, loans_csv, trained, tmp_path
):
    done = job(
        *("tradeoff", "--input", loans_csv, *LOAN_FLAGS, "--output", tmp_path, "--ratios", "0.5,0.85,0.95"),
        *("--selection-rate", 0.6, "--derive", "burden=amount / income", "--metric", "areaUnderROC"),
    )
    assert done.status == 0, done.err
    table = pd.read_csv(tmp_path / "tradeoff.csv")
    assert list(table.min_impact_ratio) == [0.5, 0.85, 0.95]
    assert (table.train_impact_ratio >= table.min_impact_ratio).all()
    # `train` fitted the middle point on the same split.
    assert table.validation_accuracy[1] == pytest.approx(trained[1].json["metrics"]["accuracy"], abs=0.005)
    fair_enough = table[table.validation_impact_ratio >= 0.8]
    assert done.json["best"]["validation_auc"] == pytest.approx(fair_enough.validation_auc.max())
    assert loans_csv.name in (tmp_path / "tradeoff.html").read_text()


def test_a_search_that_finds_no_fair_model_says_so_and_keeps_its_record(job, loans_csv, tmp_path):
    flags = ["--factors", 1, "--min-impact-ratio", 0.99, "--feature", "income"]
    done = job("tradeoff", "--input", loans_csv, *LOAN_FLAGS, "--output", tmp_path, *flags)
    assert (done.status, done.json["best"]) == (0, None) and "No model has an impact ratio" in done.err
    assert len(pd.read_csv(done.json["table"])) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "candidate"),
    [
        (["--lower-bounds-on-coefficients", "income=0", "--keep-signs"], "without income"),
        (["--classifier", "scorecard", "--monotone", "income=up", "--max-bins", 6], "required ratio 0.9"),
    ],
    ids=["logistic", "scorecard"],
)
def test_a_recorded_command_trains_the_candidate_that_was_compared_with_the_champion(
    job, loans_csv, tmp_path, flags, candidate
):
    done = job(
        *(
            "tradeoff",
            "--input",
            loans_csv,
            *LOAN_FLAGS,
            "--output",
            tmp_path / "the search",
            "--ratios",
            0.9,
        ),
        *("--derive", "old=-amount / income", "--champion", "old", "--selection-rate", 0.6),
        *("--feature", "income", "--feature", "purpose", "--without-each-column", "--tolerance", 0.5, *flags),
    )
    assert done.status == 0, done.err
    record = json.loads(Path(done.json["record"]).read_text())
    rows = {row["candidate"]: row for row in record["candidates"]}
    assert list(rows) == [
        "champion",
        "unconstrained",
        "required ratio 0.9",
        *["without old"] * ("scorecard" in flags),
        "without income",
        "without purpose",
    ]
    assert rows["champion"]["selection_rate"] == pytest.approx(0.6, abs=0.002)
    assert done.json["alternatives"] == record["alternatives"] and len(done.json["points"]) == 1

    program, *arguments = shlex.split(rows[candidate]["command"])
    trained = job(*arguments)
    assert program == "spark-fair" and trained.status in (0, 3), trained.err
    assert trained.json["metrics"]["accuracy"] == pytest.approx(rows[candidate]["accuracy"], abs=1e-9)
    for row in record["candidates"][1:]:
        assert parse(shlex.split(row["command"])[1:])[0] == "train"
