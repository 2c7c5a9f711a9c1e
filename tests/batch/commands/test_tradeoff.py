import pandas as pd
import pytest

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
