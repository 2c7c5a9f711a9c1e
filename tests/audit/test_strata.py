"""Audits within strata, of counts, and of the best of each stratum."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from spark_fair.audit import audit
from spark_fair.core.fairness.ratios import GroupCounts
from spark_fair.core.fairness.strata import PAIR_TERMS, StratifiedRatios
from spark_fair.errors import InvalidInputError
from spark_fair.explain import explain
from tests.browser import check_page
from tests.shared_data import shared_file

HIRES = {"F": [(120, 300), (10, 100)], "M": [(60, 100), (60, 300)]}
BERKELEY = {
    "M": [(512, 825), (353, 560), (120, 325), (138, 417), (53, 191), (22, 373)],
    "F": [(89, 108), (17, 25), (202, 593), (131, 375), (94, 393), (24, 341)],
}
BY_SEX = {"sensitive": "sex", "decision": "hired"}


def counts(cells):
    rows = [
        ("ABCDEF"[job], sex, hired, n)
        for sex, jobs in cells.items()
        for job, (selected, size) in enumerate(jobs)
        for hired, n in ((1, selected), (0, size - selected))
    ]
    return pd.DataFrame(rows, columns=["job", "sex", "hired", "n"])


def people(table):
    return table.loc[table.index.repeat(table.n)].drop(columns="n")


def figures(report, group):
    row = report.groups.set_index("group").loc[group]
    return [row[name] for name in ("pooled_ratio", "impact_ratio", "ratio_low", "ratio_high")], row


@pytest.mark.parametrize(
    ("cells", "ratios", "p_value", "shortfall", "verdict", "words"),
    [
        (HIRES, [1.0833, 0.6250, 0.5035, 0.7758], 3.4e-5, 22.5, "adverse", "pooling hides a gap"),
        (BERKELEY, [0.6818, 1.0583, 0.9704, 1.1541], 0.217, -15.36, "none", "pooling makes a gap"),
    ],
    ids=["hires", "berkeley"],
)
def test_the_worked_examples(spark, cells, ratios, p_value, shortfall, verdict, words):
    df = spark.createDataFrame(people(counts(cells)))
    report = audit(df, **BY_SEX, within="job", reference_groups={"sex": "M"})
    found, women = figures(report, "F")
    assert found == pytest.approx(ratios, abs=5e-5)
    assert (women.p_value, women.shortfall) == pytest.approx((p_value, shortfall), rel=0.01)
    assert report.verdict == verdict and words in str(report)
    strata = report.strata.toPandas()
    assert len(strata) == 2 * len(cells["F"])
    assert strata.shortfall[strata.group == "F"].sum() == pytest.approx(women.shortfall)


def test_the_resumes_by_advertisement(spark):
    table = pd.read_csv(shared_file("data/resumes.csv.gz"))[
        ["job_ad_id", "job_city", "race", "received_callback"]
    ]
    df, arguments = spark.createDataFrame(table), {"sensitive": "race", "decision": "received_callback"}
    found, black = figures(audit(df, **arguments, within="job_ad_id"), "black")
    assert found == pytest.approx([0.6681, 0.6681, 0.5752, 0.7759], abs=5e-5)
    assert (black.shortfall, black.strata, black.p_value) == pytest.approx((39, 1323, 7e-8), rel=0.05)
    with pytest.raises(InvalidInputError, match=r"'job_ad_id'.*--within"):
        explain(df.where("job_city = 'Chicago'"), **arguments, controls=[], categorical_controls="job_ad_id")


def seeded(seed, rows=1500):
    rng = np.random.default_rng(seed)
    job = rng.integers(40, size=rows)
    sex = np.where(rng.random(rows) < 0.2 + job / 60, "F", rng.choice(["M", "X"], rows))
    hired = (rng.random(rows) < 0.7 - job / 80 - 0.1 * (sex == "F")) * 1
    return pd.DataFrame({"job": job, "sex": sex, "hired": hired, "w": rng.uniform(0.5, 3, rows)})


@pytest.mark.parametrize("weight", [None, "w"])
def test_ratios_and_tests_are_those_of_statsmodels(spark, weight):
    table = seeded(1)
    report = audit(
        spark.createDataFrame(table), **BY_SEX, within="job", weight=weight, reference_groups={"sex": "M"}
    )
    for group in ("F", "X"):
        tables, effective = [], []
        for _, rows in table[table.sex.isin([group, "M"])].groupby("job"):
            w = rows.w if weight else 1 + 0 * rows.w
            cell = np.array(
                [[w[(rows.sex == s) & (rows.hired == h)].sum() for h in (1, 0)] for s in (group, "M")]
            )
            if cell.sum(axis=1).all():
                tables.append(cell)
                effective.append((w**2).sum() / w.sum())
        found = figures(report, group)[1]
        assert found.impact_ratio == pytest.approx(StratifiedTable(tables).riskratio_pooled, abs=1e-9)
        if not weight:
            assert found.p_value == pytest.approx(StratifiedTable(tables).test_null_odds().pvalue, abs=1e-9)
        # Each stratum's variance is the hypergeometric one of its effective number of people.
        variance = sum(
            q**2 * np.prod([*(t / q).sum(0), *(t / q).sum(1)]) / (t / q).sum() ** 2 / ((t / q).sum() - 1)
            for t, q in zip(tables, effective, strict=True)
        )
        assert found.p_value == pytest.approx(
            2 * stats.norm.sf(abs(found.shortfall) / variance**0.5), abs=1e-9
        )


def test_no_gap_within_small_strata_is_seldom_significant_however_large_the_pooled_one():
    significant, pooled = 0, []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        ease = rng.uniform(0.05, 0.95, 1000)
        n = rng.binomial(6, 1 - ease)
        sizes = np.array([n, 6 - n])[:, (n > 0) & (n < 6)]
        chosen = rng.binomial(sizes, ease[(n > 0) & (n < 6)])
        sums = {term: np.zeros((2, 2)) for term in PAIR_TERMS}
        for own, other in ((0, 1), (1, 0)):
            names = {
                "a": chosen[own],
                "n": sizes[own],
                "c": chosen[other],
                "m": sizes[other],
                "people": sizes[own],
            }
            names |= {"total": 6, "unit": 1, "nullif": lambda value, _: value}
            for term, formula in PAIR_TERMS.items():
                sums[term][own, other] = np.sum(eval(formula, names))
        everyone = GroupCounts.unweighted("FM", sizes.sum(axis=1), chosen.sum(axis=1))
        significant += np.nanmin(StratifiedRatios(everyone, sums=sums).tests[2]) < 0.05
        pooled.append(everyone.rates[0] / everyone.rates[1])
    assert significant <= 15 and max(pooled) < 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [
        {"label": "label", "score": "score", "favorable_score": "high", "period": "month"},
        {"decision": None, "score": "score", "favorable_score": "low", "weight": "w"},
        {"decision": None, "score": "score", "favorable_score": "high", "within": "job", "top": 9},
        {"within": "job", "period": "month", "group_probabilities": {"race": ["p", "q"]}},
        {"controls": "score"},
    ],
    ids=["labels", "median", "top", "within", "controls"],
)
def test_a_table_of_counts_gives_every_figure_of_its_expanded_table(spark, more):
    rng, table = np.random.default_rng(0), seeded(2, 120)
    table = table.assign(job=table.job % 4, n=rng.integers(0, 9, 120), score=rng.integers(30, size=120) * 1.0)
    table = table.assign(
        label=rng.integers(2, size=120), month=rng.choice(["1", "2"], 120), p=rng.random(120)
    )
    table["q"] = 1 - table.p
    measure = explain if "controls" in more else audit
    counted = measure(spark.createDataFrame(table), **BY_SEX | more, count="n")
    expanded = measure(spark.createDataFrame(people(table)), **BY_SEX | more)
    for name, expected in {
        "groups": expanded.groups,
        "attributes": expanded.attributes,
        **expanded.tables,
    }.items():
        pd.testing.assert_frame_equal(
            counted.tables.get(name, getattr(counted, name, None)), expected, check_dtype=False
        )
    assert counted.overall == pytest.approx(expanded.overall, nan_ok=True)


def test_the_best_of_each_stratum_are_selected_with_all_who_tie(spark):
    rows = "VALUES (1,'F',9.), (1,'M',7.), (1,'M',7.), (1,'F',5.), (2,'F',1.), (2,'M',NULL)"
    report = audit(
        spark.sql(rows).toDF("job", "sex", "score"),
        sensitive="sex",
        score="score",
        favorable_score="high",
        within="job",
        top=2,
    )
    assert report.groups[["count", "selected"]].to_numpy().tolist() == [[3, 2], [2, 2]]
    assert "tie" in report.rule


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ("n - 61", {"count": "x"}, "count 'x' is missing, negative or fractional"),
        ("n / 7", {"count": "x"}, "count 'x' is missing, negative or fractional"),
        ("concat(job, sex, hired)", {"within": "x"}, "No stratum of 'x' has two groups"),
        ("concat(sex, '!')", {"within": "x"}, "No stratum of 'x' has two groups"),
        ("n", {"score": "x", "favorable_score": "high", "top": 3}, "Give score and within"),
    ],
)
def test_bad_input_names_the_column(spark, change, arguments, message):
    df = spark.createDataFrame(counts(HIRES)).selectExpr("*", f"{change} AS x")
    with pytest.raises(InvalidInputError, match=message):
        audit(df, **BY_SEX, **arguments)


def test_harm_to_the_reference_is_said_too(spark):
    report = explain(spark.createDataFrame(people(counts(HIRES))), **BY_SEX, controls="job")
    assert "The reference's own odds of denial are significantly higher: 2.250 times those of M" in str(
        report
    )


def test_the_page_names_the_groups_shows_the_periods_and_keeps_text_as_text(spark):
    table = people(counts(HIRES)).replace({"A": "<script>alert(1)</script>"})
    table["month"] = ["2026-01", "2026-02"] * 400
    report = audit(spark.createDataFrame(table), **BY_SEX, within="job", period="month")
    assert "'F' (sex) is selected at under 0.8" in report.headline
    assert report.tables["periods"].impact_ratio.tolist() == pytest.approx([0.625, 0.625])
    assert all("2026-02" in text for text in (str(report), report.to_html()))
    shortfalls = report.tables["largest_shortfalls"]
    assert shortfalls.p_value[0] == pytest.approx(stats.fisher_exact([[120, 180], [60, 40]])[1])
    assert shortfalls.adjusted_p_value[0] == 2 * shortfalls.p_value[0]
    check_page(report.to_html())
