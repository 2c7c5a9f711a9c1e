import pandas as pd
import pytest

from spark_fair.audit import audit
from tests.audit.tables import by_group, from_pandas
from tests.shared_data import shared_file


def read(spark, name):
    return from_pandas(spark, pd.read_csv(shared_file(f"data/{name}")))


def counts(groups):
    return {name: (row.selected, row["count"]) for name, row in groups.iterrows()}


def test_compas_matches_propublicas_counts(spark):
    report = audit(
        read(spark, "compas.csv"),
        sensitive=["race", "sex"],
        score="decile_score",
        favorable_score="low",
        cutoff=4,
        label="two_year_recid",
        favorable_label=0,
    )
    race = by_group(report, "race").loc[["African-American", "Caucasian"]]
    assert counts(race) == {"African-American": (1346, 3175), "Caucasian": (1407, 2103)}
    assert list(1 - race.true_positive_rate) == pytest.approx([641 / 1514, 282 / 1281])
    assert race.finding["African-American"] == "adverse"
    assert race.standardized_mean_difference["African-American"] < 0
    assert "at or below 4" in report.rule

    crossed = by_group(report, "race & sex")
    highest = crossed.loc[crossed.rate.idxmax()]
    assert (highest["count"], highest.reference) == (2, False)
    assert any(f"the rate of {highest.name} is above" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("position", "expected"),
    [
        ("Lieutenant", {"W": (25, 43), "B": (6, 19), "H": (3, 15)}),
        ("Captain", {"W": (16, 25), "B": (3, 8), "H": (3, 8)}),
    ],
)
def test_ricci_matches_the_published_pass_counts(spark, position, expected):
    exam = (
        read(spark, "ricci.csv").where(f"Position = '{position}'").selectExpr("Race", "Combine >= 70 passed")
    )
    groups = by_group(audit(exam, sensitive="Race", decision="passed"))
    assert counts(groups) == expected
    assert groups.reference.W
    assert ("adverse" if position == "Lieutenant" else "inconclusive") == groups.finding.H


def test_german_credit_is_audited_by_age_band(spark):
    ages = pd.read_csv(shared_file("data/german.csv")).age
    groups = by_group(
        audit(read(spark, "german.csv"), sensitive="age", bands={"age": [25, 60]}, decision="credit")
    )
    assert list(groups["count"].items()) == [
        ("under 25", (ages < 25).sum()),
        ("25 to under 60", ages.between(25, 59).sum()),
        ("60 and over", (ages >= 60).sum()),
    ]
