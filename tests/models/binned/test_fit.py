"""The fit and its card, with no JVM."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from spark_fair.additive.shortfalls import possible_reasons
from spark_fair.additive.table import points_table
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.errors import InvalidInputError
from tests.models.binned.applicants import INPUTS, PARAMS, applicants
from tests.models.binned.local import bin_of, fit_locally, points_by_hand

ROWS = applicants()
NO_GOAL = {"covarianceBound": math.inf}


def fit(table=ROWS, **params):
    return fit_locally(table, **PARAMS | params)


def log_odds_of(card, table):
    return (points_by_hand(card, table) - card.scale.even_odds_points) / card.scale.points_per_log_odds


def ratio_of(favored, table):
    rates = pd.Series(favored).groupby(table.group.to_numpy()).mean()
    return rates.min() / rates.max()


@pytest.fixture(scope="module")
def strict():
    return fit(minImpactRatio=0.97, selectionRate=0.6, monotone={"income": 1, "age": -1}).card


def test_without_goal_or_penalty_the_points_are_scikit_learns_on_the_same_bins():
    free = dict.fromkeys(INPUTS, 0)
    card = fit(**NO_GOAL, regParam=1e-10, monotone=free, minBinCount=0, anchorPoints=500, anchorOdds=1).card
    bins = pd.DataFrame(
        {p.column: [bin_of(p.binning, v) for v in ROWS[p.column]] for p in card.characteristics}
    )
    coded = pd.get_dummies(bins.astype(str), dtype=float)
    expected = (
        LogisticRegression(C=1e7, tol=1e-9, max_iter=1000).fit(coded, ROWS.label).decision_function(coded)
    )
    np.testing.assert_allclose(points_by_hand(card, ROWS), 500 + 20 * expected / math.log(2), atol=0.1)


def test_rounding_is_not_reported_as_the_work_of_a_goal_that_changed_nothing():
    fitted = fit(minImpactRatio=0.1, selectionRate=0.6, pointsToDoubleOdds=1)
    table, rows = points_table(fitted.card), fitted.fit.decisions.counts.rows
    assert table.points.equals(table.unconstrained_points)
    assert not rows["gained"].any() and (rows["favorable"] == rows["favorable_before"]).all()


def test_unnamed_numbers_keep_the_direction_that_the_data_shows():
    card = fit(minImpactRatio=0.97, selectionRate=0.6).card
    assert [part.direction for part in card.characteristics] == [1, 0, 1, 0]


@given(
    st.sampled_from(["income", "age", "months_since"]), st.floats(0, 2e5), st.floats(0, 1e5), st.booleans()
)
def test_moving_an_input_along_its_direction_never_costs_points(strict, name, start, rise, is_small):
    scale, direction = 2000 if is_small else 1, {"income": 1, "age": -1, "months_since": 1}[name]
    low, high = (ROWS[:5].assign(**{name: value / scale}) for value in (start, start + rise))
    assert (direction * (points_by_hand(strict, high) - points_by_hand(strict, low)) >= 0).all()


def test_the_table_counts_each_bin_and_centres_each_column(strict):
    table = points_table(strict).set_index(["column", "bin"])
    special_rows = ROWS[ROWS.months_since == -7]
    assert table.loc["months_since", "code -7"]["count"] == len(special_rows)
    assert table.loc["months_since", "code -7"].favorable_rate == pytest.approx(special_rows.label.mean())
    assert table.loc["months_since", "code -7"].points > table.points["months_since"].iloc[0] + 20
    assert table.loc["purpose", "(other)"]["count"] == (ROWS.purpose == "boat").sum() > 0
    assert table.loc["age", "(missing)"]["count"] == ROWS.age.isna().sum()
    assert table.loc["income", "(missing)"][["count", "points"]].tolist() == [0, table.points["income"].min()]
    assert (table["count"].groupby("column").sum() == len(ROWS)).all()
    assert (table.points * table["count"]).groupby("column").sum().abs().max() < 0.01 * len(ROWS)


def test_rates_are_weighted_and_rows_without_weight_have_no_say():
    table = ROWS.assign(w=np.where(ROWS.income > 90_000, 0.0, 1.0 + 2 * ROWS.label))
    income, _, months, _ = fit(table, weightCol="w", **NO_GOAL).card.characteristics
    special_rows = table[table.months_since == -7]
    assert max(income.binning.edges) <= 90_000
    assert months.favorable_rates[-2] == pytest.approx(np.average(special_rows.label, weights=special_rows.w))


def test_a_reasons_baseline_is_the_weighted_average_of_its_points():
    table = ROWS.assign(w=1.0 + 9 * ROWS.label)
    card = fit(table, weightCol="w", **NO_GOAL).card
    for part, reason in zip(card.characteristics, possible_reasons(card), strict=True):
        points = [part.points[bin_of(part.binning, value)] for value in table[part.column]]
        assert reason.baseline / 100 == pytest.approx(np.average(points, weights=table.w), abs=0.011)


def test_a_number_with_one_interval_keeps_its_named_direction_and_is_no_reason():
    table = ROWS.assign(income=np.where(ROWS.hidden > 0, np.nan, 5.0))
    fitted = fit(table, monotone={"income": 1}, **NO_GOAL)
    income = fitted.card.characteristics[0]
    assert (income.direction, income.points[0] < -10) == (1, True)
    assert possible_reasons(fitted.card)[0].baseline / 100 == income.points[0]
    assert "no value of 'income' gets more points" in fitted.warnings[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("goal", [{}, {"selectionRate": 0.6}], ids=["threshold", "share"])
def test_the_goal_holds_on_the_rounded_card_even_on_a_coarse_scale(seed, goal):
    table = applicants(1500, seed)
    fitted = fit(table, minImpactRatio=0.9, ratioScope="training", pointsToDoubleOdds=1, maxBins=4, **goal)
    favored = points_by_hand(fitted.card, table) >= fitted.card.cutoff_points
    assert ratio_of(favored, table) == pytest.approx(Diagnostics(fitted.fit).ratio, abs=1e-12)
    assert ratio_of(favored, table) >= 0.9
    assert favored.mean() == pytest.approx(goal.get("selectionRate", favored.mean()), abs=0.02)


def test_rounding_keeps_a_covariance_bound_and_the_summary_has_the_rounded_cards_own():
    fitted = fit(covarianceBound=0.0, monotone={"income": 0})
    covariance = np.cov(ROWS.group == "a", log_odds_of(fitted.card, ROWS), bias=True)[0, 1]
    assert abs(covariance) < 1e-6
    assert fitted.fit.covariance_values[0] == pytest.approx(covariance, abs=1e-12)


def test_more_points_are_more_favorable_when_the_favorable_label_is_0():
    table = ROWS.assign(score=ROWS.hidden)
    shared = {"championCol": "score", "monotone": {"income": 1}, **NO_GOAL}
    plain, flipped = (
        fit(table, **shared),
        fit(table.assign(label=1 - table.label), favorableLabel=0, **shared),
    )
    pd.testing.assert_frame_equal(points_table(flipped.card), points_table(plain.card), atol=0.011)
    assert flipped.card.champion.slope == pytest.approx(plain.card.champion.slope, rel=1e-4)
    assert (flipped.card.cutoff_points, flipped.warnings) == (plain.card.cutoff_points, [])


@pytest.mark.slow
def test_a_direction_that_stands_in_the_goals_way_is_named():
    noise = np.random.default_rng(0).normal(size=len(ROWS))
    table = ROWS.assign(
        income=noise + 9 * (ROWS.group == "a"), label=(noise / 2 + (ROWS.group == "a") > 0.5) * 1.0
    )
    alone = {"inputCols": ["income"], "specialValues": {}, "selectionRate": 0.5, "minImpactRatio": 0.9}
    fitted = fit(table, **alone, monotone={"income": 1})
    assert "goal: income" in str(Diagnostics(fitted.fit, fitted.feature_names).failure)


@pytest.mark.parametrize(
    ("params", "table", "words"),
    [
        ({"monotone": {"income": -1}, **NO_GOAL}, ROWS, ["no value of 'income' gets more points"]),
        ({}, ROWS.assign(purpose=ROWS.id.astype(str)), ["Most rows of 'purpose'"]),
        (
            {"inputCols": [*INPUTS, "area"], "monotone": {"area": 0}, "covarianceBound": 0.0},
            ROWS.assign(area=((ROWS.group == "a") ^ (ROWS.hidden > 1.8) | (ROWS.hidden > 1.3)) * 1.0),
            ["'area' all but reveals 'group'", "The goal reverses the points of 'area'"],
        ),
    ],
)
def test_a_column_that_needs_a_look_is_warned_of(params, table, words):
    for expected, warning in zip(words, fit(table, **params).warnings, strict=True):
        assert expected in warning


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone": {"incme": 1}}, "monotone names 'incme'.*Did you mean 'income'"),
        ({"monotone": {"purpose": 1}}, "direction to 'purpose', which is a category"),
        ({"monotone": {"age": 1}, "categoricalCols": ["age"]}, "direction to 'age', which is a category"),
        ({"monotone": {"age": 2}}, "monotone is .*'age'"),
        ({"inputCols": [*INPUTS, "group"]}, "'group' is in both sensitiveCols and inputCols"),
        ({"inputCols": [*INPUTS, "label"]}, "'label' is in both labelCol and inputCols"),
        ({"championCol": "income"}, "'income' is in both championCol and inputCols"),
        ({"championCol": "hidden", "monotone": {"hidden": -1}}, "monotone names the champion"),
        ({"specialValues": {"purpose": [1]}}, "specialValues names 'purpose', which is a category"),
        ({"reasonText": {"colour": "Too red"}}, "reasonText names 'colour'"),
        ({"inputCols": []}, "inputCols is empty"),
    ],
)
def test_bad_params_are_refused_by_the_columns_name(params, message):
    with pytest.raises(InvalidInputError, match=message):
        fit(**params)


def test_input_past_a_limit_is_refused_before_any_fit():
    many = pd.DataFrame({"key": np.arange(50_001).astype(str), "group": "a", "label": 1.0})
    with pytest.raises(InvalidInputError, match="'key' has over 50,000 distinct values"):
        fit_locally(many, inputCols=["key"], sensitiveCols=["group"])
    copies = {f"copy{index}": ROWS.hidden for index in range(9)}
    with pytest.raises(InvalidInputError, match="the limit is 2,047"):
        fit(ROWS.assign(**copies), inputCols=list(copies), specialValues={}, maxBins=256, minBinCount=1)


@pytest.mark.parametrize(
    ("kind", "written"),
    [("probability", special.expit), ("margin", lambda m: m), ("points", lambda m: 700 + 40 * m)],
)
def test_a_champion_of_any_kind_is_repaired_and_keeps_what_the_columns_lack(kind, written):
    train, test = (t.assign(score=written(t.log_odds)) for t in (ROWS, applicants(6000, seed=1)))
    goal = {"minImpactRatio": 0.9, "selectionRate": 0.6}
    repaired, alone = fit(train, championCol="score", **goal), fit(train, **goal)
    aucs = [roc_auc_score(test.label, points_by_hand(each.card, test)) for each in (repaired, alone)]
    favored = points_by_hand(repaired.card, train) >= repaired.card.cutoff_points
    assert (repaired.card.champion.kind, repaired.warnings) == (kind, [])
    assert ratio_of(train.score > train.score.quantile(0.4), train) < 0.8 and ratio_of(favored, train) >= 0.9
    assert favored.mean() == repaired.fit.decisions.counts.share()
    assert aucs[0] > aucs[1] + 0.03


@pytest.mark.parametrize(
    ("score", "words"),
    [
        (special.expit(-ROWS.log_odds), "runs the wrong way"),
        (special.expit(ROWS.log_odds + 0.7 * (ROWS.label - special.expit(ROWS.log_odds))), "look in-sample"),
        (
            700 + ROWS.log_odds - ROWS.hidden / 2 + (ROWS.label - special.expit(ROWS.log_odds)),
            "look in-sample",
        ),
        (ROWS.label + ROWS.hidden / 100, "look in-sample: their AUC is 1.000"),
        (special.expit(ROWS.log_odds).mask(ROWS.id < 25, -1), "outside 0 to 1 in 25 of the rows"),
    ],
    ids=["a risk", "memorised probability", "memorised points", "the label", "a code"],
)
def test_a_champion_that_cannot_be_trusted_is_warned_of(score, words):
    free = dict.fromkeys(INPUTS, 0)
    fitted = fit(ROWS.assign(score=score), championCol="score", monotone=free, **NO_GOAL)
    assert words in fitted.warnings[0]
    assert fitted.card.champion.slope >= 0


@pytest.mark.parametrize(("score", "message"), [(np.nan, "missing in every row"), (0.4, "0.4 in every row")])
def test_a_missing_or_constant_champion_is_refused(score, message):
    with pytest.raises(InvalidInputError, match=f"'score', is {message}"):
        fit(ROWS.assign(score=score), championCol="score")
