"""The two regressions of an explanation against statsmodels, with no JVM."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from spark_fair.core.data.blocks import Block, Groups
from spark_fair.core.data.passes import CountedData, LocalData, run
from spark_fair.core.explain.solver import decompose
from spark_fair.core.settings import Control
from spark_fair.errors import InvalidInputError
from tests.shared_data import shared_file


def decomposed(people, controls, reference="a", stride=1, outcome=None):
    """Of the columns `group`, `denied` and, if there is one, `weight`."""
    numbers = [name for name in controls if people[name].dtype != object]
    categories = [name for name in controls if name not in numbers]

    def block(rows):
        coded = [pd.factorize(rows[name]) for name in [*categories, "group"]]
        attributes = [Groups(codes, tuple(names)) for codes, names in coded]
        values = (rows[outcome] if outcome else ~rows.denied).to_numpy(float)
        weights = np.ones(len(rows)) * np.asarray(rows.get("weight", 1.0))
        return Block(rows[numbers].to_numpy(float), rows.denied.to_numpy(), weights, (*attributes, values))

    data = CountedData(LocalData([block(people[start::3]) for start in range(3)]))
    found = [
        Control(name, (categories if name in categories else numbers).index(name), name in categories)
        for name in controls
    ]
    attribute = Control("group", len(categories), True)
    result = run(data, decompose(attribute, reference, found, stride=stride, is_weighted="weight" in people))
    decomposed.passes = data.passes
    return result


def parts_of(result):
    names = [term.control.name for term in result.design.terms]
    return pd.DataFrame(result.drivers.parts, result.design.groups.levels, names)


def coded(people, controls, reference):
    """Columns as a statistician would write them, less those that repeat earlier ones."""
    parts = [pd.get_dummies(people.group).drop(columns=reference).assign(intercept=1)]
    for name in controls:
        values = people[name]
        if values.dtype == object:
            parts.append(pd.get_dummies(values.fillna("?"), prefix=name, prefix_sep=":", drop_first=True))
        else:
            centred = ((values - values.mean()) / values.std()).fillna(0)
            parts.append(pd.DataFrame({f"{name}:value": centred, f"{name}:missing": values.isna()}))
    x = pd.concat(parts, axis=1).astype(float)
    gram, kept = x.to_numpy().T @ x.to_numpy(), []
    for index in range(len(gram)):
        if np.linalg.matrix_rank(gram[np.ix_([*kept, index], [*kept, index])], tol=1e-6) > len(kept):
            kept.append(index)
    return x.iloc[:, kept]


def assert_odds_match(result, people, controls, reference="a"):
    people = people.dropna(subset="group")
    model = sm.GLM(
        people.denied * 1.0,
        coded(people, controls, reference),
        sm.families.Binomial(),
        var_weights=people.get("weight"),
    )
    fit = model.fit(tol=1e-12, cov_type="HC0" if "weight" in people else "nonrobust")
    groups = [
        group for group in result.design.groups.levels if group != reference and group in set(people.group)
    ]
    places = [result.design.groups.levels.index(group) for group in groups]
    ours = result.odds.log_ratios[places, None] + 1.959963984540054 * np.outer(
        result.odds.errors[places], [0, -1, 1]
    )
    theirs = np.column_stack([fit.params[groups], fit.conf_int().loc[groups]])
    np.testing.assert_allclose(np.exp(ours), np.exp(theirs), rtol=0, atol=1e-6)


def applicants(seed, rows=3000):
    """Group b has 1 less of income and c has 0.5 more of debt. The score is 2·income − debt − 0.3 for b."""
    random = np.random.default_rng(seed)
    group = random.choice(np.array(["a", "b", "c"], dtype=object), rows, p=[0.5, 0.35, 0.15])
    people = pd.DataFrame({"group": group, "income": random.normal(size=rows) - (group == "b")})
    people["debt"] = random.normal(size=rows) + 0.5 * (group == "c")
    people["noise"] = random.normal(size=rows) + (group == "b")
    people["region"] = random.choice(np.array(["n", "s", "e", "w"], dtype=object), rows)
    people["score"] = 2 * people.income - people.debt - 0.3 * (group == "b") + 0.2 * random.normal(size=rows)
    return people.assign(denied=people.score / 2 + random.logistic(size=rows) < 0)


CONTROLS = ["income", "debt", "noise", "region"]


@pytest.mark.parametrize("seed", range(8))
def test_odds_and_drivers_match_statsmodels_with_missing_values_weights_and_any_order(seed):
    people, random = applicants(seed), np.random.default_rng(seed)
    for name in ("group", "debt", "region", "score"):
        people[name] = people[name].where(random.random(len(people)) > 0.07)
    people["income"] = people.income * 10.0 ** random.integers(-3, 6) + 1e7 * (seed % 3 == 0)
    if seed % 2:
        people["weight"] = 50 * random.gamma(2, size=len(people))
    result = decomposed(
        people, list(random.permutation(CONTROLS)), stride=[1, 10][seed // 4], outcome="score"
    )
    assert_odds_match(result, people, CONTROLS)

    scored = people.dropna(subset=["group", "score"])
    x, weights = coded(scored, CONTROLS, "a"), scored.get("weight", pd.Series(1.0, scored.index))
    fit = sm.WLS(scored.score, x, weights).fit()
    means = (
        x.assign(score=scored.score)
        .mul(weights, axis=0)
        .groupby(scored.group)
        .sum()
        .div(weights.groupby(scored.group).sum(), axis=0)
    )
    expected = ((means - means.loc["a"]) * fit.params).T.groupby(lambda name: name.split(":")[0]).sum().T
    np.testing.assert_allclose(parts_of(result)[CONTROLS], expected[CONTROLS], atol=1e-7)
    np.testing.assert_allclose(result.drivers.gaps, means.score - means.score.a, atol=1e-9)
    np.testing.assert_allclose(
        (result.drivers.gaps - result.drivers.parts.sum(axis=1))[1:], fit.params[["b", "c"]], atol=1e-7
    )


def test_planted_drivers_are_recovered_and_a_column_that_only_differs_by_group_gets_nothing():
    result = decomposed(applicants(0, 40_000), CONTROLS, stride=4, outcome="score")
    planted = pd.DataFrame([[0, 0, 0, 0], [-2, 0, 0, 0], [0, -0.5, 0, 0]], list("abc"), CONTROLS)
    np.testing.assert_allclose(parts_of(result)[CONTROLS], planted, atol=0.06)
    assert result.drivers.gaps - result.drivers.parts.sum(axis=1) == pytest.approx([0, -0.3, 0], abs=0.01)
    assert decomposed.passes <= 5


@pytest.mark.parametrize("blur", [0, 1e-7, 1e-3])
def test_a_repeated_control_is_named_and_shares_its_part(blur):
    people = applicants(1)
    people["copy"] = 1000 * (people.income + blur * np.random.default_rng(0).normal(size=len(people)))
    alone, result = (
        decomposed(people, CONTROLS),
        decomposed(people.assign(same=7.3), [*CONTROLS, "copy", "same"]),
    )
    assert (result.drivers.collinear, result.drivers.constant) == ([["copy", "income"]], ["same"])
    for name in ("copy", "income"):
        assert list(parts_of(result)[name]) == pytest.approx(list(parts_of(alone).income / 2), abs=1e-3)
    assert result.odds.log_ratios == pytest.approx(alone.odds.log_ratios, abs=0.01)


@pytest.mark.parametrize("blur", [0, 1e-3])
def test_a_control_that_is_the_group_is_named_and_spoils_no_other_figure(blur):
    people = applicants(2)
    people["flag"] = (people.group == "b") + blur * np.random.default_rng(0).normal(size=len(people))
    alone, result = decomposed(people, CONTROLS), decomposed(people, [*CONTROLS, "flag"])
    assert (result.drivers.revealing, list(result.drivers.is_revealed)) == (["flag"], [False, True, False])
    np.testing.assert_allclose(
        parts_of(result)[[*CONTROLS, "flag"]], parts_of(alone)[CONTROLS].assign(flag=0), atol=1e-3
    )
    assert np.isnan(result.odds.log_ratios[1])
    assert result.odds.log_ratios[2] == pytest.approx(alone.odds.log_ratios[2], abs=0.01)


def test_proxy_strength_is_the_r_squared_between_equal_groups():
    people, random = applicants(3, 20_000), np.random.default_rng(0)
    says_b = (people.group == "b") ^ (random.random(len(people)) < 0.1)
    people = people.assign(area=np.where(says_b, "x", "y").astype(object), code=says_b * 1.0)
    strengths = decomposed(people, ["area", "code", "income", "region"]).drivers.proxy_strengths
    np.testing.assert_allclose(strengths[1:], [[0.64, 0.64, 0.2, 0], [0, 0, 0, 0]], atol=0.02)


@pytest.mark.parametrize("stride", [1, 5])
@pytest.mark.parametrize("kind", ["level", "missing", "amount", "group"])
def test_rows_whose_decision_is_foretold_leave_the_odds_of_the_rest(kind, stride):
    people = applicants(4)
    is_sure = people.group == "c" if kind == "group" else people.index % 11 == 0
    people.loc[is_sure, "denied"] = True
    people["arrears"] = {
        "missing": np.where(is_sure, np.nan, 0.0),
        "amount": is_sure * (1.0 + people.index % 3),
        "level": np.where(is_sure, "yes", "no").astype(object),
        "group": 0.0,
    }[kind]
    result = decomposed(people, [*CONTROLS, "arrears"], stride=stride)
    assert_odds_match(result, people[~is_sure], CONTROLS)
    assert result.odds.separating == ["arrears"] * (kind == "amount")
    assert result.design.is_one_sided.sum() == (kind != "amount")
    assert np.isnan(result.odds.log_ratios[2]) == (kind == "group")


@pytest.mark.parametrize("stride", [1, 5])
def test_decisions_that_follow_a_rule_have_no_adjusted_odds(stride):
    people = applicants(5).assign(denied=lambda rows: rows.income < rows.debt)
    result = decomposed(people, CONTROLS, stride=stride)
    assert np.isnan(result.odds.log_ratios[1:]).all()
    assert (result.odds.separating, result.odds.converged) == (["debt", "income"], True)
    assert np.isfinite(result.drivers.parts).all()


def test_without_a_control_that_varies_the_odds_are_the_raw_ones_and_the_gap_is_unexplained():
    people = applicants(8).assign(empty=np.nan)
    denials = people.groupby("group").denied.mean()
    odds = denials / (1 - denials)
    for controls in ([], ["empty"]):
        result = decomposed(people, controls)
        assert np.exp(result.odds.log_ratios) == pytest.approx(odds / odds.a)
        assert (result.drivers.constant, result.drivers.parts.any()) == (controls, False)


def test_one_wild_value_does_not_switch_its_control_off():
    people = applicants(6)
    people.loc[people.index[~people.denied][0], "income"] = 1e5
    assert_odds_match(decomposed(people, CONTROLS, stride=7), people[people.income < 1e5], CONTROLS)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.r_[np.inf, np.zeros(2999)], "'x' is infinite in 1 of"),
        (np.arange(3000).astype(str).astype(object), "2,000.*'x' has the most"),
    ],
)
def test_a_control_that_cannot_be_used_is_refused(values, message):
    with pytest.raises(InvalidInputError, match=message):
        decomposed(applicants(0).assign(x=values), ["income", "x"])


def test_marylands_odds_match_statsmodels():
    people = pd.read_csv(shared_file("data/hmda-md-2017.csv.gz"))
    people = people.assign(group=people.race, denied=people.outcome == "denied")
    controls = [
        "income",
        "loan_amount",
        "loan_to_income",
        "tract_income_percent",
        "loan_type",
        "loan_purpose",
        "occupancy",
    ]
    assert_odds_match(decomposed(people, controls, "White", stride=3), people, controls, "White")
