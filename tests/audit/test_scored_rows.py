import numpy as np
import pandas as pd
import pytest

from spark_fair.audit import aucs, audit
from spark_fair.engine import collecting
from spark_fair.errors import InvalidInputError
from tests.audit.tables import frame, random_people
from tests.spark_jobs import counted_jobs

SCHEMA = (
    "sex string, race string, label int, score double, prediction double, weight double, p double, q double"
)
CASES = {
    "decisions and weights": {"sensitive": ["sex", "race"], "weight": "weight", "favorable_score": "high"},
    "the median and probabilities": {
        "sensitive": "sex",
        "group_probabilities": {"origin": ["p", "q"]},
        "decision": None,
        "favorable_score": "low",
        "period": "race",
    },
}


@pytest.fixture(scope="module")
def ragged(spark):
    """Scores with ties, some weights of zero, and gaps in every other column."""
    random, people = np.random.default_rng(3), random_people(3, size=400)
    people["p"] = random.uniform(size=len(people))
    people = people.assign(q=0.9 * (1 - people.p), weight=people.weight.round()).astype(object)
    for name in people.columns.drop("weight"):
        people.loc[random.random(len(people)) < 0.05, name] = None
    people.loc[:9, "race"] = " "
    return frame(spark, people.itertuples(index=False), SCHEMA)


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_rows_on_the_driver_give_the_figures_of_rows_in_spark(spark, ragged, monkeypatch, options):
    with counted_jobs(spark) as few:
        on_driver = audit(ragged, score="score", label="label", **options)
    monkeypatch.setattr(collecting, "_MOST_BYTES", 0)
    with counted_jobs(spark) as many:
        in_spark = audit(ragged, score="score", label="label", **options)
    assert len(few) <= 4 < len(many)
    assert on_driver.groups.auc.notna().all()
    assert on_driver.overall == pytest.approx(in_spark.overall, rel=1e-12)
    assert (on_driver.rule, on_driver.warnings) == (in_spark.rule, in_spark.warnings)
    for ours, theirs in zip(
        *([each.groups, each.attributes, *each.tables.values()] for each in (on_driver, in_spark)),
        strict=True,
    ):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9)


def test_long_text_counts_towards_what_the_driver_may_hold(spark, monkeypatch):
    monkeypatch.setattr(collecting, "_MOST_BYTES", 50_000)
    monkeypatch.setattr(aucs, "RowsOnDriver", None)
    df = spark.range(100, numPartitions=1).selectExpr("repeat(id % 2, 1000) AS notes", "id AS score")
    assert audit(df, sensitive="notes", score="score", favorable_score="high").overall["median_score"] == 49.5


def test_no_rows_and_no_weight_are_refused_on_the_driver(ragged):
    options = {"sensitive": "sex", "score": "score", "favorable_score": "high", "decision": None}
    with pytest.raises(InvalidInputError, match="no rows"):
        audit(ragged.limit(0), **options)
    with pytest.raises(InvalidInputError, match="no usable value"):
        audit(ragged.selectExpr("*", "0 AS nothing"), weight="nothing", **options)


def test_a_label_and_a_group_that_no_row_has_leave_the_auc_undefined(ragged):
    df = ragged.selectExpr("*", "string(null) AS nothing", "int(null) AS unknown")
    report = audit(df, sensitive=["sex", "nothing"], label="unknown", score="score", favorable_score="high")
    assert np.isnan(report.overall["auc"]) and report.groups.auc.isna().all()
    assert list(report.groups.group) == ["F", "M"]
