import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pyspark.sql import functions as F

from spark_fair.core.data.sample import SampleLimits
from spark_fair.errors import InvalidInputError
from spark_fair.explain import explain
from tests.audit.tables import from_pandas
from tests.browser import check_page
from tests.core.explain.test_solver import applicants
from tests.shared_data import shared_file

SCRIPT = "<script>alert(1)</script>"

# "How We Analyzed the COMPAS Recidivism Algorithm", ProPublica, 2016: coefficient and standard error.
PROPUBLICA = {
    "African-American": (0.47721, 0.06935),
    "Asian": (-0.25441, 0.47821),
    "Hispanic": (-0.42839, 0.12813),
    "Native American": (1.39421, 0.76612),
    "Other": (-0.82635, 0.16208),
    "Female": (0.22127, 0.07951),
}


def test_compas_gives_propublicas_odds_and_those_of_statsmodels(spark):
    path = shared_file("data/compas.csv")
    df = spark.read.csv(str(path), header=True, inferSchema=True)
    report = explain(
        df.withColumn("age_band", F.expr("int(age >= 25) + int(age >= 45)")),
        controls=["sex", "race", "priors_count", "c_charge_degree", "two_year_recid"],
        categorical_controls="age_band",
        sensitive=["race", "sex"],
        intersectional=False,
        reference_groups={"race": "Caucasian", "sex": "Male"},
        score="decile_score",
        favorable_score="low",
        cutoff=4,
    )
    adjusted = report.adjusted.set_index("group").loc[list(PROPUBLICA)]
    ours = np.column_stack(
        [np.log(adjusted.odds_ratio), np.log(adjusted.high / adjusted.odds_ratio) / 1.959964]
    )
    np.testing.assert_allclose(ours, list(PROPUBLICA.values()), atol=5e-5)

    people = pd.read_csv(path).eval("denied = decile_score > 4").astype({"denied": int})
    fit = smf.logit(
        "denied ~ C(race, Treatment('Caucasian')) + C(sex, Treatment('Male')) + I(age >= 25)"
        " + I(age >= 45) + priors_count + c_charge_degree + two_year_recid",
        people,
    ).fit(disp=False, tol=1e-12)
    theirs = np.exp(pd.concat([fit.params, fit.conf_int()], axis=1)).rename(
        lambda name: name.split("[T.")[-1][:-1]
    )
    np.testing.assert_allclose(
        adjusted[["odds_ratio", "low", "high"]], theirs.loc[list(PROPUBLICA)], rtol=0, atol=1e-6
    )
    means = people.groupby("race").decile_score.mean()
    gaps = report.drivers[report.drivers.attribute == "race"].groupby("group").gap.sum()
    assert gaps.to_dict() == pytest.approx((means - means.Caucasian).drop("Caucasian").to_dict())


@pytest.fixture(scope="module")
def people():
    made = applicants(7, 1500).assign(
        weight=lambda rows: rows.index % 3 * 1.0, sex=lambda rows: np.where(rows.index % 2, "f", "m")
    )
    made["area"] = np.where((made.group == "b") ^ (made.index % 17 == 0), SCRIPT, "west")
    made["outcome"] = np.where(made.denied, "no", "yes")
    made.loc[::50, "outcome"] = None
    made.loc[5::40, "group"] = None
    made.loc[7::30, "debt"] = np.nan
    made.loc[made.group == "c", "group"] = SCRIPT
    made.loc[made.index[made.outcome == "no"][:12], "region"] = "offshore"
    return made.assign(twice=2 * made.income, is_b=made.group == "b")


@pytest.fixture(scope="module")
def df(spark, people):
    return from_pandas(spark, people).repartition(3).localCheckpoint()


ARGUMENTS = {
    "decision": "outcome",
    "favorable_decision": "yes",
    "weight": "weight",
    "reference_groups": {"group": "a"},
}


@pytest.fixture(scope="module")
def report(df):
    return explain(
        df, controls=["income", "twice", "debt", "region", "area"], sensitive=["group", "sex"], **ARGUMENTS
    )


def test_drivers_add_up_to_the_audits_gap_in_rate_for_every_attribute(report):
    groups = report.groups.set_index(["attribute", "group"])
    references = report.groups[report.groups.reference].set_index("attribute").rate
    expected = groups.rate.sub(references, level="attribute")[~groups.reference]
    assert report.drivers.groupby(["attribute", "group"]).gap.sum().to_dict() == pytest.approx(
        expected.to_dict()
    )
    assert list(report.adjusted.raw_odds_ratio) == list(groups.denial_odds_ratio[~groups.reference])


def test_passes_on_the_executors_give_what_the_driver_does_in_any_order(df, report, monkeypatch):
    monkeypatch.setattr(SampleLimits, "rows", 400)
    other = explain(
        df, controls=["area", "region", "debt", "twice", "income"], sensitive="group", **ARGUMENTS
    )
    for name, keys in (("drivers", ["group", "column"]), ("adjusted", ["group"])):
        ours, theirs = (
            each.tables[name].query("attribute == 'group'").set_index(keys).sort_index()
            for each in (other, report)
        )
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6)


def test_the_page_and_json_name_the_proxy_the_repeat_and_the_separation(report):
    saved = json.loads(report.with_title("Loans").to_json(), parse_constant=pytest.fail)
    proxies = {
        (row["group"], row["column"])
        for row in saved["drivers"]
        if row["proxy"] and row["attribute"] == "group"
    }
    assert proxies == {("b", "area")}
    assert len(saved["adjusted"]) == len(report.adjusted)
    text = check_page(report.to_html())
    for words in (
        "'area' is a close proxy of b",
        "'income' and 'twice' are collinear",
        "never varies where 'region' is 'offshore'",
        "not proof of discrimination",
        "Odds of denial against a, by group",
        f"{SCRIPT} against a",
    ):
        assert words in text


def test_what_cannot_be_estimated_has_a_reason_and_no_number(df):
    rows = df.withColumn("outcome", F.when(F.col("group") == SCRIPT, "no").otherwise(F.col("outcome")))
    rows = rows.withColumns({"p": F.lit(0.4), "q": F.lit(0.6), "nobody": F.lit(None).cast("string")})
    report = explain(
        rows,
        controls=["is_b", "income", "nobody"],
        sensitive=["group", "nobody"],
        group_probabilities={"race": ["p", "q"]},
        **ARGUMENTS,
    )
    assert report.adjusted[["odds_ratio", "low", "high"]].isna().all(axis=None)
    assert report.adjusted.set_index("group").reason.to_dict() == {
        "b": "collinear with the group: 'is_b'",
        SCRIPT: "separation: everyone in the group has the same decision",
    }
    page = report.to_html()
    for words in ("known only as probabilities", "is constant", "No adjusted odds ratio can be estimated"):
        assert words in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": []}, "Name the columns"),
        ({"controls": "incme"}, "Did you mean 'income'"),
        ({"controls": ["income", "group"]}, "cannot explain its own gap"),
        ({"controls": "outcome"}, "says who is selected"),
        ({"sensitive": (), "group_probabilities": {"race": ["income", "debt"]}}, "only as probabilities"),
    ],
)
def test_controls_that_make_no_sense_are_refused(df, options, message):
    with pytest.raises(InvalidInputError, match=message):
        explain(df, **{"controls": "income", "sensitive": "group", **ARGUMENTS, **options})
