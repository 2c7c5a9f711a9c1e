import pandas as pd
import pytest
from sklearn.metrics import log_loss

from spark_fair.batch.dataset.splits import open_dataset
from spark_fair.batch.dataset.validity import LABEL
from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.settings.parsing import parse
from spark_fair.batch.store.scorer import SCORE, Scorer
from spark_fair.batch.store.versions import ModelStore
from spark_fair.batch.training.decisions import DecisionExamination
from spark_fair.engine import collecting
from tests.batch.conftest import LOAN_FLAGS
from tests.spark_jobs import counted_jobs


@pytest.mark.slow
def test_each_model_takes_one_job_on_the_held_out_rows_and_more_rows_give_the_same_figures(
    spark, trained, loans_csv, monkeypatch
):
    store, version = ModelStore(LocalLocation(trained[0])), trained[1].json["version"]
    flags = ["--input", str(loans_csv), *LOAN_FLAGS, "--derive", "burden=amount / income", "--store", "none"]
    _, settings = parse(["train", *flags, "--weight", "income", "--gate-metric", "logLoss"])
    candidate = Scorer.load(store.folder(version), derivations={})

    curves = []

    def figures():
        holdout = DecisionExamination(candidate, data, settings)
        serving = holdout.measure(version, Scorer.from_store(store, version))
        assert serving.changed == 0
        assert {name: serving.metric(name) for name in holdout.metrics} == pytest.approx(holdout.metrics)
        curves.append(pd.DataFrame(holdout.facts["shares"]["points"]))
        return holdout.metrics

    with open_dataset(spark, settings) as data:
        label, score, weight, sex = zip(
            *candidate.decide(data.held_out).select(LABEL, SCORE, data.weight, "sex").collect(), strict=True
        )
        with counted_jobs(spark) as jobs:
            on_driver = figures()
        monkeypatch.setattr(collecting, "_MOST_BYTES", 0)
        assert figures() == pytest.approx(on_driver)
    assert len(jobs) == 2
    rows = pd.DataFrame({"sex": sex, "weight": weight, "score": score}).sort_values("score", ascending=False)
    for curve in curves:
        assert len(curve) >= 20
        for point in curve.itertuples():
            selected = rows[rows.weight.cumsum() <= point.share * rows.weight.sum() + 1e-3]
            rates = selected.groupby("sex").weight.sum() / rows.groupby("sex").weight.sum()
            assert point.impact_ratio == pytest.approx(rates.min() / rates.max())
    assert on_driver["logLoss"] == pytest.approx(log_loss(label, score, sample_weight=weight))
