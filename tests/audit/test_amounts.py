import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from spark_fair.audit import audit_amounts
from spark_fair.core.amounts import Histogram, find_quantiles
from spark_fair.core.data.passes import LocalData, run
from spark_fair.errors import InvalidInputError
from tests.browser import check_page
from tests.shared_data import shared_file

PAY = {"amount": "pay", "favorable_amount": "high", "sensitive": "sex"}


def staff(seed=0, rows=4000, grades=5):
    rng = np.random.default_rng(seed)
    sex, years = rng.choice(["F", "M", "X"], rows, p=[0.45, 0.45, 0.1]), rng.uniform(0, 30, rows)
    grade = (rng.integers(grades, size=rows) + (sex == "M")) % grades
    pay = np.exp(
        10 + 0.01 * years + grade / grades - 0.08 * (sex == "F") + rng.normal(size=rows) * (0.1 + years / 100)
    )
    table = pd.DataFrame({"sex": sex, "years": years, "grade": grade.astype(str), "pay": pay.round(-2)})
    return table.assign(w=rng.uniform(0.5, 3, rows), month=rng.choice(["2026-01", "2026-02"], rows))


def row(report, group):
    return report.groups.set_index("group").loc[group]


def test_the_earnings_of_2008(spark):
    df = spark.createDataFrame(pd.read_csv(shared_file("data/earnings-2008.csv.gz")))
    controls = ["age", "education", "region"]
    report = audit_amounts(
        df, amount="earnings", favorable_amount="high", sensitive="gender", controls=controls
    )
    women, men = row(report, "female"), row(report, "male")
    assert [women["mean"], men["mean"], women["median"], men["median"]] == pytest.approx(
        [16.3381, 20.0864, 14.4231, 17.8571], abs=5e-5
    )
    adjusted = 1 + women[["adjusted_gap", "adjusted_low", "adjusted_high"]].astype(float)
    assert list(adjusted) == pytest.approx([0.79221, 0.78617, 0.79830], abs=1e-5)
    assert report.finding == "adverse" and "female (−20.8%)" in report.headline


@pytest.mark.parametrize(
    ("weight", "grades", "logarithm"), [(None, 5, True), ("w", 1000, True), ("w", 5, False)]
)
def test_the_adjusted_gap_is_that_of_statsmodels(spark, weight, grades, logarithm):
    table = staff(1, grades=grades)
    arguments = {"controls": ["years", "grade"], "weight": weight, "logarithm": logarithm}
    report = audit_amounts(spark.createDataFrame(table), **PAY, **arguments, reference_groups={"sex": "M"})
    outcome, weights = np.log(table.pay) if logarithm else table.pay, table.w if weight else 1 + 0 * table.w
    formula = "y ~ C(sex, Treatment('M')) + years + grade"
    fit = smf.wls(
        formula, table.assign(y=outcome).astype({"sex": object, "grade": object}), weights=weights
    ).fit(cov_type="HC1")
    name, women = "C(sex, Treatment('M'))[T.F]", row(report, "F")
    ends = np.array([fit.params[name], *fit.conf_int().loc[name]])
    expected = np.expm1(ends) if logarithm else ends / row(report, "M")["mean"]
    assert [women.adjusted_gap, women.adjusted_low, women.adjusted_high] == pytest.approx(expected, abs=1e-7)
    assert women.p_value == pytest.approx(fit.pvalues[name], abs=1e-7)
    means = (outcome * weights).groupby(table.sex).sum() / weights.groupby(table.sex).sum()
    assert report.drivers.query("group == 'F'").gap.sum() == pytest.approx(means.F - means.M)


def test_means_medians_quartiles_categories_and_periods_are_those_of_pandas(spark):
    table = staff(2).replace({"grade": {"0": "<script>alert(1)</script>"}})
    table.loc[:9, "pay"], table.loc[10:14, "sex"] = np.nan, None
    report = audit_amounts(
        spark.createDataFrame(table), **PAY, within="grade", period="month", reference_groups={"sex": "M"}
    )
    table = table.dropna(subset="pay")
    by_sex, women = table.groupby("sex").pay, row(report, "F")
    assert report.groups["median"].tolist() == by_sex.median().tolist()
    assert women.gap == pytest.approx(by_sex.mean().F / by_sex.mean().M - 1)
    error = np.hypot(*(by_sex.sem() / by_sex.mean())[["F", "M"]]) * (1 + women.gap)
    assert women.gap_high - women.gap == pytest.approx(1.959964 * error)
    quartiles = pd.crosstab(
        pd.qcut(table.pay.rank(method="first"), 4), table.sex.fillna("?"), normalize="index"
    )
    assert [women[f"quartile_{n}"] for n in range(1, 5)] == pytest.approx(quartiles.F.tolist(), abs=0.005)
    for found, key in ((report.strata, "grade"), (report.tables["periods"], "month")):
        means = table.pivot_table("pay", key, "sex")
        assert found.gap[found.group == "F"].tolist() == pytest.approx((means.F / means.M - 1).tolist())
    assert (report.overall["undecided"], report.attributes.unknown[0]) == (10, 5)
    assert json.loads(report.to_json())["finding"] == "adverse" and "denial" not in report.to_html()
    check_page(report.to_html())


@pytest.mark.parametrize("seed", range(5))
def test_quantiles_are_exact_whatever_the_ties_and_tails(seed):
    rng = np.random.default_rng(seed)
    values = np.concatenate(
        [rng.lognormal(0, 9, 501), rng.integers(3, size=300 + seed), -rng.pareto(0.3, 99)]
    )
    whole = {"all": Histogram.of(values, np.ones(len(values)), (0, 0), bins=1)}
    steps = find_quantiles(lambda part: [("all", part, np.ones(len(part)))], whole, {"all": [0.25, 0.5, 0.9]})
    found = run(LocalData(np.array_split(rng.permutation(values), 3)), steps)["all"]
    assert found.tolist() == pytest.approx(
        np.quantile(values, [0.25, 0.5, 0.9], method="averaged_inverted_cdf")
    )


def test_a_premium_is_compared_for_a_unit_of_exposure_and_exactly_the_gap_counts(spark):
    rows = [
        ("F", 210.0, 2.0, 105.0),
        ("F", 52.5, 0.5, 0.0),
        ("M", 100.0, 1.0, 90.0),
        ("M", 300.0, 3.0, 210.0),
    ]
    df = spark.createDataFrame(rows, "sex string, premium double, years double, claims double").selectExpr(
        "*", "20 n"
    )
    arguments = {"amount": "premium", "exposure": "years", "loss": "claims", "count": "n"}
    report = audit_amounts(df, **arguments, favorable_amount="low", sensitive="sex")
    assert report.groups[["count", "mean", "loss_ratio"]].to_numpy().tolist() == [
        [40, 105, 0.4],
        [40, 100, 0.75],
    ]
    assert report.groups.finding.tolist() == ["adverse", "none"]


def test_groups_known_as_probabilities_have_means_alone(spark):
    table = staff(3, 500).assign(p=lambda t: t.years / 30, q=lambda t: 1 - t.years / 30)
    arguments = {"group_probabilities": {"race": ["p", "q"]}, "controls": "grade"}
    report = audit_amounts(spark.createDataFrame(table), **PAY, **arguments)
    assert row(report, "p")["mean"] == pytest.approx(np.average(table.pay, weights=table.p))
    assert row(report, "q")[["median", "adjusted_gap"]].isna().all()
    assert "known only as probabilities" in str(report) and "race" in report.to_html()


def test_a_control_that_stands_for_the_group_leaves_no_adjusted_gap(spark):
    df = spark.createDataFrame(staff(4, 300)).selectExpr("*", "concat('title ', sex) AS title")
    report = audit_amounts(df, **PAY, controls="title")
    assert report.finding == "undefined" and "by the controls alone" in str(report)


@pytest.mark.parametrize(
    ("value", "arguments", "message"),
    [
        ("string(pay)", {"amount": "x"}, "needs numbers, but column 'x'"),
        (
            "pay * int(years > 1)",
            {"amount": "x", "controls": "years"},
            "'x' is zero or negative.*logarithm=False",
        ),
        ("years - 1", {"exposure": "x"}, "exposure 'x' is not a positive number"),
        ("double(NULL)", {"amount": "x"}, "No row has an amount in 'x'"),
        ("string(years)", {"sensitive": "x"}, "'x' has over 100 values"),
    ],
)
def test_bad_input_names_the_column(spark, value, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        audit_amounts(
            spark.createDataFrame(staff(5, 300)).selectExpr("*", f"{value} AS x"), **PAY | arguments
        )
